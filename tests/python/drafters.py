"""Drafters with random weights: their formulas in plain PyTorch, and their files."""

import json

import gguf
import numpy as np
import torch
from safetensors.torch import save_file

import formats

SHAPE = ["hidden_size", "head_dim", "intermediate_size", "moe_intermediate_size"]
SHAPE += ["shared_expert_intermediate_size"]


def rms(x, weight, epsilon=1e-6):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + epsilon) * weight


class Mtp:
    """The head as published: the pair of h_t and x_{t+1} stands at position t.

    Its layer is transformers' own, from a model of one attention layer.
    """

    def __init__(self, target, donor, tensors):
        self.target, self.donor, self.tensors = target, donor, tensors

    @classmethod
    def random(cls, architecture, target):
        shape = {key: getattr(target.config, key) for key in SHAPE if hasattr(target.config, key)}
        donor = formats.make_model(
            architecture, **shape, num_hidden_layers=1, layer_types=["full_attention"]
        )
        width = target.config.hidden_size
        tensors = {
            name.replace("model.", "mtp.", 1): weight
            for name, weight in formats.stored_tensors(donor).items()
            if name.startswith(("model.layers", "model.norm"))
        }
        tensors["mtp.fc.weight"] = 0.06 * torch.randn(width, 2 * width)
        for part in ("embedding", "hidden"):
            tensors[f"mtp.pre_fc_norm_{part}.weight"] = 0.2 * torch.randn(width)
        return cls(target, donor.eval(), tensors)

    def logits(self, tokens, count, choose):
        """One row for each draft after the tokens. `choose` turns a row into a draft."""
        hidden = self.target.model(torch.tensor([tokens[:-1]])).last_hidden_state[0]
        following = tokens[1:]
        for _ in range(count):
            embedded = self.target.get_input_embeddings()(torch.tensor(following))
            pair = [
                rms(x, 1 + self.tensors[f"mtp.pre_fc_norm_{part}.weight"])
                for part, x in (("embedding", embedded), ("hidden", hidden))
            ]
            joined = torch.cat(pair, -1) @ self.tensors["mtp.fc.weight"].T
            last = self.donor.model(inputs_embeds=joined[None]).last_hidden_state[0, -1:]
            row = self.target.lm_head(last)[0]
            hidden, following = torch.cat([hidden, last]), [*following, choose(row)]
            yield row

    def gguf_tensors(self, architecture):
        block = f"blk.{self.target.config.num_hidden_layers}."
        own = formats.gguf_tensors(architecture, self.donor)
        return {k.replace("blk.0.", block): v for k, v in own.items() if k.startswith("blk.")} | {
            block + "nextn.eh_proj.weight": self.tensors["mtp.fc.weight"],
            block + "nextn.enorm.weight": 1 + self.tensors["mtp.pre_fc_norm_embedding.weight"],
            block + "nextn.hnorm.weight": 1 + self.tensors["mtp.pre_fc_norm_hidden.weight"],
            block + "nextn.shared_head_norm.weight": own["output_norm.weight"],
        }

    def write_gguf(self, path, architecture, others):
        """With the tensors of the rest of the model, or with those that a file of its own has."""

        def count_it(writer):
            writer.add_block_count(self.target.config.num_hidden_layers + 1)
            writer.add_nextn_predict_layers(1)

        tensors = others | self.gguf_tensors(architecture)
        return formats.write_gguf(path, architecture, self.target, tensors, count_it)


