PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
REGRASP_STACK_PROGRAMS ?= $(CURDIR)/.stack/programs
REGRASP_LEROBOT ?= $(CURDIR)/.stack/lerobot
SERVER_TESTS := tests/cluster tests/review tests/jobs/test_ui.py

.PHONY: install demo test test-slow test-servers test-kills fuzz lint format stack stack-programs lerobot-install label-studio label-studio-install

install: $(INSTALLED)

# uv is several times as fast. PyTorch comes through pip, whose settings may point at a CPU build.
$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps uv torch
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/regrasp simulate pick demo/pick --episodes 60
	$(BIN)/regrasp run demo/pick
	$(BIN)/regrasp evaluate pick --scenario pick --episodes 24

test: install
	$(BIN)/pytest -m "not slow and not fuzz"

test-slow: install
	$(BIN)/pytest -m slow $(ONLY) $(addprefix --ignore ,$(SERVER_TESTS))

test-servers: install
	$(BIN)/pytest -m slow $(SERVER_TESTS)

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
