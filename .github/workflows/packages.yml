# Makes each package, and tries it on its own system. This workflow has never run.
name: packages

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  MODEL: HuggingFaceTB/SmolLM2-135M-Instruct

jobs:
  package:
    runs-on: ubuntu-24.04
    container: debian:13
    strategy:
      fail-fast: false
      matrix:
        target: [linux, linux-arm, wheel, windows, macos]
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && scripts/package ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: weir-${{ matrix.target }}
          path: dist/
      - name: Build the core's unit tests for that system
        if: matrix.target != 'wheel'
        run: |
          ninja -C build-${{ matrix.target }} {base,os,json,checkpoint,cpu,model,engine,planner}_test
          mkdir unit && find build-${{ matrix.target }}/tests/unit -type f \( -name '*_test' -o -name '*_test.exe' \) -exec cp {} unit \;
      - uses: actions/upload-artifact@v4
        if: matrix.target != 'wheel'
        with:
          name: tests-${{ matrix.target }}
          path: unit/

  archive:
    needs: package
    runs-on: ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {target: linux, system: ubuntu-22.04}
          - {target: linux-arm, system: ubuntu-24.04-arm}
          - {target: windows, system: windows-2022}
          - {target: macos, system: macos-14}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: tests-${{ matrix.target }}
          path: unit
      - uses: actions/download-artifact@v4
        with:
          name: weir-${{ matrix.target }}
          path: dist
      - name: Unit tests
        run: chmod +x unit/* && for program in unit/*; do "$program" --gtest_brief=1; done
      - name: Download a model and chat
        run: |
          cmake -E tar xf dist/weir-*
          weir=$(echo weir-*)/weir
          "$weir" run "$MODEL" "What is the capital of France?" --temperature 0 </dev/null | grep Paris
          "$weir" run random:tiny-moe Hello --seed 1 --max-tokens 32 --logprobs --json </dev/null |
            jq --compact-output .logprobs | tr -d '\r' >"bits-${{ matrix.target }}.json"
      - uses: actions/upload-artifact@v4
        with:
          name: bits-${{ matrix.target }}
          path: bits-*.json

  same-bits:
    needs: archive
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: bits-*
          merge-multiple: true
      - run: test -s bits-linux.json && diff --from-file bits-linux.json bits-*.json

  wheel:
    needs: package
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        python: ["3.11", "3.12", "3.x"]
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: weir-wheel
      - run: |
          pip install --no-index --find-links . weir-llm
          python -c "import weir; print(weir.load('$MODEL').chat('What is the capital of France?', temperature=0).text)" | grep Paris

  source:
    runs-on: ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {system: ubuntu-24.04, conda: false}
          - {system: ubuntu-24.04-arm, conda: false}
          - {system: macos-14, conda: true}
    defaults:
      run:
        shell: bash -el -o pipefail {0}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        if: matrix.conda
        with:
          environment-file: environment.yml
      - run: scripts/run run "$MODEL" "What is the capital of France?" --temperature 0 </dev/null | grep Paris
