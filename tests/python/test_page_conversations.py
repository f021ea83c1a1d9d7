"""The web page loses no work: branches, drafts, the list of conversations and its files."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browsing import CHAT, LETTERS, answer, button, choose, finished, say, steer
from serving import Server, user


@pytest.fixture(scope="module")
def tiny(weir):
    with Server(weir, "random:tiny") as server:
        yield server


def number_replies(page):
    """The replies are "reply 1", "reply 2" and so on. Returns the requests' messages' texts."""
    sent = []

    def fulfil(route):
        sent.append([message["content"] for message in route.request.post_data_json["messages"]])
        event = json.dumps({"choices": [{"delta": {"content": f"reply {len(sent)}"}}]})
        route.fulfill(body=f"data: {event}\n\ndata: [DONE]\n\n")

    page.context.route(CHAT, fulfil)
    return sent


def shows(page, *texts):
    expect(page.locator(".user > p, .reply > .markdown")).to_have_text(list(texts))
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def titles(page):
    return page.locator("#conversations .title")


def act_on(page, title, action):
    row = page.get_by_role("listitem").filter(has_text=title)
    row.hover()
    button(row, action).click()


def test_editing_and_retrying_make_branches_that_survive_a_reload(visit, tiny):
    page = visit(tiny)
    sent = number_replies(page)
    say(page, "one")
    say(page, "two")
    button(page, "Edit").first.click()
    page.get_by_label("Edited text").fill("uno")
    button(page.get_by_role("log"), "Send").click()
    shows(page, "uno", "reply 3")
    button(page, "Retry").click()
    shows(page, "uno", "reply 4")
    button(page, "Edit the reply").click()
    page.keyboard.press("Control+a")
    page.keyboard.type("mine")
    button(page, "Save").click()
    say(page, "dos")
    assert sent[2:] == [["uno"], ["uno"], ["uno", "mine", "dos"]]

    page.reload()
    shows(page, "uno", "mine", "dos", "reply 5")
    expect(page.locator(".pager")).to_have_text(["2 of 2", "3 of 3"])
    for text in ("reply 4", "reply 3"):
        button(page, "Previous version").last.click()
        shows(page, "uno", text)
    button(page, "Previous version").first.click()
    shows(page, "one", "reply 1", "two", "reply 2")


def test_each_conversation_keeps_its_drafts(visit, tiny):
    page = visit(tiny)
    number_replies(page)
    message = page.get_by_label("Message")
    say(page, "one")
    message.fill("half a thought")
    choose(page, "Attach", ("notes.txt", "text/plain", b"Hi"))
    expect(page.get_by_text("notes.txt")).to_be_visible()
    button(page, "Edit").click()
    page.get_by_label("Edited text").fill("half an edit")
    button(page, "New chat").click()
    expect(message).to_have_value("")
    message.fill("another")
    page.reload()
    expect(message).to_have_value("another")
    titles(page).click()
    expect(message).to_have_value("half a thought")
    expect(page.get_by_text("notes.txt")).to_be_visible()
    expect(page.get_by_label("Edited text")).to_have_value("half an edit")


def test_a_reload_keeps_what_had_arrived_of_a_reply(visit, weir):
    with Server(weir, "random:tiny", "--isa", "scalar") as server:
        page = visit(server)
        steer(page, LETTERS)
        page.get_by_label("Message").press_sequentially("Go\n")
        growing = page.locator("[aria-busy=true] > .markdown")
        expect(growing).to_contain_text("a")
        begun = growing.inner_text()
        page.reload()
        expect(finished(page)).to_contain_text(re.compile("Stopped|connection broke"))
        expect(answer(finished(page))).to_contain_text(begun)


def test_conversations_are_searched_renamed_deleted_and_brought_back(visit, tiny):
    page = visit(tiny)
    number_replies(page)
    say(page, "<b>Foxes")
    say(page, "and a Straße")
    button(page, "New chat").click()
    shows(page)
    say(page, "Hens")
    expect(titles(page)).to_have_text(["Hens", "<b>Foxes"])
    page.get_by_role("searchbox").fill("STRAßE fox")
    expect(titles(page)).to_have_text(["<b>Foxes"])
    page.get_by_role("searchbox").fill("")
    act_on(page, "Hens", "Rename")
    page.keyboard.type("Birds\n")
    say(page, "More")
    expect(titles(page)).to_have_text(["Birds", "<b>Foxes"])

    for title in ("Birds", "Foxes"):
        act_on(page, title, "Delete")
    expect(titles(page)).to_have_count(0)
    shows(page)
    act_on(page, "Birds", "Undo")
    expect(titles(page)).to_have_count(1)
    page.reload()
    titles(page).click()
    shows(page, "Hens", "reply 3", "More", "reply 4")


def test_two_tabs_in_one_conversation_lose_nothing(visit, tiny):
    page = visit(tiny)
    number_replies(page)
    say(page, "one")
    other = visit(tiny)
    titles(other).click()
    shows(other, "one", "reply 1")
    say(page, "left")
    say(other, "right")
    page.reload()
    shows(page, "one", "reply 1", "right", "reply 3")
    button(page, "Previous version").click()
    shows(page, "one", "reply 1", "left", "reply 2")


def test_an_export_imports_whole_and_an_unsound_one_not_at_all(visit, tiny):
    page = visit(tiny)
    steer(page, LETTERS | {"max_tokens": 9})
    say(page, "one")
    button(page, "Retry").click()
    expect(page.locator(".pager")).to_have_text("2 of 2")

    def export():
        with page.expect_download() as download:
            button(page, "Export all").click()
        return json.loads(Path(download.value.path()).read_text())

    def take(archive):
        choose(page, "Import", ("a.json", "application/json", json.dumps(archive).encode()))
        return page.get_by_role("alert")

    archive = export()
    act_on(page, "one", "Delete")
    expect(titles(page)).to_have_count(0)
    (whole,) = archive["conversations"]
    for change, cause in [
        ({"images": ["https://example.invalid/a.png"]}, "“images” of turn 1 of conversation 2"),
        ({"parent": whole["turns"][1]["id"]}, "out of order"),
    ]:
        unsound = whole | {"turns": [whole["turns"][0] | change]}
        expect(take(archive | {"conversations": [whole, unsound]})).to_contain_text(cause)
    expect(take(archive | {"version": 2})).to_contain_text("later version")
    expect(titles(page)).to_have_count(0)
    for _ in range(2):
        expect(take(archive)).to_contain_text("Imported 1 conversation")
    assert export() == archive


def test_the_first_releases_conversation_and_settings_carry_over(visit, tiny):
    page = visit(tiny)
    timings = {"predicted_n": 2, "cache_n": 0, "prompt_n": 9, "prompt_ms": 1}
    turns = [
        {"role": "user", "text": "Hi", "images": []},
        {"role": "assistant", "text": "Hello", "reasoning": "Hm", "timings": timings},
    ]
    page.evaluate("turns => sessionStorage.setItem('weir.turns', turns)", json.dumps(turns))
    page.evaluate("""localStorage.setItem('weir.max_tokens', '"1"')""")
    for _ in range(2):
        page.reload()
        shows(page, "Hi", "Hello")
        expect(titles(page)).to_have_text(["Hi"])
    sent = steer(page, {})
    say(page, "More")
    said = {"role": "assistant", "content": "Hello", "reasoning_content": "Hm"}
    assert sent == [
        {"stream": True, "max_tokens": 1, "messages": [*user("Hi"), said, *user("More")]}
    ]


def test_without_storage_the_chat_goes_on_and_says_so(visit, tiny):
    page = visit(tiny)
    number_replies(page)
    page.add_init_script("indexedDB.open = () => { throw new DOMException('', 'SecurityError'); }")
    page.reload()
    say(page, "one")
    shows(page, "one", "reply 1")
    expect(page.get_by_role("alert")).to_contain_text("Export what you need")
