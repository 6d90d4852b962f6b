"""What a long command tells its user. All of it goes to standard error, which leaves the output clean."""

import sys
from collections.abc import Iterable
from typing import Any, NoReturn

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def warn(message: str) -> None:
    say(f"warning: {message}")


def progress(what: str, total: int, **options: Any) -> "tqdm[NoReturn]":
    """A bar with the time left. In a log file it is drawn rarely."""
    return tqdm(desc=what, total=total, mininterval=0.2 if sys.stderr.isatty() else 15, ncols=110, **options)


def some(items: Iterable[str], most: int = 5) -> str:
    listed = list(items)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
