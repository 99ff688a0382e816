BIN := .venv/bin
# ONNX Runtime and the ROS wheels have no build for a later Python than .python-version names.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)

.PHONY: demo test lint bench venv

demo: venv
	$(BIN)/vpr demo

test: venv lint .venv/opencv4
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: venv .venv/numpy_types
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PYTHONPATH=.venv/numpy_types $(BIN)/mypy

bench: venv
	$(BIN)/python -m bench

venv: .venv/installed

.venv/installed: setup.py .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --editable '.[map,ros,cluster,test,lint]'
	touch $@

# OpenCV 4's Caffe importer, which the tests check ours against, beside the newest OpenCV.
.venv/opencv4: | venv
	$(BIN)/python -m pip install --quiet --no-deps --target $@ 'opencv-python-headless<4.12'

# With NumPy 2.6's type hints, mypy takes eight minutes in place of one.
.venv/numpy_types: | venv
	$(BIN)/python -m pip install --quiet --no-deps --target $@ 'numpy<2.4'
