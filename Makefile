PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= build/lowest
NEWEST ?= build/newest

.PHONY: demo check test test-thorough test-engines test-wheel test-lowest test-newest lint docs

demo: .venv/core-installed
	$(BIN)/askless demo

check: lint
	$(BIN)/pytest -n auto -m core

test: lint docs
	$(BIN)/pytest -n auto --dist loadfile

test-thorough: .venv/dev-installed
	$(BIN)/pytest -n auto --dist loadfile -m thorough

# This needs PostgreSQL, Node.js and a JDK, which .ci/run installs.
test-engines: .venv/dev-installed
	npm install --silent --no-save --no-package-lock --prefix build/engines \
	  survey-core-2@npm:survey-core@2 survey-core-3@npm:survey-core@3
	$(BIN)/pytest -n auto --dist loadfile -m engines

docs: .venv/dev-installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict --quiet
	@echo "The manual is in build/site. Open build/site/index.html in a browser."

# The manual's code runs outside the checkout, with a wheel and only what each page says to install.
test-wheel: .venv/dev-installed
	rm -rf build/wheel
	$(BIN)/python -m build --wheel --outdir build/wheel . >/dev/null
	$(PYTHON) -m venv build/wheel/env
	build/wheel/env/bin/pip install --quiet build/wheel/*.whl
	build/wheel/env/bin/python tests/pages.py .

test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest -m core

test-newest: $(NEWEST)/installed
	$(NEWEST)/bin/python --version
	$(NEWEST)/bin/pytest -n auto --dist loadfile -m core

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[serve]"
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# Each floor in pyproject.toml becomes a pin, so pip also fails if the floors cannot be installed together.
$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > $(LOWEST)/floors.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/floors.txt --editable ".[dev]"
	touch $@

# The newest Python gets the newest libraries, which an older one may not.
$(NEWEST)/installed: pyproject.toml
	micromamba create --quiet --yes --prefix $(abspath $(NEWEST)) --override-channels --channel conda-forge python pip
	$(NEWEST)/bin/python -m pip install --quiet --editable ".[dev]"
	touch $@
