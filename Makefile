# A front for CMake. Each target installs what it needs.
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
DEMO_MODEL = distilbert/distilbert-base-uncased-finetuned-sst-2-english
TESTING = -DSARD_TESTS=ON -DSARD_WERROR=ON
# The sanitized build also stands in for a processor with AVX-512, where this one has none.
EMULATE = $(shell grep -qsw avx512f /proc/cpuinfo && echo OFF || echo ON)
SANITIZED = -DSARD_SANITIZE=address,undefined -DSARD_EMULATE_AVX512=$(EMULATE)
MAKEFLAGS += --no-print-directory

# $(call build,FOLDER,OPTIONS)
build = cmake -S . -B $(1) --log-level=WARNING $(2) && cmake --build $(1) --parallel $(JOBS)

.PHONY: all demo test test-full test-build bench clean

all:
	@scripts/system-packages build
	$(call build,build)

demo: all
	build/sard export $(DEMO_MODEL) build/sst2.onnx
	build/sard classify build/sst2.onnx "This film is so bad"

test-build:
	@scripts/system-packages test
	$(call build,build,$(TESTING))
	$(call build,build/sanitized,$(TESTING) $(SANITIZED))

test: test-build
	ctest --test-dir build/sanitized --parallel $(JOBS) --output-on-failure
	scripts/lint
	"$$(scripts/python-env test)" -m pytest tests/python

test-full: test-build
	@scripts/system-packages full
	"$$(scripts/python-env reference)" -m pytest tests/full $(ARGS)

bench: all
	@scripts/system-packages full
	"$$(scripts/python-env reference)" -m bench $(ARGS)

clean:
	rm -rf build
