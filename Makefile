# Each target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
PYTHON_OLDEST ?= PYENV_VERSION=3.10 python3.10
ROS_DOMAIN_ID ?= 87
PARALLEL ?= -n 2 --dist worksteal
# What pip installs into .venv: the source, or a wheel that was built from it.
PACKAGE = .

export ROS_DOMAIN_ID
export ROS_AUTOMATIC_DISCOVERY_RANGE = LOCALHOST
export PIP_DISABLE_PIP_VERSION_CHECK = 1
# A sourced workspace or another environment's ROS wheels must not leak in.
unexport PYTHONPATH AMENT_PREFIX_PATH CMAKE_PREFIX_PATH COLCON_PREFIX_PATH RMW_IMPLEMENTATION
unexport ROS_DISTRO _ROS_WHEELS_BOOTSTRAP_COMPLETE

# A tree includes its folders, whose times change when a file is deleted.
tree = $(shell find $(1) -name __pycache__ -prune -o -print)
files = $(shell find $(1) -name __pycache__ -prune -o -type f -print)
BUILD_FILES := CMakeLists.txt package.xml pyproject.toml setup.py $(call tree,action cmake msg srv)
SHARE := config examples launch resource

.PHONY: demo test test-fast lint bench test-jazzy test-oldest clean

demo: .venv/current
	.venv/bin/softbot demo

test: .venv/current .venv/dev
	.venv/bin/pytest $(PARALLEL) $(ARGS)

# The quick tests, from the source folder, without ROS or a compiler.
test-fast: .venv-fast/ready
	PYTHONPATH="$(CURDIR)" .venv-fast/bin/pytest -m "not slow and not ros" $(ARGS)

lint: .venv/current .venv/lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

# NAME is a file in benchmarks/, without its suffix.
NAME ?= speed
bench: .venv/current .venv/bench
	OPENBLAS_NUM_THREADS=1 .venv/bin/python benchmarks/$(NAME).py $(ARGS)

test-jazzy: .venv-jazzy/current
	.venv-jazzy/bin/pytest $(PARALLEL) $(ARGS)

# The parts without ROS, from the source folder, on Ubuntu 22.04's Python, numpy and scipy.
test-oldest: .venv-oldest/ready
	PYTHONPATH="$(CURDIR)" .venv-oldest/bin/pytest $(ARGS)

clean:
	rm -rf .venv .venv-fast .venv-jazzy .venv-oldest build *.egg-info

.venv/built: $(BUILD_FILES)
	$(PYTHON) -m venv .venv
	@echo "Installing ROS 2 and building the messages. This takes a few minutes, once."
	.venv/bin/pip install -q $(PACKAGE)
	touch $@

.venv-jazzy/built: $(BUILD_FILES) requirements/jazzy.txt requirements/dev.txt
	$(PYTHON) -m venv .venv-jazzy
	.venv-jazzy/bin/pip install -q -r requirements/jazzy.txt -r requirements/dev.txt
	PATH="$(CURDIR)/.venv-jazzy/bin:$$PATH" pip install -q --no-build-isolation --no-deps .
	touch $@

# After an edit that needs no compiler, copying is enough. The old copy goes first, all but what
# the build generated, so that a deleted file does not live on.
.venv/current .venv-jazzy/current: %/current: %/built $(call tree,softbot_models $(SHARE))
	@find $*/lib/python3.*/site-packages/softbot_models -mindepth 1 -maxdepth 1 \
		! -name action ! -name msg ! -name srv ! -name '*.so' -exec rm -r {} +
	@rm -rf $(addprefix $*/share/softbot_models/,$(SHARE))
	@cp -p --parents $(call files,softbot_models) $*/lib/python3.*/site-packages/
	@$(PYTHON) -m compileall -q $*/lib/python3.*/site-packages/softbot_models
	@cp -p --parents $(call files,$(SHARE)) $*/share/softbot_models/
	touch $@

.venv/dev .venv/lint .venv/bench: .venv/%: requirements/%.txt | .venv/built
	.venv/bin/pip install -q -r $<
	touch $@

.venv-oldest/ready: requirements/oldest.txt requirements/dev.txt
	$(PYTHON_OLDEST) -m venv .venv-oldest
	.venv-oldest/bin/pip install -q -r requirements/oldest.txt -r requirements/dev.txt
	touch $@

.venv-fast/ready: requirements/source.txt requirements/dev.txt
	$(PYTHON) -m venv .venv-fast
	.venv-fast/bin/pip install -q -r requirements/source.txt -r requirements/dev.txt
	touch $@
