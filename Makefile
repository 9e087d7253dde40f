UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --frozen --all-extras
# Apart from the orchestrators: dlt imports Airflow if it can, which costs it seconds.
PEERS := $(UV) run --frozen --isolated --no-default-groups --group bench
# The program of SeaweedFS, which conda-forge has as seaweedfs.
WEED ?= weed

.PHONY: demo dagster airflow install test test-slow installs faults lint bench bench-driver bench-formats bench-discovery bench-moving bench-operations bench-orchestrators

demo: $(UV)
	@$(UV) run --frozen --no-default-groups python example_project/demo.py

dagster airflow: install
	@$(RUN) python example_project/serve.py $@ $(if $(PORT),--port $(PORT))

install: $(UV)
	$(UV) sync --locked --all-extras --inexact

# More workers than cores, since many tests wait for a server or a clock.
test: install .tools/azurite
	EXAMPLES=10 $(RUN) pytest -n 3 -m "not slow"

# Hypothesis marks its own tests. They run again here, with all their examples.
test-slow: install .tools/azurite
	$(RUN) pytest -n 3 -m "slow or hypothesis"

installs: install .tools/azurite
	$(RUN) pytest -v tests/release/installs.py

faults: install
	$(RUN) python -m tests.faults --rounds $(or $(ROUNDS),1000) --seed $(or $(SEED),1)

lint: install
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

bench: $(UV)
	$(PEERS) python benchmarks/run.py
	$(PEERS) python benchmarks/costs.py
	$(RUN) python benchmarks/interfaces.py
	$(PEERS) python benchmarks/s3.py $(WEED)

bench-driver: $(UV)
	$(RUN) python benchmarks/driver.py $(WEED)
	$(RUN) python benchmarks/ledger.py

bench-formats: $(UV)
	$(PEERS) python benchmarks/formats.py
	$(PEERS) python benchmarks/memory.py

bench-discovery: $(UV)
	$(RUN) python benchmarks/history.py files
	$(RUN) python benchmarks/history.py batches
	$(RUN) python benchmarks/listing.py $(WEED)

bench-moving: install
	$(RUN) python benchmarks/moving.py

bench-operations: $(UV)
	$(PEERS) python benchmarks/operations.py

bench-orchestrators: install
	$(RUN) python benchmarks/orchestrators.py

.tools/azurite:
	npm install --prefix $@.new --ignore-scripts --no-audit --no-fund --silent azurite@3.38.0
	mv $@.new $@

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet 'uv>=0.14'
