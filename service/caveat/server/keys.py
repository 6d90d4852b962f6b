"""The API keys and their roles: `CAVEAT_API_KEY`, and a file of `NAME ROLE KEY` lines that may change."""

import hashlib
import logging
import os
import re
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from caveat.errors import CaveatError
from caveat.server.settings import Settings

ROLES = ("predict", "label", "admin")

log = logging.getLogger(__name__)


class Key(NamedTuple):
    name: str
    role: str


class Keys:
    """Keys are looked up by their digests, so the time that it takes shows nothing of a key."""

    def __init__(self, settings: Settings) -> None:
        self.required = bool(settings.api_key or settings.keys_file)
        self._file, self._poll_seconds, self._next_read = settings.keys_file, settings.poll_seconds, 0.0
        self._fixed: dict[bytes, Key] = {}
        if settings.api_key:
            self._fixed[_digest(os.fsencode(settings.api_key.get_secret_value()))] = Key("admin", "admin")
        self._listed, self._problems = _read(self._file) if self._file else ({}, [])
        if self._problems or (self.required and not (self._listed or self._fixed)):
            raise CaveatError(f"CAVEAT_KEYS_FILE: {(self._problems or ['the file holds no key'])[0]}")

    def find(self, secret: bytes) -> Key | None:
        digest = _digest(secret)
        if self._file and monotonic() >= self._next_read:
            self._read_again(self._file)
        return self._fixed.get(digest) or self._listed.get(digest)

    def _read_again(self, file: Path) -> None:
        """The good lines count even beside a bad one: a typo must not keep a revoked key alive."""
        listed, problems = _read(file)
        if problems != self._problems:
            for problem in problems:
                log.error("a key is not in use", extra={"reason": f"CAVEAT_KEYS_FILE: {problem}"})
        self._listed, self._problems = listed, problems
        # A file that is being rewritten is empty or missing for a moment, which must not cost a second of 401s.
        self._next_read = monotonic() + (self._poll_seconds if listed else 0)


def _read(file: Path) -> tuple[dict[bytes, Key], list[str]]:
    """The keys by digest, and what is wrong. No message quotes a line, since any word of it may be a key."""
    try:
        lines = file.read_text("utf-8-sig").splitlines()
    except OSError as error:
        return {}, [f"cannot read the file: {error.strerror}"]
    except UnicodeDecodeError:
        return {}, ["the file is not UTF-8 text"]
    keys: dict[bytes, Key] = {}
    problems = []
    for number, line in enumerate(lines, 1):
        if not (words := re.sub(r"(^|\s)#.*", "", line).split()):
            continue
        if len(words) != 3:
            problems.append(f"line {number} must be three words, NAME ROLE KEY")
        elif not "".join(words).isprintable():
            problems.append(f"line {number} holds an invisible character")
        elif words[1].lower() not in ROLES:
            problems.append(f"line {number}: the second word must be a role: {', '.join(ROLES)}")
        elif (digest := _digest(words[2].encode())) in keys:
            problems.append(f"line {number} repeats the key of an earlier line")
        else:
            keys[digest] = Key(words[0], words[1].lower())
    return keys, problems


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
