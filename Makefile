PYTHON ?= python3
WORKERS ?= 2
BIN := .venv/bin
READY := .venv/.ready
WEED := .cache/seaweedfs/bin/weed

.PHONY: demo test lint pytest cluster seaweedfs ocr-test-weights pins

demo: $(READY)
	$(BIN)/tuwen demo --workspace demo-workspace

test: $(READY) $(if $(shell command -v micromamba),seaweedfs)
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(READY)
	$(BIN)/python -m compileall -q $(wildcard */)
	$(BIN)/python -m tests.ocr_weights
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -rfEs

# setpriv has it stop when make is killed.
cluster: $(READY) seaweedfs
	@exec setpriv --pdeathsig TERM $(BIN)/python -m infra --workers $(WORKERS)

# The S3 store of the cluster and of its tests, unless `weed` is on the PATH already.
seaweedfs: $(if $(shell command -v weed),,$(WEED))

$(WEED):
	@command -v micromamba > /dev/null || { \
		echo "SeaweedFS is needed: put its weed on the PATH, or install micromamba" \
			"(https://mamba.readthedocs.io), with which make fetches it from conda-forge" >&2; \
		exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.cache/seaweedfs" \
		--override-channels --channel conda-forge seaweedfs=4.18

# Prints only the folder, for `export TUWEN_OCR__MODEL_DIR=$(make -s ocr-test-weights)`.
ocr-test-weights: $(READY)
	@$(BIN)/python -m tests.ocr_weights

# Brings requirements.txt into line with pyproject.toml; PINS=--upgrade takes newer releases.
# CUDA's packages are left to the torch build that needs them.
pins: $(READY)
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.txt $(PINS)
	grep -Ev '^(nvidia-|cuda-|triton=)' requirements.txt > .venv/pins && mv .venv/pins requirements.txt

# torch goes first and through pip, which honours a local or CPU-only wheel source and brings
# whatever that build needs. uv then installs the rest, many times faster.
$(READY): requirements.txt pyproject.toml
	@echo "Setting up .venv" >&2
	@$(PYTHON) -m venv .venv >&2
	@$(BIN)/pip install --quiet --constraint requirements.txt torch uv >&2
	@$(BIN)/uv pip install --quiet --python .venv --no-deps --compile-bytecode \
		--requirement requirements.txt --editable . >&2
	@touch $@
