BIN := .venv/bin
PYTHON ?= python3
# The release that the tests and the documented figures were run with.
TORCH ?= torch==2.13.0

.PHONY: demo test lint bench venv

demo: venv
	$(BIN)/vpr demo

test: venv lint
	$(BIN)/python -m pytest

lint: venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: venv
	$(BIN)/python -m bench

venv: .venv/installed

.venv/installed: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet '$(TORCH)' --editable '.[map,ros,test,lint]'
	touch $@
