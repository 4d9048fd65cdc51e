PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt

NEWEST_PYTHON ?= python3.14
EXTRAS := xgboost-cpu,lightgbm,catboost,mlflow,onnx,images
TEST_TOOLS := pytest pytest-xdist hypothesis polars shap category-encoders feature-engine skl2onnx
QUICK := -p tests.support.quick --numprocesses auto --maxprocesses 4 --dist loadfile \
	tests/config tests/stats tests/attribution tests/detection tests/diagnosis tests/repairs tests/incidents \
	tests/traffic tests/analysis tests/pipeline/test_daily_job.py

.PHONY: demo test test-quick test-versions test-lowest test-newest test-installed test-sequences test-deliveries test-celery \
	lint constraints dashboards picture bench-commands bench-kernel bench-daily bench-detection bench-estimates false-pages \
	bench-hourly bench-lake bench-report bench-unforeseen

demo: .venv/base.stamp
	$(BIN)/monitor demo

test: .venv/dev.stamp
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-quick: .venv/dev.stamp
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest $(QUICK)

test-versions: test-lowest test-newest

# Each makes an environment of its own. The test tools come second, and may move no version.
test-lowest: WITH = --python $(PYTHON)
test-lowest: RESOLUTION = lowest-direct
test-newest: WITH = --python $(NEWEST_PYTHON)
test-newest: RESOLUTION = highest
test-lowest test-newest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear $(WITH) .venv/$@
	$(BIN)/uv pip install --quiet --python .venv/$@ --resolution $(RESOLUTION) --editable '.[$(EXTRAS)]'
	$(BIN)/uv pip freeze --quiet --python .venv/$@ --exclude-editable > .venv/$@/frozen.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/$@ --constraint .venv/$@/frozen.txt $(TEST_TOOLS)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/$@/bin/pytest $(QUICK)

test-installed: .venv/dev.stamp
	$(BIN)/pytest tests/installed/installed_run.py $(if $(FROM),-k $(FROM))

test-sequences: .venv/dev.stamp test-deliveries
	MONITOR_TEST_SEQUENCES=500 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest --numprocesses 2 tests/faults/test_any_sequence.py

test-deliveries: .venv/dev.stamp
	MONITOR_TEST_DELIVERIES=1000 $(BIN)/pytest --quiet tests/faults/test_any_delivery.py

test-celery: .venv/dev.stamp
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest tests/airflow_dags/celery_run.py

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

dashboards: .venv/dev.stamp
	$(BIN)/python -m grafana.source
	$(BIN)/python -m docs.runbooks_page

picture: .venv/dev.stamp
	$(BIN)/python docs/report_picture.py

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/base.stamp: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	touch $@

bench-kernel: .venv/dev.stamp
	$(BIN)/python -m benchmarks.kernel shap scaling plain deep models wrappers

# PEER is a checkout of the release to compare with.
bench-daily: .venv/dev.stamp
	for case in big-day "big-day --source" growth paper tonight; do \
		OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.daily $$case --peer $(PEER) || exit; \
	done

bench-commands: .venv/dev.stamp
	for case in night small-days first-run models versions; do \
		OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.daily_commands $$case --peer $(PEER) || exit; \
	done

bench-report: .venv/dev.stamp
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.report --peer $(PEER)

.venv/nannyml.stamp: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing .venv/nannyml
	$(BIN)/uv pip install --quiet --python .venv/nannyml nannyml==0.13.1 statsmodels
	touch $@

bench-detection: .venv/dev.stamp .venv/nannyml.stamp
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.detection

bench-hourly: .venv/dev.stamp
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.hourly --days 90 --every 3

bench-lake: .venv/dev.stamp
	$(BIN)/python -m benchmarks.lake

bench-unforeseen: .venv/dev.stamp
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.unforeseen

bench-estimates: .venv/dev.stamp .venv/nannyml.stamp
	$(BIN)/python -m benchmarks.estimates .venv/nannyml/bin/python

false-pages: .venv/dev.stamp
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.false_pages
