# Each target sets up what it needs in .venv.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-slow lint tutorials docs benchmarks

demo: .venv/installed
	$(BIN)/python -c "import math, pmbq; print(pmbq.integrate(lambda x: math.exp(-x**2 - math.sin(3*x)**2), (-3, 3), budget=23))"

test: .venv/installed-test
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

test-slow: .venv/installed-test
	$(BIN)/pytest -q -n 2 --dist worksteal -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pass INPLACE=--inplace to keep the new outputs.
tutorials: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter-execute $(INPLACE) tutorials/*.ipynb

docs: .venv/installed
	$(BIN)/python docs/build_api.py
	$(BIN)/python docs/draw_example.py

benchmarks: .venv/installed-benchmarks

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
