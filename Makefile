# The first of these versions of Python that is on the PATH, or that pyenv has.
first_python = $(or $(shell for version in $(1); do PYENV_VERSION=$$version python$$version \
	-c 'import ensurepip, sys; print(sys.executable)' 2>/dev/null && break; done),\
	$(error this needs one of these versions of Python: $(1)))
PYTHON ?= $(call first_python,3.14 3.13 3.12 3.11)
OLDER_PYTHON ?= $(call first_python,3.11 3.12 3.13)
OLDER_VENV := .cache/older
EXTRAS := gcp,aws,teacher,test
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PACKAGES := ssokse transforms pipeline_options beam_pipeline
TICKETS := examples/tickets

.PHONY: example test lint test-transform test-flink test-airflow test-teachers benchmark-setup constraints

example: $(READY)
	$(BIN)/ssokse train --input $(TICKETS)/train.jsonl --model build/example/model \
		--label-names $(TICKETS)/label_names.json
	$(BIN)/ssokse annotate --model build/example/model --input $(TICKETS)/new.jsonl \
		--output build/example/tags --keep-field text
	@$(BIN)/python examples/show_tags.py build/example/tags

# These keep one process's idle threads from spinning on another's core.
QUIET_THREADS := OPENBLAS_THREAD_TIMEOUT=18 TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1
PARALLEL := -q --numprocesses auto --maxprocesses 4 --dist loadfile

test: lint
	$(QUIET_THREADS) $(BIN)/pytest $(PARALLEL)

# tf.Transform has no build for Python 3.14, so its tests also run on the oldest that we support.
test-transform:
	$(MAKE) VENV=$(OLDER_VENV) PYTHON=$(OLDER_PYTHON) $(OLDER_VENV)/.ready
	$(OLDER_VENV)/bin/pip show --quiet tensorflow-transform
	$(QUIET_THREADS) $(OLDER_VENV)/bin/pytest $(PARALLEL) \
		$(patsubst %,tests/test_%.py,prepare train stored_data formats stopping)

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
AIRFLOW_VERSION := 3.4.1
AIRFLOW := .cache/airflow-$(AIRFLOW_VERSION)

test-airflow: $(AIRFLOW)/.ready
	$(AIRFLOW)/bin/pytest -q --noconftest tests/airflow_dags/test_dags.py

$(AIRFLOW)/.ready:
	$(PYTHON) -m venv $(AIRFLOW)
	$(AIRFLOW)/bin/pip install --quiet --no-compile apache-airflow==$(AIRFLOW_VERSION) pytest
	touch $@

benchmark-setup: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[benchmarks]'

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(READY): setup.py constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	$(BIN)/python -m compileall -q $(PACKAGES)  # As an ordinary install does.
	touch $@

# Pin the latest releases that fit together, for the newest Python and for the older ones.
constraints:
	.ci/pin $(PYTHON) $(OLDER_PYTHON) '.[$(EXTRAS),benchmarks]' > constraints.new
	mv constraints.new constraints.txt
