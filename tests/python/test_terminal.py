"""`weir run` as a person meets it, through a pseudo-terminal."""

import json
import re
import time

import pexpect
import pytest

from pictures import encode, noise
from program import READY
from test_hub import MODEL, REPO

TINY = "random:tiny"  # Byte n is token n.
PROMPT = "\x1b\\[\\?2004h> "
UP, LEFT = "\x1b[A", "\x1b[D"


class Terminal:
    def __init__(self, weir, environment, arguments):
        self.child = pexpect.spawn(
            str(weir), list(map(str, arguments)), env=environment, encoding="utf-8", timeout=60
        )
        self.child.delaybeforesend = None

    def until_prompt(self):
        """What was shown up to the next prompt, once the editor has the terminal."""
        self.child.expect(PROMPT)
        shown = self.child.before
        assert self.child.waitnoecho()
        return shown

    def type(self, keys):
        self.child.send(keys)
        return self.until_prompt()

    def ask(self, keys):
        """With --json: the reply to a message."""
        return json.loads(re.search(r'\{"text".*\}', self.type(keys + "\r"))[0])

    def finish(self):
        shown = self.child.read()
        self.child.close()
        assert self.child.exitstatus == 0, shown
        return READY.sub("", shown)


@pytest.fixture
def terminal(weir, hub, tmp_path):
    opened = []

    def start(*arguments, **variables):
        ours = {
            "TERM": "xterm",
            "LC_ALL": "C",
            "HOME": tmp_path,
            "XDG_STATE_HOME": "",
            "NO_COLOR": "",
        }
        opened.append(Terminal(weir, hub.environment(**ours | variables), arguments))
        return opened[-1]

    yield start
    for each in opened:
        each.child.close(force=True)


@pytest.fixture
def chat(terminal):
    def start(*arguments, **variables):
        opened = terminal("run", *arguments, **variables)
        opened.until_prompt()
        return opened

    return start


def always(letter):
    return ["--logit-bias", f"{ord(letter)}=99", "--ignore-eos"]


def prompt_size(reply):
    return reply["timings"]["prompt_n"] + reply["timings"]["cache_n"]


# In raw mode a message stands alone, so its log-probabilities show what the editor sent.
ECHO = [TINY, "--raw", "--json", "--logprobs", "--max-tokens", "2", *always("a")]


def test_a_chat_reads_only_the_new_message(chat, assets):
    session = chat(assets / "practice-model/model", "--temperature", "0", "--json")
    first, second = session.ask("Hello"), session.ask("Count to 5.")
    assert second["timings"]["cache_n"] == prompt_size(first) + len(first["tokens"]) - 1


def test_a_picture_goes_with_the_next_message_and_is_read_once(chat, tmp_path):
    (tmp_path / "a b.png").write_bytes(encode(noise(96, 64)))
    session = chat("random:tiny-vision", "--json", "--max-tokens", "2", *always("a"))
    plain = prompt_size(session.ask("Hi"))
    for path in f"'{tmp_path}/a b.png' ", "~/a\\ b.png":
        session.type("/clear\r")
        assert "No such file" in session.type("/image missing.png\r")
        assert "goes with the next message" in session.type(f"/image {path}\r")
        assert prompt_size(session.ask("Hi")) == plain + 8
    assert session.ask("And?")["timings"]["cache_n"] > plain + 8


def test_the_practice_model_remembers_until_it_is_cleared(chat, assets):
    session = chat(assets / "practice-model/model", "--temperature", "0")
    assert "tok/s" in session.type("My name is Ada.\r")
    assert "Hello! How can I help? 👋 你好" in session.type("Hello\r")
    assert "Your name is Ada." in session.type("What is my name?\r")
    session.type("/clear\r")
    assert "Your name is Ada." not in session.type("What is my name?\r")
    session.child.sendeof()
    session.finish()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f"ac{LEFT}b", "abc"),
        ("é你x\x7f\x7f👋", "é👋"),
        ("one\\\rtwo", "one\ntwo"),
        ("a\x1b[200~one\r\ttwo\r" + "x" * 3000 + "\x1b[201~b", "aone\n\ttwo\n" + "x" * 3000 + "b"),
    ],
    ids=["arrow", "utf-8", "backslash", "paste"],
)
def test_editing(chat, terminal, keys, message):
    expected = json.loads(terminal("run", *ECHO, message).finish())
    assert chat(*ECHO).ask(keys)["logprobs"] == expected["logprobs"]


