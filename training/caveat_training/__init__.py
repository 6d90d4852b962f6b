"""Trains networks and converts other libraries' models, for the `caveat` command. Nothing here is public."""

import os

import caveat  # noqa: F401  It turns the libraries' telemetry off, before any module here imports one.

# Or on a GPU torch compiles kernels for the products of small matrices, which needs a C compiler.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
