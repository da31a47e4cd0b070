PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs package bench papers bench-large

demo: .venv/base
	$(BIN)/python -m sgdglm "I(arr_delay > 15) ~ origin + hour + scale(distance)" data/flights.csv.gz --family binomial
	$(BIN)/python -m sgdglm "I(arr_delay > 15) ~ origin + hour + scale(distance)" data/flights.csv.gz --family binomial --method implicit

test: .venv/dev
	$(BIN)/pytest -q -n auto --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev
	$(BIN)/mkdocs build --strict

package: .venv/dev
	PYTHON=$(BIN)/python bash .ci/package

# Some of it: make bench ARGS="race one_pass --rows 10000x100 flights"
bench: .venv/bench
	$(BIN)/python benchmarks/speed.py $(ARGS)

papers: .venv/bench
	$(BIN)/python benchmarks/papers.py
	$(BIN)/python benchmarks/real_designs.py

bench-large: .venv/bench
	$(BIN)/python benchmarks/large.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[files]"
	touch $@

.venv/dev .venv/bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$(@F)]"
	touch $@