def test_history_is_private_and_outlives_the_chat(chat, tmp_path):
    first = chat(*ECHO)
    expected = first.ask("héllo 你好")["logprobs"]
    first.ask(" a secret")
    first.child.send(" \r/exit\r")
    first.finish()
    history = tmp_path / ".local/state/weir/history"
    assert history.stat().st_mode & 0o777 == 0o600
    assert b"secret" not in history.read_bytes()
    assert chat(*ECHO).ask(UP + UP)["logprobs"] == expected


def test_two_terminals_keep_each_others_history(chat, tmp_path):
    first, second = chat(*ECHO), chat(*ECHO)
    for session, message in [(first, "one"), (second, "two"), (first, "three")]:
        session.ask(message)
    history = tmp_path / ".local/state/weir/history"
    assert history.read_text().split()[1:] == ["one", "two", "three"]
    assert list(history.parent.iterdir()) == [history]


def test_a_history_that_cannot_be_read_is_not_replaced(chat, tmp_path):
    history = tmp_path / ".local/state/weir/history"
    history.parent.mkdir(parents=True)
    history.write_text("my own notes\n")
    chat(*ECHO).ask("hello")
    assert history.read_text() == "my own notes\n"


def test_ctrl_c_stops_the_reply_and_keeps_the_chat(chat):
    session = chat("random:smollm2-135m", *always("z"))  # Slow enough to interrupt.
    sizes = []
    for _ in range(2):
        session.child.send("go\r")
        session.child.expect("zzz")
        shown = session.type("\x03")
        assert "cut off" not in shown
        sizes.append([int(n) for n in re.search(r"prompt (\d+).*reply (\d+)", shown).groups()])
    (first_prompt, first_reply), (second_prompt, _) = sizes
    assert second_prompt > 2 * first_prompt + first_reply - 5


def test_ctrl_c_at_the_prompt_drops_the_line(chat):
    session = chat(*ECHO)
    session.child.send("unwanted")
    session.child.expect("unwanted")
    time.sleep(0.2)  # Until the editor waits for the next key.
    session.type("\x03")
    assert prompt_size(session.ask("hi")) == 2


def test_a_failed_turn_leaves_the_chat_as_it_was(chat):
    options = [TINY, "--json", "--max-tokens", "2", *always("a"), "--context", "128"]
    clean, troubled = chat(*options), chat(*options)
    clean.ask("hi")
    troubled.ask("hi")
    assert "weir: error: " in troubled.type("x" * 200 + "\r")
    assert prompt_size(troubled.ask("more")) == prompt_size(clean.ask("more"))


@pytest.mark.parametrize(("letter", "shown"), [("\x1b", "␛"), ("\x07", "␇"), ("\r", "")])
def test_a_model_cannot_drive_the_terminal(terminal, letter, shown):
    output = terminal("run", TINY, "hi", "--raw", "--max-tokens", "3", *always(letter)).finish()
    assert output.startswith(shown * 3 + "\r\n")


def test_reasoning_is_dim_unless_colour_is_off(terminal):
    call = ["run", TINY, "hi", "--think", "--max-tokens", "1", *always("a")]
    assert terminal(*call).finish().startswith("\x1b[2ma\x1b[0m\r\n")
    assert "\x1b" not in terminal(*call, NO_COLOR=1).finish()


def test_a_download_shows_a_bar_and_erases_it(terminal, hub):
    hub.publish("a/b", {"a.gguf": bytes(3000)})

    def trickle(request, response):
        if request.path.startswith("/storage"):
            time.sleep(0.15)
            response.cut_after = 1000

    hub.tamper = trickle
    shown = terminal("pull", "a/b", "--force").finish()
    assert re.search(r"\r 66% \[#{13} {7}\] .*downloading a.gguf\x1b\[K\r\x1b\[K", shown)


BRIEF = [TINY, "--json", "--logprobs", "--max-tokens", "2", *always("a")]


def test_the_system_message_is_set_as_weir_or_ollama_spells_it(chat, cli):
    expected = cli.json("run", *BRIEF, "--system", "Be\nbrief.", "Hi")["logprobs"]
    opened = chat(*BRIEF)
    for command in ['/system """Be\rbrief."""\r', '/set system """\rBe\rbrief."""\r']:
        assert "system message is set" in opened.type(command)
        assert opened.ask("Hi")["logprobs"] == expected
        assert "took back 'Hi'" in opened.type("/undo\r")
    assert "brief." in opened.type("/system\r")
    opened.type('/system ""\r')
    assert opened.ask("Hi")["logprobs"] == cli.json("run", *BRIEF, "Hi")["logprobs"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('"""one\r\r/two\\\rthree"""', "one\n\n/two\\\nthree"),
        ('"""/exit"""', "/exit"),
        ('"""Docs""" is what?', '"""Docs""" is what?'),
        ("/etc/hosts is what?", "/etc/hosts is what?"),
        ("//help", "/help"),
    ],
)
def test_quotes_and_slashes_in_a_message(chat, cli, keys, message):
    assert chat(*ECHO).ask(keys)["logprobs"] == cli.json("run", *ECHO, message)["logprobs"]


