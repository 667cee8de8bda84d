PYTHON ?= python3
VENV ?= .venv
PEERS_VENV ?= .venv-peers
# TensorFlow 2.15 needs Python 3.9, 3.10 or 3.11.
OLDEST_PYTHON ?= $(PYTHON)

BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile
CXX_FILES = $(shell find kernels examples tests benchmarks tf_custom_ops -name '*.cc' -o -name '*.cu' -o -name '*.cuh' -o -name '*.c' -o -name '*.h' -o -name '*.inc')

.PHONY: demo detector pointnet test test-quick test-all oldest lint format bench bench-alone bench-gpu

# Pass your own photograph with: make demo IMAGE=photo.jpg
demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py $${IMAGE:+"$$IMAGE"}

detector: $(VENV)/.demo
	$(BIN)/python examples/train_detector.py

pointnet: $(VENV)/.demo
	$(BIN)/python examples/train_pointnet.py

test: $(VENV)/.dev
	$(PYTEST) -m "not exhaustive"

# With a warm cache, these tests never run the compiler. PYTEST_ADDOPTS=--warm checks that.
test-quick: $(VENV)/.dev
	$(PYTEST) -m "not slow and not exhaustive"

test-all: $(VENV)/.dev
	$(PYTEST)

# With this environment, the tests also ship ops from this TensorFlow to the oldest.
oldest: .venv-oldest/.installed

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	@$(BIN)/clang-format -i $(CXX_FILES)

bench: $(VENV)/.demo $(PEERS_VENV)/.installed
	$(BIN)/python benchmarks/run.py --peers $(PEERS_VENV)/bin/python

# This skips the libraries that we compare with, whose install takes about 6 GB.
bench-alone: $(VENV)/.demo
	$(BIN)/python benchmarks/run.py

# This benchmark needs nvcc, a GPU and torchvision, but no TensorFlow, so it uses no environment of ours.
bench-gpu:
	$(PYTHON) benchmarks/gpu_kernels.py

$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: pyproject.toml setup.py
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@

$(PEERS_VENV)/.installed: benchmarks/requirements-peers.txt
	test -x $(PEERS_VENV)/bin/pip || $(PYTHON) -m venv $(PEERS_VENV)
	$(PEERS_VENV)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	touch $@

.venv-oldest/.installed: pyproject.toml setup.py
	test -x .venv-oldest/bin/pip || $(OLDEST_PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
	  "tensorflow==2.15.*" --editable .
	touch $@
