"""The flags that several commands share."""

import math
import shlex
from functools import wraps
from pathlib import Path
from typing import Any

import click
import pybase64
from click.core import ParameterSource
from pydantic import JsonValue

from caveat.bundle import Bundle, check_destination
from caveat.bundle.manifest import Defaults, Origin
from caveat.bundle.schema import LONGEST_TEXT, ImageInput
from caveat.cli.options import Command, option_flags
from caveat.cli.start import start_option, warn_of_flags_not_kept, weights_of_another_method
from caveat.errors import CaveatError, InputError
from caveat.files.images import name_text
from caveat.inputs import ImageEncoder
from caveat.inputs.text import read_text_input
from caveat.job import MOST_CLASSES_APART, Job


class FiniteRange(click.FloatRange):
    """NaN passes every comparison of click's own range."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail("must be a finite number", param, ctx)
        return number


WEIGHT = FiniteRange(min=0)
EXISTING = click.Path(exists=True, path_type=Path)
LARGEST_EXAMPLE = 2**18
# They do not change the model, so they stay out of the recorded command and may differ when resuming.
_UNRECORDED = {"out", "resume", "device", "credit", "description"}
_TYPED_OR_INHERITED = (ParameterSource.COMMANDLINE, ParameterSource.DEFAULT_MAP)

out_option = click.option(
    "--out", type=click.Path(path_type=Path), required=True, help="Write the new bundle to this folder."
)
coverage_option = click.option(
    "--coverage",
    type=click.Choice(["per-class", "overall"]),
    help="Promise coverage for each class, or only over all classes together.  "
    f"[default: per-class, up to {MOST_CLASSES_APART} classes]",
)
time_option = click.option(
    "--time", metavar="COLUMN", help="The date or number column that puts a table's rows in time order."
)
by_option = click.option(
    "--by", metavar="COLUMN", help="Apply the promises within each value of this category or boolean feature."
)
wenn_method_option = click.option(
    "--method",
    type=click.Choice(["wenn", "enn"]),
    default="wenn",
    help="The training method. wenn also trains on generated outliers, and enn does not.",
)
beta_option = click.option(
    "--beta", type=WEIGHT, help="The weight of the generated outliers in the loss (WENN's β).  [default: 0.2]"
)
lambda_option = click.option(
    "--lambda",
    "evidence_weight",
    type=WEIGHT,
    help="The weight λ of the evidence regulariser.  [default: 0.01]",
)
lambda1_option = click.option(
    "--lambda1",
    "uncertainty_weight",
    type=WEIGHT,
    help="The weight λ₁ of UR-ERN's uncertainty regulariser.  [default: λ]",
)
example_option = click.option(
    "--example", type=EXISTING, help="A small image to keep in the bundle, for `/models` and the playground."
)

_TRAINING_OPTIONS = [
    click.option(
        "--epochs",
        type=click.IntRange(min=1),
        help="Train for at most this many epochs.  [default: depends on the data]",
    ),
    click.option(
        "--device",
        type=click.Choice(["auto", "cpu", "cuda"]),
        default="auto",
        help="Where to train. auto uses the GPU if there is one.",
    ),
    click.option(
        "--resume", is_flag=True, help="Continue an interrupted run of the same command from its checkpoint."
    ),
    start_option(),
]
_JOB_OPTIONS = [
    out_option,
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32),
        default=0,
        help="The random seed. The same data, flags and seed give the same model on one machine.",
    ),
    option_flags(defaults=dict(Defaults())),
    click.option(
        "--test",
        type=EXISTING,
        help="Measure the model on this labelled data, instead of holding some of the data out.",
    ),
    click.option("--credit", default="", help="Who made and labelled the data. It is stored in the bundle."),
    click.option(
        "--description", default="", help="One line on what the model is for. `GET /models` shows it."
    ),
]


def encoder_options(command: Command) -> Command:
    backbone = click.option(
        "--backbone",
        help="The sentence encoder that reads the texts: a hub name or a folder.  "
        "[default: sentence-transformers/all-MiniLM-L6-v2]",
    )
    max_tokens = click.option(
        "--max-tokens",
        type=click.IntRange(8, 8192),
        help="How many tokens of a text are read.  [default: the encoder's own limit]",
    )
    return backbone(max_tokens(command))


def column_options(command: Command) -> Command:
    """The flags that say what a table's columns are."""
    for option in (
        click.option(
            "--group",
            metavar="COLUMN",
            help="Keep rows with the same value in this column, such as a patient, on one side of every split.",
        ),
        click.option(
            "--category",
            "categories",
            metavar="COLUMN",
            multiple=True,
            help="Read this column as categories. Can be repeated.",
        ),
        click.option(
            "--drop", metavar="COLUMN", multiple=True, help="Leave this column out. Can be repeated."
        ),
        click.option(
            "--text",
            "texts",
            metavar="COLUMN",
            multiple=True,
            help="Read this column as free text. Can be repeated.",
        ),
    ):
        command = option(command)
    return command


