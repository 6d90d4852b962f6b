"""Predictions that say how far they can be trusted. What this module exports is public; nothing else is."""

from importlib.metadata import version as _version

from caveat.errors import BundleError, CaveatError, DeviceError, InputError
from caveat.local import Model, load
from caveat.results import (
    ClassificationResult,
    DepthResult,
    Interval,
    MapSummary,
    MultiRegressionResult,
    RegressionResult,
    Result,
)

__version__ = _version("caveat")

__all__ = [
    "BundleError",
    "CaveatError",
    "ClassificationResult",
    "DepthResult",
    "DeviceError",
    "InputError",
    "Interval",
    "MapSummary",
    "Model",
    "MultiRegressionResult",
    "RegressionResult",
    "Result",
    "load",
]
