"""Token ids against the `tokenizers` library, reading the same tokenizer.json."""

import itertools
import json
import random
import unicodedata
from pydoc_data.topics import topics

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers
from tokenizers import pre_tokenizers as pre

from text_probe import SCRIPTS, TextProbe, assemble, source_code, train

STYLES = ["qwen35", "qwen2", "llama-bpe", "smollm"]
MEGABYTE = 1 << 20


@pytest.fixture
def text(probe):
    with TextProbe(probe("text")) as running:
        yield running


@pytest.fixture(params=[*STYLES, "SmolLM2", "practice"])
def oracle(request, text, tmp_path):
    """The library's tokenizer, with the probe reading the same file."""
    if request.param in STYLES:
        tokenizer = train(request.param)
        text.load(tokenizer, tmp_path)
        return tokenizer
    if request.param == "practice":
        folder = request.getfixturevalue("assets") / "practice-model/model"
    else:
        folder = request.getfixturevalue("hub_model")("HuggingFaceTB/SmolLM2-135M-Instruct")
    text.ask(tokenizer=str(folder / "tokenizer.json"))
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def check(text, oracle, samples):
    for sample, expected in zip(samples, oracle.encode_batch_fast(samples), strict=True):
        equal = text.ask(encode=sample)["ids"] == expected.ids  # Too long for pytest to explain.
        assert equal, ascii(sample[:200])


def mixtures(parts, count):
    draw = random.Random(1)
    return ["".join(draw.choices(parts, k=draw.randint(1, 24))) for _ in range(count)]


def ordinary_samples():
    words = ["<|im_start|>", "<|im_end", "<think>", "</think>", "'s", "'LL", "  ", "\n\n", " the"]
    return ["", source_code(), *SCRIPTS, *mixtures([*"".join(SCRIPTS), *words * 8], 1000)]


def test_code_scripts_and_mixtures(text, oracle):
    check(text, oracle, ordinary_samples())


def test_decoding_gives_the_text_back(text, oracle):
    for sample in SCRIPTS:
        reply = text.ask(encode=sample)
        assert reply["decoded"] == oracle.decode(reply["ids"], skip_special_tokens=False)


