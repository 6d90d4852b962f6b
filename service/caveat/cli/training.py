"""The one place where `caveat` reaches into `caveat_training`.

What is imported at the top needs no torch, so that the commands can list their choices and check their flags at once.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

from caveat.datasets.tables.judged import JudgedTable
from caveat.datasets.tables.texts import TextTable
from caveat.datasets.tables.training import TrainingTable
from caveat.files import Reading
from caveat.job import Job
from caveat_training.importers.source import Given
from caveat_training.losses.methods import REGRESSION_METHODS
from caveat_training.papers.catalogue import EXPERIMENTS
from caveat_training.recipes.tables.options import LABEL_METHODS, TABLE_BETA, TableOptions

__all__ = ["EXPERIMENTS", "LABEL_METHODS", "REGRESSION_METHODS", "TABLE_BETA", "Given", "TableOptions"]


def train_table(job: Job, table: TrainingTable, options: TableOptions, reading: Reading) -> None:
    from caveat_training.recipes.tables import recipe

    recipe.train_table(job, table, options, reading)


def train_text(job: Job, table: TextTable, reading: Reading, **options: Any) -> None:
    from caveat_training.recipes import text

    text.train_text(job, table, text.TextOptions(**options), reading)


def train_judge(job: Job, table: JudgedTable, reading: Reading, **options: Any) -> None:
    from caveat_training.recipes import judge

    judge.train_judge(job, table, reading, **options)


def train_images(job: Job, data: Path, **options: Any) -> None:
    from caveat_training.recipes import images

    images.train_images(job, data, images.ImageOptions(**options))


def train_depth(job: Job, folder: Path, **options: Any) -> None:
    from caveat_training.recipes import depth

    depth.train_depth(job, folder, depth.DepthOptions(**options))


def import_model(given: Given) -> None:
    from caveat_training.importers import bundling, sources

    bundling.bundle_import(given, sources.convert(given))


def run_experiment(name: str, *settings: Any) -> tuple[Path, list[Any]]:
    """Returns the folder of its figures, and its tables. `settings` are the rest of a `Setup`."""
    from caveat_training.papers.setup import Setup

    setup = Setup(name, *settings)
    folder = setup.folder  # An unwritable --out fails here, before the training.
    module = f"caveat_training.papers.{EXPERIMENTS[name].paper.lower()}.{name}"
    return folder, import_module(module.replace("-", "_")).run(setup)
