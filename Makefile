# The newest supported Python that is on the PATH, or that pyenv has.
PYTHON ?= $(shell for version in 3.13 3.12 3.11; do PYENV_VERSION=$$version python$$version \
	-c 'import ensurepip, sys; print(sys.executable)' 2>/dev/null && break; done)
NEW_ENVIRONMENT = $(or $(PYTHON),$(error ssokse needs Python 3.11, 3.12 or 3.13)) -m venv
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PACKAGES := ssokse transforms pipeline_options beam_pipeline
TICKETS := examples/tickets

.PHONY: example test lint test-flink test-airflow test-teachers benchmark-setup constraints

example: $(READY)
	$(BIN)/ssokse train --input $(TICKETS)/train.jsonl --model build/example/model \
		--label-names $(TICKETS)/label_names.json
	$(BIN)/ssokse annotate --model build/example/model --input $(TICKETS)/new.jsonl \
		--output build/example/tags --keep-field text
	@$(BIN)/python examples/show_tags.py build/example/tags

# These keep one process's idle threads from spinning on another's core.
test: export OPENBLAS_THREAD_TIMEOUT := 18
test: export TF_NUM_INTRAOP_THREADS := 1
test: export TF_NUM_INTEROP_THREADS := 1
test: lint
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-teachers: $(READY)
	$(BIN)/pytest -q -m hub tests/test_real_teachers.py

include tests/flink/jars.mk

test-flink: $(READY) flink-jars
	$(BIN)/pytest -q tests/flink/test_flink.py

# Airflow's pins and ours do not meet, so it gets an environment of its own.
AIRFLOW_VERSION := 3.1.8
AIRFLOW := .cache/airflow-$(AIRFLOW_VERSION)

test-airflow: $(AIRFLOW)/.ready
	$(AIRFLOW)/bin/pytest -q --noconftest tests/airflow_dags/test_dags.py

$(AIRFLOW)/.ready:
	$(NEW_ENVIRONMENT) $(AIRFLOW)
	$(AIRFLOW)/bin/pip install --quiet --no-compile apache-airflow==$(AIRFLOW_VERSION) pytest
	touch $@

benchmark-setup: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[benchmarks]'

$(BIN)/pip:
	$(NEW_ENVIRONMENT) $(VENV)

$(READY): setup.py constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[gcp,aws,teacher,test]'
	$(BIN)/python -m compileall -q $(PACKAGES)  # As an ordinary install does.
	touch $@

# Pin what is installed now. Beam wants google-apitools by Python's version, so those lines stay.
constraints:
	by_python=$$(grep '^google-apitools==' constraints.txt); \
	$(BIN)/python -m pip freeze --exclude-editable --exclude google-apitools > constraints.txt; \
	echo "$$by_python" >> constraints.txt
