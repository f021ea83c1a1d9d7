"""The schema matcher against jsonschema, Pydantic and an ECMA regular-expression engine."""

import collections
import datetime
import decimal
import enum
import ipaddress
import itertools
import json
import random
import subprocess
import uuid
from fractions import Fraction
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest
import regress


class Matcher:
    def __init__(self, process):
        self.process = process

    def ask(self, command, argument):
        print(command, argument, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, "the probe has died"
        return answer.rstrip("\n")

    def compile(self, schema, mode="schema"):
        return self.ask(mode, json.dumps(schema).encode().hex())

    def admits_text(self, text):
        return {"yes": True, "no": False}[self.ask("match", text.encode().hex())]

    def admits(self, value, **style):
        return self.admits_text(json.dumps(value, **style))

    def walks(self, count, must_finish=True):
        answers = [self.ask("walk", seed) for seed in range(count)]
        assert "dead end" not in answers
        texts = [bytes.fromhex(answer).decode() for answer in answers if answer != "unfinished"]
        assert len(texts) >= count / 2 or not must_finish
        return texts


@pytest.fixture
def matcher(probe):
    pipe = subprocess.PIPE
    with subprocess.Popen([probe("grammar")], stdin=pipe, stdout=pipe, text=True) as process:
        yield Matcher(process)


def ecma_pattern(_validator, pattern, instance, _schema):
    if isinstance(instance, str) and not regress.Regex(pattern, "u").find(instance):
        yield jsonschema.ValidationError(f"{instance!r} does not match {pattern}")


def exact_multiple(_validator, step, instance, _schema):
    is_number = isinstance(instance, int | float) and not isinstance(instance, bool)
    if is_number and Fraction(str(instance)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{instance} is not a multiple of {step}")


# As it comes, jsonschema has Python's patterns, and finds 0.07 to be no multiple of 0.01.
Oracle = jsonschema.validators.extend(
    jsonschema.Draft202012Validator, {"pattern": ecma_pattern, "multipleOf": exact_multiple}
)


def check_walks(matcher, schema, count, **options):
    oracle = Oracle(schema, **options)
    # An array cannot close without its wanted item, which chance may never write.
    for text in matcher.walks(count, must_finish='"contains"' not in json.dumps(schema)):
        assert oracle.is_valid(json.loads(text)), (schema, text)


def python_can_match(schema):
    return "\\\\p{" not in json.dumps(schema) or "patternProperties" not in schema


def test_the_json_schema_suite(matcher, assets):
    """Run with -s to see the counts that docs/performance.md gives."""
    counts = collections.Counter()
    for file in sorted((assets / "json-schema-suite").glob("*.json")):
        for case in json.loads(file.read_text()):
            schema, tests = case["schema"], case["tests"]
            lenient = matcher.compile(schema, "lenient")
            assert lenient in {"ok", "the schema allows no value"}, schema
            answer = matcher.compile(schema)
            if answer == "the schema allows no value":
                assert not any(test["valid"] for test in tests), schema
                counts["schemas refused as unsatisfiable"] += 1
                continue
            if answer != "ok":
                assert answer.startswith("the schema cannot be enforced at '#"), schema
                counts["schemas refused"] += 1
                continue
            counts["schemas accepted"] += 1
            counts["valid instances"] += sum(test["valid"] for test in tests)
            counts["invalid instances"] += sum(not test["valid"] for test in tests)
            for mode in ("schema", "unordered"):
                assert matcher.compile(schema, mode) == "ok"
                for test in tests:
                    admitted = matcher.admits(test["data"], ensure_ascii=False)
                    if "uniqueItems" not in str(schema):  # A set's items have one spelling.
                        assert admitted == matcher.admits(test["data"], indent=2)
                    assert test["valid"] or not admitted, (schema, test)
                    counts[f"valid instances admitted ({mode})"] += admitted
                if python_can_match(schema):
                    check_walks(matcher, schema, 20)
    print(json.dumps(counts, indent=2))
    assert counts["schemas refused"] < 80
    assert counts["valid instances admitted (unordered)"] >= 400


@pytest.mark.parametrize(
    ("items", "first", "other", "same"),
    [
        ({"type": "string"}, '"a"', '"ab"', r'"\u0061"'),
        ({"type": "number"}, "1", "1.5", "1.0"),
        ({"properties": {"a": {}, "b": {}}}, '{"a": 1, "b": 2}', '{"a": 1}', '{"b": 2, "a": 1}'),
    ],
)
def test_a_set_holds_no_value_twice_however_it_is_spelt(matcher, items, first, other, same):
    assert matcher.compile({"items": items, "uniqueItems": True}, "unordered") == "ok"
    assert matcher.admits_text(f"[{first}, {other}]")
    for again in first, same:
        assert not matcher.admits_text(f"[{first}, {other}, {again}]")


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "number", "nullable": True}, None),
        ({"format": "date-time", "pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\dZ$"}, "2031-04-05T06:17Z"),
        ({"pattern": r"^(?=.{1,253}\.?$)[a-z]{1,63}(\.[a-z]{1,63})*\.?$"}, "den.example"),
        ({"pattern": r"^(\p{Extended_Pictographic}|\p{Emoji_Component})+$"}, "🦊"),
    ],
)
def test_schemas_as_zod_writes_them(matcher, schema, value):
    assert matcher.compile({"type": "string"} | schema) == "ok"
    assert matcher.admits(value, ensure_ascii=False)
    assert not matcher.admits("a." * 127 + "a")


