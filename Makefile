PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
TOOLS = build/tools/bin
KERNELS = $(wildcard medmodels/*/*.pyx medmodels/*/*.pxd)

.PHONY: demo test lint check-wheel manual benchmark sweep clean

demo: $(VENV)/built
	$(BIN)/python vignettes/demo.py

# BLAS's idle threads would otherwise spin on the cores that the other workers need.
test: $(VENV)/test-tools
	OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

lint: $(TOOLS)/ready
	$(TOOLS)/ruff check .
	$(TOOLS)/ruff format --check .
	PATH="$(abspath $(TOOLS)):$$PATH" cython-lint $(KERNELS)
	$(TOOLS)/mypy
	$(TOOLS)/lint-imports

# Builds the sdist, then a wheel from it, and runs the vignettes on that wheel outside the checkout.
check-wheel: $(TOOLS)/ready
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(TOOLS)/python -m build --outdir "$$away" . > "$$away/log" 2>&1 || { cat "$$away/log"; exit 1; }; \
	$(PYTHON) -m venv "$$away/venv"; \
	cp vignettes/*.py "$$away"; cd "$$away"; \
	venv/bin/python -m pip install --quiet "$$(echo ./*.whl)[plot]"; \
	for script in *.py; do echo "$$script"; MPLBACKEND=agg venv/bin/python "$$script" > log; done

manual: $(VENV)/manual-tools
	PATH="$(abspath $(BIN)):$$PATH" sphinx-build --quiet --fail-on-warning --conf-dir docs . build/manual

benchmark: $(VENV)/test-tools
	$(BIN)/python -m benchmarks $(OPTIONS)

sweep: $(VENV)/test-tools
	$(BIN)/python -m benchmarks.sweep $(OPTIONS)

clean:
	rm -rf $(VENV) build dist *.egg-info medmodels/*/*.c medmodels/*/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The linters need no kernels, so they have an environment of their own.
$(TOOLS)/ready: pyproject.toml
	$(PYTHON) -m venv $(dir $(TOOLS))
	$(TOOLS)/python -m pip install --quiet --group lint
	touch $@

$(VENV)/built: pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# An extra's requirements are installed by name, so that the kernels are not compiled again.
$(VENV)/%-tools: $(VENV)/built
	$(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb')) \
		['project']['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(BIN)/python -m pip install --quiet --requirement $@.txt
	touch $@
