"""`--from BUNDLE`: what a `train` command is not told, it takes from the bundle and the command that made it."""

import shlex
from collections.abc import Callable
from itertools import takewhile
from typing import Any

import click
from click.core import ParameterSource

from caveat.bundle import Bundle, find_bundle, read_bundle
from caveat.bundle.manifest import Manifest
from caveat.cli.options import Command
from caveat.errors import CaveatError
from caveat.kinds import kind_of
from caveat.progress import warn
from caveat.tasks.options import OPTIONS
from caveat.truths import truths_of

# The flags that shape the model. Others describe one file or one run, or the manifest knows better.
_KEPT = {
    *(
        "backbone",
        "beta",
        "epochs",
        "evidence_weight",
        "flip",
        "image_size",
        "loss",
        "max_tokens",
        "method",
        "network",
    ),
    *("random_split", "seed", "time", "uncertainty_weight"),
}
_NOT_KEPT = {"outliers": "--outliers", "group": "--group", "teacher": "--teacher"}


def start_option(
    meaning: str = "Keep this bundle's columns and options, and start from its weights.",
) -> Callable[[Command], Command]:
    return click.option(
        "--from",
        "start",
        metavar="BUNDLE",
        is_eager=True,
        callback=_inherit,
        help=meaning,
    )


def _inherit(context: click.Context, _: click.Parameter, name: str | None) -> Bundle | None:
    if name is None or context.resilient_parsing:
        return None
    bundle = read_bundle(find_bundle(name))
    manifest = bundle.manifest
    if manifest.imported:
        raise CaveatError(f"--from {name} is an imported model: retrain its source, and import that again")
    kind = truths_of(manifest).train_command or kind_of(manifest.input).train_command
    if kind != context.command.name:
        raise CaveatError(f"--from {name} is a model for `caveat train {kind}`")
    flags = _earlier_flags(context, manifest)
    context.meta["not kept"] = [key for key in _NOT_KEPT if key in flags]
    context.default_map = {key: flags[key] for key in _KEPT & flags.keys()} | _settings(manifest)
    return bundle


def warn_of_flags_not_kept() -> None:
    context = click.get_current_context()
    for key in context.meta.get("not kept", ()):
        if not context.params[key]:
            warn(f"the --from bundle was trained with {_NOT_KEPT[key]}, which is not kept unless it is given")


def weights_of_another_method() -> list[str]:
    """The inherited flags that weigh the terms of a method which `--method` has replaced."""
    context = click.get_current_context()
    start: Bundle | None = context.params.get("start")
    if start is None or context.params.get("method") in (None, start.manifest.method.lower()):
        return []
    weights = ("beta", "evidence_weight", "uncertainty_weight")
    return [key for key in weights if context.get_parameter_source(key) is ParameterSource.DEFAULT_MAP]


def _earlier_flags(context: click.Context, manifest: Manifest) -> dict[str, Any]:
    try:
        words = list(takewhile("&&".__ne__, shlex.split(manifest.origin.command)))
    except ValueError:
        return {}
    if words[1:3] != ["train", context.command.name]:
        return {}
    earlier = context.command.make_context(None, words[3:], resilient_parsing=True)
    # A path that is no longer there has no value.
    named = {p.name for p in context.command.params if p.name in _NOT_KEPT and p.opts[0] in words}
    return dict.fromkeys(filter(None, named)) | {
        key: value
        for key, value in earlier.params.items()
        if value is not None and earlier.get_parameter_source(key) is ParameterSource.COMMANDLINE
    }


def _settings(manifest: Manifest) -> dict[str, Any]:
    """As flags' values. `calibrate` may have changed them since."""
    settings: dict[str, Any] = {"credit": manifest.origin.credit, "description": manifest.origin.description}
    for key, value in manifest.defaults:
        if value is not None and key in OPTIONS:
            entries = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else [value]
            settings[key] = entries if OPTIONS[key].pairs_flag else value
    if by := manifest.calibration.by:
        settings["by"] = by.feature
    if manifest.labels:
        settings["coverage"] = manifest.calibration.coverage
    graded = any(feature.type == "answer" and feature.graded for feature in manifest.input.features)
    # A command takes only those of these that it has.
    settings["task"] = "classification" if manifest.labels else "regression"
    settings |= {
        "right" if graded else "target": manifest.label_column,
        "targets": list(truths_of(manifest).columns),
    }
    if any(target.unit for target in manifest.targets):
        settings["units"] = [target.unit or "" for target in manifest.targets]
    return settings | kind_of(manifest.input).train_flags()
