# Every target installs what it needs into $(VENV), which `make clean` removes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Benchmark files to run, and the number of a saved run to compare against.
BENCH ?= benchmarks
COMPARE ?=

# The ends of the declared range of Python versions, for `make test-versions`.
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.13

.PHONY: demo test lint bench bench-large bench-small test-versions test-oldest test-newest clean

demo: $(VENV)/has-core
	$(BIN)/fastx8 demo $(ARGS)

test: $(VENV)/has-test
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench-large: SIZE = --large
bench bench-large: $(VENV)/has-bench
	@rm -f $(VENV)/last-run.json
	$(BIN)/pytest $(BENCH) $(SIZE) --benchmark-autosave --benchmark-json=$(VENV)/last-run.json \
		--benchmark-columns=min,median,rounds $(if $(COMPARE),--benchmark-compare=$(COMPARE)) $(ARGS); \
	status=$$?; test -s $(VENV)/last-run.json && \
	$(BIN)/python -m benchmarks.report $(VENV)/last-run.json && exit $$status

bench-small: $(VENV)/has-bench
	$(BIN)/pytest $(BENCH) --small --benchmark-quiet $(ARGS)

test-versions: test-oldest test-newest

test-oldest: VERSIONS = --python $(OLDEST_PYTHON) --resolution lowest-direct
test-newest: VERSIONS = --python $(NEWEST_PYTHON) --resolution highest
test-oldest test-newest: test-%: $(VENV)/has-lint
	$(BIN)/uv venv --quiet --clear $(wordlist 1,2,$(VERSIONS)) $(VENV)/$*
	$(BIN)/uv pip install --quiet --python $(VENV)/$* $(wordlist 3,4,$(VERSIONS)) --editable ".[test]"
	$(VENV)/$*/bin/pytest $(ARGS)

clean:
	rm -rf $(VENV) build dist demo-output *.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("fastx8 needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/has-%
$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(filter-out [core],[$*])"
	@touch $@
