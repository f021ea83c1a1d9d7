"""Small random deciders in the published layouts, and what transformers makes of a request."""

import base64
import functools
import json
import string

import torch
import transformers
from safetensors.torch import save_file

from formats import COMMON, HYBRID
from pictures import encode, noise
from text_probe import train

LETTERS = string.ascii_uppercase
CODES = [*LETTERS, *(a + b for a in LETTERS for b in LETTERS)][:255]
VISION_TOKENS = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
NONCAUSAL = {"attention_mode": "noncausal_full_attention", "pooling": "last"}
LAYOUTS = {
    "pplx-v1": {"temperature": 2.2076},
    "pplx-v1.1": {"temperature": 1.0087417621345625} | NONCAUSAL,
    "d3": {"temperature": 1, "format_id": "d3-code-readout-v1", "prompt": "d3"} | NONCAUSAL,
}

TONE = {
    "type": "choice",
    "instructions": "What is the tone?",
    "criteria": {"calm": "A polite message", "angry": None, "odd": ""},
}
REFUND = {"type": "noul", "instructions": "Is a refund wanted?", "criteria": {"true": "It is"}}
URGENCY = {
    "type": "score",
    "instructions": {"ask": ["how", "urgent"]},
    "criteria": ["Can wait", {"days": 7.0}, ["now"]],
}
REQUEST = {
    "state": "I was charged twice, and I want my money back. " * 4,
    "questions": {"tone": TONE, "refund": REFUND, "urgency": URGENCY},
}


@functools.cache
def tokenizer():
    trained = train("qwen35")
    trained.add_special_tokens(VISION_TOKENS)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=trained, eos_token="<|im_end|>")


def processor(most_pixels=262144):
    size = {"shortest_edge": 65536, "longest_edge": most_pixels}
    shape = {"patch_size": 16, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    images = transformers.Qwen2VLImageProcessor(size=size, **shape)
    return transformers.Qwen3VLProcessor(images, tokenizer(), transformers.Qwen3VLVideoProcessor())


def write_decider(folder, layout):
    """A bare backbone with its tower, and a read-out: pplx's in bf16 and shards, d3's in f32."""
    text = COMMON | HYBRID | {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4}
    text |= {"linear_key_head_dim": 16, "linear_value_head_dim": 16}
    text |= {"vocab_size": len(tokenizer()), "max_position_embeddings": 262144}
    rope = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25}
    text["rope_parameters"] = rope | {"mrope_section": [3, 3, 2], "mrope_interleaved": True}
    text["layer_types"] = ["linear_attention", "full_attention"] * 2
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
    names = ["vision_start_token_id", "vision_end_token_id", "image_token_id", "video_token_id"]
    ids = dict(zip(names, tokenizer().convert_tokens_to_ids(VISION_TOKENS), strict=True))
    config = transformers.Qwen3_5Config(
        text_config=text, vision_config=vision | {"out_hidden_size": 64}, **ids
    )
    torch.manual_seed(0)
    model = transformers.Qwen3_5Model(config)
    for name, weight in model.named_parameters():
        centre = weight.data if "norm" in name else 0
        weight.data = (centre + torch.randn(weight.shape) * 0.12).bfloat16()
    pplx = layout.startswith("pplx")
    model.save_pretrained(folder, max_shard_size="400KB" if pplx else "1GB")
    processor(4194304).save_pretrained(folder)

    readout = torch.randn(len(CODES), 64) * 0.2
    save_file({"weight": readout.bfloat16() if pplx else readout}, folder / "readout.safetensors")
    decision = {"format_version": 1, "codes": CODES} | LAYOUTS[layout]
    (folder / "decision_config.json").write_text(json.dumps(decision))
    return folder


@functools.cache
def load(folder):
    return transformers.JevForDecision.from_pretrained(folder, dtype=torch.float32).eval()


def reference_prompts(folder, request, most_pixels=262144):
    reader = processor(most_pixels) if request.get("assets") else tokenizer()
    return load(folder).decision_config.prepare_inputs(request, reader)


def reference_answers(folder, request, **options):
    answers = {}
    for inputs, (question,) in reference_prompts(folder, request, **options):
        (scores,) = load(folder).decide(**inputs, decision_questions=[question])
        answers[question.name] = question.answer(scores.softmax(-1).tolist())
    return answers


def distance(found, wanted):
    """The largest difference between two answers' numbers. All else must be equal."""
    if isinstance(wanted, dict):
        assert found.keys() == wanted.keys()
        return max(distance(found[key], wanted[key]) for key in wanted)
    if isinstance(wanted, float):
        return abs(found - wanted)
    assert found == wanted
    return 0


def picture(seed, size=(300, 200), kind="PNG"):
    """A file of soft blotches."""
    return encode(noise(4, 3, seed=seed).resize(size), kind)


def encoded(data):
    return base64.b64encode(data).decode()


def asset(data):
    return {"type": "image", "format": "png", "data_base64": encoded(data)}
