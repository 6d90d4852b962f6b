"""The `caveat` command."""

import io
import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import NoReturn

import click

from caveat.errors import CaveatError

# Each module holds a click command of the same name, and is imported only when that is asked for.
_COMMANDS = {
    "serve": "caveat.cli.serve",
    "bench": "caveat.cli.bench",
    "predict": "caveat.cli.predict",
    "train": "caveat.cli.train",
    "import": "caveat.cli.import_model",
    "calibrate": "caveat.cli.calibrate",
    "evaluate": "caveat.cli.evaluate",
    "feedback": "caveat.cli.feedback",
    "repair": "caveat.cli.repair",
    "promote": "caveat.cli.repair",
    "versions": "caveat.cli.versions",
    "rollback": "caveat.cli.versions",
    "compare": "caveat.cli.compare",
    "demo": "caveat.cli.demo",
    "export": "caveat.cli.record",
    "erase": "caveat.cli.record",
    "reproduce": "caveat.cli.reproduce",
}
_TRAIN_EXTRA = {"torch", "h5py", "lightgbm", "onnx", "onnx_ir", "onnxscript", "transformers"}
_IMPORT_EXTRA = {"joblib", "lightgbm", "onnx", "pandas", "skl2onnx", "sklearn", "xgboost"}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = "import_model" if cmd_name == "import" else cmd_name  # Python keeps that word for itself.
        return getattr(import_module(_COMMANDS[cmd_name]), name) if cmd_name in _COMMANDS else None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="caveat")
@click.pass_context
def caveat(ctx: click.Context) -> None:
    """Train and serve models whose every answer says how far it can be trusted."""
    # A job that is stopped, or whose terminal closes, clears away its unfinished files. A server drains.
    if ctx.invoked_subcommand != "serve" and threading.current_thread() is threading.main_thread():
        for stop in (each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")):
            if signal.getsignal(stop) is signal.SIG_DFL:  # Not under nohup.
                signal.signal(stop, _interrupt)
                ctx.call_on_close(partial(signal.signal, stop, signal.SIG_DFL))


def _interrupt(stop: int, frame: object) -> NoReturn:
    signal.signal(
        stop, signal.SIG_IGN
    )  # A closing terminal sends two, and the second would cut the clearing short.
    raise KeyboardInterrupt


def main() -> NoReturn:
    """A user's mistake is one line on standard error and a non-zero exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it has no δ or λ.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(caveat.main(prog_name="caveat", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 130)
    except CaveatError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:
        if (package := (error.name or "").partition(".")[0]) not in _TRAIN_EXTRA | _IMPORT_EXTRA:
            raise
        extra = "import" if package in _IMPORT_EXTRA and sys.argv[1:2] == ["import"] else "train"
        _fail(f'this command needs {error.name}: in a checkout of Caveat, run pip install ".[{extra}]"')


def _fail(message: str, code: int = 1) -> NoReturn:
    click.echo(f"error: {' '.join(message.split())}", err=True)
    # What the failure left half written, such as a workbook's archive, would complain as it is collected.
    sys.unraisablehook = lambda unraisable: None
    try:
        sys.stdout.flush()
    except OSError:  # Its disk is full. Left open, it would fail again at exit, in more lines.
        with suppress(OSError):
            sys.stdout.close()
    sys.exit(code)
