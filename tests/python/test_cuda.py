"""The program on a GPU: the stand-in's libcuda.so.1 takes the driver's place."""

import ctypes
import os
import re
import subprocess

import pytest

from conftest import BUILD, ROOT, built
from pictures import data_url, encode, noise
from serving import Server, user

MIB = 1 << 20
MARGIN = 512 * MIB  # What the device keeps back.
GREEDY = ["--temperature", "0", "--max-tokens", "6", "--context", "256"]


@pytest.fixture(scope="session")
def gpu():
    """gpu(NAME=value) is what to add to the environment, with those settings of the stand-in."""
    if not (BUILD / "tests/unit/cuda/cuda_test").exists():
        pytest.skip("the stand-in is only built on x86-64")
    if not (BUILD / "src/cuda/kernels.fatbin").exists():
        pytest.skip("this build has no CUDA kernels, for want of nvcc")
    folder = str(built("stand-in/libcuda.so.1").parent)
    return lambda **settings: {
        "LD_LIBRARY_PATH": folder,
        "CUDA_VISIBLE_DEVICES": "0",
        **{f"WEIR_STAND_IN_{name}": str(value) for name, value in settings.items()},
    }


def serve(weir, model, environment, *options):
    options = ["--device", "cuda", "--context", 512, *options]
    return Server(weir, model, *options, environment=os.environ | environment)


def complete(server, prompt, tokens=4):
    body = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "logprobs": 1}
    return server.post("/v1/completions", body)


def logprobs(answer):
    return answer.json["choices"][0]["logprobs"]["token_logprobs"]


def test_without_a_driver_the_program_starts_and_cuda_is_refused(cli):
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        cli.environment["CUDA_VISIBLE_DEVICES"] = "0"
        cli("run", "random:tiny", "Hi", *GREEDY)
        assert re.search("device=cpu .* gpu=no-driver$", cli.ready[0]) and "weir: " not in cli.log
        error = cli.error(1, "run", "random:tiny", "Hi", "--device", "cuda")
        assert "--device cuda cannot be used, as there is no NVIDIA driver" in error
    else:
        pytest.skip("this machine has an NVIDIA driver")


def test_auto_says_which_device_it_took_and_why(cli, gpu):
    run = ["run", "random:tiny", "Hi", "--quant", "none", *GREEDY]
    cli.environment |= gpu()
    reply = cli(*run)
    assert re.search("device=cuda .* gpu=found$", cli.ready[0])
    assert "runs on the GPU that was found, Stand-in (sm_90)" in cli.log

    cli.environment |= gpu(CAPABILITY=75)
    assert cli(*run) == reply
    assert re.search("device=cpu .* gpu=unusable$", cli.ready[0])
    assert "runs on the CPU, as Stand-in (sm_75) is too old" in cli.log
    assert "too old" in cli.error(1, *run, "--device", "cuda")

    cli.environment["CUDA_VISIBLE_DEVICES"] = ""
    cli(*run)
    assert re.search("device=cpu .* gpu=hidden$", cli.ready[0]) and "weir: " not in cli.log
    cli(*run, "--device", "cpu")
    assert "gpu=" not in cli.ready[0]


def test_cublaslt_serves_bf16_and_can_be_left_out(cli, gpu):
    run = ["run", "random:tiny", "Hello" * 7, "--raw", "--draft", "none", *GREEDY]
    cli.environment |= gpu(BROKEN="cublasLtMatmul")
    cli(*run, "--quant", "bf16")
    assert (
        "prefill runs without cuBLASLt, and so more slowly, as it fails its self-check" in cli.log
    )
    cli(*run)
    assert "cuBLASLt" not in cli.log
    cli.environment["WEIR_CUBLASLT"] = "0"
    cli(*run, "--quant", "bf16")
    assert "cuBLASLt" not in cli.log


def test_graphs_overlap_and_fusing_change_no_bit(weir, gpu):
    scores = []
    for switches in ({}, {f"WEIR_CUDA_{name}": "0" for name in ("GRAPHS", "OVERLAP", "FUSE")}):
        with serve(weir, "random:tiny", gpu() | switches, "--draft", "none") as server:
            scores.append(logprobs(complete(server, "abab", tokens=6)))
    assert scores[0] == scores[1]


