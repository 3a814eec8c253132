PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
CORE := $(shell find native -type f)

CHECK := $(BIN)/python tests/native/check.py
driver = cmake -S . -B build/$(1) --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
  -DLEASTLOSS_DRIVER=ON -DLEASTLOSS_WERROR=ON $(2) && cmake --build build/$(1) --parallel 2
cross = -DCMAKE_SYSTEM_NAME=$(1) -DCMAKE_SYSTEM_PROCESSOR=$(2) -DCMAKE_CXX_COMPILER=$(3)

.PHONY: demo test lint lowest sanitize platforms dist site benchmark

demo: $(VENV)/.core
	$(BIN)/leastloss fit examples/penguins.csv --target sex

# `make test LONG=1` adds the long tests, and `make test ALL=1` the exhaustive ones and every seed.
# Each test process has a processor, so BLAS threads would only contend.
WHICH := $(if $(ALL),,$(if $(LONG),-m "not exhaustive" --seeds 2,-m "not long and not exhaustive" --seeds 2))
test sanitize: export OPENBLAS_NUM_THREADS = 1
test: $(VENV)/.test
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 $(WHICH)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CORE) tests/native/*.cpp

# The oldest dependencies that pyproject.toml allows, in front of the newest.
lowest: $(VENV)/.test
	rm -rf build/lowest
	$(INSTALL) --no-compile --target build/lowest $$($(BIN)/python tests/lowest.py)
	PYTHONPATH=build/lowest $(BIN)/python tests/lowest.py examples

OF_THE_CORE := $(addprefix tests/classes/,tree additive/test_additive_optima.py \
  additive/test_rules.py cards/test_risk_score_optima.py linear/test_long_tables.py)

# For GCC on Linux. ThreadSanitizer fails where addresses are very random.
# The next target builds the ordinary core again.
sanitize: $(VENV)/.test
	$(call driver,threads,-DLEASTLOSS_SANITIZE=thread)
	$(CHECK) setarch --addr-no-randomize build/threads/driver
	rm $(VENV)/.core
	$(INSTALL) --no-deps --editable . \
	  --config-settings cmake.define.LEASTLOSS_SANITIZE=address,undefined,float-cast-overflow
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0 $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 \
	  --seeds 1 -m "not long and not exhaustive" $(OF_THE_CORE) \
	  --ignore tests/classes/tree/test_monotone_trees.py \
	  --ignore tests/classes/tree/test_rare_levels.py

# Another compiler, ARM under an emulator, and Windows, which is only compiled.
platforms: $(VENV)/.test
	$(call driver,clang,-DCMAKE_CXX_COMPILER=clang++)
	$(CHECK) build/clang/driver
	$(call driver,arm,$(call cross,Linux,aarch64,aarch64-linux-gnu-g++))
	$(CHECK) qemu-aarch64 -L /usr/aarch64-linux-gnu build/arm/driver
	$(call driver,windows,$(call cross,Windows,AMD64,x86_64-w64-mingw32-g++-posix))

# An sdist, and a manylinux wheel that is built from it.
dist: $(VENV)/.dist
	rm -rf dist
	$(BIN)/python -m build
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist dist/*-linux_*.whl
	rm dist/*-linux_*.whl

site: $(VENV)/.site
	rm -rf build/pages build/site && mkdir -p build/pages/docs build/pages/examples
	cp docs/site/*.* README.md CHANGELOG.md CONTRIBUTING.md LICENSE build/pages
	cp -r docs/*.md docs/pictures build/pages/docs && cp examples/README.md build/pages/examples
	$(BIN)/sphinx-build --quiet --fail-on-warning build/pages build/site

# The headline sections need neither of the two peers that are slow to set up.
benchmark: $(VENV)/.benchmark $(if $(SECTIONS),$(VENV)/.fasterrisk $(VENV)/release)
	$(BIN)/python benchmarks/run.py $(SECTIONS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Version 0.2.0, as a peer.
$(VENV)/release: | $(BIN)/python
	mkdir -p build && git archive --output build/release.tar.gz --prefix release/ 7de74ed
	$(INSTALL) --no-deps --target $@ build/release.tar.gz

# This peer needs NumPy 1.
$(VENV)/.fasterrisk: | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/fasterrisk
	$(VENV)/fasterrisk/bin/python -m pip install --quiet fasterrisk==0.1.10
	touch $@

$(VENV)/.core: pyproject.toml CMakeLists.txt $(CORE) $(wildcard examples/*.*) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# The name finds the copy just installed, so this adds an extra without building again.
$(addprefix $(VENV)/.,test lint site dist benchmark): $(VENV)/.%: $(VENV)/.core
	$(INSTALL) "leastloss[$*]"
	touch $@
