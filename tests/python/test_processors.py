"""One binary is safe on every processor of its kind, and Arm's gives the bits of x86's.

Arm's tests come from the `arm` preset, and run under qemu-user.
"""

import json
import os
import platform
import shlex
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from conftest import BUILD, ROOT

ARM = ROOT / "build-arm"
# The processors that qemu imitates, and the kernels that each should be offered.
PROCESSORS = {
    "max": {"scalar", "neon", "neon_dotprod", "neon_i8mm"},
    "neoverse-n1": {"scalar", "neon", "neon_dotprod"},
    "cortex-a53": {"scalar", "neon"},
}


@pytest.fixture(scope="module")
def arm():
    if platform.machine() != "x86_64":
        pytest.skip("the cross build is for x86-64 hosts")
    if not (ARM / "tests/unit/model/model_test").is_file():
        pytest.skip("the arm preset is not built; scripts/test builds it")
    return ARM


def run_tests(build, layer, pattern, folder, processor=None):
    """GoogleTest's record of each test that matches, by name. All must pass."""
    emulator = ["qemu-aarch64", "-cpu", processor] if processor else []
    program = build / f"tests/unit/{layer}/{layer}_test"
    shards = len(os.sched_getaffinity(0))

    def run_shard(shard):
        report = folder / f"{layer}-{processor}-{shard}.json"
        flags = [f"--gtest_filter={pattern}", f"--gtest_output=json:{report}", "--gtest_brief=1"]
        share = {"GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(shard)}
        subprocess.run([*emulator, program, *flags], env=os.environ | share, check=True)
        return json.loads(report.read_text())["testsuites"]

    with ThreadPoolExecutor(shards) as pool:
        suites = [suite for part in pool.map(run_shard, range(shards)) for suite in part]
    tests = {f"{suite['name']}.{t['name']}": t for suite in suites for t in suite["testsuite"]}
    assert tests
    return tests


@pytest.mark.parametrize("processor", PROCESSORS)
def test_each_arm_processor_gets_its_kernels_and_passes_their_tests(arm, tmp_path, processor):
    # The newest runs every table. The others show that a table needs no more than it asks for.
    pattern = "*" if processor == "max" else "*EveryKernel*:Imported*"
    tests = run_tests(arm, "cpu", pattern, tmp_path, processor)
    tables = {name.rpartition("/")[2] for name in tests if "EveryKernel" in name}
    assert tables == PROCESSORS[processor]


def test_logits_on_arm_are_those_on_x86(arm, tmp_path):
    here = run_tests(BUILD, "model", "*OneAnswer*", tmp_path)
    there = run_tests(arm, "model", "*OneAnswer*", tmp_path, "max")
    digests = {name: test["logits"] for name, test in here.items()}
    assert len(set(digests.values())) == len(digests) > 1
    assert {name: test["logits"] for name, test in there.items()} == digests


def weak_symbols(nm, path):
    lines = subprocess.check_output([nm, "--demangle", "--defined-only", path], text=True)
    symbols = (line.split(" ", 2) for line in lines.splitlines())
    return {name for _, kind, name in symbols if kind == "W"}


@pytest.mark.parametrize("cross", [False, True], ids=["native", "arm"])
def test_no_code_can_be_linked_to_a_copy_that_needs_more_instructions(request, cross):
    """Of the copies of an inline function, the linker keeps any one. So a copy that is compiled
    with extra instructions must belong to its instruction set, and to those flags alone."""
    build = request.getfixturevalue("arm") if cross else BUILD
    nm = "aarch64-linux-gnu-nm" if cross else "nm"
    users = defaultdict(set)
    extended = {}
    for entry in json.loads((build / "compile_commands.json").read_bytes()):
        source, words = Path(entry["file"]), shlex.split(entry["command"])
        if not source.is_relative_to(ROOT / "src/cpu"):
            continue
        flags = tuple(word for word in words if word.startswith("-m"))
        symbols = weak_symbols(nm, build / words[words.index("-o") + 1])
        for symbol in symbols:
            users[symbol].add(flags)
        if flags:
            extended[source] = symbols
    assert len(extended) >= 2
    for source, symbols in extended.items():
        own = f"weir::cpu::{source.parent.name}::"
        assert [name for name in symbols if own not in name or len(users[name]) > 1] == [], source
