PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export ORT_DISABLE_TELEMETRY = 1
# Without cached bytecode, every run of a tool would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test sweep lint docs bench clean

demo: $(VENV)/.product
	$(BIN)/python examples/demo.py

test: $(VENV)/.development
	$(BIN)/pytest -n auto -q -rs
	$(BIN)/lit -sv tests/filecheck

# Random layers on every kind of CPU, then every case of every test in its long form. Over an hour.
sweep: $(VENV)/.development
	PYTHONPATH=tests $(BIN)/python -m fuzz.layers --count 3000
	PYTHONPATH=tests $(BIN)/python -m fuzz.microcontrollers --count 200
	QDIALECT_ALL_CASES=1 $(BIN)/pytest -n auto -q -rs

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.product
	$(BIN)/python docs/reference.py

bench: $(VENV)/.development
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/microcontrollers.py

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.development: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[test,peers]'
	touch $@ $(VENV)/.product
