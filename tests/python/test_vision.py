"""The vision encoder against transformers, from each kind of file, and on the practice model."""

import json
import re
import shutil

import gguf
import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

from formats import (
    COMMON,
    EXPERTS,
    Type,
    byte_tokenizer,
    gguf_tensors,
    make_model,
    redrawn,
    write_gguf,
)
from pictures import QUESTION, as_shown, encode, every_kind, halves, noise
from test_llama_cpp_files import convert

TOLERANCE = 1e-4  # At --quant none, with the decoding and the scaling.
RED, GREEN, BLUE = (220, 30, 30), (30, 180, 50), (30, 60, 220)
TEMPLATE = """{%- for message in messages %}{{ message.role }}:
{%- if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}
{{- '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }}
{%- endfor %}{% endif %}{% endfor %}assistant:"""
# Heads of 24, and widths that fill no block of a kernel.
TOWER = {"depth": 2, "hidden_size": 72, "num_heads": 3, "intermediate_size": 100}
TOWER |= {"num_position_embeddings": 49, "out_hidden_size": 256}
SETTINGS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.4, 0.5], "patch_size": 16}
ROPE = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 3, 1]}
LEAST, MOST = 4096, 200_000


def write_seeing(folder, text=None, kind=transformers.Qwen3_5ForConditionalGeneration, **tower):
    """A random model with a tower, as transformers saves it."""
    text = text or make_model("qwen35", rope_parameters=ROPE | {"partial_rotary_factor": 0.25})
    config = kind.config_class(
        text_config=text.config.to_dict(),
        vision_config=TOWER | {"out_hidden_size": text.config.hidden_size} | tower,
        tie_word_embeddings=getattr(text.config, "tie_word_embeddings", False),
        vision_start_token_id=257,
        vision_end_token_id=258,
        image_token_id=259,
    )
    model = kind(config)
    model.model.language_model.load_state_dict(text.base_model.state_dict())
    for name, weight in model.model.visual.named_parameters():
        spread = weight[0].numel() ** -0.5 * 1.5 if weight.ndim > 1 and "pos" not in name else 0.5
        centre = 1 if "norm" in name and "weight" in name else 0
        weight.data = (centre + spread * torch.randn(weight.shape)).bfloat16().float()
    model.save_pretrained(folder)

    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens(["<|vision_start|>", "<|vision_end|>", "<|image_pad|>"])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    size = {"shortest_edge": LEAST, "longest_edge": MOST}
    transformers.Qwen2VLImageProcessor(size=size, **SETTINGS).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    return write_seeing(tmp_path_factory.mktemp("seeing"))


EXACT = ["--temperature=1", "--top-k=0", "--presence-penalty=0", "--seed=1", "--logprobs"]
EXACT += ["--max-tokens=12", "--ignore-eos", "--quant=none"]
PAIR = [encode(noise(203, 131), "JPEG", orientation=6), encode(noise(40, 90, "RGBA"))]


