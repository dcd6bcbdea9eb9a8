# What the pins have wheels for. uv takes such a Python if the machine has one, and downloads one otherwise.
PYTHON ?= >=3.11,<3.15
UV := $(or $(shell command -v uv),.venv-uv/bin/uv)
VENV := .venv
RKNN_PINS := pipeline/backends/rknn/requirements.txt
RKNN_VERSION := 2.5.0
SOURCES := $(shell find package schemas pipeline stages cli -type f -not -path '*/__pycache__/*' | sort)
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: setup release test quick lint docs screenshot zoo pins FORCE

setup: $(VENV)/.linked

release: setup
	dvc repro -k

test: lint .venv-zoo/.installed
	pytest -n 2 --dist loadgroup

quick: lint
	pytest -n 2 tests/unit

lint: setup
	ruff check .
	ruff format --check .
	mypy -p paritygate
	lint-imports

docs: setup
	python -m tests.repairs_table

screenshot: setup
	python -m benchmarks.screenshot

.venv-uv/bin/uv:
	python3 -m venv .venv-uv || { echo "Install Python's venv module (Debian: python3-venv) or uv, then run again."; exit 1; }
	.venv-uv/bin/pip install --quiet "$$(grep '^uv==' requirements/dev.txt)"

$(VENV)/.installed: requirements/dev.txt | $(UV)
	test -x $(VENV)/bin/python || $(UV) venv --quiet --clear --python '$(PYTHON)' $(VENV)
	$(UV) pip install --python $(VENV) --compile-bytecode -r $<
	touch $@

# The editable install is a tree of links to single files, so it is made again when the list of files changes.
$(VENV)/.sources: FORCE | $(VENV)/.installed
	@echo '$(SOURCES)' | cmp -s - $@ || echo '$(SOURCES)' > $@

$(VENV)/.linked: $(VENV)/.installed $(VENV)/.sources pyproject.toml
	rm -rf build
	$(VENV)/bin/uv pip install --quiet --python $(VENV) --no-deps --no-build-isolation --reinstall \
		--config-settings editable_mode=strict --editable .
	$(VENV)/bin/python -m compileall -q build
	touch $@

# Other people's model code, for the zoo and the tests. It is kept out of .venv, since Ultralytics is AGPL.
.venv-zoo/.installed: requirements/zoo.txt | $(VENV)/.installed
	$(VENV)/bin/uv pip install --python $(VENV) --target .venv-zoo --no-deps --compile-bytecode -r $<
	touch $@

zoo: setup .venv-zoo/.installed
	python -m benchmarks.zoo $(ZOO)

pins: setup
	uv pip compile --quiet --no-header --no-annotate --python-version 3.11 --all-extras pyproject.toml -o requirements/dev.txt
	uv pip compile --quiet --no-header --no-annotate --python-version 3.11 --universal requirements/rknn.in > $(RKNN_PINS)
	echo rknn-toolkit2==$(RKNN_VERSION) >> $(RKNN_PINS)
	python -P pipeline/places/emulator/packages.py
