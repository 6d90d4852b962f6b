"""Predictions that say how far they can be trusted. What this module exports is public; nothing else is."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Caveat contacts nobody unasked. The libraries read these as they are imported, so they are set before all else.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

if TYPE_CHECKING:
    from caveat.client import AsyncClient, Client
    from caveat.errors import BundleError, CaveatError, DeviceError, InputError, ServiceError
    from caveat.local import Model, load
    from caveat.tasks.results import (
        ClassificationResult,
        DepthResult,
        Interval,
        JudgeResult,
        MapSummary,
        MultiRegressionResult,
        Reason,
        RegressionResult,
        Result,
    )

    __version__: str

__all__ = [
    "AsyncClient",
    "BundleError",
    "CaveatError",
    "ClassificationResult",
    "Client",
    "DepthResult",
    "DeviceError",
    "InputError",
    "Interval",
    "JudgeResult",
    "MapSummary",
    "Model",
    "MultiRegressionResult",
    "Reason",
    "RegressionResult",
    "Result",
    "ServiceError",
    "load",
]

# Imported on first use: a client has no need of ONNX Runtime, nor a local model of httpx.
_MODULES = {"AsyncClient": "client", "Client": "client", "Model": "local", "load": "local"}

if not TYPE_CHECKING:  # Or a type checker would take every misspelt name.

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("caveat")
        if name not in __all__:
            raise AttributeError(f"module 'caveat' has no attribute {name!r}")
        module = _MODULES.get(name, "errors" if name.endswith("Error") else "tasks.results")
        return getattr(import_module(f"caveat.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
