"""The web page, in headless Chromium, against a real server."""

import base64
import io
import json
import math
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from browsing import CHAT, LETTERS, answer, button, choose, finished, say, steer
from serving import Server, user


@pytest.fixture(scope="module")
def tiny(weir):
    with Server(weir, "random:tiny", "--isa", "scalar") as server:
        yield server


@pytest.fixture(scope="module")
def practice(weir, assets):
    with Server(weir, assets / "practice-model/model") as server:
        yield server


def test_the_files_are_served_under_a_policy_and_nothing_else_is(tiny):
    index = tiny.get("/")
    assert index.headers["Content-Type"] == "text/html; charset=utf-8"
    assert "default-src 'none'; script-src 'self';" in index.headers["Content-Security-Policy"]
    assert tiny.get("/?from=here").body == index.body
    for path in ["/assets/", "/assets/missing.js", "/assets/../index.html", "/app.js"]:
        assert tiny.get(path).status == 404
    assert tiny.post("/", {}).status == 405


def test_a_chat_shows_the_servers_reply_and_figures_and_survives_a_reload(visit, tiny):
    page = visit(tiny)
    sent = steer(page, LETTERS)
    page.get_by_role("button", name="Settings").click()
    for label, value in [("System prompt", "Be brief."), ("Most tokens", "24"), ("Seed", "7")]:
        page.get_by_label(label).fill(value)
    first = say(page, "Hi")
    messages = [{"role": "system", "content": "Be brief."}, *user("Hi")]
    body = {"messages": messages, "max_tokens": 24, "seed": 7}
    assert sent == [body | {"stream": True}]
    text = tiny.post("/v1/chat/completions", body | LETTERS).json["choices"][0]["message"][
        "content"
    ]
    expect(answer(first)).to_have_text(text)
    expect(first).to_contain_text(re.compile(r"Cut off.*tokens/s.*24 tokens"))

    page.reload()
    expect(answer(first)).to_have_text(text)
    expect(say(page, "More")).to_contain_text(re.compile(r", [1-9]\d+ of \d+ cached"))
    assert sent[1]["messages"] == [*messages, {"role": "assistant", "content": text}, *user("More")]

    page.get_by_role("button", name="New chat").click()
    expect(page.get_by_role("article")).to_have_count(0)


def test_escape_stops_a_stream_and_retry_asks_again(visit, tiny):
    page = visit(tiny)
    fields = dict(LETTERS)
    sent = steer(page, fields)
    page.keyboard.type("Go\n")  # The message has the focus from the start.
    expect(page.locator("[aria-busy=true] > .markdown")).not_to_be_empty()
    page.keyboard.press("Escape")
    expect(finished(page)).to_contain_text("Stopped")
    expect(answer(finished(page))).not_to_be_empty()
    tiny.logged("chat/completions 499")

    fields["max_tokens"] = 3
    page.get_by_role("button", name="Retry").click()
    expect(finished(page)).to_contain_text("3 tokens")
    assert [body["messages"] for body in sent] == [user("Go")] * 2


def test_html_from_the_user_or_the_model_stays_text(visit, tiny):
    html = "<script>alert(1)</script> <img src=x onerror=alert(2)> <b>bold</b> <!-- hidden -->"
    page = visit(tiny)
    schema = {"name": "html", "schema": {"const": html}}
    steer(page, {"response_format": {"type": "json_schema", "json_schema": schema}})
    expect(answer(say(page, html))).to_have_text(f'"{html}"')
    expect(page.get_by_role("article", name="You")).to_have_text(html)
    expect(page.get_by_role("log").locator("script, img, b")).to_have_count(0)


def test_markdown_is_rendered_but_fetches_and_runs_nothing(visit, tiny):
    code = 'def f():\n    return "<i>"'
    text = (
        f"# Title\n\n**Bold** ![picture]({tiny.url}/picture) [run](javascript:alert(1))\n\n"
        f"<div onclick=alert(2)>block</div>\n\n```python\n{code}\n```\n\n| a |\n| - |\n| b |\n"
    )
    deltas = [{"reasoning_content": "Let me see."}, *({"content": letter} for letter in text)]
    events = "".join(f"data: {json.dumps({'choices': [{'delta': d}]})}\n\n" for d in deltas)
    page = visit(tiny)
    page.route(CHAT, lambda route: route.fulfill(body=events))
    reply = say(page, "Hi")
    expect(reply.locator("h1, strong, td")).to_have_text(["Title", "Bold", "b"])
    expect(reply.get_by_role("link")).to_have_text(["picture"])
    expect(reply.locator("img, i, [onclick]")).to_have_count(0)
    expect(reply).to_contain_text("<div onclick=alert(2)>block</div>")
    expect(reply.locator(".hljs-keyword")).to_have_text(["def", "return"])
    reply.get_by_role("button", name="Copy the code").click()
    assert page.evaluate("navigator.clipboard.readText()") == code

    expect(reply.get_by_text("Let me see.")).to_be_hidden()
    reply.get_by_text("Reasoning").click()
    expect(reply.get_by_text("Let me see.")).to_be_visible()
    expect(reply).to_contain_text("The connection broke")  # That stream had no [DONE].


