BIN := .venv/bin
PYTHON ?= python3
# The release that the tests and the documented figures were run with.
TORCH ?= torch==2.13.0

.PHONY: demo test lint bench venv

demo: venv
	$(BIN)/vpr demo

test: venv lint .venv/opencv4
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: venv
	$(BIN)/python -m bench

venv: .venv/installed

.venv/installed: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet '$(TORCH)' --editable '.[map,ros,cluster,test,lint]'
	touch $@

# OpenCV 4's Caffe importer, which the tests check ours against, beside the newest OpenCV.
.venv/opencv4: | venv
	$(BIN)/python -m pip install --quiet --no-deps --target $@ 'opencv-python-headless<4.12'