def test_wgmma_is_asked_for_and_done_without_if_it_fails(cli, gpu):
    run = ["run", "random:tiny", "Hello" * 7, "--raw", "--draft", "none", *GREEDY]
    cli.environment |= gpu(BROKEN="weir_warpgroup")
    reply = cli(*run)
    assert "wgmma" not in cli.log
    cli.environment["WEIR_CUDA_WGMMA"] = "1"
    assert cli(*run) == reply
    assert "the GPU runs without wgmma" in cli.log


def test_a_wrong_kernel_stops_the_start_even_under_auto(cli, gpu):
    cli.environment |= gpu(BROKEN="weir_attention_256")
    assert "weir_attention_256 fails its self-check" in cli.error(1, "run", "random:tiny", "Hi")


def test_the_plan_splits_a_large_model_and_refuses_one_whose_mixers_do_not_fit(cli, gpu):
    cli.environment |= gpu(MEMORY=19456 * MIB)
    plan = cli("inspect", "random:qwen4-35b-a3b", "--device", "cuda", "--mmproj", "none")
    assert re.search(r"resident_experts=2\d\d", plan)
    cli.environment |= gpu(MEMORY=4096 * MIB)
    error = cli.error(1, "run", "random:qwen3.5-27b", "Hi", "--device", "cuda")
    assert "the model needs" in error and "3.5 GiB of memory is free" in error


@pytest.mark.parametrize(
    ("model", "away"),
    [
        ("tiny-moe", "[1-6] of each layer's 8 experts"),
        ("tiny-qwen4", "[1-6] of each layer's 8 experts"),
        ("tiny", "the feed-forward weights of [1-4] of the 4 layers"),
    ],
)
def test_weights_that_do_not_fit_run_on_the_cpu(weir, cli, gpu, tmp_path, model, away):
    options = [f"random:{model}", "--quant", "none", "--chunk", "64", "--draft", "none"]
    options += ["--context", "256", "--streams", "1", "--mmproj", "none", "--cache-dir", tmp_path]
    cli.environment |= gpu()
    cli("inspect", *options, "--device", "cuda", "--memory", "1MiB", status=1)
    needed = float(re.search(r"needs ([\d.]+) MiB", cli.log)[1])
    limit = needed + 1 if model == "tiny" else needed - 1.5
    scores = []
    for where in (["cpu"], ["cuda", "--memory", int(limit * MIB)]):
        with Server(weir, *options, "--device", *where, environment=os.environ | gpu()) as server:
            scores.append([logprobs(complete(server, text)) for text in ("Hi", "Hello, " * 7)])
    server.logged(f"{away} do not fit on the GPU.*with a copy that the GPU reads prompts with")
    assert scores[1] == [pytest.approx(each, abs=1e-4) for each in scores[0]]


@pytest.mark.parametrize(
    ("model", "draft"), [("tiny", "mtp"), ("tiny", "random:tiny-llama"), ("tiny-qwen4", "mtp")]
)
def test_drafts_change_no_bit(weir, gpu, model, draft):
    scores = []
    for options in (["none"], [draft, "--draft-tokens", 3]):
        with serve(weir, f"random:{model}", gpu(), "--draft", *options) as server:
            scores.append(logprobs(complete(server, "abab" * 9, tokens=8)))
            drafted = server.metrics()["vllm:spec_decode_num_draft_tokens_total"]
    assert scores[0] == scores[1] and drafted > 0


def test_an_image_is_read_as_on_the_cpu(weir, gpu):
    image = {"type": "image_url", "image_url": {"url": data_url(encode(noise(64, 64)))}}
    body = {"messages": user([image]), "max_tokens": 2, "temperature": 0, "logprobs": True}
    scores = []
    for device in ("cpu", "cuda"):
        options = ["--device", device, "--quant", "none", "--context", 512]
        with Server(weir, "random:tiny-vision", *options, environment=os.environ | gpu()) as server:
            content = server.post("/v1/chat/completions", body).json["choices"][0]["logprobs"]
            scores.append([token["logprob"] for token in content["content"]])
    assert scores[1] == pytest.approx(scores[0], abs=1e-4)


