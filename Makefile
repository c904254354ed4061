PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV := .venv
BIN := $(VENV)/bin
PRIME_RL := $(if $(RLPARITY_PRIME_RL_SOURCE),--source "prime-rl=$(RLPARITY_PRIME_RL_SOURCE)")

.PHONY: report test setup floors history power nightly benchmark clean

# Finding faults in upstreams is its job, so they do not fail it.
report: setup
	$(BIN)/rlparity check --exit-zero --optional prime-rl $(PRIME_RL) $(ARGS)

test: $(BIN)/tox
	$(BIN)/tox run -- $(ARGS)

floors history power nightly benchmark: $(BIN)/tox
	$(BIN)/tox run -e $@ -- $(ARGS)

setup: $(VENV)/.installed

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(BIN)/tox: | $(BIN)/pip
	$(BIN)/pip install --quiet tox

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python .ci/pip_install.py --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

clean:
	rm -rf $(VENV) .tox build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache reports/latest
