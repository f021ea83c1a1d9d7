"""Folders as trainers, mergers and other servers really save them, against transformers."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Regex, Tokenizer, pre_tokenizers

from formats import Loaded, as_weir_offers, make_model, mtp_tensors, stored_tensors, write_folder
from test_transformers import assert_agrees, chat, random_prompts
from text_probe import train

WITH_MARKS = "नमस्ते दुनिया, यह हिंदी है। สวัสดีครับ ยินดีต้อนรับ"


def edit_json(path, change):
    value = json.loads(path.read_text()) if path.exists() else {}
    change(value)
    path.write_text(json.dumps(value))


def tokenize(cli, folder, text):
    return json.loads(cli("tokenize", folder, input=text.encode()))


@pytest.mark.parametrize("differs", [False, True])
def test_a_stored_head_under_a_tied_config(cli, probe, tmp_path, differs):
    model = make_model("qwen35")
    head = model.lm_head.weight.data.clone()
    head[-1] += differs
    tensors = stored_tensors(model) | {"lm_head.weight": head}
    write_folder(tmp_path, model, tensors)
    oracle = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    assert_agrees(probe, tmp_path, oracle, random_prompts()[:4])
    assert ("lm_head" in cli("inspect", tmp_path)) == ("another head" in cli.log) == differs


@pytest.mark.parametrize("index", ["both", "none", "stale"])
def test_a_side_shard_is_read(cli, tmp_path, index):
    model = make_model("qwen35")
    tensors = stored_tensors(model)
    write_folder(tmp_path, model, tensors)
    save_file(mtp_tensors(tensors), tmp_path / "model_mtp.safetensors")
    shards = {"both": ["model", "model_mtp"], "stale": ["model-1-of-2", "model-2-of-2"]}
    if index in shards:
        weight_map = {name: f"{name}.safetensors" for name in shards[index]}
        edit_json(
            tmp_path / "model.safetensors.index.json", lambda j: j.update(weight_map=weight_map)
        )
    for name in (tmp_path, tmp_path / "model.safetensors"):
        assert " draft=mtp,lookup " in cli("inspect", name)
    (tmp_path / "model_mtp.safetensors").unlink()
    assert " mtp=absent" in cli("inspect", tmp_path)
    assert ("'model_mtp.safetensors', which is missing" in cli.log) == (index == "both")


@pytest.mark.parametrize(
    ("text", "outside"), [("language_model.model.", "language_model."), ("model.", "model.")]
)
def test_other_programs_prefixes(cli, probe, tmp_path, text, outside):
    model = make_model("qwen35", tie_word_embeddings=False)
    tensors = stored_tensors(model)
    renamed = {
        text + name.removeprefix("model.") if name.startswith("model.") else outside + name: tensor
        for name, tensor in (tensors | mtp_tensors(tensors)).items()
    }
    Loaded(probe, write_folder(tmp_path, model, renamed), tmp_path).assert_equal(
        as_weir_offers(model)
    )
    assert " draft=mtp,lookup " in cli("inspect", tmp_path)


@pytest.mark.parametrize("sign", ["config", "convolution", "biases"])
def test_mlx_is_refused_by_name(cli, tmp_path, sign):
    model = make_model("qwen35")
    tensors, conv = stored_tensors(model), "model.layers.0.linear_attn.conv1d.weight"
    config = {"quantization": {"bits": 8, "group_size": 64}} if sign == "config" else {}
    if sign == "convolution":
        tensors[conv] = tensors[conv].swapaxes(1, 2)
    if sign == "biases":
        tensors["model.embed_tokens.biases"] = torch.zeros(288, 4)
    assert "MLX" in cli.error(1, "inspect", write_folder(tmp_path, model, tensors, **config))


@pytest.mark.parametrize(
    ("config", "files", "words"),
    [
        ({"architectures": ["Qwen3ForSequenceClassification"]}, {}, "Classification"),
        ({"architectures": ["Qwen3Model"]}, {}, "writes none"),
        ({"is_causal": False}, {}, "not causal"),
        ({}, {"modules.json": [{"type": "models.Pooling", "path": "1"}]}, "'1/config.json'"),
        ({}, {"modules.json": [{"type": "models.Dense", "path": "2"}]}, "'models.Dense'"),
        ({}, {"embedding_config.json": {"pooling": "cls"}}, "the pooling 'cls'"),
        ({}, {"embedding_config.json": {"pooling": "last_token"}}, "/v1/embeddings"),
    ],
)
def test_a_model_that_writes_no_text_is_not_run(cli, tmp_path, config, files, words):
    model = make_model("qwen3")
    tensors = {k: v for k, v in stored_tensors(model).items() if k != "lm_head.weight"}
    write_folder(tmp_path, model, tensors, **config)
    for name, value in files.items():
        (tmp_path / name).write_text(json.dumps(value))
    assert words in cli.error(1, "run", tmp_path, "--raw", "a")


def with_tokenizer(folder, architecture, tokenizer, **config):
    end = tokenizer.token_to_id("<|im_end|>")
    model = make_model(architecture, vocab_size=tokenizer.get_vocab_size() + 8, eos_token_id=end)
    write_folder(folder, model, stored_tensors(model), **config)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.mark.parametrize("architecture", ["qwen35", "qwen3"])
def test_a_tokenizer_saved_with_qwen2s_pattern(cli, tmp_path, architecture):
    tokenizer = Tokenizer.from_str(train("qwen35").to_str())
    description = json.loads(tokenizer.to_str())
    # A merge across a letter and its mark, which only Qwen3.5's pattern leaves in one piece.
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str
    pair = [spell("त")[0][0][-1], spell("े")[0][0][0]]
    vocabulary, added = description["model"]["vocab"], description["added_tokens"]
    vocabulary["".join(pair)] = max([*vocabulary.values(), *(t["id"] for t in added)]) + 1
    vocabulary |= {token["content"]: token["id"] for token in added}
    description["model"]["merges"].insert(0, pair)
    tokenizer = Tokenizer.from_str(json.dumps(description))
    right = tokenizer.encode(WITH_MARKS).ids
    pattern = transformers.models.qwen2.tokenization_qwen2.PRETOKENIZE_REGEX
    tokenizer.pre_tokenizer[0] = pre_tokenizers.Split(Regex(pattern), "isolated")
    assert tokenizer.encode(WITH_MARKS).ids != right

    folder = with_tokenizer(tmp_path, architecture, tokenizer)
    expected = transformers.AutoTokenizer.from_pretrained(folder).encode(WITH_MARKS)
    assert tokenize(cli, folder, WITH_MARKS) == expected
    assert (expected == right) == ("Qwen2's split pattern" in cli.log) == (architecture == "qwen35")


def test_tokens_that_only_tokenizer_config_lists_last_into_a_copy(cli, tmp_path):
    tokenizer = train("qwen35")
    folder = with_tokenizer(tmp_path / "model", "qwen35", tokenizer)
    tokens = {i: t.content for i, t in tokenizer.get_added_tokens_decoder().items()}
    tokens |= dict(enumerate(["<|audio_start|>", "<tts_pad>"], tokenizer.get_vocab_size()))
    listed = {i: {"content": content, "special": True} for i, content in tokens.items()}
    edit_json(folder / "tokenizer_config.json", lambda j: j.update(added_tokens_decoder=listed))
    text = "a<|audio_start|><tts_pad><|im_end|>"
    expected = transformers.AutoTokenizer.from_pretrained(folder).encode(text)
    cli("quantize", folder, tmp_path / "copy", "--calibration-tokens=64")
    assert tokenize(cli, folder, text) == tokenize(cli, tmp_path / "copy", text) == expected
    assert (len(expected), cli.log) == (4, "")

    listed[40] = {"content": "<|other|>"}
    edit_json(folder / "tokenizer_config.json", lambda j: j.update(added_tokens_decoder=listed))
    assert tokenize(cli, folder, text) == expected
    assert "'<|other|>' as token 40" in cli.log


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"eos_token_id": 280}, 1, "lacks token 280"),
        ({"eos_token_id": 65}, 0, "as the plain text"),
        ({"vocab_size": 4096}, 0, "257 tokens, and the weights 4096"),
    ],
)
def test_another_models_tokenizer(cli, tmp_path, changes, status, words):
    model = make_model("qwen3", **changes)
    cli("tokenize", write_folder(tmp_path, model, stored_tensors(model)), status=status)
    assert words in cli.log


def test_a_tokenizer_whose_image_token_is_not_the_configs(cli, tmp_path):
    tokenizer = Tokenizer.from_str(train("qwen35").to_str())
    tokenizer.add_special_tokens(["<|image_pad|>"])
    folder = with_tokenizer(tmp_path, "qwen35", tokenizer, image_token_id=7)
    assert "and config.json as 7" in cli.error(1, "tokenize", folder)


def test_the_real_text_files_over_random_weights_of_the_real_shape(cli, probe, assets, tmp_path):
    shutil.copytree(
        assets / "qwen3.5-0.8b", tmp_path, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    tmp_path.chmod(0o700)
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(tmp_path)
    model = transformers.Qwen3_5ForConditionalGeneration(config)
    for weight in model.parameters():
        weight.data = weight.data.bfloat16().float()
    save_file(
        {k: v.data.bfloat16() for k, v in model.named_parameters()}, tmp_path / "model.safetensors"
    )

    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    text = f"{WITH_MARKS} <|audio_start|><tts_pad><|audio_pad|> café 12345"
    assert tokenize(cli, tmp_path, text) == tokenizer.encode(text)
    assert cli.log == ""
    prompt = chat(tokenizer, WITH_MARKS)
    options = ["--quant=none", "--seed=1", "--max-tokens=4", "--logprobs"]
    reply = cli.json("run", tmp_path, WITH_MARKS, *options)
    assert reply["timings"]["prompt_n"] == len(prompt)
    with torch.no_grad():
        logits = model.eval()(torch.tensor([prompt + reply["tokens"]])).logits[
            0, len(prompt) - 1 : -1
        ]
    expected = logits.log_softmax(-1)[range(len(logits)), reply["tokens"]]
    assert reply["logprobs"] == pytest.approx(expected.tolist(), abs=1e-3)
    assert_agrees(probe, tmp_path, model, [prompt])
    (tmp_path / "model.safetensors").unlink()
