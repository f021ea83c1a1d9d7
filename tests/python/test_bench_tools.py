"""The programs of bench/. Fakes stand in for those that they time, so no test reads a clock."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import gguf
import numpy as np
import pytest

from formats import random_gguf

BENCH = Path(__file__).resolve().parents[2] / "bench"
STATUS = {"promote": 0, "retain": 3, "reject": 4, "blocked": 5}

# It logs its call, and answers with the next of its rates, in the form of the program it is named
# after. `changes` go into its JSON.
FAKE = """
import json, pathlib, sys, time
me = pathlib.Path(sys.argv[0])
script = json.loads(me.with_suffix(".json").read_text())
if "--help" in sys.argv:
    sys.exit(print(script.get("help", "-d, --n-depth <n>")))
log = me.parent.parent / "calls"
with log.open("a") as file:
    print(me.parent.name, *sys.argv[1:], file=file)
turn = sum(line.startswith(me.parent.name + " ") for line in log.read_text().splitlines()) - 1
rate = script["rates"][turn % len(script["rates"])]
given = dict(zip(sys.argv, sys.argv[1:]))
held = b"x" * script.get("hold", 0)
if rate == "crash":
    sys.exit("out of memory")
elif rate == "hang":
    time.sleep(600)
elif rate == "silence":
    pass
elif me.name == "weir":
    streams, cpus = int(given["--streams"]), [{"cpu": 0, "governor": "performance"}]
    line = dict(build=str(me), model_digest="m", tokens_digest="t", cpus_before=cpus,
                cpus_after=cpus, threads=int(given["--threads"]),
                prompt_n=streams * max(int(given["--depth"]) + int(given["--prompt"]), 1),
                predicted_n=streams * max(int(given["--generate"]), 1),
                prompt_per_second=script.get("prefill", rate * 10), predicted_per_second=rate)
    print(json.dumps(line | script.get("changes", {})))
elif me.name == "llama-bench":
    prompt, generate = map(int, given.get("-gp", given["-p"] + "," + given["-n"]).split(","))
    for flag, (prefill, decode) in script.get("gains", {}).items():
        rate *= (decode if generate else prefill) if flag in given else 1
    test = dict(n_prompt=prompt, n_gen=generate, avg_ts=rate if generate else rate * 10)
    test |= {"n_depth": int(given["-d"])} if "-d" in given else {}
    print("a line of the log", json.dumps([test | script.get("changes", {})], indent=1), sep="\\n")
else:
    sys.stdout = sys.stderr if me.parent.name == "b<" else sys.stdout  # As ik's.
    print("|    PP |     TG |    B | S_PP t/s | S_TG t/s |\\n|---|---|---|---|---|")
    print("", given["-npp"], given["-ntg"], given["-npl"], rate * 10, rate, "", sep="|")