def test_a_broken_sanitiser_costs_only_the_formatting_and_says_so(visit, tiny):
    page = visit(tiny)
    broken = "var DOMPurify = {sanitize() { throw new ReferenceError(); }};"
    page.route("**/purify.js", lambda r: r.fulfill(body=broken, content_type="text/javascript"))
    page.reload()
    steer(page, {"logit_bias": {ord("<"): 100}, "max_tokens": 3})
    expect(answer(say(page, "Hi"))).to_have_text(re.compile("^<<<Shown as plain text.*DOMPurify"))


def test_a_key_is_asked_for_and_failures_are_explained(visit, weir):
    with Server(weir, "random:tiny", "--api-key", "clé 1", "--context", 128) as server:
        page = visit(server)
        key = page.get_by_role("dialog").get_by_label("Key")
        key.fill("wrong")
        key.press("Enter")
        expect(page.get_by_text("The server refused that key.")).to_be_visible()
        key.fill("clé 1 ")
        key.press("Enter")
        expect(page).to_have_title("random:tiny · Weir")
        page.reload()
        expect(say(page, "x" * 200)).to_contain_text("maximum context length is 128 tokens")
    page.get_by_role("button", name="Retry").click()
    expect(finished(page)).to_contain_text("The server cannot be reached.")


def test_the_status_follows_the_servers_metrics(visit, tiny):
    page = visit(tiny)
    page.get_by_role("tab", name="Chat").press("ArrowLeft")
    expect(page.get_by_role("tab", name="Status")).to_be_focused()
    expect(page.locator("#facts")).to_contain_text("8,192 tokens")
    expect(page.locator(".chart").first).to_contain_text("peak 0")
    for _ in range(2):
        tiny.post("/v1/completions", {"prompt": "status " * 20, "max_tokens": 8} | LETTERS)
    hits, queries = (tiny.metrics()[f"vllm:prefix_cache_{n}_total"] for n in ("hits", "queries"))
    expect(page.locator("#gauges")).to_contain_text(f"{hits:,.0f} of {queries:,.0f} prompt tokens")
    expect(page.locator(".chart").first).to_contain_text(re.compile("peak [1-9]"))
    page.get_by_role("tab", name="Chat").click()
    page.reload()
    page.get_by_role("tab", name="Status").click()
    expect(page.locator(".chart").first).to_contain_text(re.compile("peak [1-9]"))
    assert [line for line in tiny.log if re.search("GET /(metrics|health)", line)] == []


def test_a_picker_chooses_among_several_models(visit, weir):
    models = ["random:tiny-embedder", "random:tiny", "random:tiny-moe"]
    with Server(weir, models) as server:
        page = visit(server)
        sent = steer(page, LETTERS | {"max_tokens": 2})
        picker = page.get_by_label("Model", exact=True)
        expect(picker.get_by_role("option")).to_have_text(models)
        expect(say(page, "Hi")).to_contain_text("random:tiny")
        picker.select_option(models[2])
        page.reload()
        expect(picker).to_have_value(models[2])
        expect(say(page, "More")).to_contain_text(models[2])
        assert [body["model"] for body in sent] == models[1:]
        page.get_by_role("tab", name="Status").click()
        expect(page.locator("#gauges")).to_contain_text("The mean over 1 request")


def test_each_tokens_probability_is_the_servers(visit, tiny):
    page = visit(tiny)
    sent = steer(page, fields := LETTERS | {"max_tokens": 4, "seed": 1})
    button(page, "Settings").click()
    page.get_by_label("Token probabilities").select_option("On")
    reply = say(page, "Hi")
    body = sent[0] | fields | {"stream": False}
    tokens = tiny.post("/v1/chat/completions", body).json["choices"][0]["logprobs"]["content"]
    page.reload()
    reply.get_by_text("Probabilities").click()
    shown = reply.locator(".tokens > p > span")
    expect(shown).to_have_count(4)
    assert shown.all_text_contents() == [each["token"] for each in tokens]
    shown.last.focus()
    chances = [math.exp(each["logprob"]) for each in [*tokens[-1]["top_logprobs"], tokens[-1]]]
    bars = [float(bar.get_attribute("value")) for bar in reply.locator("data").all()]
    assert bars == pytest.approx(chances)


def test_text_files_are_quoted_to_the_model_and_stay_text(visit, tiny):
    page = visit(tiny)
    sent = steer(page, {"max_tokens": 1})
    text = "é <img src=x onerror=alert(1)>\n```\n"
    notes = ("<b>notes.md", "", text.replace("\n", "\r\n").encode("utf-16"))
    choose(page, "Attach", notes, ("old.txt", "text/plain", "é".encode("cp1252")))
    expect(page.get_by_role("alert")).to_contain_text("old.txt is not text in UTF-8")
    say(page, "Read it.")
    assert sent[0]["messages"] == user(f"<b>notes.md\n````\n{text}````\n\nRead it.")
    page.get_by_text("<b>notes.md").click()
    expect(page.get_by_role("log").locator("pre")).to_have_text(text)
    expect(page.get_by_role("log").locator("img, b")).to_have_count(0)