class Colour(enum.Enum):
    RED = "red"
    GREEN = "grün"


class Cat(pydantic.BaseModel):
    friend: "Pet | None" = None
    kind: Literal["cat"] = "cat"
    lives: Annotated[int, pydantic.Field(ge=1, le=9)]


class Dog(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")
    friend: "Pet | None" = None
    kind: Literal["dog", "hound"] = "dog"
    weight: Annotated[float, pydantic.Field(gt=0, lt=120.5)]


Pet = Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]


class Tree(pydantic.BaseModel):
    label: Annotated[str, pydantic.Field(min_length=2, max_length=6, pattern="^[a-zé]+$")]
    children: Annotated[list["Tree"], pydantic.Field(max_length=2)] = []


class Record(pydantic.BaseModel):
    colour: Colour
    pair: tuple[bool, Annotated[int, pydantic.Field(multiple_of=7)]]
    scores: dict[Colour, float]
    anything: Any = None


@pytest.mark.parametrize(
    ("annotation", "example"),
    [
        (Pet, Dog(friend=Cat(lives=9), weight=0.25)),
        (Tree, Tree(label="café", children=[Tree(label="ab")])),
        (Record, Record(colour="grün", pair=(True, -14), scores={"red": 1e-7}, anything=[{"": 1}])),
        (Annotated[decimal.Decimal, pydantic.Field(max_digits=5, decimal_places=2)], 1),
        (set[Colour], {Colour.GREEN}),
        (
            Annotated[
                set[Annotated[str, pydantic.Field(max_length=1)]], pydantic.Field(max_length=4)
            ],
            {"a"},
        ),
        (datetime.date, datetime.date(2024, 2, 29)),
        (datetime.time, datetime.time(23, 59, 1, 5, datetime.UTC)),
        (datetime.datetime, datetime.datetime(2000, 2, 29, 1, 2, tzinfo=datetime.UTC)),
        (datetime.timedelta, datetime.timedelta(days=3, hours=4)),
        (pydantic.UUID4, uuid.UUID("9b2c1f0e-7a51-4c3d-8e6f-0123456789ab")),
        (ipaddress.IPv4Address, "192.0.2.255"),
        (ipaddress.IPv6Address, "2001:db8::8a2e:370"),
    ],
)
def test_pydantic_reads_all_that_is_written_and_what_it_writes_is_admitted(
    matcher, annotation, example
):
    adapter = pydantic.TypeAdapter(annotation)
    assert matcher.compile(adapter.json_schema()) == "ok"
    assert matcher.admits_text(adapter.dump_json(adapter.validate_python(example)).decode())
    check_walks(matcher, adapter.json_schema(), 100)
    if "Decimal" not in str(annotation):  # Its schema does not state all of its limits.
        for text in matcher.walks(100):
            adapter.validate_json(text)


@pytest.mark.parametrize(
    ("name", "example"),
    [
        ("email", "ada.l+x@mail.example.org"),
        ("hostname", "a-1.example.org"),
        ("uri", "https://example.org:8080/a%20b/?q=1&r=/#top"),
        ("uri-reference", "../a/b?c"),
        ("json-pointer", "/a~1b/0"),
        ("relative-json-pointer", "1/a"),
        ("date-time", "1999-12-31T23:59:59.5+05:30"),
        ("uuid", "00000000-0000-0000-0000-000000000000"),
    ],
)
def test_formats(matcher, name, example):
    schema = {"type": "string", "format": name, "maxLength": 60}
    checker = jsonschema.Draft202012Validator.FORMAT_CHECKER
    assert name in checker.checkers
    assert matcher.compile(schema) == "ok"
    assert matcher.admits(example)
    check_walks(matcher, schema, 200, format_checker=checker)


