# ARGS goes to the command, as in: make run ARGS="--port 9000"
BIN := $(CURDIR)/.venv/bin
TOOLS := PATH="$(BIN):$$PATH:$(CURDIR)/.tools/bin"
INSTALL := $(TOOLS) scripts/install
PIP := @echo "Installing the pinned Python packages into .venv. The first time takes minutes."; \
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PYTEST := $(TOOLS) $(BIN)/python -m pytest

.PHONY: run test test-full test-cluster test-cuda test-wheel lint golden scores chaos bench bench-training bench-dashboard bench-cuda bench-fleet bench-sweep cluster-tools

run: .venv/installed
	@$(INSTALL) redis-server
	@$(TOOLS) exec $(BIN)/rldeck up $(ARGS)

test: .venv/installed-envs
	@$(INSTALL) redis-server chromium g++
	$(PYTEST) --numprocesses 2 $(ARGS)

test-full: .venv/installed-envs
	@$(INSTALL) redis-server chromium g++
	$(PYTEST) --numprocesses 2 --full $(ARGS)

test-cluster: cluster-tools
	@$(INSTALL) chromium g++ ip
	$(PYTEST) --numprocesses 2 --cluster $(ARGS)

test-cuda: .venv/installed-dev
	@$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no GPU here.')"
	@$(INSTALL) redis-server
	$(PYTEST) -m cuda $(ARGS)

test-wheel: .venv/installed-dev
	@$(INSTALL) redis-server
	$(TOOLS) scripts/test-wheel

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/settings_tables.py --check
	$(BIN)/python -m django makemigrations --check --dry-run --settings tests.settings

golden: .venv/installed-dev
	$(BIN)/python -m tests.rlcore.golden.runs

scores: .venv/installed-envs
	@$(INSTALL) g++
	$(TOOLS) $(BIN)/python -m benchmarks.scores $(ARGS)

chaos: cluster-tools
	$(TOOLS) $(BIN)/python benchmarks/chaos.py $(ARGS)

bench: bench-training bench-dashboard

bench-training: .venv/installed-envs .tools/peers/installed
	@$(INSTALL) g++
	$(TOOLS) $(BIN)/python -m benchmarks.training $(ARGS)

bench-dashboard: cluster-tools .tools/peers/installed
	@$(INSTALL) chromium g++
	$(TOOLS) $(BIN)/python -m benchmarks.dashboard $(ARGS)

bench-cuda: .venv/installed-envs .tools/peers/installed
	$(TOOLS) $(BIN)/python -m benchmarks.training --cuda $(ARGS)

bench-fleet: cluster-tools
	$(TOOLS) $(BIN)/python -m benchmarks.fleet $(ARGS)

bench-sweep: .venv/installed-dev
	@$(INSTALL) redis-server
	$(TOOLS) $(BIN)/python -m benchmarks.sweep $(ARGS)

cluster-tools: .venv/installed-dev
	@$(INSTALL) redis-server postgres weed

.venv/bin/python:
	@scripts/install venv

.venv/installed: pyproject.toml constraints.txt | .venv/bin/python
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | .venv/bin/python
	$(PIP) --editable ".[dev,postgres,s3]"
	@touch .venv/installed $@

.venv/installed-envs: .venv/installed-dev
	$(PIP) --editable ".[atari,box2d,mujoco]"
	@touch $@

.tools/peers/installed: benchmarks/peers.txt | .venv/bin/python
	$(BIN)/python -m venv .tools/peers
	.tools/peers/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
