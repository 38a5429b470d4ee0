PYTHON ?= python3
BIN := .venv/bin

# Without bytecode, each process spends half a second compiling Python.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench bench-arrays bench-compile bench-einsum bench-examples bench-memrefs bench-models bench-opt bench-tuning
.PHONY: bench-layers bench-pytorch bench-skinny conformance conformance-pytorch fuzz-parser fuzz-programs golden reference test-integration clean
.PHONY: bench-onnx conformance-onnx

demo: .venv/.installed
	$(BIN)/python examples/demo.py

test: .venv/.installed-dev
	$(BIN)/python -m pytest -q -n auto

# These need PyTorch, JAX, ONNX or Dask; `make test` skips them unless those are installed.
test-integration: build/integration/.installed
	TILERY_REQUIRE_INTEGRATION=1 build/integration/bin/python -m pytest -q -p no:cacheprovider \
		tests/frontends/onnx tests/frontends/test_jax.py tests/frontends/torch tests/arrays/test_foreign.py \
		tests/test_portable.py tests/test_released_manual.py

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks.race --chart docs/reference/speed.svg

bench-arrays: .venv/.installed-bench
	$(BIN)/python -m benchmarks.arrays $(ARGS)

bench-compile: .venv/.installed
	$(BIN)/python -m benchmarks.compile_time $(ARGS)

bench-examples: .venv/.installed
	$(BIN)/python -m benchmarks.examples
	$(BIN)/python -m benchmarks.tutorial
	$(BIN)/python -m benchmarks.attention_tutorial

bench-memrefs: .venv/.installed
	$(BIN)/python -m benchmarks.memref_nests $(ARGS)

bench-einsum: .venv/.installed-bench
	$(BIN)/python -m benchmarks.einsum $(ARGS)

bench-skinny: .venv/.installed
	$(BIN)/python -m benchmarks.skinny $(ARGS)

bench-tuning: .venv/.installed
	$(BIN)/python -m benchmarks.tuning $(ARGS)

bench-layers: .venv/.installed-models
	$(BIN)/python -m benchmarks.layers $(ARGS)

bench-models: .venv/.installed-models
	$(BIN)/python -m benchmarks.models $(ARGS)

bench-pytorch: .venv/.installed-models
	$(BIN)/python -m benchmarks.models.first_calls
	$(BIN)/python -m benchmarks.models.decoding
	$(BIN)/python -m benchmarks.models.training

bench-onnx: .venv/.installed-models
	$(BIN)/python -m benchmarks.models.onnx_files
	$(BIN)/python -m benchmarks.models.cold_start

bench-opt: .venv/.installed-bench
	$(BIN)/python benchmarks/opt_speed.py --xdsl-opt $(BIN)/xdsl-opt

fuzz-parser: .venv/.installed-fuzz
	$(BIN)/python -m fuzz.parser --seconds 120

fuzz-programs: .venv/.installed
	$(BIN)/python -m fuzz.programs 0 20000 $(ARGS)

reference: .venv/.installed
	$(BIN)/python tools/reference.py

golden: .venv/.installed
	$(BIN)/python tools/golden.py

CORPUS ?= ../shared/corpus
conformance: .venv/.installed
	$(BIN)/python -m conformance $(CORPUS) $(ARGS)

conformance-pytorch: build/integration/.installed
	build/integration/bin/python -m conformance.pytorch $(ARGS)

conformance-onnx: build/integration/.installed
	build/integration/bin/python -m conformance.onnx_nodes $(ARGS)

clean:
	rm -rf .venv build dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@

# An environment of its own, so that it can be set up while .venv is in use.
build/integration/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q --no-compile -e '.[integration]'
	touch $@
