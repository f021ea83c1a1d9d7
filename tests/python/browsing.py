"""The web page, as the tests drive it."""

import json

from playwright.sync_api import expect

from serving import PATIENCE

expect.set_options(timeout=1000 * PATIENCE)
CHAT = "**/v1/chat/completions"
LETTERS = {"logit_bias": dict.fromkeys(map(ord, "abc "), 100), "ignore_eos": True}


def steer(page, fields):
    """Adds fields to the page's requests, so that a random model writes what the test needs."""
    sent = []

    def amend(route):
        sent.append(route.request.post_data_json)
        route.continue_(post_data=json.dumps(sent[-1] | fields))

    page.route(CHAT, amend)
    return sent


def finished(page):
    reply = page.get_by_role("article", name="Reply").last
    expect(reply).to_have_attribute("aria-busy", "false")
    return reply


def say(page, text):
    message = page.get_by_label("Message")
    message.fill(text)
    message.press("Enter")
    expect(message).to_have_value("")
    return finished(page)


def answer(reply):
    return reply.locator("> .markdown")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def choose(page, name, *files):
    """Presses a button that asks for files, which are (name, type, bytes)."""
    with page.expect_file_chooser() as opened:
        button(page, name).click()
    keys = ("name", "mimeType", "buffer")
    opened.value.set_files([dict(zip(keys, file, strict=True)) for file in files])