def test_no_tab_is_wider_than_a_phone_and_the_theme_is_kept(visit, tiny):
    page = visit(tiny)
    page.set_viewport_size({"width": 340, "height": 700})
    steer(page, {"logit_bias": {ord("w"): 100}, "max_tokens": 80})
    say(page, "w" * 80)
    too_wide = """[...document.querySelectorAll("body, section, #scroller")]
        .filter((node) => node.scrollWidth > node.clientWidth).map((node) => node.id)"""
    for tab in page.get_by_role("tab").all():
        tab.click()
        expect(tab).to_have_attribute("aria-selected", "true")
        assert page.evaluate(too_wide) == []

    page.get_by_role("button", name="Light or dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 23, 26)")


def test_a_trained_model_reasons_and_remembers(visit, practice):
    page = visit(practice)
    page.get_by_role("button", name="Settings").click()
    page.get_by_label("Temperature").fill("0")
    say(page, "My name is Ada.")
    expect(answer(say(page, "What is my name?"))).to_have_text("Your name is Ada.")
    page.get_by_role("button", name="New chat").click()
    page.get_by_label("Reasoning").select_option("On")
    reply = say(page, "What is the capital of Peru?")
    expect(answer(reply)).to_have_text("The capital of Peru is Lima.")
    reply.get_by_text("Reasoning").click()
    expect(reply.locator(".reasoning .markdown")).to_contain_text("Peru")


def test_accepted_drafts_are_shown(visit, weir):
    with Server(weir, "random:tiny", "--draft", "random:tiny", "--draft-tokens", 3) as server:
        page = visit(server)
        steer(page, LETTERS | {"max_tokens": 20})
        drafts = re.search(r"[1-9]\d* of \d+ drafts", say(page, "Hi").inner_text())[0]
        page.get_by_role("tab", name="Status").click()
        expect(page.locator("#gauges")).to_contain_text(drafts)


def picture(name, colour):
    file = io.BytesIO()
    Image.new("RGB", (64, 64), colour).save(file, "PNG")
    return name, "image/png", file.getvalue()


def test_a_trained_model_sees_the_attached_images(visit, practice):
    page = visit(practice)
    steer(page, {"temperature": 0})
    pictures = (picture(f"{colour}.png", colour) for colour in ("green", "red", "blue"))
    choose(page, "Attach", *pictures, ("scan.tif", "image/tiff", b"II"))
    expect(page.get_by_role("alert")).to_contain_text("scan.tif is not a JPEG")
    page.get_by_role("button", name="Remove the image").first.click()
    expect(answer(say(page, "What colour is this?"))).to_have_text("They are red and blue.")
    expect(page.get_by_role("article", name="You").get_by_role("img")).to_have_count(2)


def test_a_decisions_bars_are_the_servers_probabilities(visit, weir):
    with Server(weir, "random:tiny-vision") as server:
        page = visit(server, "#/decisions")
        choose(page, "Attach", red := picture("red.png", "red"))
        expect(page.get_by_alt_text("An attached image")).to_be_visible()
        page.get_by_label("State").fill("A state")
        options = page.get_by_label("Options, one a line").first
        options.fill("10\n10")
        options.press("Control+Enter")
        expect(page.locator("#decision-outcome")).to_contain_text("“10” is there twice")
        options.fill("10: ten: or so\n\n 2 \n<b>")
        page.reload()  # The form is kept, and its image.
        expect(options).to_have_value("10: ten: or so\n\n 2 \n<b>")
        page.get_by_role("button", name="Decide").click()
        expect(page.locator("#decision-outcome")).to_contain_text("Not calibrated")

        keys = {"10": "ten: or so", "2": None, "<b>": None}
        levels = ["It can wait", "This week", "Today"]
        questions = {
            "a": {
                "type": "choice",
                "instructions": "Which team should take this?",
                "criteria": keys,
            },
            "b": {"type": "score", "instructions": "How urgent is it?", "criteria": levels},
            "c": {"type": "noul", "instructions": "Is the customer upset?"},
        }
        images = [base64.b64encode(red[-1]).decode()]
        body = {"state": "A state", "questions": questions, "images": images}
        a, b, c = server.post("/v1/systemone", body).json["answers"].values()
    expected = [
        *a["probabilities"].values(),
        *b["probabilities"].values(),
        c["noul"],
        1 - c["noul"],
    ]
    assert [float(bar.get_attribute("value")) for bar in page.locator("data").all()] == expected
    expect(page.locator(".bars li > :first-child")).to_have_text([*keys, *levels, "Yes", "No"])
