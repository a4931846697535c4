PYTHON ?= python3
BIN := .venv/bin
LOCK := constraints.txt
RUNNABLE := .venv/.runnable
INSTALLED := .venv/.installed
UV := $(BIN)/uv
UV_INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraint $(LOCK) --build-constraint $(LOCK)
REGRASP_STACK_PROGRAMS ?= $(CURDIR)/.stack/programs
REGRASP_LEROBOT ?= $(CURDIR)/.stack/lerobot
REGRASP_ROS2 ?= $(CURDIR)/.stack/ros2
TEST_PROCESSES ?= auto
IN_PARALLEL = --numprocesses $(TEST_PROCESSES) --maxprocesses 4 --dist loadgroup --no-loadscope-reorder
SERVER_TESTS := tests/cluster tests/review tests/jobs/test_ui.py

.PHONY: install lock demo test test-slow test-servers test-all test-kills fuzz lint format stack stack-programs lerobot-install ros2-install label-studio label-studio-install

# What is imported is compiled once, and not again by each process, which would take minutes.
unexport PYTHONDONTWRITEBYTECODE

install: $(INSTALLED)

# uv is several times as fast. PyTorch comes through pip, whose settings may point at a CPU build.
# uv then adds what the build that it finds needs, so CUDA's packages come only with a CUDA build.
$(RUNNABLE): pyproject.toml $(LOCK) | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint $(LOCK) --no-deps uv torch
	$(UV_INSTALL) --editable .
	touch $@

$(INSTALLED): $(RUNNABLE)
	$(UV_INSTALL) --editable ".[dev]"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(UV): | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint $(LOCK) uv

# The pins stay where pyproject.toml allows. `make lock UPGRADE=--upgrade` takes the newest.
lock: | $(UV)
	$(UV) pip compile --quiet --no-config --universal --python-version 3.11 --no-annotate $(UPGRADE) \
		--extra dev --group lock --custom-compile-command "make lock" --output-file $(LOCK) pyproject.toml

demo: $(RUNNABLE)
	$(BIN)/regrasp demo

test: install
	$(BIN)/pytest -m "not slow and not fuzz" $(IN_PARALLEL)

test-slow: install
	$(BIN)/pytest -m slow $(ONLY) $(addprefix --ignore ,$(SERVER_TESTS))

test-servers: install
	$(BIN)/pytest -m slow $(SERVER_TESTS)

test-all: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not fuzz" $(IN_PARALLEL) --durations 20

test-kills: install
	REGRASP_KILLS=20 $(BIN)/pytest tests/cluster/test_faults.py -k killed

stack: install stack-programs
	$(BIN)/python infra/stack.py

stack-programs: $(REGRASP_STACK_PROGRAMS)/bin/weed

$(REGRASP_STACK_PROGRAMS)/bin/weed:
	micromamba create --yes --prefix $(REGRASP_STACK_PROGRAMS) --channel conda-forge postgresql seaweedfs docker-compose

# The tests load exports with LeRobot itself. It needs Python 3.12, and PyPI's PyTorch would bring CUDA.
lerobot-install: $(REGRASP_LEROBOT)/bin/lerobot-info

$(REGRASP_LEROBOT)/bin/lerobot-info:
	micromamba create --yes --quiet --no-pyc --prefix $(REGRASP_LEROBOT) --channel conda-forge python=3.12 uv \
		"pytorch=2.10.0=cpu_generic*" "torchvision=0.25.0=cpu*" "torchcodec=0.10.0=cpu*"
	$(REGRASP_LEROBOT)/bin/uv pip install --quiet --python $(REGRASP_LEROBOT)/bin/python \
		"lerobot[dataset]==0.7.1" av==15.1.0 datasets==5.2.0 huggingface-hub==2.8.0 pandas==3.1.2 pyarrow==27.0.0

# The node's tests talk with rclpy. Its wheels restart Python to find their libraries, so they are kept apart.
ros2-install: $(REGRASP_ROS2)/share/rclpy

$(REGRASP_ROS2)/share/rclpy: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python $(REGRASP_ROS2)
	$(UV) pip install --quiet --python $(REGRASP_ROS2)/bin/python --no-deps --requirement tests/node/ros2-requirements.txt

label-studio:
	PYTHON=$(PYTHON) infra/label-studio.sh

label-studio-install:
	PYTHON=$(PYTHON) infra/label-studio.sh install

fuzz: install
	$(BIN)/pytest -m fuzz -o faulthandler_timeout=0

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
