PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow lint bench docs

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/vqg run demo

test: install
	$(BIN)/pytest -n 2 --dist loadgroup

test-slow: install
	$(BIN)/pytest -n 2 --dist loadgroup -m slow

# mypy and import-linter do not follow setuptools' package-dir, so they read a copy laid out as it installs.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint
	cp -Rp vqg vqg_models benchmarks refit pyproject.toml build/lint && cp -Rp flows storage tasks build/lint/vqg
	cd build/lint && ../../$(BIN)/mypy --cache-dir ../../.mypy_cache vqg vqg_models benchmarks refit
	cd build/lint && ../../$(BIN)/lint-imports --no-cache

bench: install
	$(BIN)/python -m benchmarks

docs: install
	$(BIN)/python -m vqg.flows.reference > docs/configuration.md
