# Every target sets up what it needs, in .venv.
export PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
NATIVE_SOURCES := $(shell find csrc bindings -name '*pp')
INSTALL := $(BIN)/pip install --quiet --no-build-isolation --editable '.[face,dask]' -C build-dir=build/dev

.PHONY: demo test lint wheel sdist test-git test-torch format build build-all bench clean

demo: build
	$(BIN)/sameid demo

# All tests on the best instruction set, then the kernels' tests on each of the others.
test: build-all lint wheel sdist
	$(BIN)/pytest
	for isa in $$($(BIN)/python -c 'from sameid.core import ISAS; print(*ISAS[:-1])'); do \
	  SAMEID_ISA=$$isa $(BIN)/pytest -m kernels || exit 1; \
	done

lint: .venv/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)

# A wheel in dist/ with every instruction set. auditwheel gives it a manylinux tag.
wheel: .venv/tools
	rm -rf build/wheel dist/*.whl
	$(BIN)/pip wheel --quiet --no-build-isolation --no-deps --wheel-dir build/wheel . \
	  -C build-dir=build/dev -C cmake.define.SAMEID_ISAS=all
	$(if $(filter Linux,$(shell uname)),$(BIN)/auditwheel repair --wheel-dir dist build/wheel/*.whl,\
	  mkdir -p dist && cp build/wheel/*.whl dist)
	$(BIN)/python .ci/check_wheel.py dist/*.whl
	.ci/try-install --only-binary :all: dist/*.whl

# The source package in dist/. Every module has the same sources, so compiling one will do.
sdist: .venv/tools
	rm -f dist/*.tar.gz
	$(BIN)/python -m build --sdist --no-isolation
	.ci/try-install dist/*.tar.gz -C cmake.define.SAMEID_ISAS=baseline

# The last commit, as pip installs it from a URL.
test-git:
	.ci/try-install "git+file://$(CURDIR)@$$(git rev-parse HEAD)" -C 'cmake.define.SAMEID_ISAS=$(ISAS)'

TORCH ?= torch
test-torch: build
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/python -c 'import torch'
	$(BIN)/pytest tests/core/test_process.py -k torch

format: .venv/tools
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(NATIVE_SOURCES)

# Incremental. ISAS=avx2, say, compiles that module in place of the host's best.
ISAS ?= host
build: .venv/tools
	@echo "Building sameid; the first time takes a minute or two."
	$(INSTALL) -C 'cmake.define.SAMEID_ISAS=$(ISAS)'

build-all: .venv/tools
	$(INSTALL) -C cmake.define.SAMEID_ISAS=all

# Every job that has a goal, written into the docs; or JOBS="ubm search", printed alone.
bench: build
	$(BIN)/python -m bench.peers
	$(BIN)/python -m bench $(or $(JOBS),--docs)

.venv/tools: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=26.3'
	$(BIN)/pip install --quiet --group build --group check --group package
	touch $@

include .ci/ports.mk

clean:
	rm -rf .venv build dist
