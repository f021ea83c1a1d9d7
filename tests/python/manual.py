"""The manual's examples, so that the tests run what people will copy."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODEL = "Qwen/Qwen3.5-4B"  # The one that the examples name.


def examples(page, language, model=MODEL):
    found = re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)
    assert found
    return [example.replace(MODEL, str(model)) for example in found]
