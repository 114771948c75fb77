# ARGS goes to the command, as in: make run ARGS="--port 9000"
BIN := $(CURDIR)/.venv/bin
TOOLS := PATH="$(BIN):$$PATH:$(CURDIR)/.tools/bin"
INSTALL := $(TOOLS) scripts/install
PREPARE := @scripts/install venv && echo "Installing the pinned Python packages into .venv. The first time takes minutes."
# An upgrade of the machine's Python may have left .venv without its interpreter.
PINS := pyproject.toml constraints.txt $(if $(realpath .venv/bin/python),,no-python)
PIP := $(BIN)/python -m pip install --disable-pip-version-check --no-compile --constraint constraints.txt
# In pip's place, which uses one core and compiles the packages' own tests too. As with pip, a file may fail.
COMPILE := @echo "Compiling them to bytecode."; $(BIN)/python -W ignore -m compileall -qq -j 0 -x /tests/ .venv/lib || true
SITE := import site; print(site.getsitepackages()[0])
DEV := dev,postgres,s3
NEVER_BUILD := --only-binary ale-py,box2d,mujoco,opencv-python-headless
# More processes than a small machine has cores, as the tests that use servers spend much of their time waiting.
PROCESSES := 4
PYTEST := $(TOOLS) PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest
TEST_ENVS := $(TOOLS) REQUIRE_EXTRAS=1 MUJOCO_GL=$(if $(filter Linux,$(shell uname)),osmesa,cgl)

.PHONY: run test test-slow test-full test-cluster test-slurm test-slurm-short test-deploy test-lowest test-containers gpu-check gpu-wheels test-envs test-cuda test-wheel lint golden mutate scores baselines chaos bench bench-training bench-dashboard bench-cuda bench-fleet bench-replay bench-seeds bench-sweep cluster-tools install-all programs no-python

run: .venv/installed
	@$(INSTALL) redis-server
	@$(TOOLS) exec $(BIN)/rldeck up $(ARGS)

test: .venv/installed-envs
	@$(INSTALL) redis-server browser g++
	$(PYTEST) --numprocesses $(PROCESSES) $(ARGS)

test-slow: .venv/installed-envs
	@$(INSTALL) redis-server browser g++
	$(PYTEST) --numprocesses 2 --slow $(ARGS)

test-full: .venv/installed-envs
	@$(INSTALL) redis-server browser g++ pdflatex
	$(PYTEST) --numprocesses $(PROCESSES) --full $(ARGS)

test-cluster: cluster-tools .venv/installed-envs
	@$(INSTALL) browser g++ ip
	$(PYTEST) --numprocesses 3 --cluster $(ARGS)

test-slurm: .venv/installed-dev
	@$(INSTALL) redis-server private-slurm
	$(PYTEST) --slurm --full tests/slurm $(ARGS)

test-slurm-short: .venv/installed-dev
	@$(INSTALL) redis-server private-slurm
	$(PYTEST) --slurm tests/slurm $(ARGS)

test-deploy: cluster-tools
	@$(INSTALL) browser g++ nginx pgbouncer faketime
	$(PYTEST) --deploy tests/deploy $(ARGS)

# Meta-World pins a MuJoCo of its own, so it has an environment to itself.
test-envs: .tools/envs/installed .tools/metaworld/installed .tools/batched/installed
	@$(INSTALL) osmesa
	$(TEST_ENVS) .tools/envs/bin/python -m pytest -m envs -k "not meta and not batched" $(ARGS)
	$(TEST_ENVS) .tools/batched/bin/python -m pytest -m envs -k batched $(ARGS)
	$(TEST_ENVS) .tools/metaworld/bin/python -m pytest -m envs -k meta $(ARGS)

test-lowest: .tools/lowest/installed
	@$(INSTALL) g++
	$(TOOLS) .tools/lowest/bin/python -m pytest --numprocesses 2 tests/rlcore $(ARGS)

test-cuda: .venv/installed-dev
	@$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no GPU here.')"
	@$(INSTALL) redis-server
	$(PYTEST) -m cuda $(ARGS)

gpu-wheels: .venv/installed-dev
	@scripts/gpu-check wheels $(ARGS)

gpu-check:
	@scripts/gpu-check run $(ARGS)

test-containers: .venv/installed-dev
	@$(INSTALL) browser podman mmdebstrap docker-compose
	$(PYTEST) --containers tests/containers $(ARGS)

