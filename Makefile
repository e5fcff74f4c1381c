# Short names for the CMake presets. NVCC=PATH picks the CUDA compiler; ARCH=90 builds for one GPU only.
OPTIONS = $(if $(NVCC),-DCOVEY_NVCC=$(NVCC)) $(if $(ARCH),-DCOVEY_CUDA_ARCHITECTURES=$(ARCH)) \
          $(if $(WERROR),-DCOVEY_WERROR=$(WERROR))
JOBS = $(shell nproc)

.PHONY: all setup demo test dist sanitize manual lint format clean
.NOTPARALLEL:

all:
	@{ command -v cmake && command -v ninja; } > /dev/null || { echo "CMake or Ninja is missing: run 'make setup'." >&2; exit 1; }
	cmake --preset release --log-level=WARNING -DCOVEY_TESTS=OFF $(OPTIONS) > /dev/null
	cmake --build --preset release

setup:
	tools/install-packages build

# Unless Covey is built already, this makes a quick build of its own, with kernels only for this machine's GPUs.
OWN_GPUS = $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2> /dev/null | grep -xE '[0-9.]+' | sort -u | tr -d . | paste -sd,)
DEMO = $(if $(wildcard build/covey),build/covey,build/demo/covey)

demo:
	tools/install-packages build demo
ifeq ($(wildcard build/covey),)
	cmake --preset demo --log-level=WARNING -DCOVEY_CUDA_ARCHITECTURES=$(or $(OWN_GPUS),none) $(OPTIONS) > /dev/null
	cmake --build --preset demo --target covey
else
	$(MAKE) --no-print-directory all
endif
	@$(DEMO) run examples/fashion-mnist.yaml $$($(DEMO) --version | grep -q CPU-only && echo --device cpu)

test:
	tools/install-packages build demo test
	cmake --preset release -DCOVEY_TESTS=ON $(OPTIONS)
	cmake --build --preset release
	ctest --preset release -j $(JOBS)

dist:
	$(if $(NVCC),NVCC=$(NVCC)) tools/make-dist

sanitize:
	tools/install-packages build demo test
	cmake --preset sanitize $(OPTIONS)
	cmake --build --preset sanitize
	ctest --preset $(or $(PRESET),sanitize) -j $(JOBS)

manual:
	$$(tools/conda-env linters)/bin/python -B -m mkdocs build

lint:
	tools/lint

format:
	tools/lint --fix

clean:
	rm -rf build
