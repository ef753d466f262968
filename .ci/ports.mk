# The kernels' tests on other compilers and processors, and under the sanitizers.
# Each port is built into build/PORT/site and tested by a Python that sees no other sameid.
# What differs between ports is in variables named PORT.something:
#   isas     the modules to build; those that the processor supports are then tested
#   flags    for the C++ compiler
#   cmake    CMake's variables
#   objects  a build folder to share
#   python   the command that runs the tests
#   tests    which of them to run, if not all
PORTS := clang address thread old-cpu arm
TESTS ?= -m kernels $(sort $(shell grep -rl --include="*.py" mark.kernels tests))
HOST_PYTHON := build/tester/bin/python
runtime = $(shell $(CXX) -print-file-name=lib$(1).so)

.PHONY: sanitize check-windows $(PORTS:%=build-%) $(PORTS:%=test-%)

# With libc++, as on macOS. Version 19 is tested.
CLANG ?= clang++
clang.isas := host
clang.flags := -stdlib=libc++
clang.cmake := CMAKE_CXX_COMPILER=$(CLANG) CMAKE_COMPILE_WARNING_AS_ERROR=ON
clang.python := $(HOST_PYTHON)

# Without the release flags, the assertions of Eigen are on. libstdc++ is loaded early so that
# the sanitizers can intercept a throw. Python itself never frees everything.
CHECKED := -O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
address.isas := host
address.flags := $(CHECKED) -fsanitize=address,undefined
address.cmake := CMAKE_CXX_FLAGS_RELEASE=
address.python = LD_PRELOAD='$(call runtime,asan) $(call runtime,stdc++)' \
  ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 $(HOST_PYTHON)

# OpenBLAS's threads synchronise in ways that the sanitizer cannot see, so it gets none. The
# background thread of Polars's allocator crashes the sanitizer, and at a fork that allocator holds
# more locks than the deadlock detector can count. Without OMP_NUM_THREADS, scikit-learn counts
# cores through another program, which fails here.
thread.isas := baseline
thread.flags := $(CHECKED) -fsanitize=thread
thread.cmake := CMAKE_CXX_FLAGS_RELEASE=
thread.python = LD_PRELOAD='$(call runtime,tsan) $(call runtime,stdc++)' \
  TSAN_OPTIONS=halt_on_error=1:detect_deadlocks=0:suppressions=$(CURDIR)/.ci/thread.supp \
  SAMEID_THREADS=3 OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 \
  _RJEM_MALLOC_CONF=background_thread:false $(HOST_PYTHON)

sanitize: test-address test-thread

# Emulation is some fifty times slower, so it runs the tests that compare with a known answer.
# OpenBLAS must choose its kernels for the emulated processor, whatever was set for the real one.
EMULATED := env -u OPENBLAS_CORETYPE OPENBLAS_NUM_THREADS=1
KNOWN := -k '(equal or bobs or worked or viterbi or awkward or route or batch or test_product or detected or ctrl_c) and not 19-None'
old-cpu.tests := $(KNOWN)
arm.tests := $(KNOWN)

# Nehalem has SSE4.2, which NumPy needs, and no AVX. The wider modules are there to be passed over.
old-cpu.isas := all
old-cpu.objects := build/dev
old-cpu.python = $(EMULATED) qemu-x86_64 -cpu Nehalem $(HOST_PYTHON)

ARM := aarch64-linux-gnu
PYTHON_VERSION = $(shell $(PYTHON) -c 'import sys; print(*sys.version_info[:2], sep=".")')
arm.isas := baseline
arm.cmake := CMAKE_SYSTEM_NAME=Linux CMAKE_SYSTEM_PROCESSOR=aarch64 PYTHON_MODULE_EXTENSION=.so \
  CMAKE_C_COMPILER=$(ARM)-gcc CMAKE_CXX_COMPILER=$(ARM)-g++
arm.python = $(EMULATED) qemu-aarch64 -cpu cortex-a72 -L /usr/$(ARM) build/arm-tester/bin/python

$(PORTS:%=build-%): build-%: .venv/tools
	rm -rf build/$*/site
	$(BIN)/pip install --quiet --no-build-isolation --no-deps --target build/$*/site . \
	  -C build-dir=$(or $($*.objects),build/$*/objects) -C install.strip=false \
	  -C 'cmake.define.SAMEID_ISAS=$($*.isas)' -C 'cmake.define.CMAKE_CXX_FLAGS=$($*.flags)' \
	  $(addprefix -Ccmake.define.,$($*.cmake))

# --capture=sys lets a sanitizer's report reach the terminal.
$(PORTS:%=test-%): test-%: build-% build/tester/ready
	export PYTHONPATH=$(CURDIR)/build/$*/site; \
	isas=$$($($*.python) -c 'from sameid.core import ISAS; print(*ISAS)') && \
	for isa in $$isas; do \
	  echo "$*: $$isa"; SAMEID_ISA=$$isa $($*.python) -m pytest --capture=sys $($*.tests) $(TESTS) \
	    || exit 1; \
	done

test-arm: build/arm-tester/ready

# No Windows is needed to see that the kernels compile for it, where long has 32 bits.
check-windows: .venv/tools
	eigen=$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/eigency/eigen; \
	find csrc -name '*.cpp' | xargs -n 1 -P $$(nproc) $(CLANG) --target=x86_64-w64-mingw32 \
	  -std=c++20 -fsyntax-only -march=x86-64-v4 -Wall -Wextra -Werror -Wno-ignored-attributes \
	  -I csrc -isystem $$eigen

build/requirements.txt: pyproject.toml
	mkdir -p build
	$(PYTHON) -c 'import tomllib; p = tomllib.load(open("$<", "rb")); \
	  extras = p["project"]["optional-dependencies"]; \
	  print(*p["project"]["dependencies"], *extras["face"], *extras["old-cpu"], \
	        *p["dependency-groups"]["test"], sep="\n")' > $@

build/tester/ready: build/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

build/arm-tester/ready: build/requirements.txt .venv/tools
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --platform linux-aarch64 \
	  --channel conda-forge python=$(PYTHON_VERSION)
	$(BIN)/pip install --quiet --requirement $< --only-binary :all: \
	  $(foreach glibc,2014 _2_24 _2_26 _2_27 _2_28,--platform manylinux$(glibc)_aarch64) \
	  --target $(@D)/lib/python$(PYTHON_VERSION)/site-packages
	touch $@
