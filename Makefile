# Sets up what is missing, then calls msxrl. ROM, RUN and POLICY are paths; ARGS goes to msxrl as it is.

VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
VENV := .venv/python-$(VERSION)
MSXRL := $(BIN)/msxrl
PIP_INSTALL := -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
CHECKERS := .venv/with-train .venv/with-bench .venv/with-dev .venv/moviepy .venv/tclint/installed

# Packages are installed uncompiled, so Python has to keep what it compiles, or every worker starts seconds later.
unexport PYTHONDONTWRITEBYTECODE

# Paths reach the shell as variables, so that no character in them means anything to it or to make.
override ROM := $(value ROM)
override RUN := $(value RUN)
override POLICY := $(value POLICY)
export ROM RUN POLICY
WITH_ROM := $(if $(ROM),--rom "$$ROM")

.PHONY: train play bench soak test pytest lint install-plugin uninstall-plugin emulator test-tools

train: emulator .venv/with-train
	@$(MSXRL) train $(WITH_ROM) $(if $(RUN),--run "$$RUN") $(ARGS)

play: emulator .venv/with-base
	@$(MSXRL) play $(if $(POLICY),"$$POLICY") $(WITH_ROM) $(ARGS)

bench: emulator .venv/with-bench
	@$(MSXRL) bench $(WITH_ROM) $(ARGS)

soak: emulator .venv/with-train
	@$(BIN)/python -m msxrl_benchmarks.soak $(ARGS)

install-plugin: emulator .venv/with-base
	@$(MSXRL) install-plugin

uninstall-plugin: .venv/with-base
	@$(MSXRL) uninstall-plugin

# The system's packages are installed beside Python's, which is why .venv comes first: it may need one too.
test: | $(VENV)
	@$(MAKE) --no-print-directory --jobs=2 test-tools $(CHECKERS)
	@$(MAKE) --no-print-directory --jobs=2 --keep-going lint pytest

# Many tests wait for an emulator in real time, so three processes fill two cores.
pytest:
	$(BIN)/pytest $(or $(ARGS),--numprocesses=3 --dist=worksteal)

lint: $(CHECKERS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	.venv/tclint/bin/tclint openmsx_plugin benchmarks examples tests
	$(BIN)/mypy
	$(BIN)/mypy --platform win32

emulator:
	@sh scripts/system-packages.sh openmsx cbios

test-tools:
	@sh scripts/system-packages.sh openmsx cbios sdcc xvfb xdotool chromium

# A .venv that another version of Python made is made anew.
$(VENV):
	@$(PYTHON) -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null || \
		{ echo "error: Python $(VERSION) is needed; install it, or name it with PYTHON=..." >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh scripts/system-packages.sh python$(VERSION)-venv
	@$(PYTHON) -m venv --clear .venv
	@touch $@

.venv/with-%: pyproject.toml constraints.txt | $(VENV)
	@echo "Installing the $* Python packages into .venv, at the versions in constraints.txt" >&2
	@$(BIN)/python $(PIP_INSTALL) --editable '.$(if $(filter base,$*),,[$*])' >&2
	@touch $@

# Two pip processes must not write to .venv at once.
.venv/with-bench: | .venv/with-train
.venv/with-dev: | .venv/with-bench

# Gymnasium's RecordVideo, in an example, needs moviepy, whose dependencies would hold pillow below 12.
.venv/moviepy: constraints.txt | .venv/with-dev
	@$(BIN)/python $(PIP_INSTALL) --no-deps moviepy >&2
	@touch $@

# tclint and mypy want different versions of pathspec, so tclint lives apart.
.venv/tclint/installed: | $(VENV)
	@echo "Installing tclint into .venv/tclint" >&2
	@$(PYTHON) -m venv .venv/tclint
	@.venv/tclint/bin/python -m pip install --quiet --disable-pip-version-check tclint==0.9.0 >&2
	@touch $@