"""


class Comparison:
    def __init__(self, folder):
        self.folder = folder

    def fake(self, name, program="weir", **script):
        """The NAME and COMMAND of a new fake."""
        path = self.folder / name / program
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!{sys.executable} -IS\n{FAKE}")
        path.chmod(0o700)
        path.with_suffix(".json").write_text(json.dumps(script))
        return [name, shlex.join([str(path), "bench" if program == "weir" else "-m", "a model"])]

    def __call__(self, *arguments):
        command = [sys.executable, BENCH / "compare.py", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        self.output, self.log = result.stdout, result.stderr
        if result.returncode == 2:
            return "wrong call"
        verdict = self.output.splitlines()[-1].removeprefix("verdict: ")
        assert result.returncode == STATUS[verdict]
        return verdict

    def run(self, candidate, *baselines, options=()):
        others = [word for baseline in baselines for word in ["--baseline", *baseline]]
        return self(
            "run", "--candidate", *candidate, *others, "--rounds=3", "--threads=2", *options
        )

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()


@pytest.fixture
def compare(tmp_path):
    return Comparison(tmp_path)


@pytest.mark.parametrize(
    ("script", "verdict", "reason"),
    [
        ({"rates": [110, 111, 112]}, "promote", "decode 128 after 512: better against old"),
        ({"rates": [110], "prefill": 1000}, "promote", "decode 128 after 512: better"),
        ({"rates": [200, 300, 400]}, "promote", "better"),  # Noisy, but too far apart to matter.
        ({"rates": [101]}, "retain", "nothing is better"),
        ({"rates": [110, 110, 99]}, "retain", "nothing is better"),  # Only the median is.
        ({"rates": [110], "prefill": 900}, "retain", "prefill 512: worse"),
        ({"rates": [200], "changes": {"tokens_digest": "u"}}, "reject", "different tokens"),
        ({"rates": [100, 130, 131]}, "blocked", "noisy"),
        ({"rates": [200, "crash", 200]}, "blocked", "exited with 1: 'out of memory'"),
        ({"rates": [200, "silence", 200]}, "blocked", "cannot be read"),
        ({"rates": [200, float("inf"), 0]}, "blocked", "1 of 3 figures"),
        ({"rates": [200], "changes": {"tokens_digest": None}}, "blocked", "no tokens_digest"),
        ({"rates": [200], "changes": {"model_digest": "n"}}, "blocked", "different models"),
        ({"rates": [200], "changes": {"cpus_after": [{"cpu": 1}]}}, "blocked", "governor"),
        ({"rates": [200], "changes": {"predicted_n": 5}}, "blocked", "predicted_n 5, not 128"),
        ({"rates": [200], "changes": {"threads": 8}}, "blocked", "threads 8, not 2"),
    ],
)
def test_the_verdict_on_two_builds(compare, script, verdict, reason):
    old = compare.fake("old", rates=[99, 100, 101])
    assert compare.run(compare.fake("new", **script), old) == verdict
    assert reason in compare.output


def test_rivals_take_turns_at_the_same_work_and_all_must_be_beaten(compare, tmp_path):
    rivals = [
        compare.fake("a", "llama-bench", rates=[50], hold=100 << 20),
        compare.fake("a", "llama-batched-bench", rates=[50]),
        compare.fake("b<", "llama-bench", rates=[80], help="-gp <pp,tg>"),
        compare.fake("b<", "llama-batched-bench", rates=[200]),
    ]
    deep, wide, svg = "depth=90,prompt=10,generate=8", "generate=8,streams=4", tmp_path / "c.svg"
    options = ["--workload", deep, "--workload", wide, "--chart", svg]
    assert compare.run(compare.fake("new", rates=[100]), *rivals, options=options) == "retain"
    assert "decode 8 × 4 streams: worse against b<\nverdict" in compare.output

    calls = compare.calls()
    assert [call[0] for call in calls] == list("naabb aabbn bbnaa nab abn bna".replace(" ", ""))
    assert [call.partition("a model ")[2].partition(" -t")[0] for call in calls[1:5]] == [
        "-p 100 -n 0",
        "-p 0 -n 8 -d 100",
        "-p 100 -n 0",
        "-p 0 -n 0 -gp 100,8",
    ]
    assert calls[-1].endswith("-npp 1 -ntg 8 -npl 4 -c 1024 -t 2 -tb 2")
    rows = [line.split(" | ") for line in compare.output.splitlines()[2:5]]
    assert [(row[2], int(row[5]) >= 100) for row in rows] == [
        ("1000.0", False),
        ("500.0", True),
        ("800.0", False),
    ]
    bars = [float(bar.get("width")) for bar in ElementTree.parse(svg).findall("{*}rect")]
    assert bars == [400, 200, 320, 400, 200, 320, 200, 100, 400]


def test_a_rival_that_hangs_or_does_less_blocks(compare):
    new, once = compare.fake("new", rates=[100]), ["--workload=generate=8", "--rounds=1"]
    lazy = compare.fake("lazy", "llama-bench", rates=[1], changes={"n_gen": 2})
    assert compare.run(new, lazy, options=once) == "blocked"
    assert "n_gen 2, not 8" in compare.output
    stuck = compare.fake("stuck", "llama-bench", rates=["hang"])
    assert compare.run(new, stuck, options=[*once, "--timeout=0.5"]) == "blocked"
    assert "stuck, decode 8: it ran past 0.5 s" in compare.output


def test_saved_records_add_up_and_a_lost_one_blocks(compare, tmp_path):
    path = tmp_path / "records"
    pair = compare.fake("new", rates=[2]), compare.fake("old", rates=[1])
    assert compare.run(*pair, options=["--records", path, "--rounds=2"]) == "blocked"
    assert compare.run(*pair, options=["--records", path, "--rounds=1"]) == "blocked"
    assert compare("judge", path) == "promote"
    lines = path.read_text().splitlines(keepends=True)
    for kept, verdict in [(lines[:-1], "blocked"), ([], "blocked"), ([*lines, "{"], "wrong call")]:
        path.write_text("".join(kept))
        assert compare("judge", path) == verdict


def test_a_wrong_call_runs_nothing(compare, tmp_path):
    new, rival = compare.fake("new", rates=[2]), compare.fake("a", "llama-bench", rates=[1])
    for workload in ["prompt=x", "depth=4", "generate=1", "size=3", "generate=8,streams=2"]:
        options = ["--workload=prompt=8", f"--workload={workload}"]
        assert compare.run(new, rival, options=options) == "wrong call"
    assert compare.run(rival, new) == compare.run(new, new) == "wrong call"
    assert compare.run(new, ["other", "true"]) == "wrong call"
    assert not (tmp_path / "calls").exists()


def test_the_real_program_gives_whole_records_and_coarser_weights_are_rejected(compare, weir):
    def build(name, flags):
        return [name, f"{shlex.quote(str(weir))} bench random:tiny {flags}"]

    options = ["--workload=prompt=9,generate=30,streams=2", "--noise=inf", "--margin=inf"]
    old = build("old", "--quant q8")
    assert compare.run(build("new", "--quant q8 --isa scalar"), old, options=options) == "retain"
    assert compare.run(build("new", "--quant q4"), old, options=options) == "reject"


def test_a_rival_gets_its_best_settings_for_each_phase(compare):
    usage = "-rtr, --run-time-repack\n-thp, --huge\n-mqkv, --merge-qkv\n-muge, --merge-exps"
    gains = {"-rtr": (0.5, 1.5), "-mqkv": (1.1, 1.1), "-muge": (0, 0), "-thp": (2, 2)}
    name, command = compare.fake("ik", "llama-bench", rates=[100], help=usage, gains=gains)
    rival = [name, command + " --huge 0"]
    assert compare.run(compare.fake("new", rates=[160]), rival) == "retain"
    assert "| ik | 1100.0 |" in compare.output and "| ik | 165.0 |" in compare.output
    assert "-n 0 -t 2 -r 1 -o json -mqkv 1\n" in compare.output
    assert "512,128 -t 2 -r 1 -o json -rtr 1 -mqkv 1\n" in compare.output
    assert compare.run(compare.fake("new", rates=[160]), rival, options=["--trials=0"]) == "promote"


@pytest.mark.parametrize(
    ("shape", "kind", "types"),
    [
        *(("tiny", kind, {kind}) for kind in ["Q4_0", "Q8_0", "BF16", "IQ3_S", "IQ2_XS"]),
        ("tiny", "Q4_K_M", {"Q4_K", "Q6_K"}),
        ("tiny-moe", "IQ4_XS", {"IQ4_XS", "Q5_K", "Q6_K"}),
    ],
)
def test_a_random_gguf_has_its_types_and_runs(weir, tmp_path, shape, kind, types):
    path = random_gguf(tmp_path, shape, kind)
    tensors = gguf.GGUFReader(path).tensors
    matrices = [tensor for tensor in tensors if tensor.tensor_type.name != "F32"]
    assert {tensor.tensor_type.name for tensor in matrices} == types
    assert len(matrices) == 1 + 3 * 8 + 7 + (1 + 4 * 3) * (shape == "tiny-moe")
    for tensor in matrices:
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        assert np.std(values) * np.sqrt(values.shape[-1]) == pytest.approx(1, abs=0.2), tensor.name
    run = [weir, "run", path, "Hello", "--max-tokens=3", "--ignore-eos", "--logprobs", "--json"]
    reply = json.loads(subprocess.check_output(run, stdin=subprocess.DEVNULL))
    assert len(reply["logprobs"]) == 3 and all(-20 < x < 0 for x in reply["logprobs"])
