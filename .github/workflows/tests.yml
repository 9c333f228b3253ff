name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, windows-latest, macos-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os != 'Windows'
        run: python3 -m venv .venv && . .venv/bin/activate && pip install '.[jit]' && python examples/quickstart.py
      - if: runner.os != 'Windows'
        run: python3 -m venv .venv && . .venv/bin/activate && pip install -e '.[test]' && pytest -q -n auto
      - if: runner.os == 'Windows'
        shell: cmd
        run: python -m venv .venv && .venv\Scripts\pip install ".[jit]" && .venv\Scripts\python examples\quickstart.py
      - if: runner.os == 'Windows'
        shell: cmd
        run: python -m venv .venv && .venv\Scripts\pip install -e ".[test]" && .venv\Scripts\pytest -q -n auto
