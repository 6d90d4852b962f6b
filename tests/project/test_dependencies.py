"""What Caveat installs, on what terms, and that none of it contacts anybody."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import PackageNotFoundError, metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [
    line for extra, lines in PROJECT["optional-dependencies"].items() if extra != "dev" for line in lines
]
SHIPPED = [found for found in map(Requirement, PROJECT["dependencies"] + EXTRAS) if found.name != "caveat"]
TERMS = (ROOT / "docs/reference/terms.md").read_text()


def stated_terms(name):
    """The licence's name, from the newest of the three fields that a package fills."""
    found = metadata(name)
    classified = [
        line.split(" :: ")[-1] for line in found.get_all("Classifier", []) if line.startswith("License")
    ]
    return found.get("License-Expression") or ", ".join(classified) or found["License"].splitlines()[0]


@pytest.mark.parametrize("name", sorted({requirement.name for requirement in SHIPPED}))
def test_the_docs_give_a_packages_terms_as_it_states_them(name):
    (row,) = (
        line for line in TERMS.splitlines() if line.startswith("| `") and f"`{name}`" in line.split("|")[1]
    )
    try:
        terms = stated_terms(name)
    except PackageNotFoundError:
        pytest.skip(f"{name} is not installed here")
    assert row.endswith(f"| {terms} |")


def test_the_constraints_pin_every_package_for_every_platform():
    lines = re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.M)
    pins = {canonicalize_name(name): version for name, version in lines}
    assert [str(r) for r in SHIPPED if pins.get(canonicalize_name(r.name), "0") not in r.specifier] == []
    assert pins["onnxruntime"] == pins["onnxruntime-gpu"]
    assert "pillow-heif" not in pins


def test_only_pythons_that_onnx_runtime_has_a_wheel_for_are_allowed():
    (runtime,) = {r.name for r in SHIPPED if r.name.startswith("onnxruntime") and r.marker.evaluate()}
    built = re.findall(r"Python :: (3\.\d+)", " ".join(metadata(runtime).get_all("Classifier")))
    assert list(SpecifierSet(PROJECT["requires-python"]).filter(f"3.{minor}" for minor in range(30))) == built


@pytest.mark.parametrize(
    ("module", "library", "variable", "value"),
    [
        ("caveat.local", "onnxruntime", "ORT_DISABLE_TELEMETRY", "1"),
        ("caveat.server", "onnxruntime", "ORT_DISABLE_TELEMETRY", "1"),
        ("caveat.ray_serve", "ray", "RAY_USAGE_STATS_ENABLED", "0"),
        ("caveat_training.networks.pretrained", "torch", "HF_HUB_DISABLE_TELEMETRY", "1"),
        ("caveat_training.networks.pretrained", "torch", "TORCH_DISABLE_NATIVE_JIT", "1"),
    ],
)
def test_a_library_is_told_before_it_is_imported(module, library, variable, value):
    """The process ends as the import begins, so that even a failure sends nothing."""
    code = f"""
import os, sys
def stop(event, arguments):
    if event == "import" and arguments[0].partition(".")[0] == "{library}":
        print(os.environ.get("{variable}"), flush=True)
        os._exit(0)
sys.addaudithook(stop)
import {module}
"""
    environment = {name: text for name, text in os.environ.items() if name != variable}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == value


def planned_by_make(folder, program, **programs):
    """What `make serve` would run on a machine that has these shell scripts as programs."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, folder)
    for name, script in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    command, environment = [program("make"), "-n", "serve"], {"PATH": f"{folder}:{os.defpath}"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("gpu", "works"),
    [
        ("580.65.06, 7.5", True),
        ("595.10, 9.0", True),
        ("580.65.06, 12.0", True),
        ("575.57.08, 8.6", False),
        ("580.65.06, 7.0", False),
        ("580.65.06, 10.0", False),
        ("NVIDIA-SMI has failed", False),
    ],
)
def test_make_fetches_cuda_only_for_a_gpu_that_can_work(tmp_path, program, gpu, works):
    planned = planned_by_make(tmp_path, program, python3="true", **{"nvidia-smi": f"echo '{gpu}'"})
    assert ("[cuda]" in planned, "Serving from the CPU" in planned) == (works, not works)


def test_make_passes_over_a_python_that_is_too_new(tmp_path, program):
    assert "python3.14 -m venv" in planned_by_make(
        tmp_path, program, python3="false", **{"python3.14": "true"}
    )


def test_make_says_which_pythons_work_where_there_is_none(tmp_path, program):
    absent = dict.fromkeys(["python3", *(f"python3.{minor}" for minor in range(11, 15))], "false")
    assert "needs Python 3.11 to 3.14" in planned_by_make(tmp_path, program, **absent)
