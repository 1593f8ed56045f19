# The two commands of the README. Underneath is CMake with the presets of CMakePresets.json.

SPARSELINE := build/sparseline
DEMO := build/demo
VENV := build/venv
HOSTS := build/venv-hosts
WHEEL := build/tested-wheel

# Lets the folders build and build-wheel share their objects.
export CCACHE_BASEDIR := $(CURDIR)
# The tests tell ONNX Runtime's makers nothing.
export ORT_DISABLE_TELEMETRY := 1

.PHONY: all run test tested-wheel test-python test-hosts hosts test-arm sanitize lint format setup clean

all: setup
	@test -f build/build.ninja || cmake --preset release
	cmake --build --preset release --target sparseline_command

run: all
	@mkdir -p $(DEMO)
	@test -d $(DEMO)/network || $(SPARSELINE) generate network $(DEMO)/network --neurons 1024 --layers 120
	@test -f $(DEMO)/input.tsv || $(SPARSELINE) generate input $(DEMO)/input.tsv --neurons 1024
	$(SPARSELINE) run $(DEMO)/network $(DEMO)/input.tsv --check 64

test: all
	cmake --build --preset release
	ctest --preset release --parallel $(shell nproc)
	$(MAKE) test-python test-hosts

# The package is tested as pip builds it, once for both. With the same compiler, ccache has the
# library's objects already.
tested-wheel: setup
	@test -d $(VENV) || /usr/bin/python3 -m venv --system-site-packages $(VENV)
	@rm -rf $(WHEEL)
	CXX=$${CXX:-c++} $(VENV)/bin/pip wheel --quiet --no-deps --wheel-dir $(WHEEL) --config-settings=build-dir=build-wheel .

test-python: tested-wheel
	$(VENV)/bin/pip install --quiet --requirement tests/python/requirements.txt
	$(VENV)/bin/pip install --quiet --no-deps --force-reinstall $(WHEEL)/*.whl
	$(VENV)/bin/python -B -m pytest -q -rs -p no:cacheprovider tests/python

# With today's PyTorch, transformers and ONNX Runtime, where test-python has Debian's older ones.
# Several tests start Python again, which imports PyTorch much sooner from bytecode.
test-hosts: tested-wheel hosts
	$(HOSTS)/bin/pip install --quiet --no-deps --force-reinstall $(WHEEL)/*.whl
	PYTHONDONTWRITEBYTECODE= $(HOSTS)/bin/python -m pytest -q -rs -p no:cacheprovider tests/hosts

hosts: setup
	@test -d $(HOSTS) || /usr/bin/python3 -m venv $(HOSTS)
	$(HOSTS)/bin/pip install --quiet --no-compile --requirement tests/hosts/requirements.txt

sanitize:
	@tools/install-packages clang
	cmake --preset sanitize
	cmake --build --preset sanitize
	ctest --preset sanitize --parallel $(shell nproc)

# The emulator is slow, so only the kernels are tested.
test-arm:
	@tools/install-packages arm
	tools/fetch-arm-libraries
	cmake --preset arm
	cmake --build build-arm --target run_kernel_tests

lint:
	@tools/install-packages clang
	tools/lint

format:
	@tools/install-packages clang
	tools/lint --fix-format

setup:
	@tools/install-packages
	@tools/fetch-onnxruntime-headers || echo "Everything but that provider is built without them."

clean:
	rm -rf build build-wheel build-portable build-sanitize build-lint build-fuzz build-arm