@pytest.mark.parametrize("oracle", ["qwen35", "SmolLM2"], indirect=True)
def test_a_megabyte_of_one_thing(text, oracle):
    marks = "".join(random.Random(2).choices("\u0301\u0323\u0334\u0345\u0327", k=MEGABYTE // 2))
    check(text, oracle, ["a" * MEGABYTE, " " * MEGABYTE, "e" + marks])


def test_a_long_word_whose_end_decides_its_start(text, tmp_path):
    # Neighbours pair up from the right, so where a run of these stops decides each token in it.
    chain = "".join(map(chr, range(0x4E00, 0x4E00 + 500)))
    bytes_of = pre.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str
    letters = [bytes_of(letter)[0][0] for letter in chain]
    merges = list(dict.fromkeys((x[:end], x[end]) for x in letters for end in (1, 2)))
    merges += reversed(list(itertools.pairwise(letters)))
    tokens = sorted(pre.ByteLevel.alphabet()) + [left + right for left, right in merges]
    oracle = assemble(models.BPE({token: i for i, token in enumerate(tokens)}, merges), "qwen35")
    text.load(oracle, tmp_path)
    runs = [chain[:length] for length in (1, 2, 7, 30, 61, 200, 401, 500)]
    check(text, oracle, mixtures(runs, 100))


def characters(step):
    """Every `step`th character, of the planes that have any."""
    codes = [*range(0xD800), *range(0xE000, 0x33000), *range(0xE0000, 0xE0200)]
    return [chr(code) for code in codes[::step]]


@pytest.mark.parametrize("step", [7, pytest.param(1, marks=pytest.mark.full)])
def test_the_unicode_tables_are_the_librarys(text, tmp_path, step):
    # Each probe character merges with whatever byte follows it, unless a split comes between.
    alphabet = sorted(pre.ByteLevel.alphabet())
    merges = [(left, right) for left in "LMNS" for right in alphabet if right not in "LMNS"]
    vocabulary = {token: i for i, token in enumerate(alphabet + [a + b for a, b in merges])}
    oracle = assemble(models.BPE(vocabulary, merges), "qwen35")
    split = pre.Split(Regex(r"L\p{L}|M\p{M}|N\p{N}|S\s|[LMNS]"), "isolated")
    oracle.pre_tokenizer = pre.Sequence([split, pre.ByteLevel(False, use_regex=False)])
    text.load(oracle, tmp_path)
    some = [*characters(step), "\u180e"]
    shapes = [f"L{c}M{c}N{c}S{c}\u0345{c}\u0334{unicodedata.normalize('NFD', c)}" for c in some]
    check(text, oracle, ["".join(shapes[i : i + 64]) for i in range(0, len(shapes), 64)])


def test_the_flags_of_added_tokens(text, tmp_path):
    oracle = train("qwen35")
    oracle.add_tokens(
        [
            AddedToken("[L]", lstrip=True, normalized=False),
            AddedToken("[R]", rstrip=True, normalized=False),
            AddedToken("[R]x", normalized=False),
            AddedToken("zork", single_word=True),
            AddedToken("qe\u0301", normalized=True),
            AddedToken("ze\u0301", normalized=False),
        ]
    )
    oracle.add_special_tokens([AddedToken("<mask>", lstrip=True, rstrip=True)])
    text.load(oracle, tmp_path)
    parts = ["[L]", "[R]", "<mask>", "zork", "qé", "zé", "e\u0301", *"qzx_1-é \n\u2003"]
    check(text, oracle, mixtures(parts, 1000))


def test_other_components_and_layouts(text, tmp_path):
    oracle = train("qwen2")
    oracle.normalizer = normalizers.Sequence([normalizers.NFC()])
    steps = [pre.Split(".", "isolated"), pre.Split(Regex("e*"), "isolated"), pre.Digits(False)]
    oracle.pre_tokenizer = pre.Sequence([*steps, pre.ByteLevel(add_prefix_space=False)])
    spec = json.loads(oracle.to_str())
    spec["model"]["merges"] = [" ".join(pair) for pair in spec["model"]["merges"]]
    (tmp_path / "sorted.json").write_text(json.dumps(spec, sort_keys=True))  # Merges come first.
    text.ask(tokenizer=str(tmp_path / "sorted.json"))
    check(text, oracle, ordinary_samples())


@pytest.mark.parametrize("style", STYLES)
def test_a_vocabulary_that_only_names_its_pre_tokenizer(text, style):
    oracle = train(style)
    oracle.post_processor = None
    added = oracle.get_added_tokens_decoder()
    ids = range(oracle.get_vocab_size())
    text.ask(
        tokens=[oracle.id_to_token(i) for i in ids],
        types=[1 if i not in added else 3 if added[i].special else 4 for i in ids],
        merges=[" ".join(pair) for pair in json.loads(oracle.to_str())["model"]["merges"]],
        pre=style,
    )
    check(text, oracle, ordinary_samples())


@pytest.mark.full
def test_qwens_real_vocabulary(text, assets, tmp_path):
    from gguf import GGUFReader

    file = assets / "vocab/ggml-vocab-qwen35.gguf"
    fields = GGUFReader(file).fields
    tokens, types, merges = (
        fields[f"tokenizer.ggml.{name}"].contents() for name in ["tokens", "token_type", "merges"]
    )
    text.ask(tokens=tokens, types=types, merges=merges, pre="qwen35")
    samples = file.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    lines = file.with_suffix(".gguf.out").read_text().splitlines()
    for sample, line in zip(samples[:-1], lines, strict=True):
        if unicodedata.is_normalized("NFC", sample):  # These ids were made without normalising.
            assert text.ask(encode=sample)["ids"] == [int(word) for word in line.split()]

    vocabulary = {token: i for i, token in enumerate(tokens) if types[i] == 1}
    oracle = assemble(models.BPE(vocabulary, [tuple(m.split(" ")) for m in merges]), "qwen35")
    text.load(oracle, tmp_path)
    prose = "".join(topics.values())[:150_000]  # From Python's manual.
    check(text, oracle, [prose, *ordinary_samples()])