class Dflash:
    HEADS, KV_HEADS, SIZE, FFN, THETA = 4, 2, 32, 96, 1e4
    BLOCK, MASK, WINDOW, TAPS, GROUP, RANK, TOP = 6, 280, 20, 2, 16, 8, 16
    TYPES = ("sliding_attention", "full_attention")
    READS = (0, 2)

    def __init__(self, target, second, causal=None):
        self.target, self.second, self.causal = target, second, causal
        width, vocabulary = target.config.hidden_size, target.config.vocab_size
        queries, keys = self.HEADS * self.SIZE, self.KV_HEADS * self.SIZE
        shapes = {"fc": (width, len(self.READS) * width), "hidden_norm": [width], "norm": [width]}
        layer = {
            "input_layernorm": [width],
            "post_attention_layernorm": [width],
            "self_attn.q_proj": (queries, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, queries),
            "self_attn.q_norm": [self.SIZE],
            "self_attn.k_norm": [self.SIZE],
            "mlp.gate_proj": (self.FFN, width),
            "mlp.up_proj": (self.FFN, width),
            "mlp.down_proj": (width, self.FFN),
        }
        if second:
            shapes["candidate_selector.hidden_projection"] = (self.RANK, width)
            for side in ("predecessor", "successor"):
                shapes[f"candidate_selector.{side}_codebook"] = (vocabulary, self.RANK)
            for part in ("attention_conv", "mlp_conv"):
                layer[f"{part}.base_kernel"] = (2, self.TAPS, width)
                layer[f"{part}.kernel_projection"] = (2 * self.TAPS * width // self.GROUP, width)
        shapes |= {f"layers.{i}.{k}": v for i in range(len(self.TYPES)) for k, v in layer.items()}
        torch.manual_seed(1)
        self.w = {}
        for name, shape in shapes.items():
            scale = 0.6 if name.endswith(("codebook", "base_kernel")) else 0.06
            self.w[name] = scale * torch.randn(shape) + name.endswith("norm")

    def turn(self, x):
        """[positions, heads, size], from position 0 or up to the last."""
        angles = torch.arange(len(x))[:, None] * self.THETA ** -(
            torch.arange(0, self.SIZE, 2) / self.SIZE
        )
        turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones(()), angles)[:, None]
        return torch.cat([turned.real, turned.imag], -1)

    def attention(self, i, context, block):
        def heads(name, x):
            return (x @ self.w[f"layers.{i}.self_attn.{name}_proj"].T).view(len(x), -1, self.SIZE)

        both = torch.cat([context, block])
        q, k = (
            self.turn(rms(heads(n, both), self.w[f"layers.{i}.self_attn.{n}_norm"])) for n in "qk"
        )
        group = self.HEADS // self.KV_HEADS
        k, v = k.repeat_interleave(group, 1), heads("v", both).repeat_interleave(group, 1)
        scores = torch.einsum("qhd,khd->hqk", q[len(context) :], k) / self.SIZE**0.5
        back = torch.arange(len(context), len(both))[:, None] - torch.arange(len(both))
        slides = self.TYPES[i] == "sliding_attention"
        if slides:
            scores[:, back.abs() >= self.WINDOW] = -torch.inf
        if slides if self.causal is None else self.causal:
            scores[:, back < 0] = -torch.inf
        mixed = torch.einsum("hqk,khd->qhd", scores.softmax(-1), v).flatten(1)
        return mixed @ self.w[f"layers.{i}.self_attn.o_proj"].T

    def mlp(self, i, _, x):
        gate, up, down = (self.w[f"layers.{i}.mlp.{name}_proj"] for name in ("gate", "up", "down"))
        return (torch.nn.functional.silu(x @ gate.T) * (x @ up.T)) @ down.T

    def convolve(self, name, side, normed, x):
        if not self.second:
            return x
        gains = (normed @ self.w[f"{name}.kernel_projection"].T).view(len(x), 2, self.TAPS, -1)
        kernels = self.w[f"{name}.base_kernel"] + gains.repeat_interleave(self.GROUP, -1)
        rows = [
            sum(kernels[i, side, tap] * x[i - tap] for tap in range(min(i + 1, self.TAPS)))
            for i in range(len(x))
        ]
        return torch.stack(rows)

    def logits(self, tokens, count, choose):
        """As Mtp's. `choose` sees the row as the selector leaves it."""
        states = self.target.model(torch.tensor([tokens[:-1]]), output_hidden_states=True)
        features = torch.cat([states.hidden_states[i + 1][0] for i in self.READS], -1)
        context = rms(features @ self.w["fc"].T, self.w["hidden_norm"])
        block = [tokens[-1]] + [self.MASK] * (self.BLOCK - 1)
        x = self.target.get_input_embeddings()(torch.tensor(block))
        for i in range(len(self.TYPES)):
            for norm, conv, sublayer in (
                ("input_layernorm", f"layers.{i}.attention_conv", self.attention),
                ("post_attention_layernorm", f"layers.{i}.mlp_conv", self.mlp),
            ):
                normed = rms(x, self.w[f"layers.{i}.{norm}"])
                inner = sublayer(i, context, self.convolve(conv, 0, normed, normed))
                x = x + self.convolve(conv, 1, normed, inner)
        before = tokens[-1]
        for hidden in rms(x, self.w["norm"])[1 : 1 + count]:
            row = self.target.lm_head(hidden)
            before = choose(self.select(row, hidden, before) if self.second else row)
            yield row

    def select(self, row, hidden, before):
        projection, predecessors, successors = (
            self.w[f"candidate_selector.{name}"]
            for name in ("hidden_projection", "predecessor_codebook", "successor_codebook")
        )
        scores = row + successors @ (predecessors[before] * (projection @ hidden))
        return scores.where(row >= row.topk(self.TOP).values[-1], -torch.inf)

    def settings(self):
        settings = {"block_size": self.BLOCK}
        if self.second:
            settings |= {"conv_kernel_size": self.TAPS, "conv_group_size": self.GROUP}
            settings |= {"selector_rank": self.RANK, "selector_top_k": self.TOP}
        return settings

    def write_folder(self, folder, **changes):
        target = self.target.config
        own = self.settings() | {"target_layer_ids": self.READS, "mask_token_id": self.MASK}
        config = {
            "model_type": "qwen3",
            "dflash_config": own,
            "vocab_size": target.vocab_size,
            "hidden_size": target.hidden_size,
            "num_target_layers": target.num_hidden_layers,
            "intermediate_size": self.FFN,
            "num_hidden_layers": len(self.TYPES),
            "num_attention_heads": self.HEADS,
            "num_key_value_heads": self.KV_HEADS,
            "head_dim": self.SIZE,
            "rope_theta": self.THETA,
            "layer_types": self.TYPES,
            "use_sliding_window": True,
            "sliding_window": self.WINDOW,
            "is_causal": self.causal,
        }
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(config | changes))
        bare = ("codebook", "base_kernel")
        tensors = {k if k.endswith(bare) else f"{k}.weight": v for k, v in self.w.items()}
        save_file(tensors, folder / "model.safetensors")
        return folder

    def write_gguf(self, path):
        writer = gguf.GGUFWriter(path, "dflash")
        writer.add_block_count(len(self.TYPES))
        writer.add_context_length(1024)
        writer.add_embedding_length(self.target.config.hidden_size)
        writer.add_feed_forward_length(self.FFN)
        writer.add_head_count(self.HEADS)
        writer.add_head_count_kv(self.KV_HEADS)
        writer.add_key_length(self.SIZE)
        writer.add_layer_norm_rms_eps(1e-6)
        writer.add_rope_freq_base(self.THETA)
        writer.add_sliding_window(self.WINDOW)
        writer.add_sliding_window_pattern([kind == "sliding_attention" for kind in self.TYPES])
        if self.causal is not None:
            writer.add_causal_attention(self.causal)
        writer.add_array("dflash.target_layers", [i + 1 for i in self.READS])
        for key, value in self.settings().items():
            writer.add_uint32(f"dflash.{key}", value)
        writer.add_token_list([str(i) for i in range(self.target.config.vocab_size)])
        writer.add_mask_token_id(self.MASK)
        for name, weight in self.w.items():
            writer.add_tensor(dflash_name(name), np.ascontiguousarray(weight))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


def dflash_name(name):
    qwen3 = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, len(Dflash.TYPES))
    if "_conv." in name:
        _, layer, sublayer, part = name.split(".")
        start = f"blk.{layer}.{'ffn' if sublayer == 'mlp_conv' else 'attn'}_conv_"
        return start + ("base" if part == "base_kernel" else "proj.weight")
    if name.startswith("candidate_selector."):
        return f"selector_{name.split('.')[1].split('_')[0]}.weight"
    own = {"fc": "fc", "hidden_norm": "enc.output_norm"}
    return f"{own.get(name) or qwen3.get_name(f'model.{name}')}.weight"
