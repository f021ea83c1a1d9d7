"""Files and paths as people, editors and other systems write them.

Each gives what the clean one gives, or a message that names the cause.
"""

import json
import re
import shutil

import pytest

from formats import gguf_tensors, make_model, stored_tensors, write_folder, write_gguf
from pictures import encode, noise
from test_vision import write_mmproj, write_seeing

TINY = "random:tiny"
TEMPLATE = "{% for m in messages %}\n«{{ m.role }}»\n{{ m.content }}\n{% endfor %}\n"
SAMPLING = {"temperature": 0.5, "top_k": 3, "eos_token_id": [256]}
BRIEF = ["--threads=1", "--max-tokens=4", "--seed=1", "--logprobs"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    model = make_model("qwen3", hidden_size=64, intermediate_size=64)
    folder = write_folder(tmp_path_factory.mktemp("clean"), model, stored_tensors(model))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    (folder / "generation_config.json").write_text(json.dumps(SAMPLING, indent=1))
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<|endoftext|>"}')
    return folder


@pytest.fixture
def copy(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "my modèle")


def reply(cli, model, *options):
    answer = cli.json("run", model, "Hi", *BRIEF, *options)
    return answer["tokens"], answer["logprobs"]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_models_files_may_be_saved_on_windows(cli, clean, copy):
    for path in [*copy.glob("*.json"), *copy.glob("*.jinja")]:
        path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert reply(cli, f"{copy}/") == reply(cli, clean)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["chat_template.jinja", "tokenizer_config.json"])
def test_a_models_file_that_is_not_utf8_is_refused(cli, copy, name, encoding):
    (copy / name).write_text('{"eos_token": "«end»"}', encoding)
    assert re.search(f"{name}' is not UTF-8 .* save it as UTF-8", cli.error(1, "run", copy, "Hi"))


def test_a_whole_number_may_have_a_point_and_a_null_is_nothing(cli, clean, copy):
    for name in "config.json", "generation_config.json":
        (copy / name).write_text(json.dumps(json.loads((copy / name).read_text(), parse_int=float)))
    edit(copy / "config.json", text_config=None, quantization_config=None, rope_scaling=None)
    edit(copy / "generation_config.json", do_sample=None, top_p=None, bos_token_id=None)
    edit(copy / "tokenizer_config.json", chat_template=None, bos_token=None)
    assert reply(cli, copy) == reply(cli, clean)


def test_a_slip_in_json_is_located(cli, copy):
    (copy / "generation_config.json").write_text('{\r\n "top_k": 3,\r\n}\r\n')
    words = r"'generation_config.json' is not valid JSON at line 3, column 1: unexpected '}'"
    assert words in cli.error(1, "run", copy, "Hi")


@pytest.mark.parametrize(("name", "value"), [("repetition_penalty", 0), ("top_p", 95)])
def test_a_default_that_is_out_of_range_is_left_out_with_a_notice(cli, clean, copy, name, value):
    edit(copy / "generation_config.json", **{name: value})
    assert reply(cli, clean) == reply(cli, copy)
    assert re.search(f"is not used: {name} must be .*, not {value}", cli.log)


@pytest.mark.parametrize("name", ["config.json", "generation_config.json", "chat_template.jinja"])
def test_a_broken_link_is_not_taken_for_a_missing_file(cli, copy, name):
    (copy / name).unlink()
    (copy / name).symlink_to("../../blobs/1")
    assert f"{name}' is a link to '../../blobs/1'" in cli.error(1, "run", copy, "Hi")


def test_a_gguf_is_found_among_other_files_and_finds_its_tower(cli, tmp_path):
    folder = tmp_path / "Q8_0"
    folder.mkdir()
    model = make_model("qwen35")
    write_gguf(folder / "m-Q8_0.gguf", "qwen35", model, gguf_tensors("qwen35", model))
    write_mmproj(tmp_path / "mmproj.gguf", write_seeing(tmp_path / "seeing"))
    for name in "._m-Q8_0.gguf", "m.imatrix.gguf":
        (folder / name).write_text("other")
    for path in ".", f"{folder}/", "./m-Q8_0.gguf":
        assert "at the first image" in cli("inspect", path, cwd=folder)
    assert "at the first image" not in cli("inspect", folder, "--mmproj=none")


def test_a_tilde_is_the_home_folder_after_an_equals_sign(cli, copy, tmp_path):
    cli.environment["HOME"] = str(tmp_path)
    (tmp_path / "ré sumé.png").write_bytes(encode(noise(64, 64)))
    (tmp_path / "schema").write_text('{"const": 1}')
    reply(cli, "random:tiny-vision", "--image=~/ré sumé.png")
    cli("run", "~/my modèle", "Hi", "--schema=~/schema", "--cache-dir=~/a cache/", cwd=copy)
    assert (tmp_path / "a cache/pages").is_dir() and not (copy / "~").exists()


def test_an_empty_path_is_refused(cli):
    assert "--cache-dir: it is empty" in cli.error(2, "run", TINY, "Hi", "--cache-dir=")
    assert "OUT: it is empty" in cli.error(2, "quantize", TINY, "")


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ('{"type": "boolean",}', "not valid JSON at line 1, column 20: unexpected '}'"),
        ('{"name": "a", "schema": {"type": "boolean"}}', "give the value of 'schema'"),
        ('{"maximum": 1e999}', "too large a number"),
    ],
)
def test_a_fault_in_a_schemas_file_is_named(cli, tmp_path, schema, words):
    (tmp_path / "schema").write_text(schema, "utf-16")
    assert words in cli.error(2, "run", TINY, "Hi", "--schema", tmp_path / "schema")


def test_tasks_may_come_from_pandas_on_a_mac(cli, tmp_path):
    def figures(expected):
        question = {"type": "score", "instructions": "How bad?", "criteria": ["fine", "bad"]}
        task = {"state": "Closed", "question": question, "expected": expected}
        (tmp_path / "tasks.jsonl").write_text(json.dumps(task))
        return cli.json("eval", TINY, tmp_path, "--threads=1")

    (tmp_path / "._tasks.jsonl").write_bytes(b"\0\5\x16\7")
    assert figures(1.0) == figures(1) != figures(0)
