"""Everything that an operator can set. Each field is also a `CAVEAT_*` environment variable."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ByteSize, Field, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from caveat.engine.runtime import Device
from caveat.errors import CaveatError, first_problem
from caveat.inputs import MAX_PIXELS

MIB = 2**20
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Limits(BaseModel):
    """What one request may hold. A client splits its inputs to fit."""

    max_body_bytes: PositiveInt = 32 * MIB
    max_rows: PositiveInt = 10_000
    max_images: PositiveInt = 64
    max_texts: PositiveInt = 256
    max_pixels: PositiveInt = Field(MAX_PIXELS, description="Of one image")
    max_json_values: PositiveInt = Field(
        2_000_000, description="The most JSON values in a body, counted as its `,`, `[` and `{`"
    )
    max_map_bytes: PositiveInt = Field(
        64 * MIB, description='The most bytes of float32 maps in a response, with `"map_size": "input"`'
    )
    timeout_seconds: Seconds = 30


class Settings(Limits, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CAVEAT_", env_ignore_empty=True)

    paths: Annotated[list[Path], NoDecode] = []
    # Not `host` and `port`: Kubernetes sets CAVEAT_PORT itself, for a Service called "caveat".
    http_host: str = "127.0.0.1"
    http_port: int = Field(8000, ge=0, le=65535)
    device: Device = "auto"
    threads: int | None = Field(None, ge=1, le=1024)
    workers: int | None = Field(None, ge=1, le=256)
    device_process: bool = False
    api_key: SecretStr | None = None
    keys_file: Path | None = None
    allowed_hosts: Annotated[list[str], NoDecode] = []
    cors_origins: Annotated[list[str], NoDecode] = []
    max_queue: PositiveInt = 1024
    max_inflight_bytes: PositiveInt = 256 * MIB
    poll_seconds: Seconds = 1
    fast_path: bool = True
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_requests: Literal["none", "failed", "all"] = "failed"
    record: str | None = Field(None, repr=False)  # A URL can hold a password.
    audit_share: float = Field(0.05, ge=0, le=1)
    keep_accepting: bool = False
    keep_days: float = Field(90, gt=0, allow_inf_nan=False)
    keep_labelled_days: float | None = Field(None, gt=0, allow_inf_nan=False)
    keep_inputs: ByteSize = Field(ByteSize(10**10), ge=0)
    keep_answers: PositiveInt = 10_000_000

    @field_validator("paths", mode="before")
    @classmethod
    def _split_paths(cls, paths: Any) -> Any:
        return [path for path in paths.split(os.pathsep) if path] if isinstance(paths, str) else paths

    @field_validator("device", "log_level", "log_requests", mode="before")
    @classmethod
    def _any_case(cls, word: Any) -> Any:
        return word.lower() if isinstance(word, str) else word

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _as_browsers_write_them(cls, given: str | list[str]) -> list[str]:
        listed = given.replace(",", " ").split() if isinstance(given, str) else given
        origins = [
            re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", each.lower().rstrip("/"))
            for each in listed
        ]
        if not all(re.fullmatch(r"\*|[a-z][a-z+.-]*://[a-z0-9_.:\[\]-]+", origin) for origin in origins):
            raise ValueError("must be origins with no path, such as https://app.example.com, or *")
        return origins

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _names_alone(cls, given: str | list[str]) -> list[str]:
        listed = given.replace(",", " ").split() if isinstance(given, str) else given
        names = [re.sub(r"^https?://|\.?(:\d+)?/?$", "", each.lower()) for each in listed]
        if not all(re.fullmatch(r"\*|[a-z0-9_.-]+", name) for name in names):
            raise ValueError("must be host names, such as caveat.example.com, or *")
        return names

    @field_validator("record", mode="before")
    @classmethod
    def _trim_location(cls, location: Any) -> Any:
        """A URL read from a file often ends in a line break."""
        return None if location is None else str(location).strip() or None

    @field_validator("api_key")
    @classmethod
    def _trim_key(cls, key: SecretStr | None) -> SecretStr | None:
        """A key read from a file often ends in a line break, which no header can carry."""
        if key is None:
            return None
        if not (text := key.get_secret_value().strip()):
            raise ValueError("is blank")
        return SecretStr(text)


def read_settings(**flags: Any) -> Settings:
    """From the environment, with every flag that is given taking precedence."""
    try:
        # To a socket, the empty host that `--host "$UNSET"` gives would mean every interface.
        return Settings(**{name: value for name, value in flags.items() if value not in (None, "")})
    except ValidationError as error:
        name, _, problem = first_problem(error).partition(": ")
        raise CaveatError(f"CAVEAT_{name.upper()}: {problem}") from None
