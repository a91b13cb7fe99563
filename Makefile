PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint benchmark

demo: .venv/run.stamp
	$(BIN)/covidscreen demo

test: .venv/dev.stamp
	sh Testing/slicer_harness/install_system_libraries.sh
	sh Testing/slicer_harness/make_slicer_python.sh
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/run.stamp: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) torch==2.13.0 --editable ".[all]"
	touch $@

.venv/dev.stamp: .venv/run.stamp
	$(INSTALL) --editable ".[dev]"
	touch $@

benchmark: .venv/dev.stamp
	$(INSTALL) lungmask==0.2.20
	$(BIN)/python -m Testing.benchmarks.speed ../shared/data
