"""The text probe, kept running, and the tokenizers that the text tests share."""

import argparse
import inspect
import json
import subprocess

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre
from tokenizers.processors import ByteLevel, Sequence, TemplateProcessing

QWEN35 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2 = QWEN35.replace(r"\p{M}", "")
PATTERNS = {
    "qwen35": QWEN35,
    "qwen2": QWEN2,
    "llama-bpe": QWEN2.replace(r"|\p{N}|", r"|\p{N}{1,3}|"),
}

SCRIPTS = [
    "It's 1234567 o'clock; WE'LL see, they'Re 3.14 m away…  \t\r\n\r\n   x\u00a0y \u2003 z\n",
    "Grüße aus Köln, ça va? Cafe\u0301 A\u030a \u212b \u212a q\u0323\u0307 q\u0307\u0323 it'ſ",
    "Съешь же ещё этих мягких булок. Γειά σου κόσμε. שָׁלוֹם עוֹלָם",
    "مَرْحَبًا بِالْعَالَمِ ١٢٣٤ नमस्ते दुनिया क़ि १२३ สวัสดีชาวโลก น้ำ தமிழ் བོད་སྐད་",
    "你好，世界。こんにちは か\u3099 안녕하세요 \u1112\u1161\u11ab 가\u11a7 Tiếng Việt",
    "👋🏽 👨‍👩‍👧 🇵🇪 ❤️ ½ Ⅷ x² \ufeff \u180e \u200b \x85 \x1c \x00 \x04 \x7f \U0010ffff",
]


class ProbeError(Exception):
    pass


class TextProbe:
    def __init__(self, program):
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def ask(self, **request):
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise ProbeError(reply["error"])
        return reply

    def load(self, tokenizer, folder):
        tokenizer.save(str(folder / "tokenizer.json"))
        self.ask(tokenizer=str(folder / "tokenizer.json"))


def source_code():
    """Python's, not ours: what is trained on it must not change with every edit."""
    return inspect.getsource(argparse)


def assemble(model, style):
    """A tokenizer with the components that this family's tokenizer.json has."""
    tokenizer = Tokenizer(model)
    if style in PATTERNS:
        split = pre.Split(Regex(PATTERNS[style]), "isolated")
        steps = [split, pre.ByteLevel(add_prefix_space=False, use_regex=False)]
    else:
        steps = [pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)]
    tokenizer.pre_tokenizer = pre.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    if style.startswith("qwen"):
        tokenizer.normalizer = normalizers.NFC()
    return tokenizer


def train(style):
    tokenizer = assemble(models.BPE(ignore_merges=style == "llama-bpe"), style)
    trainer = trainers.BpeTrainer(
        vocab_size=3000, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    runs = ["a" * 64, " " * 64, "\u0301\u0323" * 16]
    tokenizer.train_from_iterator([source_code(), *(SCRIPTS + runs) * 20], trainer)
    if style == "llama-bpe":  # Its vocabulary has tokens that no merge makes.
        spec = json.loads(tokenizer.to_str())
        del spec["model"]["merges"][-500:]
        tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tags = [f"<{end}{tag}>" for tag in ["think", "tool_call", "tool_response"] for end in ["", "/"]]
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in tags])
    if style == "llama-bpe":
        bos = ("<|endoftext|>", tokenizer.token_to_id("<|endoftext|>"))
        frame = TemplateProcessing(single="<|endoftext|> $A", special_tokens=[bos])
        tokenizer.post_processor = Sequence([ByteLevel(), frame])
    return tokenizer
