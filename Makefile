PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# The tests start hundreds of processes. Each would compile the library again where Python may not keep bytecode, and
# would wait for fresh pages if glibc gave every large array back.
KEEP_MEMORY := MALLOC_TRIM_THRESHOLD_=1000000000 MALLOC_MMAP_THRESHOLD_=1000000000

.PHONY: demo test test-desktop test-oldest test-newest lint benchmark

demo: .venv/run.stamp
	$(BIN)/covidscreen demo

test: .venv/dev.stamp
	sh Testing/slicer_harness/install_system_libraries.sh
	sh Testing/slicer_harness/make_slicer_python.sh
	$(BIN)/python -m compileall -q CovidScreenLib
	.venv-slicer312/bin/python -m compileall -q CovidScreenLib
	OMP_NUM_THREADS=1 $(KEEP_MEMORY) $(BIN)/python -m pytest -n 2 --dist loadfile $(TESTS)

test-oldest test-newest: test-%: .venv/dev.stamp
	sh Testing/supported_versions/run.sh $*

test-desktop:
	$(PYTHON) -m Testing.desktop "$(or $(SLICER),$(error Give SLICER=<the launcher of a Slicer installation>))" $(TESTS)

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/run.stamp: pyproject.toml
	$(PYTHON) -c "import ensurepip" 2>/dev/null || sh Testing/install_debian_packages.sh python3-venv
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[dicom,cohort]"
	touch $@

.venv/dev.stamp: .venv/run.stamp
	$(INSTALL) torch==2.13.0 --editable ".[dev]"
	touch $@

benchmark: .venv/dev.stamp
	$(INSTALL) lungmask==0.2.20
	$(BIN)/python -m Testing.benchmarks.speed ../shared/data
