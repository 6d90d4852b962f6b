"""One JSON object a line on standard error. No line holds a payload or the key."""

import ctypes
import json
import logging
import sys
import traceback
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from time import monotonic

from PIL import _imaging

from caveat.server.settings import Settings

_FIELDS = (
    "request_id",
    "route",
    "status",
    "duration_ms",
    "model",
    "version",
    "provider",
    "precision",
    "url",
    "workers",
    "pid",
)
# Under overload, a line for each refusal would be a second flood.
_FAILURES_A_SECOND = 20

log = logging.getLogger("caveat.server.requests")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
        }
        line |= {name: getattr(record, name) for name in _FIELDS if hasattr(record, name)}
        if record.exc_info and record.exc_info[0]:
            # Without the exception's own text, which could quote an input.
            line["error"] = record.exc_info[0].__name__
            line["stack"] = "".join(traceback.format_tb(record.exc_info[2]))
        return json.dumps(line)


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    # Libraries stay at warnings: at debug level Pillow prints what it reads from an image.
    logging.basicConfig(
        level=max(logging.WARNING, getattr(logging, level.upper())), handlers=[handler], force=True
    )
    logging.getLogger("caveat").setLevel(level.upper())
    logging.captureWarnings(True)
    _silence_decoders()


def _silence_decoders() -> None:
    """They quote from a client's damaged file, at any rate, and libtiff does so in lines that are not JSON."""
    warnings.filterwarnings("ignore", module=r"PIL\.")
    logging.getLogger("PIL").setLevel(logging.CRITICAL)
    # Pillow has no public way to do this, so a test watches it. A libtiff that is built in is out of reach.
    with suppress(OSError, AttributeError):
        ctypes.CDLL(_imaging.__file__).TIFFSetErrorHandler(None)


class RequestLog:
    def __init__(self, settings: Settings) -> None:
        self._from_status = {"all": 0, "failed": 400, "none": 1000}[settings.log_requests]
        self._second = self._lines = 0

    def record(self, request_id: bytes, route: str, model: str, status: int, seconds: float) -> None:
        if status < self._from_status:
            return
        if self._from_status:
            second = int(monotonic())
            self._lines = self._lines + 1 if second == self._second else 1
            self._second = second
            if self._lines > _FAILURES_A_SECOND:
                return
        facts = {
            "request_id": request_id.decode(),
            "route": route,
            "model": model,
            "status": status,
            "duration_ms": round(1000 * seconds, 3),
        }
        log.log(logging.INFO if status < 500 else logging.WARNING, "request", extra=facts)