def random_pattern(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", ".", "[^a]", "[a-é]", r"\w", r"\S", r"\u{1F600}", r"\p{Ll}"])
    x, y = random_pattern(rng, depth - 1), random_pattern(rng, rng.randrange(depth))
    repeat = rng.choice(["*", "+?", "?", "{2}", "{0,2}", "{2,}"])
    forms = [x + y, f"(?:{x}|{y})", f"({x}){repeat}", f"(?={x}){y}", f"{y}(?!{x})"]
    return rng.choice([*forms, *forms[:3], f"^{x}", f"{x}$", f"^{x}$"])


def test_random_patterns_match_exactly_what_an_ecma_engine_does(matcher):
    rng = random.Random(1)
    texts = ["".join(t) for n in range(4) for t in itertools.product("abé\n😀", repeat=n)]
    for _ in range(150):
        pattern = random_pattern(rng, 4)
        regex = regress.Regex(pattern, "u")
        schema = {"type": ["string", "null"], "pattern": pattern, "minLength": rng.randrange(3)}
        assert matcher.compile(schema) == "ok", pattern
        for text in texts:
            expected = len(text) >= schema["minLength"] and regex.find(text) is not None
            assert matcher.admits(text, ensure_ascii=rng.random() < 0.5) == expected, (schema, text)


def test_numbers_are_admitted_exactly_within_their_bounds(matcher):
    rng = random.Random(2)
    edges = [0, 1, -1, 9, 10, 99, 100, -100, 0.5, -0.05, 1.25, 10.01, 2**53 - 1, -(2**63)]
    near = {round(edge + step, 3) for edge in edges for step in (0, 1, -1, 0.001, -0.001, 0.25)}
    near = {int(n) if n == int(n) else n for n in near if abs(n) < 1e6 or isinstance(n, int)}
    for _ in range(150):
        schema = {"type": [rng.choice(["integer", "number"]), "null"]}
        for keyword in rng.sample(
            ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], 2
        ):
            schema[keyword] = rng.choice(edges[:-2] if "number" in schema["type"] else edges)
        if rng.random() < 0.3:
            schema["multipleOf"] = rng.choice([3, 0.25, 0.01, 1.5])
        assert matcher.compile(schema) == "ok", schema
        oracle = Oracle(schema)
        for number in near:
            if "multipleOf" not in schema or abs(number) < 1e6:
                assert matcher.admits(number) == oracle.is_valid(number), (schema, number)
        check_walks(matcher, schema, 20)


def random_schema(rng, depth):
    def sub():
        return random_schema(rng, depth - 1)

    def some():
        return [sub() for _ in range(rng.randint(1, 3))]

    def child():
        return {"$ref": "#"} if rng.random() < 0.15 else sub()

    types = ["null", "boolean", "integer", "number", "string", "array", "object"]
    extents = [end + what for end in ("min", "max") for what in ("Length", "Items", "Properties")]
    leaves = {
        "type": lambda: rng.sample(types, rng.randint(1, 2)),
        "enum": lambda: rng.sample([None, True, 0, 1.5, "a", "", [1], {"a": "a"}], 3),
        "required": lambda: rng.sample("abc", rng.randint(1, 2)),
        "pattern": lambda: rng.choice(["^a", "^(ab)*$", "^[bc]$"]),
        "dependentRequired": lambda: {"a": ["b"]},
        "uniqueItems": lambda: True,
        **dict.fromkeys(
            ["minimum", "exclusiveMaximum", *extents],
            lambda: rng.randrange(4),
        ),
    }
    branches = {
        "properties": lambda: {name: child() for name in rng.sample("abc", 2)},
        "patternProperties": lambda: {"^[ab]": child()},
        **dict.fromkeys(["items", "additionalProperties"], child),
        **dict.fromkeys(["contains", "unevaluatedItems", "unevaluatedProperties"], sub),
        **dict.fromkeys(["not", "if", "then", "else", "propertyNames"], sub),
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], some),
    }
    if rng.random() < 0.1:
        return rng.random() < 0.5
    chosen = rng.sample(sorted(leaves), rng.randint(0, 2))
    chosen += rng.sample(sorted(branches), rng.randint(1, 2)) if depth > 0 else []
    schema = {keyword: (leaves | branches)[keyword]() for keyword in chosen}
    return {"type": rng.choice(["object", "array", types])} | schema if depth == 2 else schema


@pytest.mark.parametrize(
    ("wanted", "item"),
    [
        ({"required": ["b"], "oneOf": [{"required": ["a"]}, {}]}, {"b": 1}),
        ({"type": "array", "minItems": 3, "prefixItems": [{"maxItems": 1}]}, [1, 1, 1]),
    ],
)
def test_an_array_closes_once_it_has_an_unlikely_item(matcher, wanted, item):
    assert matcher.compile({"type": "array", "contains": wanted}) == "ok"
    assert matcher.admits(["a", item]) and not matcher.admits(["a"])


@pytest.mark.parametrize("count", [400, pytest.param(8000, marks=pytest.mark.full)])
def test_random_schemas_give_only_valid_values(matcher, count):
    rng = random.Random(count)
    accepted = 0
    for _ in range(count):
        schema = random_schema(rng, 2)
        if matcher.compile(schema, rng.choice(["schema", "unordered"])) == "ok":
            accepted += 1
            check_walks(matcher, schema, 16)
    assert accepted > count / 2