test-wheel: .venv/installed-dev
	@$(INSTALL) redis-server browser
	$(TOOLS) scripts/test-wheel

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/hyperparameter_tables.py --check
	$(BIN)/python scripts/blocks_page.py --check
	$(BIN)/python -m django makemigrations --check --dry-run --settings tests.settings

golden: .venv/installed-dev
	$(BIN)/python -m tests.rlcore.golden.runs

mutate: .venv/installed-dev
	@$(PIP) --editable ".[mutate]"
	$(BIN)/python -m scripts.mutate $(ARGS)

scores: .tools/envs/installed
	@$(INSTALL) g++
	$(TOOLS) .tools/envs/bin/python -m benchmarks.scores $(ARGS)

baselines: .tools/envs/installed
	$(TOOLS) .tools/envs/bin/python -m benchmarks.baselines $(ARGS)

chaos: cluster-tools
	$(TOOLS) $(BIN)/python -m benchmarks.chaos $(ARGS)

bench: bench-training bench-dashboard

bench-training: .tools/batched/installed .tools/peers/installed
	@$(INSTALL) g++
	$(TOOLS) .tools/batched/bin/python -m benchmarks.training $(ARGS)

bench-dashboard: cluster-tools .tools/peers/installed
	@$(INSTALL) chromium g++
	$(TOOLS) $(BIN)/python -m benchmarks.dashboard $(ARGS)

bench-cuda: .venv/installed-envs .tools/peers/installed
	$(TOOLS) $(BIN)/python -m benchmarks.training --cuda $(ARGS)

bench-fleet: cluster-tools
	$(TOOLS) $(BIN)/python -m benchmarks.fleet $(ARGS)

bench-replay: .venv/installed-envs
	@$(INSTALL) redis-server g++
	$(TOOLS) $(BIN)/python -m benchmarks.atari_replay

bench-seeds: .venv/installed-dev
	$(BIN)/python -m benchmarks.seeds_needed

bench-sweep: .venv/installed-dev
	@$(INSTALL) redis-server
	$(TOOLS) $(BIN)/python -m benchmarks.sweep $(ARGS)

cluster-tools: .venv/installed-dev
	@$(INSTALL) redis-server postgres weed

# For `make --jobs 2`, which installs the programs while pip runs.
install-all: .venv/installed-envs programs
	@$(INSTALL) browser

programs:
	@$(INSTALL) redis-server g++ ip postgres weed private-slurm chromium-headless-shell

.venv/installed: $(PINS)
	$(PREPARE)
	@$(PIP) --editable .
	$(COMPILE)
	@touch $@

.venv/installed-dev: $(PINS)
	$(PREPARE)
	@$(PIP) --editable ".[$(DEV)]"
	$(COMPILE)
	@touch .venv/installed $@

# Some machines have no wheel for one of these three. Only its tests are lost there.
.venv/installed-envs: $(PINS)
	$(PREPARE)
	@$(PIP) $(NEVER_BUILD) --editable ".[$(DEV),atari,box2d,mujoco]" || { \
		[ -z "$$REQUIRE_EXTRAS" ] && $(PIP) --editable ".[$(DEV)]" && for extra in atari box2d mujoco; do \
			$(PIP) $(NEVER_BUILD) --editable ".[$$extra]" || echo "Going on without $$extra. Its tests will be skipped."; \
		done; }
	$(COMPILE)
	@touch .venv/installed .venv/installed-dev $@

# Each lies over .venv, so only what differs is installed.
EXTRAS_envs := minigrid,minatar,dm-control,robotics
EXTRAS_metaworld := metaworld
EXTRAS_batched := envpool,vmas
.tools/envs/installed .tools/metaworld/installed .tools/batched/installed: .tools/%/installed: .venv/installed-envs
	@$(BIN)/python -m venv --clear --without-pip $(@D)
	@echo "import site; site.addsitedir('$$($(BIN)/python -c '$(SITE)')')" > "$$($(@D)/bin/python -c '$(SITE)')/base.pth"
	$(@D)/bin/python -m pip install --disable-pip-version-check --editable ".[$(EXTRAS_$*)]"
	@touch $@

.tools/lowest/installed: pyproject.toml | .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip compile --quiet --python $(@D) --resolution lowest-direct --only-binary :all: -o $(@D)/lowest.txt $<
	$(BIN)/uv pip install --quiet --python $(@D) --compile-bytecode --constraint $(@D)/lowest.txt --editable ".[dev]"
	@touch $@

.tools/peers/installed: benchmarks/peers.txt | .venv/installed-dev
	$(BIN)/python -m venv .tools/peers
	.tools/peers/bin/python -m pip install --disable-pip-version-check --requirement $<
	@touch $@
