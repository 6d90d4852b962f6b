"""A request's options as flags."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, Literal, get_args, get_origin

import click

from caveat.errors import InputError
from caveat.tasks.options import OPTIONS, Option, number_from_text

Command = Callable[..., Any]


class _Value(click.ParamType[Any]):
    name = "value"

    def __init__(self, option: Option) -> None:
        self._option = option

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """One entry of a mapping stays as it was typed, for the bundle's record of its command."""
        form = self._option.pairs_flag
        given = _mapping(form, [str(value)]) if form else self._option.from_text(str(value))
        try:
            self._option.read(given)
        except InputError as error:
            labelled = form and not form[1].startswith("[")
            self.fail(
                f"must be {form[1]}, with a number of 0 or more" if form and labelled else error.reason,
                param,
                ctx,
            )
        return str(value) if form else given


def _mapping(form: tuple[str, str], entries: Sequence[str]) -> Any:
    """Or the last plain number, where the flag takes one."""
    pairs = [entry.rpartition("=") for entry in entries]
    if form[1].startswith("[") and not all(mark for _, mark, _ in pairs):
        if any(mark for _, mark, _ in pairs):
            raise click.UsageError(f"give {form[0]} either one number or LABEL=N entries, not both")
        return number_from_text(entries[-1])
    return {label: number_from_text(value) if label else None for label, _, value in pairs}


def _flag(name: str, option: Option, default: Any, usual: str) -> Callable[[Command], Command]:
    flag, form = option.pairs_flag or (f"--{name.replace('_', '-')}", None)
    return click.option(
        flag,
        name,
        type=click.Choice(get_args(option.json)) if get_origin(option.json) is Literal else _Value(option),
        metavar=form,
        multiple=bool(form),
        default=default,
        help=f"{option.meaning.replace('`', '')}.{usual}",
    )


def option_flag(name: str, meaning: str) -> Callable[[Command], Command]:
    """One option's flag, which is handed over under its own name."""
    return _flag(name, replace(OPTIONS[name], meaning=meaning), None, "")


def option_flags(*names: str, defaults: Mapping[str, Any] | None = None) -> Callable[[Command], Command]:
    """Adds a flag for each promise and each of `names`, and hands those that are set over as `asked`."""
    chosen = {name: option for name, option in OPTIONS.items() if option.promise or name in names}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_options(**given: Any) -> None:
            asked = {name: value for name in chosen if (value := given.pop(name)) not in (None, ())}
            command(
                asked={
                    name: _mapping(form, v) if (form := OPTIONS[name].pairs_flag) else v
                    for name, v in asked.items()
                },
                **given,
            )

        decorated: Command = with_options
        for name, option in reversed(chosen.items()):
            usual = "  [default: the bundle's]" if option.promise and defaults is None else ""
            decorated = _flag(name, option, (defaults or {}).get(name), usual)(decorated)
        return decorated

    return decorate
