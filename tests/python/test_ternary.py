"""Ternary Bonsai's three packings and its rotation, against transformers on the unrotated twin."""

import copy
import json
import re

import gguf
import numpy as np
import pytest
import torch

from drafters import Mtp
from formats import byte_tokenizer, gguf_tensors, make_model, write_gguf
from test_llama_cpp_files import convert
from test_speculation import assert_drafts_agree
from test_transformers import (
    assert_agrees,
    mean_kl,
    random_prompts,
    reference_logprobs,
    weir_logprobs,
)

Q2_0, PQ2_0, PTQ1_0 = 42, 142, 143
BLOCKS = {Q2_0: (64, 18), PQ2_0: (128, 34), PTQ1_0: (128, 28)}
PROMPTS = random_prompts()[-4:-1]


def base_3(codes):
    """The digits are along the second axis."""
    value = sum(codes[:, k].astype(int) * 3 ** (4 - k) for k in range(codes.shape[1]))
    return (-(-256 * value // 243)).astype(np.uint8)


def pack(weights, kind):
    if kind is None:
        return weights
    groups = weights.reshape(-1, 128)
    scales = np.abs(groups).max(1).repeat(128 // BLOCKS[kind][0]).astype(np.float16)
    scales, codes = scales[:, None].view(np.uint8), (np.sign(groups) + 1).astype(np.uint8)
    if kind == PTQ1_0:
        runs = zip(np.split(codes, [80, 120], 1), (16, 8, 2), strict=True)
        parts = [*(base_3(run.reshape(len(run), -1, length)) for run, length in runs), scales]
    else:
        fields = codes.reshape(len(scales), -1, 4) << np.uint8([0, 2, 4, 6])
        parts = [scales, fields.sum(2, dtype=np.uint8)]
    return np.hstack(parts).reshape(len(weights), -1), kind


def test_the_digits_of_a_byte():
    assert base_3(np.array([[2, 1, 0, 1, 2], [1] * 5])).tolist() == [205, 128]


class Bonsai:
    def __init__(self, block, **changes):
        self.block = block
        self.model = make_model("qwen35", linear_num_value_heads=6, **changes).eval()
        self.stored = copy.deepcopy(self.model)
        random = np.random.default_rng(0)
        self.signs = {width: random.choice([-1, 1], width) for width in (256, 512, 768)}
        rows = np.arange(block)
        hadamard = (-1.0) ** np.bitwise_count(rows[:, None] & rows) / np.sqrt(block)
        self.rotated = []
        for (name, plain), stored in zip(
            self.model.named_parameters(), self.stored.parameters(), strict=True
        ):
            if plain.ndim != 2 or name.endswith(("_a.weight", "_b.weight")):
                continue
            self.rotated.append(name)
            scales = random.uniform(0.05, 0.1, (plain.numel() // 128, 1)).astype(np.float16)
            values = (random.integers(-1, 2, (len(scales), 128)) * scales).astype(np.float32)
            stored.data = torch.tensor(values).reshape(plain.shape)
            turned = (values.reshape(-1, block) @ hadamard).reshape(plain.shape)
            plain.data = torch.tensor(turned * self.signs[plain.shape[1]]).float()

    def write(self, path, kind):
        tensors = gguf_tensors("qwen35", self.stored)
        tensors["blk.0.ssm_out.weight"] = self.stored.model.layers[
            0
        ].linear_attn.out_proj.weight.data.numpy()
        names = [
            k for k, v in tensors.items() if v.ndim == 2 and not re.search("alpha|beta|conv", k)
        ]

        def describe(writer):
            at = "prism.hadamard."
            writer.add_uint32(at + "version", 2 if self.model.config.tie_word_embeddings else 1)
            writer.add_uint32(at + "block_size", self.block)
            writer.add_string(at + "transform", "normalized-sylvester-walsh-hadamard")
            writer.add_string(at + "axis", "input-last-dimension")
            writer.add_string(at + "sign_mode", "explicit")
            writer.add_array(at + "sign_widths", list(self.signs))
            writer.add_array(at + "sign_values", np.concatenate(list(self.signs.values())).tolist())
            writer.add_array(at + "weight_names", [name for name in names if "embd" not in name])
            writer.add_array(at + "inverse_weight_names", ["token_embd.weight"])
            writer.add_bool(at + "gdn_v_grouped", True)

        tensors |= {name: pack(tensors[name], kind) for name in names}
        with pytest.MonkeyPatch.context() as patch:
            for unknown, sizes in BLOCKS.items():
                patch.setitem(gguf.GGML_QUANT_SIZES, unknown, sizes)
            return write_gguf(path, "qwen35", self.model, tensors, describe)


@pytest.mark.parametrize(("block", "tied"), [(256, True), (128, False), (32, True)])
def test_every_packing_is_the_unrotated_model(probe, tmp_path, block, tied):
    bonsai = Bonsai(block, tie_word_embeddings=tied)
    files = [bonsai.write(tmp_path / f"{kind}.gguf", kind) for kind in (None, *BLOCKS)]
    for file in files:
        assert_agrees(probe, file, bonsai.model, PROMPTS)
    first, *others = (weir_logprobs(probe, file, PROMPTS, "auto") for file in files[1:])
    assert 0 < mean_kl(reference_logprobs(bonsai.model, PROMPTS), first) < 0.003
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize(("tied", "options"), [(True, []), (False, ["--fuse-qkv"])])
def test_what_llama_cpp_converts(probe, tmp_path, tied, options):
    bonsai, folder = Bonsai(128, tie_word_embeddings=tied), tmp_path / "model"
    bonsai.stored.save_pretrained(folder)
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    roles = {"model.embed_tokens.weight": {"role": "inverse-after-lookup"}}
    manifest = {
        "kind": "hadamard-weight-fold",
        "schema_version": 3 if tied else 2,
        "status": "requires-matching-runtime",
        "tied_output": tied,
        "transform": {
            "name": "normalized-signed-sylvester-walsh-hadamard",
            "block_size": bonsai.block,
            "sign_mode": "explicit",
        },
        "signs": {width: signs.tolist() for width, signs in bonsai.signs.items()},
        "tensors": [{"name": name, "axis": -1} | roles.get(name, {}) for name in bonsai.rotated],
    }
    (folder / "hadamard_packing.json").write_text(json.dumps(manifest))
    path = convert(folder, "--outtype", "f32", "--no-mtp", *options)
    assert_agrees(probe, path, bonsai.model, PROMPTS)


def test_a_head_in_a_file_beside_it_borrows_the_rotated_embedding(probe, tmp_path):
    bonsai = Bonsai(256)
    head = Mtp.random("qwen35", bonsai.model)
    model = bonsai.write(tmp_path / "Bonsai-PTQ1_0.gguf", PTQ1_0)
    embedding = {"token_embd.weight": np.zeros((288, 256), np.float16)}
    head.write_gguf(tmp_path / "Bonsai-mtp.gguf", "qwen35", embedding)
    assert_drafts_agree(probe, [(model, "mtp")], head, 3)


def test_the_weights_take_under_2_2_bits(cli):
    assert float(re.search(r"([\d.]+) bits", cli("inspect", "random:bonsai-2-27b"))[1]) < 2.2
