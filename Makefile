PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
VENV := .venv/$(BIN)

.PHONY: demo test pins lint docs wheel bench scoreboard

demo: .venv/ready
	$(VENV)/exactrl compare

# Many tests start Python, and many compile. `NUMBA_OPT=3 make test` optimises as fully as users' runs do.
test: export PYTHONDONTWRITEBYTECODE :=
test: export NUMBA_OPT ?= 1
test: .venv/ready
	$(VENV)/pytest -n 2 --dist worksteal -q

pins: .venv/ready
	$(VENV)/python tests/experiments/test_pins.py $(if $(SAME_VERSION),--same-version)

lint: .venv/ready
	$(VENV)/ruff check .
	$(VENV)/ruff format --check .
	$(VENV)/mypy
	$(VENV)/lint-imports

docs: .venv/ready
	$(VENV)/zensical build --clean --strict

wheel:
	$(PYTHON) scripts/check_wheel.py

bench: .venv/bench-ready .venv-peers/ready .venv-rlberry/ready .venv-rejax/ready
	PEERS_PYTHON=$(abspath .venv-peers/$(BIN)/python) RLBERRY_PYTHON=$(abspath .venv-rlberry/$(BIN)/python) \
		REJAX_PYTHON=$(abspath .venv-rejax/$(BIN)/python) $(VENV)/python scripts/bench/run.py $(PARTS)

scoreboard: .venv/ready
	$(VENV)/python scripts/scoreboard.py

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(VENV)/python -m pip install -q $(PIP_OPTIONS) -c constraints.txt -e ".[sb3,dask,docs,dev]"
	touch $@

.venv/bench-ready: .venv/ready
	$(VENV)/python -m pip install -q -c constraints.txt quantecon stormpy
	touch $@

# These peers pin older releases of Gymnasium, so they get environments of their own.
.venv-peers/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/$(BIN)/python -m pip install -q envpool==1.2.5 gymnax==1.1.0 jax==0.10.2
	touch $@

.venv-rlberry/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/$(BIN)/python -m pip install -q rlberry==0.6.0 gymnasium==0.29.1 numba
	touch $@

.venv-rejax/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/$(BIN)/python -m pip install -q rejax==0.1.3 gymnax==0.0.9 jax==0.10.2
	touch $@
