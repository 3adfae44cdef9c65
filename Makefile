# Every target installs what it needs into .venv. The machine needs only Python 3.11+, make and git.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
ENGINES := .venv-engines
SEED ?= 0
RUNS ?= 200
BENCHMARKS := $(filter-out support,$(basename $(notdir $(shell grep -l '^if __name__' benchmarks/*.py))))

.PHONY: help install demo test lint fuzz engines e2e bench generate constraints

help: ## List the targets
	@grep -E '^[a-z0-9]+:.*##' Makefile | sed -E 's/:.*## /\t/' | expand -t 14

install: $(INSTALLED) ## Make .venv, with .venv/bin/trimtab and all extras

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed: make PYTHON=python3.11")'
	@echo 'Installing into .venv, once. This takes a few minutes.'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[demo,mpi,dev]' \
		|| $(BIN)/pip install --quiet -c constraints.txt -e '.[demo,mpi,dev]'  # uv does not read pip's settings
	$(BIN)/python -m compileall -q operator
	$(BIN)/python -m trimtab.tasks.warm_up  # compiles the kernels: the longest step
	touch $@

demo: install ## Run the operator on a throw-away control plane; KEEP=1 leaves it up
	$(BIN)/trimtab demo $(if $(KEEP),--keep)

test: lint ## Lint, types and tests, with a real control plane
	$(BIN)/pytest -n 2 --dist loadgroup

lint: install ## Only lint, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

fuzz: install ## Give each parser RUNS damaged files, made from SEED; ONLY="flows kineto" picks some
	PYTHONPATH=plugin OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.fuzz --seed $(SEED) --runs $(RUNS) $(ONLY)

engines: install $(ENGINES)/installed ## The plugin and the tables against the engines' own code, on the CPU
	PYTHONDONTWRITEBYTECODE= $(ENGINES)/bin/pytest tests/real_engines

# Only the engines' Python is kept: their compiled kernels need an accelerator. Versions that clash lie in apart/.
$(ENGINES)/installed: ADD = $(BIN)/uv pip install --quiet --python $(ENGINES)/bin/python --no-deps $(1) \
	|| $(ENGINES)/bin/pip install --quiet --no-compile --no-deps $(1)
$(ENGINES)/installed: Makefile tests/real_engines/requirements.txt plugin/pyproject.toml | $(INSTALLED)
	$(PYTHON) -m venv --clear $(ENGINES)
	$(ENGINES)/bin/pip install --quiet --no-compile --no-deps torch==2.13.0+cpu
	$(call ADD,-r tests/real_engines/requirements.txt -e plugin vllm==0.36.0 sglang==1.0.1)
	$(call ADD,--target $(ENGINES)/apart/vllm-0.30 vllm==0.30.0)
	$(call ADD,--target $(ENGINES)/apart/vllm-ascend vllm==0.35.0 vllm-ascend==0.35.0rc1)
	$(call ADD,--target $(ENGINES)/apart/vllm-ascend-0.23 vllm-ascend==0.23.0)
	find $(ENGINES)/apart $(ENGINES)/lib/*/site-packages/vllm $(ENGINES)/lib/*/site-packages/sglang -name '*.so' -delete
	touch $@

e2e: install ## As root: the image and the chart on a real node (needs tests/e2e/apt-packages.txt)
	$(BIN)/pytest -m e2e tests/e2e

bench: install ## Every figure of docs/benchmarks.md; ONLY="placement operator" picks some
	@set -e; for name in $(or $(ONLY),$(BENCHMARKS)); do printf '\n## %s\n' $$name; $(BIN)/python -m benchmarks.$$name; done

generate: install ## Refresh the CRDs and the field reference, and record new public names
	$(BIN)/python -m trimtab.api.codegen.crd crds charts/trimtab/files/crds
	$(BIN)/python -m trimtab.api.codegen.reference > docs/fields.md
	$(BIN)/python -m tests.promises.interface

constraints: ## Pin the dependencies afresh
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate -o constraints.txt
