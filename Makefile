# Every target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
NATIVE_SOURCES := $(shell find csrc bindings -name '*pp')
INSTALL := $(BIN)/pip install --quiet --no-build-isolation --editable '.[face,dask]' -C build-dir=build/dev

.PHONY: demo test lint wheel format build build-all bench clean

demo: build
	$(BIN)/sameid demo

# All tests on the best instruction set, then the kernels' tests on each of the others.
test: build-all lint wheel
	$(BIN)/pytest
	for isa in $$($(BIN)/python -c 'from sameid.core import ISAS; print(*ISAS[:-1])'); do \
	  SAMEID_ISA=$$isa $(BIN)/pytest -m kernels || exit 1; \
	done

lint: .venv/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)

# A wheel in dist/, tried in an environment that has nothing else, not even a compiler.
wheel: .venv/tools
	rm -rf dist build/bare
	$(BIN)/pip wheel --quiet --no-build-isolation --no-deps --wheel-dir dist . \
	  -C build-dir=build/dev -C cmake.define.SAMEID_ISAS=all
	$(PYTHON) -m venv build/bare
	build/bare/bin/pip install --quiet --only-binary :all: dist/*.whl
	cd build/bare && PATH= bin/python ../../examples/embeddings.py && PATH= bin/sameid demo

format: .venv/tools
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(NATIVE_SOURCES)

# Incremental. ISAS=avx512, say, compiles that module alone.
ISAS ?= host
build: .venv/tools
	@echo "Building sameid; the first time takes a minute or two."
	$(INSTALL) -C 'cmake.define.SAMEID_ISAS=$(ISAS)'

build-all: .venv/tools
	$(INSTALL) -C cmake.define.SAMEID_ISAS=all

bench: build
	$(BIN)/python -m bench $(JOBS)

.venv/tools: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --group build --group check
	touch $@

clean:
	rm -rf .venv build dist
