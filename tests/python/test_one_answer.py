"""One answer, across everything.

A seed draws a model and its precision, which decide the answers, and then everything that must not:
the instruction set, threads, chunks, drafter, cache, and what else the server has done or is doing.
Every reply is compared with that of a cold, lone, plain run, to the last bit of its scores.
"""

import collections
import copy
import platform
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import gguf
import pytest

import formats
from drafters import Dflash, Mtp
from formats import Type
from pictures import data_url, encode, noise
from program import memory_for_experts, within
from serving import Server
from soak_traffic import ROUTES, Abilities, Author, essence
from test_lora import adapt
from test_transformers import save

CHAT, COMPLETION = "/v1/chat/completions", "/v1/completions"
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
SMALL = {"hidden_size": 96, "intermediate_size": 160, "moe_intermediate_size": 64, "head_dim": 32}
SMALL |= {"linear_key_head_dim": 32, "linear_value_head_dim": 32, "num_hidden_layers": 4}
SMALL |= {"shared_expert_intermediate_size": 96}
WORDS = ["fox", "owl", "hen", "the", "ran", "hid", "été", "雪", "and", "a", ",", ".\n"]
QUICK = 14  # These seeds leave out the scalar kernels, which a sanitizer would make crawl.
SCHEMAS = [
    {"type": "object", "properties": {"name": {"enum": WORDS}, "age": {"type": "integer"}}},
    {"type": "array", "items": {"enum": ["one and the same", True]}, "minItems": 3},
    {"type": "string", "pattern": "^(fox |owl )+[0-9]{2}$"},
]


def instruction_sets():
    if platform.machine() != "x86_64":
        return ["scalar", "neon"]
    flags = Path("/proc/cpuinfo").read_text().split()
    needs = {"avx2": "avx2", "avx512": "avx512_vnni"}
    return ["scalar", *(isa for isa, flag in needs.items() if flag in flags)]


def dflash_for(folder, second, **shape):
    config = SimpleNamespace(num_hidden_layers=4, **shape)
    return Dflash(SimpleNamespace(config=config), second).write_folder(folder)


def built_in(folder):
    drafter = dflash_for(folder / "for tiny", True, hidden_size=128, vocab_size=300)
    for name in "random:tiny-vision", "random:tiny-moe":
        yield SimpleNamespace(
            path=name, drafters=["mtp", drafter], has_vision=name.endswith("vision")
        )
    yield SimpleNamespace(path="random:tiny-llama", drafters=[], has_vision=False)
    # Its indexer sees 16 tokens, in blocks of 4 that drafts reopen and cache hits cut.
    yield SimpleNamespace(path="random:tiny-qwen4", drafters=["mtp"], has_vision=True)
    yield SimpleNamespace(path="random:tiny-bonsai", drafters=["mtp"], has_vision=False)


def in_blocks(tensors):
    """Each matrix in the next of several GGUF types."""
    types = collections.deque([Type.Q4_0, Type.Q8_0, Type.Q5_1, Type.F16, Type.MXFP4])
    for name, tensor in tensors.items():
        types.rotate()
        rounds = tensor.ndim > 1 and tensor.shape[-1] % 32 == 0 and "gate_inp" not in name
        yield name, (gguf.quantize(tensor, types[0]), types[0]) if rounds else tensor


