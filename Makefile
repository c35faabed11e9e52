PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
CUDA ?= 13
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test test-lowest lint docs bench bench-avx2 gpu-check constraints

demo: $(VENV)/.has-library
	$(BIN)/fincompute demo

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# At the lowest versions that pyproject.toml allows. They are those of Python 3.11; later ones may lack wheels.
test-lowest: $(LOWEST)/.has-test
	$(LOWEST)/bin/pytest --numprocesses 2 --dist loadfile

# mypy and import-linter follow folders, so they read a copy in which flows/ and cluster/ lie as installed.
lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build && $(INSTALL) --no-deps --target build/installed .
	cd build/installed && $(abspath $(BIN))/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/.mypy_cache -p fincompute
	cd build/installed && $(abspath $(BIN))/lint-imports $(CURDIR)/pyproject.toml --no-cache --no-logo

# The manual and its reference, as a site in build/docs that needs no network.
docs: $(VENV)/.has-docs
	$(BIN)/python -m docs.site

# Peers get the BLAS kernels that their own library would choose. AREAS="calibration risk" runs only those.
bench: $(VENV)/.has-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(AREAS)

# As on a CPU without AVX-512, for the peers too.
bench-avx2: $(VENV)/.has-bench
	env -u OPENBLAS_L2_SIZE NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2 OPENBLAS_CORETYPE=Haswell \
		NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR" MKL_ENABLE_INSTRUCTIONS=AVX2 \
		XLA_FLAGS=--xla_cpu_max_isa=AVX2 $(BIN)/python -m benchmarks $(AREAS)

gpu-check: $(VENV)/.has-cuda$(CUDA)
	$(INSTALL) pytest pytest-xdist hypothesis QuantLib nvidia-cuda-nvdisasm "jax[cuda$(CUDA)]"
	$(BIN)/python -c "from fincompute.device.choice import choose_device; print(choose_device('cuda').label)"
	$(BIN)/pytest --numprocesses 4 -m cuda
	$(BIN)/fincompute run conf/calibration.toml --cluster cuda
	$(BIN)/python -m benchmarks --gpu

# The CUDA toolkit is left unpinned, so that one file serves both CUDA extras.
constraints: $(VENV)/.has-uv
	$(BIN)/uv pip compile pyproject.toml --universal --python-version 3.11 --no-header --no-annotate \
		--extra test --extra lint --extra docs --extra bench --extra cuda13 | grep -vE '^(cuda-(bindings|toolkit)|nvidia-)' > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-uv: | $(BIN)/python
	@$(INSTALL) uv
	@touch $@

$(LOWEST)/.has-test: pyproject.toml | $(VENV)/.has-uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST)/bin/python --resolution lowest-direct --only-binary :all: \
		--editable ".[test]"
	@touch $@

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing fincompute ($*) into $(VENV)"
	@$(INSTALL) --editable ".$(filter-out [library],[$*])"
	@touch $@
