PYTHON ?= python3
BIN := .venv/bin
TORCH := --no-deps -c constraints.txt torch
# One thread a worker: torch jobs that share cores slow each other far more than twofold.
# Bytecode is kept whatever the environment says, since hundreds of tests start rolesql anew.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-slow lint test-gpu bench

demo: .venv/installed
	$(BIN)/rolesql demo

test: .venv/installed
	$(PYTEST)

test-slow: .venv/installed
	$(PYTEST) -m slow

test-gpu: .venv/installed
	$(BIN)/pytest -m gpu

# All of it takes a while: name some parts, as in `make bench PARTS="tables start"`.
bench: .venv/installed build/spider/cases.jsonl
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.speed $(PARTS)

build/spider/cases.jsonl: SPIDER = $(or $(ROLESQL_DATA),$(error Set ROLESQL_DATA: see datasets/README.md))/spider
build/spider/cases.jsonl: | .venv/installed
	$(BIN)/rolesql dataset build spider --from $(SPIDER) --out $(@D) --roles $(SPIDER)/roles.json --splits $(SPIDER)/splits.json

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint

# On Linux the usual torch brings gigabytes of CUDA, so without a GPU the CPU build is tried first:
# from wheels that pip has been pointed to, then from torch's makers, whom uv knows how to ask.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rolesql needs Python 3.11 or newer: name one, as in make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@if [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null; then \
		echo "No GPU found: looking for the CPU build of torch"; \
		$(BIN)/pip install -q $(TORCH) --no-index 2>/dev/null \
		|| { $(BIN)/pip install -q uv && $(BIN)/uv pip install $(TORCH) --python $(BIN)/python --torch-backend cpu; } \
		|| echo "None found: taking the usual build"; \
	fi
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@

.PHONY: stubs
stubs:  ## Regenerate assistant/v1 from proto/
	PATH="$(CURDIR)/.venv/bin:$$PATH" python -m grpc_tools.protoc -Iproto \
		--python_out=. --grpc_python_out=. --mypy_out=quiet:. --mypy_grpc_out=quiet:. proto/assistant/v1/*.proto

TRINO := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rolesql-ci/trino

.PHONY: test-trino
test-trino: .venv/installed
	test -d $(TRINO)/opt/trino-server || micromamba create -y -q -p $(TRINO) -c conda-forge trino-server
	$(BIN)/pytest -m trino -s

# Every test of the guard's MySQL dialect, on MySQL itself in MariaDB's place.
.PHONY: test-mysql
test-mysql: .venv/installed
	ROLESQL_NO_SKIPS=1 ROLESQL_MYSQL_SERVER=mysql8 ROLESQL_CASES=$(or $(ROLESQL_CASES),2000) \
		$(BIN)/pytest -s tests/policy/sql -k "mysql and not mysql8"

.PHONY: test-vllm
test-vllm: .venv/installed
	PYTHON=$(PYTHON) tests/assistant/models/install-vllm.sh
	$(BIN)/pytest -m vllm

LLAMA_CPP := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rolesql-ci/llama.cpp

# GGUF is a small chat model, such as SmolLM2-135M-Instruct through llama.cpp's convert_hf_to_gguf.py.
.PHONY: test-llama-cpp
test-llama-cpp: .venv/installed
	@test -f "$(GGUF)" || { echo "Name a small chat model: make test-llama-cpp GGUF=model.gguf"; exit 2; }
	test -x $(LLAMA_CPP)/bin/llama-server || micromamba create -y -q -p $(LLAMA_CPP) -c conda-forge 'llama.cpp=*=cpu*'
	LLAMA_SERVER=$(LLAMA_CPP)/bin/llama-server GGUF="$(GGUF)" $(BIN)/pytest -m llama_cpp tests/assistant/models/test_real_llama_cpp.py