def from_files(folder, architecture):
    hybrid = architecture.startswith("qwen35")
    layers = {"layer_types": ["linear_attention", "full_attention"] * 2} if hybrid else {}
    model = formats.make_model(architecture, **SMALL | layers)
    drafter = dflash_for(folder / "dflash", not hybrid, hidden_size=96, vocab_size=288)
    tensors = formats.stored_tensors(model)
    if hybrid:
        tensors |= Mtp.random(architecture, model).tensors
    stored = formats.write_folder(folder / "model", model, tensors)
    (stored / "chat_template.jinja").write_text(TEMPLATE)
    yield SimpleNamespace(path=stored, drafters=[drafter] + ["mtp"] * hybrid, has_vision=False)
    file = formats.write_gguf(
        folder / "model.gguf",
        architecture,
        model,
        dict(in_blocks(formats.gguf_tensors(architecture, model))),
        lambda writer: writer.add_chat_template(TEMPLATE),
    )
    yield SimpleNamespace(path=file, drafters=[drafter], has_vision=False)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Dense, with experts and with plain attention, each with the drafters that fit it."""
    found = list(built_in(tmp_path_factory.mktemp("built-in")))
    for architecture in "qwen35", "qwen35moe", "qwen3moe":
        found += from_files(tmp_path_factory.mktemp(architecture), architecture)
    for architecture in "qwen3next", "qwen2", "qwen4moe":
        folder = tmp_path_factory.mktemp(architecture)
        small = {key: SMALL[key] for key in ("hidden_size", "head_dim")}
        model = formats.make_model(architecture, **{} if architecture == "qwen4moe" else small)
        save(model, folder)
        (folder / "chat_template.jinja").write_text(TEMPLATE)
        adapt(model, folder / "lora", target_modules=["q_proj", "o_proj"])
        changes = ["--lora", folder / "lora", "--yarn", 2]
        found.append(SimpleNamespace(path=folder, drafters=[], has_vision=False, changes=changes))
    return [found[0], *found]  # The one that has_vision has the most to go wrong.


def draw_precision(rng):
    quant = rng.choice(["auto", "auto", "q8", "q4", "none"])
    return ["--quant", quant, "--kv", rng.choice(["auto", "auto", "f16", "q8", "f32"])]


def draw_path(rng, model, isas, folder):
    """Options that may change only the speed. A model that drafts for itself is nearly right."""
    drafter = rng.choice(["none", "auto", "lookup", model.path, *model.drafters * 2])
    options = {
        "--isa": (isas + ["auto"] * 6)[rng.randrange(6)],
        "--threads": rng.choice([1, 2, 3]),
        "--chunk": rng.choice([3, 7, 33, 64, 512]),
        "--streams": rng.choice([1, 2, 5, 16]),
        "--draft": drafter,
        "--cache-size": rng.choice([0, "200KiB", "1MiB", "auto", "auto"]),
    }
    if drafter != "none" and rng.random() < 0.8:
        options["--draft-tokens"] = rng.choice([1, 2, 5, 15])
    if options["--cache-size"] and rng.random() < 0.5:
        options["--cache-dir"] = folder
    return [word for option in options.items() for word in option]


def draw_text(rng, most):
    return " ".join(rng.choices(WORDS, k=rng.randint(1, most)))


def draw_turn(rng, model):
    text = {"type": "text", "text": draw_text(rng, 20)}
    if not model.has_vision or rng.random() < 0.4:
        return {"role": "user", "content": text["text"]}
    picture = noise(*rng.choice([(64, 64), (130, 70)]), seed=rng.randrange(2))
    image = {"type": "image_url", "image_url": {"url": data_url(encode(picture))}}
    return {"role": "user", "content": rng.sample([text, image], 2)}


def draw_settings(rng):
    settings = {"max_tokens": rng.choice([1, 9, 30, 70]), "seed": rng.randrange(1000)}
    settings["temperature"] = rng.choice([0, 0.7, 2])
    extras = {"top_k": 40, "top_p": 0.9, "min_p": 0.05, "presence_penalty": 1.5, "min_tokens": 1}
    extras |= {"frequency_penalty": 0.4, "repetition_penalty": 1.2, "stop": ["e", "o "]}
    return settings | dict(rng.sample(sorted(extras.items()), rng.randrange(4)))


def draw_cases(rng, model, plain):
    """Conversations that carry on, branch and repeat, with the choices that `plain` gives them."""
    histories = [[{"role": "system", "content": draw_text(rng, 30)}]]
    for _ in range(8):
        settings = draw_settings(rng)
        if rng.random() < 0.15:
            prompt = histories[0][0]["content"] + draw_text(rng, 20)
            body = settings | {"prompt": prompt, "echo": True, "logprobs": 3}
            yield COMPLETION, body, ask(plain, COMPLETION, body)["choices"]
            continue
        history = rng.choice(histories[-2:] * 2 + histories)
        if history[-1]["role"] != "user":
            history = [*history, draw_turn(rng, model)]
        body = settings | {"messages": history, "logprobs": True, "top_logprobs": 3}
        if rng.random() < 0.35:
            body.pop("stop", None)
            schema = {"name": "answer", "schema": rng.choice(SCHEMAS)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        choices = ask(plain, CHAT, body)["choices"]
        yield CHAT, body, choices
        reply = {"role": "assistant", "content": choices[0]["message"]["content"] or ""}
        histories += [history, [*history, reply]]


def draw_other_routes(rng, model, plain):
    """Two turns on each of two routes, if the model takes them."""
    for route in rng.sample(ROUTES[2:], 2):
        bodies = Author(rng.random(), Abilities(model.has_vision, False)).turns(route)
        body = next(bodies)
        for _ in range(2):
            body = copy.deepcopy(body) | {"model": str(model.path)}
            if (answer := plain.post(route, body)).status != 200:
                break
            yield route, body, essence(answer.body)
            body = bodies.send(answer.json)


def stored_chain(server, seed):
    """The texts of responses that each go on from the last."""
    texts, last = [], None
    for words in WORDS[:3]:
        body = {"input": words, "previous_response_id": last, "max_output_tokens": 9, "seed": seed}
        response = ask(server, "/v1/responses", body | {"temperature": 1})
        texts.append([item["content"] for item in response["output"]])
        last = response["id"]
    return texts


def ask(server, route, body):
    answer = server.post(route, body)
    assert answer.status == 200, answer.body
    return answer.json


def check_seed(weir, models, seed, folder):
    """Returns what the replies really went through."""
    rng = random.Random(seed)
    model, precision = models[seed % len(models)], draw_precision(rng)
    precision += getattr(model, "changes", [])[: rng.choice([0, 2, 4])]
    is_short = model.path == "random:tiny-moe"
    if is_short and precision[1] == "auto":  # Less memory would mean coarser weights.
        precision = ["--quant", "q8"]
    with Server(weir, model.path, *precision, "--draft", "none", "--cache-size", 0) as plain:
        cases = list(draw_cases(rng, model, plain))
        others = list(draw_other_routes(rng, model, plain))
        chain = stored_chain(plain, seed)
    isas = instruction_sets()[seed < QUICK :]
    options = [model.path, *precision, *draw_path(rng, model, isas, folder)]
    seen = collections.Counter()
    start = {}
    if is_short:
        options += ["--context", 2048]
        start = within(memory_for_experts(weir, rng.choice([3, 5]), *options))

    def check(server, case):
        route, body, expected = case
        reply = ask(server, route, body)
        assert reply["choices"] == expected, f"seed {seed}: {options}, {body}"
        reused, accepted = (reply["timings"][key] > 0 for key in ("cache_n", "draft_n_accepted"))
        features = {"reuse": reused, "accepted drafts": accepted}
        features |= {"a schema": "response_format" in body, "an image": "image_url" in str(body)}
        features["experts on disk"] = "resident_experts" in "".join(server.log)
        return frozenset(name for name, present in features.items() if present)

    with Server(weir, *options, **start) as server, ThreadPoolExecutor(6) as pool:
        alone = rng.randrange(len(cases))
        seen.update(check(server, case) for case in cases[:alone])
        for route, body, _ in rng.sample(cases, 2):  # Clients that hang up.
            server.start(route, body | {"stream": True, "max_tokens": 300}).close()
        together = cases[alone:] + rng.sample(cases, 3)
        answers = [pool.submit(server.post, route, body) for route, body, _ in others]
        seen.update(pool.map(lambda case: check(server, case), together))
        for (route, body, expected), answer in zip(others, answers, strict=True):
            assert essence(answer.result().body) == expected, f"seed {seed}: {options}, {body}"
            seen[frozenset([route])] += 1
        assert stored_chain(server, seed) == chain, f"seed {seed}: {options}"
        server.process.terminate()  # It finishes writing its folder.
        server.process.wait()
    if "--cache-dir" in options:
        with Server(weir, *options) as server:
            seen[check(server, cases[-1]) | {"a restart"}] += 1
    return seen


@pytest.mark.parametrize(
    "seeds",
    [
        range(QUICK),
        pytest.param(range(QUICK, 40), marks=pytest.mark.long),
        pytest.param(range(40, 150), marks=pytest.mark.full),
    ],
    ids=str,
)
def test_no_path_changes_a_bit(weir, models, seeds, tmp_path):
    seen = collections.Counter()
    for seed in seeds:
        seen += check_seed(weir, models, seed, tmp_path / str(seed))
    for features in [
        {"reuse", "accepted drafts", "a schema"},
        {"reuse", "accepted drafts", "an image"},
        {"reuse", "a restart"},
        {"experts on disk"},
        {"/api/chat"},
        {"/v1/embeddings"},
    ]:
        assert any(features <= met for met in seen), f"no reply had {features}"