def reference_logprobs(folder, files, reply):
    """Of the reply's tokens, by transformers in f32."""
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype="float32")
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    processor = transformers.Qwen2VLImageProcessor.from_pretrained(folder)
    images = processor([as_shown(data) for data in files], return_tensors="pt")
    content = [*({"type": "image"} for _ in files), {"type": "text", "text": QUESTION}]
    messages = [{"role": "user", "content": content}]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    counts = iter(images["image_grid_thw"].prod(-1).tolist())
    text = re.sub(r"<\|image_pad\|>", lambda pad: pad[0] * (next(counts) // 4), text)
    prompt = tokenizer.encode(text)
    assert reply["timings"]["prompt_n"] == len(prompt)
    ids = torch.tensor([prompt + reply["tokens"]])
    kinds = (ids == model.config.image_token_id).int()
    assert not kinds[0, len(prompt) :].any(), "the reply has a pad token; choose another seed"
    with torch.no_grad():
        logits = model(ids, mm_token_type_ids=kinds, **images).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(-1)[range(len(logits)), reply["tokens"]].numpy()


def difference(folder, files, reply):
    largest = np.abs(reference_logprobs(folder, files, reply) - reply["logprobs"]).max()
    print(f"largest difference {largest:.1e}")
    return largest


@pytest.mark.parametrize(
    "files",
    [[encode(noise(20, 30))], PAIR, [encode(noise(900, 500), "WEBP")]],
    ids=["scaled up", "two images", "scaled down to more than a span of pages"],
)
def test_log_probabilities_are_those_of_transformers(ask_about, seeing, files):
    assert difference(seeing, files, ask_about(seeing, files, *EXACT, "--chunk=16")) < TOLERANCE


@pytest.mark.parametrize("name", ["Qwen3VL", "Qwen3VLMoe"])
def test_qwen3_vl_with_its_deepstack_from_each_kind_of_file(ask_about, cli, tmp_path, name):
    settings = COMMON | {"rope_parameters": ROPE}
    if name.endswith("Moe"):
        settings |= EXPERTS | {"moe_intermediate_size": 96}
    torch.manual_seed(0)
    text = getattr(transformers, f"{name}TextModel")
    text = redrawn(text(text.config_class(**settings)))
    kind = getattr(transformers, f"{name}ForConditionalGeneration")
    folder = write_seeing(tmp_path / "m", text, kind, depth=3, deepstack_visual_indexes=[0, 2])
    files = [encode(noise(160, 96))]
    options = [*EXACT, f"--image-pixels={160 * 96}"]
    reply = ask_about(folder, files, *options, "--chunk=16")
    assert difference(folder, files, reply) < TOLERANCE

    copy = tmp_path / "copy"
    cli("quantize", folder, copy, "--quant=q8", "--calibration-tokens=64")
    assert difference(folder, files, ask_about(copy, files, *options)) < 0.1
    # Qwen's own files have the experts transposed, and the converter knows no other way.
    released = shutil.copytree(folder, tmp_path / "released")
    tensors = load_file(released / "model.safetensors")
    turned = {k: v.mT.contiguous() for k, v in tensors.items() if ".experts." in k}
    save_file(tensors | turned, released / "model.safetensors")
    model = convert(released, "--outtype", "f32").rename(tmp_path / "m.gguf")
    convert(released, "--outtype", "f32", "--mmproj").rename(tmp_path / "mmproj-m.gguf")
    for path in released, model:
        assert difference(folder, files, ask_about(path, files, *options)) < TOLERANCE


def test_the_comparison_depends_on_the_picture(ask_about, seeing):
    reply = ask_about(seeing, [encode(noise(64, 64))], *EXACT)
    assert difference(seeing, [encode(noise(64, 64).rotate(180))], reply) > 100 * TOLERANCE


def test_the_practice_model_against_transformers(ask_about, assets):
    folder = assets / "practice-model/model"
    assert difference(folder, PAIR, ask_about(folder, PAIR, *EXACT)) < TOLERANCE


def test_the_practice_models_gguf_files_against_transformers(ask_about, assets):
    """The mmproj is rounded to F16, and would scale to other sizes than this."""
    folder, files = assets / "practice-model", [encode(noise(160, 96))]
    reply = ask_about(
        folder / "gguf/practice-BF16.gguf", files, *EXACT, f"--image-pixels={160 * 96}"
    )
    assert difference(folder / "model", files, reply) < 10 * TOLERANCE


def test_a_saved_cache_serves_only_the_same_picture_through_the_same_tower(
    ask_about, seeing, tmp_path
):
    def cached(files, *options):
        reply = ask_about(seeing, files, *EXACT, "--cache-dir", tmp_path / "cache", *options)
        return reply["timings"]["cache_n"]

    picture = [encode(noise(400, 400))]
    assert cached(picture) == 0
    assert cached(picture) > 144
    assert cached([encode(noise(400, 400, seed=1))]) < 10
    other = write_mmproj(tmp_path / "other.gguf", seeing, image_mean=[0.5] * 3)
    assert cached(picture, "--mmproj", other) < 10


def edited(seeing, folder, rename=lambda name: name, **vision):
    """A copy whose tensors have other names, or None to go, and whose tower has another config."""
    shutil.copytree(seeing, folder)
    tensors = {rename(name): t for name, t in load_file(seeing / "model.safetensors").items()}
    save_file({name: t for name, t in tensors.items() if name}, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    config["vision_config"] |= vision
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_mmproj(path, seeing, name="seeing", **changes):
    """By the names and fields that the gguf library gives them."""
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_name(name)
    writer.add_clip_projector_type(gguf.VisionProjectorType.QWEN3VL)
    fields = {"projection_dim": 256, "image_size": 7 * 16, "patch_size": 16, "block_count": 2}
    fields |= {"embedding_length": 72, "feed_forward_length": 100, "head_count": 3}
    fields |= {"spatial_merge_size": 2, "min_pixels": LEAST, "max_pixels": MOST}
    fields |= {key: SETTINGS[key] for key in ("image_mean", "image_std")}
    for key, value in (fields | {"attention_layernorm_eps": 1e-6} | changes).items():
        getattr(writer, f"add_vision_{key}")(value)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, 2)
    merger = {"norm": "v.post_ln", "linear_fc1": "mm.0", "linear_fc2": "mm.2"}
    for stored, tensor in load_file(seeing / "model.safetensors").items():
        module, _, kind = stored.removeprefix("model.").rpartition(".")
        if not module.startswith("visual."):
            continue
        base = merger[module.split(".")[-1]] if "merger" in module else names.get_name(module)
        if tensor.ndim == 5:
            writer.add_tensor(f"{base}.weight.1", tensor[:, :, 1].contiguous().numpy())
            tensor = tensor[:, :, 0].contiguous()
        if tensor.ndim == 2:
            data = gguf.quantize(tensor.numpy(), Type.BF16)
            writer.add_tensor(f"{base}.{kind}", data, raw_dtype=Type.BF16)
        else:
            writer.add_tensor(f"{base}.{kind}", tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_every_kind_of_file_gives_the_same_tower(ask_about, cli, seeing, tmp_path):
    def logprobs(model, *options):
        return ask_about(model, PAIR, *EXACT, *options)["logprobs"]

    expected = logprobs(seeing)
    bare = edited(seeing, tmp_path / "bare", lambda name: name.removeprefix("model."))
    assert logprobs(bare) == expected
    blind = edited(seeing, tmp_path / "blind", lambda name: "visual" not in name and name)
    mmproj = write_mmproj(tmp_path / "tower.gguf", seeing)
    assert logprobs(blind, "--mmproj", mmproj) == expected

    (tmp_path / "text").write_text("A weir raises the level of a river. " * 4)
    copy = tmp_path / "copy"
    cli("quantize", seeing, copy, "--quant=q8", "--calibration", tmp_path / "text", "--threads=1")
    assert logprobs(copy) == logprobs(copy, "--mmproj", mmproj)
    axes = json.loads((copy / "weir.json").read_text())["attention"]["rope_axes"]
    assert axes == [0, 1, 2, 0, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rename": lambda name: "visual" not in name and name}, "it has no vision encoder"),
        ({"rename": lambda name: "merger.norm.bias" not in name and name}, "merger.norm.bias"),
        ({"patch_size": 14}, "'patch_size' is not 16"),
        ({"out_hidden_size": 512}, "a model of width 512"),
    ],
)
def test_a_tower_that_cannot_be_used_stops_only_images(cli, seeing, tmp_path, changes, words):
    folder = edited(seeing, tmp_path / "model", **changes)
    (tmp_path / "a.png").write_bytes(PAIR[1])
    assert cli.json("run", folder, "Hi", "--max-tokens=1")["tokens"]
    assert ("will see no images" in cli.log) == (words != "it has no vision encoder")
    line = cli.error(2, "run", folder, "Hi", "--image", tmp_path / "a.png", after_notices=True)
    assert "cannot see images" in line
    assert words in line


def test_which_mmproj_goes_with_a_gguf(cli, seeing, tmp_path):
    (tmp_path / "BF16").mkdir()
    text = make_model("qwen35")
    model = write_gguf(tmp_path / "BF16/m-BF16.gguf", "qwen35", text, gguf_tensors("qwen35", text))
    (tmp_path / "a.png").write_bytes(PAIR[1])

    def refusal(*options, status=2):
        call = ["run", model, "Hi", "--image", tmp_path / "a.png", *options]
        return cli.error(status, *call, after_notices=True)

    def sees():
        return re.search("^vision .* taken at the first image", cli("inspect", model), re.M)

    assert not sees()
    assert "no mmproj file is beside" in refusal()
    other = write_mmproj(tmp_path / "mmproj-4B.gguf", seeing, "another", projection_dim=512)
    assert "'mmproj-4B.gguf', the vision encoder is for a model of width 512" in refusal()
    assert "width 512" in refusal("--mmproj", other, status=1)
    assert "no vision encoder" in refusal("--mmproj", model, status=1)
    write_mmproj(tmp_path / "mmproj-BF16.gguf", seeing)
    write_mmproj(tmp_path / "mmproj-F16.gguf", seeing)
    assert sees()
    assert "--mmproj none" in refusal("--mmproj=none")
    write_mmproj(tmp_path / "tuned.mmproj.gguf", seeing, "a fine-tune")
    assert "several models" in refusal()


@pytest.mark.parametrize(
    ("name", "sees", "words"),
    [
        ("qwen3.5-2b", True, ""),
        ("Qwen3.5 2B Tuned", True, "may be another's: it was made for 'Qwen3.5 2B Tuned'"),
        ("Qwen3.5 35B A3B", False, "is for 'Qwen3.5 35B A3B', not 'Qwen3.5 2B'"),
    ],
)
def test_a_tower_of_the_right_width_is_judged_by_its_name(cli, seeing, tmp_path, name, sees, words):
    text = make_model("qwen35")
    tensors = gguf_tensors("qwen35", text)
    model = write_gguf(
        tmp_path / "m.gguf", "qwen35", text, tensors, lambda w: w.add_name("Qwen3.5 2B")
    )
    tower = write_mmproj(tmp_path / "mmproj.gguf", seeing, name)
    assert ("\nvision " in cli("inspect", model)) == sees
    assert words in cli.log and bool(words) == bool(cli.log)
    assert "\nvision " in cli("inspect", model, "--mmproj", tower)
    assert ("may be another's" in cli.log) == bool(words)


@pytest.mark.parametrize("container", ["safetensors", "gguf"])
def test_a_copy_keeps_both_frames_of_the_patch_kernel(cli, seeing, tmp_path, container):
    source = [seeing]
    if container == "gguf":
        source += ["--mmproj", write_mmproj(tmp_path / "mmproj.gguf", seeing)]
    cli("quantize", *source, tmp_path / "copy", "--calibration-tokens=64")
    cli("quantize", tmp_path / "copy", tmp_path / "second", "--calibration-tokens=64")
    kernel = load_file(seeing / "model.safetensors")["model.visual.patch_embed.proj.weight"].float()
    for copy in ("copy", "second"):
        kept = load_file(tmp_path / copy / "vision.safetensors")["visual.patch_embed.proj.frames"]
        assert torch.equal(kept.float(), kernel.flatten(1))


def test_a_copy_lacks_a_tower_only_if_asked(cli, seeing, tmp_path):
    folder = edited(seeing, tmp_path / "model", rename=lambda n: "merger.norm.bias" not in n and n)
    call = ["quantize", folder, tmp_path / "copy", "--calibration-tokens=64"]
    assert "--mmproj none" in cli.error(1, *call, after_notices=True)
    assert not (tmp_path / "copy").exists()
    cli(*call, "--mmproj=none")


@pytest.mark.parametrize("change", ["nothing", "a late row of the tower", "the axes"])
def test_the_cache_folder_keeps_what_reads_an_image_differently_apart(
    cli, seeing, tmp_path, change
):
    folder = edited(seeing, tmp_path / "model")
    (tmp_path / "a.png").write_bytes(PAIR[1])
    call = ["run", folder, "What is this?", "--image", tmp_path / "a.png", "--max-tokens=2"]
    call += ["--logprobs", "--seed=1"]
    cli(*call, "--cache-dir", tmp_path / "cache")
    tensors, config = (
        load_file(folder / "model.safetensors"),
        json.loads((folder / "config.json").read_text()),
    )
    if change == "a late row of the tower":
        tensors["model.visual.merger.linear_fc2.weight"][-1] += 1
    if change == "the axes":
        config["text_config"]["rope_parameters"]["mrope_section"] = [8, 0, 0]
    save_file(tensors, tmp_path / "new")
    (tmp_path / "new").replace(folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    warm = cli.json(*call, "--cache-dir", tmp_path / "cache")
    assert (warm["timings"]["cache_n"] > 20) == (change == "nothing")
    assert warm["logprobs"] == cli.json(*call)["logprobs"]


GREEDY = ["--temperature=0", "--max-tokens=20"]


def test_the_practice_model_names_colours_in_each_format_and_orientation(ask_about, assets):
    model = assets / "practice-model/model"
    picture = halves(RED, BLUE)
    files = every_kind(picture)
    for kind in "JPEG", "PNG", "WEBP":
        files |= {f"{kind} {turn}": encode(picture, kind, turn) for turn in range(2, 9)}
    replies = {name: ask_about(model, [data], *GREEDY)["text"] for name, data in files.items()}
    assert replies == dict.fromkeys(files, "It is red above blue.")

    clear = Image.new("RGBA", (100, 100), (0, 0, 0, 0))
    clear.paste((*GREEN, 255), (0, 50, 100, 100))
    assert ask_about(model, [encode(clear)], *GREEDY)["text"] == "It is white above green."
    grey = encode(halves((15,) * 3, (245,) * 3).convert("L"))
    assert ask_about(model, [grey], *GREEDY)["text"] == "It is black above white."


@pytest.mark.parametrize("name", ["model", "gguf/practice-BF16.gguf", "gguf/practice-Q4_K_M.gguf"])
def test_the_practice_model_tells_two_pictures_of_one_size_apart(ask_about, assets, name):
    """An mmproj file does not say how small the model's pictures were."""
    red, green = (encode(halves(colour, colour, (128, 128))) for colour in (RED, GREEN))
    model, options = assets / "practice-model" / name, [*GREEDY, "--image-pixels=16384"]
    assert ask_about(model, [red, green], *options)["text"] == "They are red and green."
    assert ask_about(model, [green, red], *options)["text"] == "They are green and red."


def test_a_24_megapixel_photo_is_scaled_to_the_budget(ask_about, cli):
    photo = encode(halves(RED, BLUE, (6000, 4000)), "JPEG")
    small = ask_about("random:tiny-vision", [photo], "--max-tokens=1", "--image-pixels=1024")
    reply = ask_about("random:tiny-vision", [photo], "--max-tokens=1")
    assert "scaled from 6000 x 4000 to 1248 x 832" in cli.log
    assert reply["timings"]["prompt_n"] - small["timings"]["prompt_n"] == 39 * 26 - 1


def test_a_wrong_call_with_an_image(cli, tmp_path):
    def refusal(model, path, *options):
        return cli.error(2, "run", model, "Hi", "--image", path, *options)

    (tmp_path / "a.png").write_bytes(PAIR[1])
    (tmp_path / "b.png").write_bytes(PAIR[1][:-40])
    assert "cannot see images" in refusal("random:tiny", tmp_path / "a.png")
    assert "--raw" in refusal("random:tiny-vision", tmp_path / "a.png", "--raw")
    assert "b.png': the PNG image cannot be read" in refusal(
        "random:tiny-vision", tmp_path / "b.png"
    )
    assert "No such file" in refusal("random:tiny-vision", tmp_path / "c.png")
    assert "Is a directory" in refusal("random:tiny-vision", tmp_path)
