"""`weir batch`: its results, its input files, and going on after an interruption."""

import csv
import io
import json
import os
import re
import signal

import pytest

from serving import Server, eventually

TINY = "random:tiny"  # Byte n is token n.
BRIEF = ["--max-tokens", "6", "--seed", "3", "--ignore-eos", "--threads", "1"]
CAPITAL = ["--prompt", "Capital of {country}?"]
QUESTIONS = {
    "team": {"type": "choice", "instructions": "Who?", "criteria": {"us": None, "them": None}},
    "late": {"type": "noul", "instructions": "Is it late?"},
}


@pytest.fixture
def batch(cli, tmp_path):
    """batch(name, contents, options) gives the lines of a new results file."""

    def run(name, contents, *options, model=TINY, **more):
        rows, out = tmp_path / name, tmp_path / "out.jsonl"
        rows.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        out.unlink(missing_ok=True)
        cli("batch", model, rows, "--out", out, *options, **more)
        return (
            [json.loads(line) for line in out.read_bytes().splitlines()] if out.exists() else None
        )

    return run


def field(results, name):
    return [result.get(name) for result in results]


def test_each_row_equals_its_lone_run_and_the_prompts_start_is_read_once(batch, cli):
    lines = [f"{'word ' * (i % 7)}{i} {{line}}" for i in range(40)]
    system = ["--system", "You answer with care. " * 10]
    results = batch("rows.txt", "\n".join(lines), "--prompt", "Say {line}.", *system, *BRIEF)
    assert int(re.search(r"\((\d+) reused", cli.log)[1]) >= 39 * len(system[1])
    assert field(results, "row") == list(range(1, 41))
    assert field(results, "input") == lines
    assert set(field(results, "finish_reason")) == {"length"}
    for i in (0, 17, 39):
        alone = cli.json("run", TINY, f"Say {lines[i]}.", *system, *BRIEF)
        assert results[i]["output"] == alone["text"]


def test_decisions_equal_those_of_weir_decide(batch, cli, tmp_path):
    (tmp_path / "questions.json").write_text(json.dumps(QUESTIONS))
    states = [{"text": f"Ticket {i}", "plan": "gold" * i} for i in range(20)]
    rows = "".join(json.dumps(state) + "\n" for state in states)
    results = batch("rows.jsonl", rows, "--questions", tmp_path / "questions.json")
    for i in (0, 19):
        request = json.dumps({"state": states[i], "questions": QUESTIONS}).encode()
        assert (
            results[i]["output"] == json.loads(cli("decide", TINY, "-", input=request))["answers"]
        )

    for several in (request + b"\n" + request, b"[" + request + b"]"):
        assert "weir batch" in cli.error(2, "decide", TINY, "-", input=several)


def test_vectors_equal_the_servers(batch, weir):
    model, texts = "random:tiny-embedder", ["one", "two words", "and a third"]
    results = batch("rows.txt", "\n".join(texts), "--embed", "--dimensions", "8", model=model)
    with Server(weir, model) as server:
        data = server.post("/v1/embeddings", {"input": texts, "dimensions": 8}).json["data"]
    assert field(results, "output") == field(data, "embedding")


def test_a_trained_model_extracts_json(batch, assets, tmp_path):
    kinds = {"name": {"type": "string"}, "animal": {"type": "string"}, "age": {"type": "integer"}}
    (tmp_path / "schema.json").write_text(json.dumps({"type": "object", "properties": kinds}))
    options = ["--prompt", "{name} is a fox aged {age}. Write that as JSON.", "--temperature", "0"]
    options += ["--schema", tmp_path / "schema.json", "--stock-template", "all"]
    model = assets / "practice-model/model"
    (result,) = batch("rows.csv", "name,age\nAda,3\n", *options, model=model)
    assert result["output"] == {"name": "Ada", "animal": "fox", "age": 3}
    (result,) = batch(
        "rows.csv", "name,age\nAda,3\n", *options, "--max-tokens=3", model=model, status=1
    )
    assert "unfinished" in result["error"]


def test_a_rows_failure_is_its_own(batch, cli):
    rows = [
        '{"country": "Peru"}',
        '{"country": ',
        '{"land": "Chad"}',
        json.dumps({"country": "x" * 300}),
    ]
    rows.append('{"Country": "Peru"}')
    results = batch("rows.jsonl", "\n".join(rows), *CAPITAL, *BRIEF, "--context", "128", status=1)
    assert "3 of 5 rows failed" in cli.log
    assert results[0]["output"] == results[4]["output"]
    for result, cause in zip(results[1:4], ["not valid JSON", "no 'country'", "128"], strict=True):
        assert cause in result["error"]
        assert "output" not in result


TABLE = [["country", "note"], ["Côte d'Ivoire", 'a, b; "c"'], ["Peru", "two\nlines"], ["Chad", ""]]


