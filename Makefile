# Each target does its own set-up, in a virtual environment. Pass flags on with ARGS:
#   make serve ARGS="--port 9000 my-models/"      make test ARGS="-k depth"

PYTHON ?= python3
CUDA := $(shell nvidia-smi -L >/dev/null 2>&1 && echo cuda)

.PHONY: serve test lint install

serve: .venv-serve/installed$(CUDA)
	exec .venv-serve/bin/caveat serve $(ARGS)

test: install
	.venv/bin/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Everything, torch included: for training and for development.
install: .venv/installed$(CUDA)

.venv-serve/installed$(CUDA): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-serve
	.venv-serve/bin/python -m pip install --constraint constraints.txt --editable ".$(CUDA:%=[%])"
	touch $@

.venv/installed$(CUDA): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --constraint constraints.txt --editable ".[train,dev$(CUDA:%=,%)]"
	touch $@
