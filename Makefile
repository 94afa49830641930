PYTHON ?= python3
# Libraries are compiled as they are first used, and that must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint reference wheel-check

demo: .venv/installed
	.venv/bin/eosin demo -o eosin-demo --overwrite

test: .venv-test/installed
	.venv-test/bin/python -m pytest -n auto --dist loadfile

lint: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports

reference: .venv-test/installed
	.venv-test/bin/python tests/docs/reference.py

# The base install, from a wheel, in an environment of its own outside the checkout.
wheel-check:
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(PYTHON) -m venv "$$work/env"; \
	"$$work/env/bin/python" -m pip wheel --quiet --no-deps --wheel-dir "$$work" .; \
	"$$work/env/bin/python" -m pip install --quiet --no-compile "$$work"/eosin-*.whl; \
	EOSIN_CACHE="$$work/cache" "$$work/env/bin/python" .ci/check_install.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet -e .
	touch $@

# Compiling all of torch ahead of time would take longer than the tests do.
.venv-test/installed: pyproject.toml
	$(PYTHON) -m venv .venv-test
	.venv-test/bin/python -m pip install --quiet --no-compile -e ".[deep,cluster,search,volumes,test,lint]"
	touch $@