def test_a_wrong_command_never_reaches_the_model(chat):
    opened = chat(*BRIEF)
    for command, cause in {
        "/sytem Hi": "did you mean /system?",
        "/frobnicate": "/help lists them",
        "/set temprature 1": "did you mean temperature?",
        "/set temperature hot": "temperature: ",
        "/set top_p 7": "top-p: it must",
        "/think hard": "takes on, off",
        "/undo": "no message yet",
        "/clear all": "takes nothing",
        "/save": "a file's name",
    }.items():
        shown = opened.type(command + "\r")
        assert re.search(f"error: .*{re.escape(cause)}", shown)
        assert '"text"' not in shown
    assert re.search("/retry.*/undo.*/save", opened.type("/help\r"), re.S)


def test_settings_apply_and_a_retry_replaces_the_reply(chat):
    opened = chat(*BRIEF)
    first = opened.ask("Hi")
    opened.type("/set parameter num_predict 5\r")
    assert re.search(r"max-tokens +5", opened.type("/set\r"))
    again = opened.ask("/retry")
    assert (again["text"], prompt_size(again)) == ("aaaaa", prompt_size(first))
    opened.type("/set max_tokens default\r")
    assert opened.ask("More")["text"] == "aa"


def test_thinking_is_switched(chat, assets):
    opened = chat(assets / "practice-model/model", "--json", "--temperature", "0")
    assert "cannot think" not in opened.type("/think\r")
    assert "Peru" in opened.ask("What is the capital of Peru?")["reasoning"]
    opened.type("/set nothink\r")
    assert opened.ask("/retry")["reasoning"] == ""


def test_a_saved_chat_goes_on_in_another_process(chat, tmp_path):
    options = ["random:tiny-vision", *BRIEF[1:]]
    (tmp_path / "picture.png").write_bytes(encode(noise(64, 64), "PNG"))
    (tmp_path / "taken").write_text('{\n "é": }')
    first = chat(*options, "--system", "Be brief.")
    first.type("/set max-tokens 3\r")
    first.type("/image ~/picture.png\r")
    first.ask("Hi")
    (tmp_path / "picture.png").unlink()
    assert "is not this chat's" in first.type("/save ~/taken\r")
    for _ in range(2):
        assert "saved in" in first.type("/save ~/chat.json\r")
    file = tmp_path / "chat.json"
    assert file.stat().st_mode & 0o777 == 0o600

    second = chat(*options)
    assert "line 2, column 7" in second.type("/load ~/taken\r")
    assert "loaded 3 messages" in second.type("/load ~/chat.json\r")
    assert second.ask("More")["logprobs"] == first.ask("More")["logprobs"]
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 2}))
    assert "upgrade Weir" in second.type("/load ~/chat.json\r")


def test_a_full_context_offers_a_way_on(chat):
    opened = chat(*BRIEF, "--context", "256")
    for letter in "xy":
        opened.ask(letter * 60)
    assert "/drop forgets" in opened.type("z" * 100 + "\r")
    assert "forgot the first 1 of your 2" in opened.type("/drop\r")
    assert opened.ask("/retry")["text"] == "aa"


def test_rm_asks_first(terminal, cli, hub):
    snapshot = hub.publish(REPO, MODEL)
    cli("pull", "--force", REPO)
    for answer, stays in [("", True), ("y", False)]:
        child = terminal("rm", REPO).child
        child.expect(r"Delete owner/model \(293.9 KiB\)\?")
        child.sendline(answer)
        child.read()
        assert snapshot.exists() == stays


def test_a_batch_shows_the_time_left(terminal, tmp_path):
    (tmp_path / "rows.txt").write_text("row\n" * 100_000)
    options = ["--out", tmp_path / "out.jsonl", "--max-tokens", "200", "--ignore-eos"]
    terminal("batch", TINY, tmp_path / "rows.txt", *options).child.expect(
        r"% \[.*\] [\d:]+ left, rows"
    )
