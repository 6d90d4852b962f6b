import click
import pytest

from caveat.cli import caveat


def commands(group, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield pytest.param(command, id=" ".join((*path, name)))
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))


@pytest.mark.parametrize("command", list(commands(caveat)))
def test_every_flag_has_a_sentence_of_help_and_the_summary_fits_its_list(command):
    flags = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    assert [flag.opts[0] for flag in flags if not (flag.help or "").split("  [")[0].endswith(".")] == []
    assert not command.get_short_help_str(limit=60).endswith("...")
