"""How the web page sets code, tables and mathematics, whole and while they arrive."""

import pytest
from playwright.sync_api import expect

from serving import Server

CODE = 'def f(*a, **b):\n    # not a title\n\n    return "$x$ <i>" * 2 * a[0]'
NESTED = "ls *.a *.b\necho $A $B"
REPLY = f"""Take $2*3*4$ apples at $5 or $10 each:
```python
{CODE}
```

| Term | Size |
| --- | --- |
| $|x|$ | \\(a_1 * b_1 * c\\) |

1. Run:
   ```sh
   {NESTED.replace(chr(10), chr(10) + "   ")}
   ```

$$
\\vec{{v}}
=
\\sqrt{{x * y * z}}
$$

Done.
"""

# Shows each text in turn, in one view, and says what is there.
SHOW = """async ([texts, grows]) => {
  const { showMarkdown } = await import("./assets/markdown.js");
  const view = document.querySelector("#turns").appendChild(document.createElement("div"));
  const all = (selector) => [...view.querySelectorAll(selector)].map((node) => node.textContent);
  const seen = [];
  for (const text of texts) {
    showMarkdown(view, text, grows);
    await new Promise((resolve) => setTimeout(resolve));
    seen.push({ text: view.textContent, code: all("pre > code"), tex: all("annotation"),
                marked: all("em, strong, h1, h2, i"), cells: all("td").length });
  }
  return seen;
}"""


@pytest.fixture(scope="module")
def tiny(weir):
    with Server(weir, "random:tiny") as server:
        yield server


@pytest.fixture
def show(visit, tiny):
    page = visit(tiny)
    page.evaluate(SHOW, [["$x$"], False])
    expect(page.locator(".katex")).to_be_visible()  # KaTeX has come.
    page.wait_for_function("() => document.fonts.check('italic 1em KaTeX_Math')")
    return lambda texts, grows=False: page.evaluate(SHOW, [texts, grows])


def test_every_prefix_of_a_reply_is_right(show):
    prefixes = [REPLY[:end] for end in range(len(REPLY) + 1)]
    seen = show(prefixes, grows=True)
    formulae = ["2*3*4", "|x|", "a_1 * b_1 * c", "\n\\vec{v}\n=\n\\sqrt{x * y * z}\n"]
    for prefix, shown in zip(prefixes, seen, strict=True):
        assert shown["marked"] == [], prefix
        assert len(shown["code"]) == (prefix.count("```") + 1) // 2, prefix
        for code, whole in zip(shown["code"], [CODE, NESTED], strict=False):
            assert whole.startswith(code.rstrip()), prefix
        assert shown["tex"] == formulae[: len(shown["tex"])], prefix
        assert "\ue000" not in shown["text"], prefix
    assert (seen[-1]["code"], seen[-1]["tex"], seen[-1]["cells"]) == ([CODE, NESTED], formulae, 2)
    assert "at $5 or $10 each" in seen[-1]["text"]
    assert seen[-1] == show([REPLY])[0]


def test_prices_stay_prices(show):
    texts = ["$5 and $10", "$5-$10", "$1,000.50/$2", "5$, or 10$.", "5 $ or 10 $", "$ 5 or $ 10"]
    texts += [
        "US$5 to US$6",
        "$20 or 18$",
        "$HOME/$USER",
        "$$ or $$$",
        "$5 (in $)",
        "\ue0000\ue001",
    ]
    texts += ["$\\nonsense{*a*}$"]
    assert [(each["text"].strip(), each["tex"]) for each in show(texts)] == [(t, []) for t in texts]
    shown = show(["**$5** or **$6**, `$x$` and \\$y\\$\n\n    $z$"])[0]
    assert (shown["marked"], shown["code"], shown["tex"]) == (["$5", "$6"], ["$z$"], [])


def test_mathematics_is_found_as_models_write_it(show):
    texts = {
        "the $n$th": "n",
        "$ x^2 $": "x^2",
        "设$x$为": "x",
        "**$2 + 2$**": "2 + 2",
        "\\[ a \\]": " a ",
    }
    texts |= {"$5 and $x$": "x", "$\\$5 \\times 2$": "\\$5 \\times 2", "> $$\n> a\n> $$": "\na\n"}
    assert [each["tex"] for each in show(list(texts))] == [[tex] for tex in texts.values()]


def test_a_formula_makes_no_link_nor_image(visit, tiny):
    page = visit(tiny)
    text = r"$\href{javascript:alert(1)}{a}$ $\includegraphics{/b}$ $\htmlStyle{color:red}{<img>}$"
    page.evaluate(SHOW, [[text], False])
    expect(page.locator(".katex")).to_have_count(3)
    expect(page.get_by_role("log").locator("a, img, [href]")).to_have_count(0)


def test_code_with_no_fence_keeps_its_indentation(visit, tiny):
    page = visit(tiny)
    text = "def f(n):\n    if n:\n        return 1"
    page.evaluate(SHOW, [[text], False])
    page.evaluate("document.querySelector('#turns > div').className = 'markdown'")
    assert page.locator("#turns p").inner_text() == text
