name: CI
on: [push, pull_request]
permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm  # the tests name Debian's compilers and checkers
    strategy:
      fail-fast: false
      matrix:
        versions: [newest, lowest]
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run ${{ matrix.versions }}

  systems:
    runs-on: ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, ubuntu-24.04-arm, windows-latest, macos-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install .
      - run: python .ci/platforms.py here "${{ runner.temp }}"