def check_encoder_flags(flags: dict[str, Any]) -> None:
    if not flags["texts"] and (flags["backbone"] or flags["max_tokens"]):
        raise CaveatError("--backbone and --max-tokens have no meaning without --text")


def job_options(command: Command) -> Command:
    """Adds the flags of every `caveat train` command, and hands them over as one argument, `job`."""
    decorated = untrained_job_options(command)
    for option in reversed(_TRAINING_OPTIONS):
        decorated = option(decorated)
    return decorated


def untrained_job_options(command: Command) -> Command:
    """The same without the flags that steer training.

    A command that also has `coverage_option` or `by_option` finds that in the job too.
    """

    @wraps(command)
    def with_job(**given: Any) -> None:
        given |= dict.fromkeys(weights_of_another_method())
        origin = {name: given.pop(name) for name in ("seed", "credit", "description")}
        defaults = given.pop("asked")
        rest = {
            name: given.pop(name, None)
            for name in ("out", "epochs", "device", "resume", "test", "coverage", "by", "start")
        }
        rest["warm"] = rest["start"] is not None
        check_destination(rest["out"])
        warn_of_flags_not_kept()
        if (test := rest["test"]) and any(isinstance(v, Path) and v.samefile(test) for v in given.values()):
            raise CaveatError(
                f"--test {test} is the training data; leave --test out to hold a part of it back"
            )
        command(
            job=Job(
                origin=Origin(command=recorded_command(), **origin), defaults=Defaults(**defaults), **rest
            ),
            **given,
        )

    decorated: Command = with_job
    for option in reversed(_JOB_OPTIONS):
        decorated = option(decorated)
    return decorated


def recorded_command() -> str:
    """The running command for the manifest. Paths lose their folders, which say nothing on another machine."""
    context = click.get_current_context()
    words = context.command_path.split()
    for parameter in context.command.params:
        name = parameter.name or ""
        if name in _UNRECORDED or context.get_parameter_source(name) not in _TYPED_OR_INHERITED:
            continue
        given = context.params[name]
        given = given.name if isinstance(given, Bundle) else given
        for value in given if isinstance(given, tuple) else [given]:
            if isinstance(parameter, click.Option):
                words.append(parameter.opts[0])
            if isinstance(value, Path) or (isinstance(value, str) and Path(value).is_absolute()):
                words.append(Path(value).resolve().name)
            elif not isinstance(value, bool):
                words.append(str(value))
    return name_text(shlex.join(words))


def text_example(text: str | None) -> dict[str, JsonValue] | None:
    try:
        return None if text is None else {"text": read_text_input(text, LONGEST_TEXT)}
    except InputError as error:
        raise CaveatError(f"--example {error.reason}") from None


def image_example(file: Path | None) -> dict[str, JsonValue] | None:
    """`ModelSpec.example` for the file of `example_option`."""
    if file is None:
        return None
    if file.stat().st_size > LARGEST_EXAMPLE:
        raise CaveatError(f"--example {file} is larger than {LARGEST_EXAMPLE // 1024} KiB: scale it down")
    try:
        ImageEncoder(ImageInput(height=1, width=1, channels=3)).read(file)
    except InputError as error:
        raise CaveatError(f"--example {file} {error.reason}") from None
    return {"image": pybase64.b64encode_as_string(file.read_bytes())}
