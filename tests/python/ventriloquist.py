"""A model with no opinions, and the request fields that put words in its mouth."""

import json
import re

import torch
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers import Qwen3Config, Qwen3ForCausalLM

END = "<|im_end|>"
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
XML_TEMPLATE = """{%- for tool in tools or [] %}{{ tool | tojson }}\n{% endfor %}
{%- for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}
  {%- for call in m.tool_calls %}<tool_call>\n<function={{ call.function.name }}>
    {%- for key, value in call.function.arguments.items() %}<parameter={{ key }}>{{ value }}
    {%- endfor %}</function>\n</tool_call>
  {%- endfor %}<|im_end|>
{%- endfor %}<|im_start|>assistant\n{% if enable_thinking %}<think>\n{% endif %}"""


def xml_call(name, **arguments):
    blocks = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in arguments.items())
    return f"<tool_call>\n<function={name}>\n{blocks}</function>\n</tool_call>"


def pieces(line):
    return [piece for piece in re.split(r"(<\|\w+\|>|</?think>|</?tool_call>)", line) if piece]


class Dummy:
    """Every logit is 0. Each tag of a line, and each stretch of text between tags, is one token."""

    def __init__(self, folder, lines, template=XML_TEMPLATE):
        level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        self.spelt = lambda text: level.pre_tokenize_str(text)[0][0]
        words = [self.spelt(piece) for line in lines for piece in pieces(line)]
        special = [END, "<|im_start|>"]
        words = dict.fromkeys([*sorted(level.alphabet()), *special, *TAGS, *words])
        self.ids = {word: index for index, word in enumerate(words)}
        tokenizer = Tokenizer(models.BPE(self.ids, []))
        tokenizer.pre_tokenizer, tokenizer.decoder = level, decoders.ByteLevel()
        tokenizer.add_special_tokens(special)
        tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in TAGS])

        sizes = dict.fromkeys(["hidden_size", "intermediate_size", "head_dim"], 32)
        ones = ["num_hidden_layers", "num_attention_heads", "num_key_value_heads"]
        config = Qwen3Config(
            vocab_size=len(words),
            max_position_embeddings=262144,
            eos_token_id=self.ids[END],
            **sizes | dict.fromkeys(ones, 1),
        )
        model = Qwen3ForCausalLM(config)
        torch.nn.init.zeros_(model.lm_head.weight)
        model.save_pretrained(folder)
        tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "chat_template.jinja").write_text(template)
        self.folder = folder

    def says(self, line):
        """The biases rank its tokens, and the penalty retires each. So none may come twice."""
        ids = [self.ids[self.spelt(piece)] for piece in [*pieces(line), END]]
        assert len(set(ids)) == len(ids), json.dumps(line)
        bias = {token: 1.9 - place / len(ids) for place, token in enumerate(ids)}
        return {"logit_bias": bias, "presence_penalty": 2, "temperature": 0}
