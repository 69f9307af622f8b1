# A front for CMake. Each target installs what it needs.
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
DEMO_MODEL = distilbert/distilbert-base-uncased-finetuned-sst-2-english
TESTING = -DSARD_TESTS=ON -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
# The sanitized build also stands in for a processor with AVX-512, where this one has none.
EMULATE = $(shell grep -qsw avx512f /proc/cpuinfo && echo OFF || echo ON)
SANITIZED = -DSARD_SANITIZE=address,undefined -DSARD_EMULATE_AVX512=$(EMULATE)
FUZZING = -DSARD_TESTS=ON -DCMAKE_C_COMPILER=clang-22 \
	-DSARD_SANITIZE=fuzzer-no-link,address,undefined
# Only the kernels are optimised for Arm, which saves compile time.
ARM = -DCMAKE_TOOLCHAIN_FILE=cmake/arm64.cmake -DCMAKE_SYSROOT="$$(scripts/arm-sysroot)" \
	-DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG= -Wno-unused-cli
# Other systems keep their packages for Arm elsewhere, and an Arm machine needs no emulator.
EMULATES_ARM = $(shell grep -qsx ID=debian /etc/os-release && uname -m | grep -x x86_64)
MAKEFLAGS += --no-print-directory

# $(call build,FOLDER,OPTIONS[,TARGETS])
build = cmake -S . -B $(1) --log-level=WARNING $(2) && cmake --build $(1) --parallel $(JOBS) \
	$(if $(3),--target $(3))

.PHONY: all demo install wheel test test-arm test-full test-build fuzz bench clean

all:
	@scripts/system-packages build
	$(call build,build)

demo: all
	build/sard export $(DEMO_MODEL) build/sst2.onnx
	build/sard classify build/sst2.onnx "This film is so bad"

install: all
	cmake --install build $(if $(PREFIX),--prefix "$(PREFIX)")

wheel:
	@scripts/system-packages wheel
	"$$(scripts/python-env wheel)" scripts/build_wheel.py build/wheel

test-build:
	@scripts/system-packages test
	$(call build,build,$(TESTING))
	$(call build,build/sanitized,$(TESTING) $(SANITIZED))

test: test-build
	ctest --test-dir build/sanitized --parallel $(JOBS) --output-on-failure
	scripts/lint
	"$$(scripts/python-env test)" -m pytest tests/python
	$(if $(EMULATES_ARM),$(MAKE) test-arm,@echo "Left out test-arm, which needs Debian on x86-64")

test-arm: all
	@scripts/system-packages arm
	$(call build,build/arm,$(TESTING) $(ARM),arm_tests)
	"$$(scripts/python-env test)" -m pytest tests/arm

test-full: test-build
	@scripts/system-packages full
	$(call build,build/races,$(TESTING) -DSARD_SANITIZE=thread,test_load)
	"$$(scripts/python-env reference)" -m pytest tests/full $(ARGS)

fuzz: all
	@scripts/system-packages fuzz
	$(call build,build/fuzz,$(FUZZING),fuzzer)
	"$$(scripts/python-env test)" tests/fuzz/seeds.py build/fuzz/corpus
	tests/fuzz/run $(or $(ARGS),600)

bench:
	@scripts/system-packages full
	$(call build,build,-DSARD_PYTHON=ON)
	"$$(scripts/python-env reference)" -m bench $(ARGS)

clean:
	rm -rf build