def test_two_models_share_the_gpu_and_one_embeds(weir, gpu):
    models, results = ["random:tiny", "random:tiny-embedder"], []
    for device in ("cpu", "cuda"):
        options = ["--device", device, "--quant", "none", "--context", 512, "--memory", "256MiB"]
        with Server(weir, models, *options, environment=os.environ | gpu()) as server:
            scores = logprobs(complete(server, "abc"))
            vectors = server.post("/api/embed", {"input": ["a", "b" * 70]}).json["embeddings"]
            results.append([*scores, *vectors[0], *vectors[1]])
            server.logged(f"(?s)(loaded, ready device={device}.*){{2}}")
    assert results[1] == pytest.approx(results[0], abs=1e-4)


def test_no_gpu_memory_is_asked_for_once_the_server_is_ready(weir, gpu, tmp_path):
    seal = tmp_path / "seal"
    image = {"type": "image_url", "image_url": {"url": data_url(encode(noise(64, 64)))}}
    question = {"type": "choice", "instructions": "Which?", "criteria": {"a": "A", "b": "B"}}
    with serve(weir, "random:tiny-vision", gpu(SEAL=seal), "--draft-tokens", 3) as server:
        seal.touch()  # From here on, the stand-in takes an allocation for a fault.
        answers = [
            complete(server, "abab" * 9, tokens=8),
            complete(server, "abab" * 11),  # From the cache.
            server.post("/v1/chat/completions", {"messages": user([image]), "max_tokens": 2}),
            server.post("/v1/systemone", {"state": "a", "questions": {"which": question}}),
        ]
        assert [answer.json.get("error") for answer in answers] == [None] * 4
        assert [answer.status for answer in answers] == [200] * 4
        assert server.metrics()["vllm:spec_decode_num_draft_tokens_total"] > 0
        assert server.get("/health").status == 200


def test_a_gpu_error_fails_requests_and_turns_health_red(weir, gpu, tmp_path):
    trip = tmp_path / "trip"
    with serve(weir, "random:tiny", gpu(TRIP=trip), "--cache-dir", tmp_path / "cache") as server:
        assert complete(server, "Hello" * 8).status == 200
        assert server.get("/health").status == 200
        trip.touch()
        for prompt in ("Goodbye", "Hello" * 9):  # The second would resume from the cache.
            answer = complete(server, prompt)
            assert answer.status == 500
            assert "the GPU has failed" in answer.error["message"]
        health = server.get("/health")
        assert (health.status, health.json["status"]) == (503, "failed")
        assert "CUDA error 719" in health.json["error"]


@pytest.mark.full
def test_the_script_for_a_bare_host(gpu, tmp_path):
    cache = (BUILD / "CMakeCache.txt").read_text()
    nvcc = re.search("^WEIR_NVCC:.*=(.*)/bin/nvcc$", cache, re.MULTILINE)[1]
    settings = {"WEIR_CUDA_ARCHITECTURES": "90", "WEIR_GPU_BUILD": str(tmp_path), "CUDA_HOME": nvcc}
    settings["WEIR_GPU_CHECK"] = "tiny tiny-moe tiny-qwen4 tiny-bonsai 4 40"
    environment = os.environ | gpu(MEMORY=600 * MIB) | settings
    report = subprocess.check_output([ROOT / "scripts/gpu-check"], env=environment, text=True)
    assert report == (tmp_path / "report.md").read_text()
    assert "FAILED" not in report and "ok     ReplyBits" in report
    assert "ok     PrefillWithCublas" in report and "ok     5 steps of tiny-moe" in report
    assert len(re.findall(r"^\| tiny.* \| [\d.]+ ", report, re.MULTILINE)) == 43

    # A kernel that is wrong fails the script, and hides no other result.
    command = [ROOT / "scripts/gpu-check", "checks"]
    environment |= gpu(BROKEN="weir_combine")
    failed = subprocess.run(command, env=environment, text=True, capture_output=True, check=False)
    assert failed.returncode == 1
    assert "FAILED Experts" in failed.stdout and "ok     5 steps of tiny:" in failed.stdout