def saved(table=TABLE, before="", **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(table)
    return before + file.getvalue()


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.csv", saved()),
        ("a.csv", saved().rstrip()),
        ("A.CSV", saved(delimiter=";", lineterminator="\r\n").encode("utf-8-sig")),
        ("a.csv", saved(delimiter="\t", quoting=csv.QUOTE_ALL)),
        ("a.txt", saved(delimiter="\t", lineterminator="\r\n").encode("utf-16")),
        ("a.tsv", saved(delimiter="\t").replace("\n", "\r")),
        ("a.csv", saved([[], TABLE[0], ["", ""], *TABLE[1:], [], ["", ""]])),
        ("a.csv", saved(before="Our markets, by country\n\n", delimiter=";")),
        ("a.csv", saved([["Country", ""], ["", ""], *TABLE])),
        ("a.csv", saved(before="sep=;\n", delimiter=";")),
        ("a.csv", saved([[" COUNTRY ", "Note"], *TABLE[1:]])),
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(batch, name, contents):
    results = batch(name, contents, *CAPITAL, *BRIEF)
    assert [list(cells.values()) for cells in field(results, "input")] == TABLE[1:]


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.csv", saved().encode("cp1252"), "line 2, is not UTF-8"),
        ("a.csv", saved().encode("utf-16-le"), "UTF-16 with no byte-order mark"),
        ("a.csv", "land,note\nPeru,\n", "no column 'country'.* 'land', 'note'"),
        ("a.csv", "country,country\nPeru,Chad\n", "two columns called 'country'"),
        ("a.csv", 'country,note\nPeru,"open\nChad,\n', "a quote in record 2"),
        ("a.xlsx", b"PK\x03\x04\x14\x00", "save it as CSV"),
        ("a.json", '[\n{"country": "Peru"}\n]', "not JSON Lines"),
    ],
)
def test_an_unsound_file_is_refused_before_any_row(batch, cli, name, contents, cause):
    assert batch(name, contents, *CAPITAL, status=2) is None
    assert re.search(cause, cli.log)


def test_a_row_that_is_wider_than_the_header_fails_and_one_column_needs_no_quotes(batch):
    results = batch("a.csv", 'country,n\nKorea, South,1\n5" disk,2\n', *CAPITAL, *BRIEF, status=1)
    assert "3 cells" in results[0]["error"]
    assert results[1]["input"] == {"country": '5" disk', "n": "2"}
    results = batch("a.csv", "country\n,\nKorea, South\n", *CAPITAL, *BRIEF)
    assert field(results, "input") == [{"country": "Korea, South"}]


def test_in_csv_a_formula_stays_text(cli, tmp_path):
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "-5", 'a "b",\nc']
    (tmp_path / "in.csv").write_text(saved([["=x", "output"], *([cell, "o"] for cell in cells)]))
    equals = ["--logit-bias", f"{ord('=')}=99", "--prompt", "{=x}"]
    cli("batch", TINY, tmp_path / "in.csv", "--out", tmp_path / "out.csv", *equals, *BRIEF)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["row", "'=x", "input output", "output", "error"]
    assert [row[1] for row in rows] == ["'=1+1", "'+A1", "'-2+3", "'@SUM(A1)", "-5", cells[-1]]
    assert {row[3] for row in rows} == {"'======"}


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_the_same_command_goes_on_after_a_kill_or_from_any_cut(cli, tmp_path, name):
    rows, out = tmp_path / "rows.csv", tmp_path / name
    rows.write_text(saved([["country"], *([f'land "{i}"\nof {i}'] for i in range(1500))]))
    command = ["batch", TINY, rows, *CAPITAL, *BRIEF, "--out"]
    cli(*command, tmp_path / f"whole-{name}")
    whole = (tmp_path / f"whole-{name}").read_bytes()
    with cli.start(*command, out) as process:
        eventually(lambda: out.exists() and out.stat().st_size > 2000)
        process.send_signal(signal.SIGSTOP)
        assert "another `weir batch`" in cli.error(2, *command, out)
        process.kill()
    assert out.stat().st_size < len(whole)
    cli(*command, out)
    assert out.read_bytes() == whole
    for cut in [*range(1, 100, 7), len(whole) - 2]:
        os.truncate(out, len(whole) - cut)
        cli(*command, out)
        assert out.read_bytes() == whole
    cli(*command, out)
    assert "has 1500 of the 1500 rows" in cli.log
    assert not cli.ready


def test_another_jobs_file_is_never_continued_nor_overwritten(cli, tmp_path):
    rows, other, out = (tmp_path / name for name in ("rows.csv", "other.csv", "out.jsonl"))
    rows.write_text(saved())
    other.write_text(saved().replace("Chad", "Mali"))
    cli("batch", TINY, rows, *CAPITAL, *BRIEF, "--out", out)
    begun = out.read_bytes().splitlines(keepends=True)[0]
    out.write_bytes(begun)
    for part, arguments in {
        "input": [TINY, other, *CAPITAL],
        "prompt": [TINY, rows, "--prompt", "Size of {country}?"],
        "set of options": [TINY, rows, *CAPITAL, "--system", "Hi"],
        "model": ["random:tiny-moe", rows, *CAPITAL],
        "precision": [TINY, rows, *CAPITAL, "--quant", "q4"],
    }.items():
        assert f"another {part}" in cli.error(2, "batch", *arguments, *BRIEF, "--out", out)
    assert out.read_bytes() == begun
    assert "exists" in cli.error(2, "batch", TINY, rows, *CAPITAL, "--out", rows)
    assert rows.read_text() == saved()
    out.write_bytes(begun * 2)
    assert "changed, at row 2" in cli.error(2, "batch", TINY, rows, *CAPITAL, *BRIEF, "--out", out)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "has 2 columns"),
        (["--prompt", "Hello"], "the same for every row"),
        ([*CAPITAL, "--embed", "--seed", "1"], "--seed is for replies"),
        ([*CAPITAL, "--dimensions", "4"], "goes with --embed"),
    ],
)
def test_a_wrong_call_writes_nothing(batch, cli, options, cause):
    assert batch("a.csv", saved(), *options, status=2) is None
    assert cause in cli.log
