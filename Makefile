PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-slow fuzz lint format

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/regrasp simulate pick demo/pick --episodes 60
	$(BIN)/regrasp run demo/pick
	$(BIN)/regrasp evaluate pick --scenario pick --episodes 24

test: install
	$(BIN)/pytest -m "not slow and not fuzz"

test-slow: install
	$(BIN)/pytest -m slow

fuzz: install
	$(BIN)/pytest -m fuzz

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
