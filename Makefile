PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
BENCHMARKS ?= emulator memory card links prediction low_power radios shaped_radios fitting replanning kernel schedulers advice restructuring experiments readings report backlog samples

NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
# A failed try can leave an environment with an old Python or without pip. It is made again.
REPAIR := $(shell { $(BIN)/python $(NEW_ENOUGH) && $(BIN)/python -c 'import pip'; } 2>/dev/null || echo venv)
# The newest releases of some libraries have no wheels for Intel Macs, and would need compilers.
INSTALL := $(BIN)/python -m pip install -q --prefer-binary

.PHONY: venv demo test lint bench soak test-deploy

demo: $(VENV)/installed
	@$(BIN)/rootward demo

# The tests start hundreds of processes. Without bytecode, each would compile the source anew.
test: $(VENV)/installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 5 --dist worksteal

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/installed-dev
	@missed=0; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || missed=1; done; exit $$missed

soak: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 2 -m soak
	$(BIN)/python -m benchmarks.soak_ledger
	$(BIN)/python -m benchmarks.soak_deadline
	$(BIN)/python -m benchmarks.soak

test-deploy: $(VENV)/installed-dev
	$(BIN)/pytest -v -rP -m standins tests/deploy

venv:
	@$(PYTHON) $(NEW_ENOUGH) 2>/dev/null || { \
	    echo "Rootward needs Python 3.11 or newer, but $(PYTHON) is $$($(PYTHON) -V 2>/dev/null || echo older or missing)."; \
	    echo "Install one and name it, as in: make $(or $(MAKECMDGOALS),demo) PYTHON=python3.12"; exit 1; } >&2
	@$(BIN)/python $(NEW_ENOUGH) 2>/dev/null || rm -rf $(VENV)
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml $(REPAIR)
	$(INSTALL) -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml $(REPAIR)
	$(INSTALL) -e '.[dev]'
	touch $@ $(VENV)/installed
