PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
CORE := $(shell find native -type f)

.PHONY: demo test lint lowest sanitize benchmark

demo: $(VENV)/.core
	$(BIN)/leastloss fit examples/penguins.csv --target sex --model auto

test: $(VENV)/.test
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CORE)

# The oldest dependencies that pyproject.toml allows, in front of the newest.
lowest: $(VENV)/.test
	rm -rf build/lowest
	$(INSTALL) --no-compile --target build/lowest $$($(BIN)/python tests/lowest.py)
	PYTHONPATH=build/lowest $(BIN)/python tests/lowest.py examples

# For GCC on Linux. The next target builds the ordinary core again.
sanitize: $(VENV)/.test
	rm $(VENV)/.core
	$(INSTALL) --no-deps --editable . --config-settings cmake.define.LEASTLOSS_SANITIZE=ON
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0 $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 \
	  --seeds 6 --deselect tests/classes/test_known_cases.py::test_known_optima \
	  --ignore tests/classes/linear --ignore tests/classes/additive/test_additive_use.py \
	  --ignore tests/classes/tree/test_monotone_trees.py \
	  tests/classes tests/losses

benchmark: $(VENV)/.benchmark $(VENV)/.fasterrisk $(VENV)/release
	$(BIN)/python benchmarks/run.py $(SECTIONS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Version 0.1.0, as a peer.
$(VENV)/release: | $(BIN)/python
	mkdir -p build && git archive --output build/release.tar.gz --prefix release/ d34b554
	$(INSTALL) --no-deps --target $@ build/release.tar.gz

# This peer needs NumPy 1.
$(VENV)/.fasterrisk: | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/fasterrisk
	$(VENV)/fasterrisk/bin/python -m pip install --quiet fasterrisk==0.1.10
	touch $@

$(VENV)/.core: pyproject.toml CMakeLists.txt $(CORE) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# The name finds the copy just installed, so this adds an extra without building again.
$(VENV)/.test $(VENV)/.lint $(VENV)/.benchmark: $(VENV)/.%: $(VENV)/.core
	$(INSTALL) "leastloss[$*]"
	touch $@
