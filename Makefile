# Each target installs what it needs into .venv. The machine needs only Python 3.11 or later and a C compiler.

PYTHON ?= python3
VENV = .venv
BIN = $(VENV)/bin
# Some of the tools start others by name.
RUN = PATH="$$PWD/$(BIN):$$PATH"
PIP = $(BIN)/python -m pip --quiet
EMULATED_PYTHON = PYTHONPATH="$$PWD" "$$PWD/$(VENV)-aarch64/usr/bin/python"
ON_ALL_CORES = --numprocesses logical --maxprocesses 8 --dist worksteal
CORE := $(shell find tvmlite/_core -name '*.pyx' -o -name '*.px[di]')

# Without bytecode each process would compile the package's Python anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-mxnet test-arm test-aarch64 fuzz lint docs dist check-dist peers bench-compare bench-peers bench-page clean
# All targets share one environment and one build folder.
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

demo: $(VENV)/has-core ## Compile a matrix product and time it beside NumPy
	$(RUN) python examples/demo.py

test: $(VENV)/has-test ## Run the tests, or those that TESTS names
	$(RUN) pytest -q -rfEs $(ON_ALL_CORES) --ignore=tests/mxnet $(TESTS)

peers: $(VENV)/has-peers ## Install torch, JAX, Dask and others, so that `make test` skips less

fuzz: export TVMLITE_FUZZ ?= 20000
fuzz: $(VENV)/has-test ## Run each fuzzer on TVMLITE_FUZZ cases
	$(RUN) pytest $(ON_ALL_CORES) tests/fuzz

# MXNet needs NumPy 1.23, and that needs Python 3.11. The wheel holds the same modules, compiled against NumPy 2.
test-mxnet: $(VENV)/has-core $(VENV)-mxnet/has-mxnet ## Test the wheel against MXNet, on NumPy 1
	rm -rf build/wheel
	$(PIP) wheel --no-build-isolation --no-deps --wheel-dir build/wheel .
	$(VENV)-mxnet/bin/python -m pip --quiet install --force-reinstall --no-deps build/wheel/*.whl
	TVMLITE_REQUIRE_PEERS=1 $(VENV)-mxnet/bin/pytest -q --disable-warnings tests/mxnet

test-arm: MODELS ?= $(if $(TVMLITE_TEST_DATA),$(wildcard $(TVMLITE_TEST_DATA)/tflite/*.tflite),build/residual.tflite)
test-arm: $(VENV)/has-test build/residual.tflite ## Run the .tflite MODELS on an emulated Cortex-M4
	$(RUN) python examples/cortex_m/run.py $(MODELS)

# The core is built in place, beside this machine's, from the same C. z3 would prove the same rules, much more slowly.
test-aarch64: TESTS ?= tests/core tests/lower tests/runtime tests/targets
test-aarch64: $(VENV)/has-core $(VENV)-aarch64/has-python ## Cross-compile the core, and test it on an emulated Arm Python
	$(EMULATED_PYTHON) setup.py --quiet build_ext --inplace
	$(EMULATED_PYTHON) -m pytest -q -rfEs $(ON_ALL_CORES) --ignore=tests/core/arith/test_rules.py $(TESTS)

lint: $(VENV)/has-lint ## Run ruff, cython-lint and mypy
	$(RUN) ruff check .
	@$(RUN) cython-lint $(CORE)
	$(RUN) mypy

docs: $(VENV)/has-docs ## Build the manual into site/
	NO_MKDOCS_2_WARNING=1 $(RUN) mkdocs build --strict

dist: $(VENV)/has-tools ## Build an sdist, and from it a manylinux wheel, into dist/
	rm -rf dist build/unrepaired
	$(PIP) install $(call requirements,["project"]["optional-dependencies"]["dist"])
	$(RUN) python -m build --outdir build/unrepaired
	$(RUN) auditwheel repair --wheel-dir dist build/unrepaired/*.whl
	mv build/unrepaired/*.tar.gz dist

check-dist: ## Install the wheel in dist/, and then HEAD by its git URL, elsewhere, and run the examples
	$(PYTHON) tools/check_install.py dist/*.whl "git+file://$(CURDIR)"

bench-compare: $(VENV)/has-core ## Compare the compile times of HEAD and the commit BASE
	PYTHONPATH=bench $(RUN) python -m harness.compare $(or $(BASE),$(error name a commit: make bench-compare BASE=main)) $(OPTIONS)

# Each file has a process of its own, free of the others' peers and their threads. OpenBLAS is left to choose its best
# kernels. Status 5 means that a whole file was skipped. A missed floor fails the run, but only once the page shows it.
bench-peers: $(VENV)/has-bench ## Time everything beside its peers, and write docs/performance.md
	@test -d "$$TVMLITE_TEST_DATA" || echo "TVMLITE_TEST_DATA names no folder, so real models are left out."
	rm -rf bench/results
	unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE; status=0; \
	for file in bench/test_*.py; do $(RUN) pytest -q $$file || [ $$? = 5 ] || status=1; done; \
	$(MAKE) bench-page && exit $$status

bench-page: $(VENV)/has-core ## Write the pages on performance from the last results
	PYTHONPATH=bench $(RUN) python -m harness.performance_page

clean: ## Remove the environments and all that was built
	rm -rf $(VENV) $(VENV)-mxnet $(VENV)-aarch64 build dist site tvmlite.egg-info tvmlite/_core/*.so tvmlite/_core/*/*.so

# $(call requirements,KEYS) is a list from pyproject.toml, quoted for the shell.
requirements = $(shell $(PYTHON) -c 'import shlex, tomllib; print(shlex.join(tomllib.load(open("pyproject.toml", "rb"))$(1)))')

$(VENV)/pyvenv.cfg $(VENV)-mxnet/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("needs Python 3.11 or later: set PYTHON=python3.11")'
	$(PYTHON) -m venv $(@D)

# The build tools stay in the environment, so that a second build compiles only what has changed.
$(VENV)/has-tools: pyproject.toml | $(VENV)/pyvenv.cfg
	$(PIP) install $(call requirements,["build-system"]["requires"])
	@touch $@

$(VENV)/has-core: $(VENV)/has-tools setup.py $(CORE)
	@echo "Compiling the core. The first time, this takes a minute or two."
	$(PIP) install --no-build-isolation --editable .
	@touch $@

# pip finds the package installed, and so adds the extra without building it again.
$(VENV)/has-%: pyproject.toml | $(VENV)/has-core
	$(PIP) install 'tvmlite[$*]'
	@touch $@

$(VENV)-mxnet/has-mxnet: | $(VENV)-mxnet/pyvenv.cfg
	$(@D)/bin/python -m pip --quiet install mxnet==1.9.1 numpy==1.23.5 llvmlite hypothesis pytest
	@touch $@

$(VENV)-aarch64/has-python: $(wildcard tools/aarch64/*) $(VENV)/has-tools
	tools/aarch64/install $(@D) $(BIN)/python setuptools Cython numpy llvmlite hypothesis ml_dtypes pytest pytest-xdist
	@touch $@

build/residual.tflite: | $(VENV)/has-test
	mkdir -p $(@D)
	PYTHONPATH=tests $(RUN) python -c 'import pathlib, support.tflite_cases as cases; cases.residual_network("int8").save(pathlib.Path("$@"))'
