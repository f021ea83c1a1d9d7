"""The Jinja interpreter and whole prompts against transformers."""

import itertools
import json
import random

import pytest
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import _compile_jinja_template

from text_probe import ProbeError, TextProbe, train

VARIABLES = {
    "s": " \u2003Héllo, wörld-wide (ß)\x1c\n",
    "lines": "a\r\nb\n\nc\u2028d\n",
    "odd": 'it\'s "q" \\ \t\x00\x7f\xa0\u200b é 👋 </>&',
    "xs": [3, 1, 2, 1],
    "d": {"b": 1, "A": [True, None, 2.5], "items": {}, "é": []},
    "big": {f"k{i}": i for i in range(40)},
    "people": [
        {"n": "bo", "age": 7, "pet": {"n": "x"}},
        {"n": "Al", "age": 9},
        {"n": "al", "age": 7},
    ],
    "reals": [1.0, -0.0, 0.1, 1e-4, 1e-5, 1e15, 1e16, 123456789.125, 1.5e300, 5e-324],
    "long": [2**63 - 1, 2**63, 2**64 - 1, -(2**70)],
}

EXPRESSIONS = r"""
xs ;; d ;; reals ;; long ;; [odd, "it's", s] ;; (1,) ;; () ;; 1, 2 ;; nope ;; [nope] ;; none ~ True
'a' "b" ;; '\u00e9\x41\101\n\'' ;; 1_000 ;; 1e3 ;; {'a': {'b': 1}} ;; [1, 2,] ;; '}}'
1 + 2 * 3 - 4 ;; 7 // -2 ;; -7 % 3 ;; 7 / 2 ;; 4 / 2 ;; 2 ** 10 ;; 2 ** -1 ;; -2 ** 2 ;; 2 ** 3 ** 2
7.5 // 2 ;; -7.5 % 2 ;; true + 1 ;; 'ab' * 2 ;; 2 * [1] ;; 'a' * -1 ;; xs + [5] ;; 1 ~ 2 * 3 ;; +1
1 < 2 < 2 ;; 1 == 1.0 ;; 'a' < 'b' ;; [1, 2] <= [1, 2] ;; [1] == (1,) ;; d == d.copy() ;; nope == no
'é' in s ;; '' in '' ;; 2 not in xs ;; 'b' in d ;; 1 in nope ;; not 1 in xs ;; 0 or '' ;; 1 and 'x'
1 if xs ;; 1 if nope ;; 1 if not xs else 2 if d else 3 ;; -xs[0] | abs ;; big.k3 + big['k39']
xs[-1] ;; xs[9] ;; xs.0 ;; xs[1:] ;; xs[::-1] ;; xs[-9:9:2] ;; xs[3:0:-2] ;; xs[:none] ;; xs[2:1]
s[3] ;; s[2:6] ;; s[::-1] ;; s[-3:] ;; ''[::-1] ;; s[99] ;; none.x ;; d.nope ;; d['items'] ;; s.nope
d.items is mapping ;; d.items() | list ;; d.keys() | list ;; d.values() | list ;; d.get('z')
d.get('z', 1) ;; d.get('b') ;; dict(d, z=1) ;; dict([(1, 2)]) ;; xs.count(1) ;; xs.index(2)
range(3) | list ;; range(5, 0, -2) | list ;; strftime_now('%Y') | length ;; namespace(a=1).a
s.strip() ;; s.lstrip() ;; s.rstrip('\n\x1c)') ;; 'éaé'.strip('é') ;; s.split() ;; s.split(none, 1)
s.rsplit(none, 1) ;; 'a,b,,'.split(',') ;; 'a,b,c'.rsplit(',', 1) ;; 'aaa'.rsplit('aa')
''.split(',') ;; 'a b'.split(maxsplit=0) ;; lines.splitlines() ;; lines.splitlines(true)
s.upper() ;; s.lower() ;; s.title() ;; 'éA'.capitalize() ;; s.startswith((' ', 'x')) ;; s.find('w')
s.startswith('H', 2) ;; s.endswith('x') ;; s.rfind('w') ;; s.find('w', 10) ;; s.find('z')
s.index('ö') ;; s.count('l') ;; s.partition('w') ;; s.rpartition('z') ;; s.replace('l', 'LL', 2)
'aé'.replace('', '-') ;; '-'.join(['a', 'b']) ;; 'ab'.removeprefix('a') ;; 'ab'.removesuffix('b')
'12'.isdigit() ;; ' '.isspace() ;; '{} {{{}}} {k}'.format(1, 'a', k=none) ;; '{1}{0}'.format(1, 2)
'%s %r %d%%' % ('a', 'b', 2.7) ;; '%5.2f %03d' | format(2.675, 7) ;; '%s' % xs
s | trim ;; 'xax' | trim('x') ;; none | trim ;; nope | trim ;; s | length ;; nope | length
s | title ;; s | upper ;; s | capitalize ;; odd | e ;; 12 | replace(1, 3) ;; lines | indent
lines | indent(2, true, true) ;; 'a\nb' | indent('> ', first=true) ;; s | truncate(14, leeway=0)
s | truncate(9, true, '…', 0)
d | string ;; 'a' | safe ;; nope | default('x') ;; '' | d('x', true)
none | default(1) ;; nope | d ;; d | items | list ;; nope | items | list ;; 'aé' | list ;; d | first
xs | last ;; [] | first ;; xs | reverse | list ;; 'aé' | reverse ;; xs | join ;; d | join(', ')
people | join('/', attribute='n') ;; xs | sort ;; people | sort(attribute='n') ;; d | dictsort
people | sort(true, attribute='age') ;; big | dictsort(by='value', reverse=true) | first
xs | unique | list ;; people | unique(attribute='n') | list ;; xs | min ;; xs | sum
people | max(attribute='age') ;; people | sum(attribute='age') ;; xs | map('string') | list
people | map(attribute='pet', default=0) | list ;; people[:1] | map(attribute='pet.n') | list
['a'] | map('replace', 'a', 'b') | list ;; xs | select('odd') | list ;; [0, 1] | select | list
xs | reject('in', [1, 2]) | list ;; people | selectattr('age', '>', 7) | list
people | rejectattr('pet') | list ;; people | selectattr('n', 'equalto', 'al') | first
none | selectattr('a') | list ;; ' 12 ' | int ;; '1.9' | int ;; 'x' | int(5) ;; -2.7 | int
'2.5' | float ;; none | float ;; 2.5 | round ;; 2.675 | round(2) ;; 2.11 | round(1, 'ceil')
d | tojson ;; odd | tojson ;; odd | tojson(ensure_ascii=true) ;; reals | tojson ;; long | tojson
d | tojson(indent=2)
xs | tojson(indent=0) ;; xs | tojson(indent='\t') ;; {1: 2, none: 3} | tojson
d | tojson(separators=(',', ':'), sort_keys=true) ;; 6 is divisibleby 3 ;; 6 is not divisibleby(4)
2 is even ;; 'a' is lower ;; '1' is upper ;; none is sameas none ;; 1 is in xs ;; 1 is ne 2
'İx' | lower ;; '<' + odd | safe ;; odd | safe + '<' + '>' ;; odd | e | e ;; '<' ~ odd | safe
"""

FAILING_EXPRESSIONS = r"""
nope.x ;; nope[0] ;; nope() ;; nope + 'a' ;; 'a' + 1 ;; none + 'a' ;; 1 / 0 ;; 1 % 0 ;; 1 < 'a'
xs.append(1) ;; d.update({}) ;; 1 | length ;; nope | tojson ;; 1 in 'a' ;; 1 in none ;; -'a'
xs[::0]
'a'.split('') ;; 'a' | items | list ;; 1 | nope ;; 1 is nope ;; range(100001) ;; '%s' % ()
'{}'.format() ;; raise_exception('no') ;; 1 + ;; (1 ;; 'a ;; 1 2 ;; a.'b' ;; {1} ;; '\x4' ;; ?
"""

STATEMENTS = [
    "{% for x in xs %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first,"
    " loop.last, loop.length, loop.previtem, loop.nextitem, loop.cycle('a', 'b')] }}{% endfor %}",
    "{% for x in xs if x > 1 %}{{ loop.length }}{{ x }}{% else %}none{% endfor %}",
    "{% for x in nope %}{% else %}none{% endfor %}{% for c in 'aé' %}[{{ c }}]{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}{% for k in d %}{{ k }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{% endfor %}{% set p, q = 1, 2 %}{{ q }}",
    "{% for x in xs %}{% if x == 1 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}"
    "{{ x }}{% endfor %}",
    "{% for x in xs %}{% break %}{% else %}e{% endfor %}",
    "{% for x in xs %}{% for y in xs %}{% break %}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% set n = 0 %}{% for x in xs %}{% set n = n + x %}{{ n }}{% endfor %}{{ n }}{{ x }}",
    "{% if xs %}{% set n = 1 %}{% else %}{% endif %}{{ n }}{% set xs = xs[1:] %}{{ xs }}",
    "{% set ns = namespace({'n': 0}, m=1) %}{% for x in xs %}{% set ns.n = ns.n + x %}{% endfor %}"
    "{{ ns.n }}{{ ns['m'] }}{{ ns.other }}",
    "{% set t | trim | upper %} a{{ 1 }} {% set u = 1 %}{% endset %}[{{ t }}]{{ u }}",
    "{% filter replace('a', 'b') %}a{{ 'a' }}{% endfilter %}",
    "{% with xs = 1, y = xs %}{{ xs }}{{ y }}{% endwith %}{{ xs }}",
    "{% macro f(a, b=a + 1, c=none) %}{{ [a, b, c] }}{% endmacro %}"
    "{{ f(1) }}{{ f(1, c=2) | upper }}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(50) }}",
    "{% macro f() %}{{ g() }}{{ late }}{{ x }}{% endmacro %}{% macro g() %}g{% endmacro %}"
    "{% set late = 1 %}{% for x in xs %}{{ f() }}{% endfor %}",
    "{% macro f(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ f(1, 2, k=3) }}",
    "{% macro f() %}<{{ caller(1) }}>{% endmacro %}{% call(n) f() %}{{ n }}{% endcall %}",
    "{% generation %}a{% set n = 1 %}{% endgeneration %}{{ n }}",
    "a\n  {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "a\r\nb\rc { } }} %} {{ 'x\r\ny' }}\n\n",
]

FAILING_STATEMENTS = [
    "{% if 1 %}",
    "{% endif %}",
    "{% for x in xs %}{% endif %}",
    "{% for x in 1 %}{% endfor %}",
    "{% for a, b in [[1]] %}{% endfor %}",
    "{% break %}",
    "{% set d.x = 1 %}",
    "{% include 'other' %}",
    "{# open",
    "{% raw %} open",
    "{{ 1",
]

TESTS = "defined undefined none string mapping iterable sequence true false boolean number integer"
SUBJECTS = ["nope", "none", "true", "false", "0", "1.5", "long[1]", "''", "xs", "(1,)", "d"]


@pytest.fixture(scope="module")
def text(probe):
    with TextProbe(probe("text")) as running:
        yield running


def outputs(table):
    return [
        "{{ " + part + " }}" for line in table.strip().split("\n") for part in line.split(" ;; ")
    ]


def differences(text, sources):
    def ours(source):
        try:
            return text.ask(template=source, variables=VARIABLES)["text"]
        except ProbeError as error:
            return error

    results = [(s, ours(s), _compile_jinja_template(s).render(VARIABLES)) for s in sources]
    return [result for result in results if result[1] != result[2]]


def test_expressions_and_statements(text):
    names = [*TESTS.split(), "float", "callable"]
    kinds = ["".join(f"{{{{ {subject} is {name} }}}}" for name in names) for subject in SUBJECTS]
    assert differences(text, outputs(EXPRESSIONS) + kinds + STATEMENTS) == []


def test_what_fails_there_fails_here(text):
    for source in outputs(FAILING_EXPRESSIONS) + FAILING_STATEMENTS:
        with pytest.raises(Exception):  # noqa: B017 - Jinja lets any of Python's errors through.
            _compile_jinja_template(source).render(VARIABLES)
        with pytest.raises(ProbeError, match=r"line 1: |refuses this conversation: 'no'"):
            text.ask(template=source, variables=VARIABLES)


def test_white_space_control(text):
    draw = random.Random(3)

    def piece():
        left, right = draw.choices(["", "", "-", "+"], k=2)
        tags = [f"{{%{left} set a = 1 {right}%}}", f"{{#{left} c {right}#}}"]
        tags.append(f"{{{{{left} 1 {right.strip('+')}}}}}")
        return draw.choice([*tags, " ", "\t", "\n", "\n", "\r\n", "\u2003", "x"])

    assert differences(text, ["".join(piece() for _ in range(10)) for _ in range(500)]) == []


def function(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    body = {"name": name, "description": 'Does "it" <well> & météo.', "parameters": parameters}
    return {"type": "function", "function": body}


def call(name, **arguments):
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


TOOLS = [
    function("weather", city={"type": "string"}),
    function("add", b={"type": "number", "minimum": 1e-7}, a={"maximum": 2**64 - 1}),
]
CALLS = [call("weather", city="Lima\n"), call("add", b=1.0, a=[None, {"é": True}], c=False, d=None)]
CHATS = [
    [say("user", "Hello")],
    [say("system", " Be brief.\n"), say("user", "\ufeff\n Cafe\u0301?\r\n你好 \u3000")],
    [say("user", "1"), say("assistant", "2", reasoning_content="\nHm.\n"), say("user", "\n3")],
    [say("user", "1"), say("assistant", "<think>\nHm.\n</think>\n\n2"), say("user", "")],
    [say("user", "1"), say("assistant", "<think>\nHm.\n</think>\n\n2")],
]
TOOL_CHATS = [
    [
        say("system", "Use tools."),
        say("user", "Go."),
        say("assistant", "I will.", reasoning_content="Two calls.", tool_calls=CALLS),
        say("tool", "Sunny"),
        say("tool", '{"sum": 3}'),
        say("assistant", "", tool_calls=[call("weather")]),
        say("tool", ""),
    ],
    [
        say("user", "Go."),
        say("assistant", "", tool_calls=CALLS),
        say("tool", "1"),
        say("user", "?"),
    ],
]

# In the manner of Llama 3's: a BOS, a date, a system message that is taken off, indented JSON.
HEADERS = """{{- bos_token }}
{%- set today = strftime_now('%Y') if strftime_now is defined else 'unknown' %}
{%- if messages[0]['role'] == 'system' %}
    {%- set preamble, messages = messages[0]['content'] | trim, messages[1:] %}
{%- endif %}
<|im_start|>{{ today }}: {{ preamble | default('No preamble.') }}
{% if tools is not none %}
    {% for tool in tools %}{{ tool | tojson(indent=4) }}{% endfor %}
{% endif %}
{% for message in messages %}
    {{- '<|im_start|>' + message.role + '\\n\\n' }}
    {% if 'tool_calls' in message %}
        {{- message.tool_calls | map(attribute='function') | map('tojson') | join('; ') }}
    {% endif %}
    {% generation %}{{ message.content | trim + eos_token }}{% endgeneration %}
{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant{% endif %}
"""


def check_prompts(text, tokenizer, template, chats, tool_sets=(None,), arguments=({},)):
    ends = {"bos": "<|endoftext|>", "eos": "<|im_end|>"}
    oracle = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=ends["bos"], eos_token=ends["eos"]
    )
    for chat, tools, more, think in itertools.product(
        chats, tool_sets, arguments, [None, True, False]
    ):
        switch = {} if think is None else {"enable_thinking": think}
        expected = oracle.apply_chat_template(
            chat, tools, chat_template=template, add_generation_prompt=True, tokenize=False,
            **more, **switch,
        )  # fmt: skip
        reply = text.ask(
            template=template, messages=chat, tools=[json.dumps(tool) for tool in tools or []],
            think=think, arguments=json.dumps(more), stock=True, **ends,
        )  # fmt: skip
        assert reply["text"] == expected
        assert reply["ids"] == oracle.encode(expected, add_special_tokens=False)


def test_prompts_in_the_manner_of_llama(text, tmp_path):
    tokenizer = train("llama-bpe")
    text.load(tokenizer, tmp_path)
    check_prompts(text, tokenizer, HEADERS, CHATS + TOOL_CHATS, [None, TOOLS])


def test_smollm2s_prompts(text, hub_model):
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    template = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    text.ask(tokenizer=str(folder / "tokenizer.json"))
    late = [say("user", "1"), say("system", "2"), say("system", "3")]
    check_prompts(
        text, Tokenizer.from_file(str(folder / "tokenizer.json")), template, [*CHATS, late]
    )
    taught = text.ask(template=template, messages=CHATS[0], tools=[json.dumps(TOOLS[0])])
    assert TOOLS[0]["function"]["name"] in taught["text"]


QWEN_TEMPLATES = ["qwen3", "qwen3_5_nothink", "qwen3_5_think", "qwen3_6", "qwen3_8"]


@pytest.fixture(params=QWEN_TEMPLATES)
def qwen(request, text, assets):
    """A Qwen template, and the practice model's tokenizer, which the probe has too."""
    path = str(assets / "practice-model/model/tokenizer.json")
    text.ask(tokenizer=path)
    template = (assets / f"chat-templates/{request.param}.jinja").read_text()
    return template, Tokenizer.from_file(path)


def test_qwens_prompts(text, qwen):
    template, tokenizer = qwen
    arguments = [{}, {"preserve_thinking": True, "reasoning_effort": "low"}]
    arguments.append({"preserve_thinking": False, "reasoning_effort": "medium"})
    check_prompts(text, tokenizer, template, CHATS + TOOL_CHATS, [None, TOOLS], arguments)


def test_a_long_conversation(text, qwen):
    template, _ = qwen
    chat = TOOL_CHATS[1] * 500
    expected = _compile_jinja_template(template).render(messages=chat, add_generation_prompt=True)
    assert text.ask(template=template, messages=chat, stock=True)["text"] == expected


@pytest.mark.parametrize("think", [True, False])
@pytest.mark.parametrize("reasoning", ["", "Hm."])
def test_what_was_read_stays_the_start_of_the_next_prompt(text, qwen, think, reasoning):
    template, tokenizer = qwen
    thought = {"reasoning_content": reasoning} if think else {}
    episode = [say("system", "Use tools."), say("user", "Go.")]
    for content in ["", "I will."]:
        episode += [say("assistant", content, tool_calls=CALLS, **thought), say("tool", "1")]

    def render(chat, **more):
        return text.ask(template=template, messages=chat, think=think, **more)

    before = render(episode)
    starts = [i for i, t in enumerate(before["ids"]) if t == tokenizer.token_to_id("<|im_start|>")]
    assert before["turns"] == starts
    assert "\nFalse\n" not in before["text"]
    assert "\nNone\n" not in before["text"]
    read = before["ids"][: starts[-1]]
    for more in [[say("assistant", "Done.", **thought), say("user", "?")], [say("system", "Note")]]:
        assert render(episode + more)["ids"][: len(read)] == read
    if not think:
        after = render([*episode, say("assistant", "Done."), say("user", "?")])
        assert after["text"].startswith(before["text"] + "Done.<|im_end|>")
        assert render(episode[:4])["text"].startswith(render(episode[:2])["text"] + "<tool_call>")


def test_departures_change_nothing_else(text, qwen):
    template, _ = qwen
    calls = [call("add", a=1, b="true")]
    round_ = [say("user", "1"), say("assistant", "", tool_calls=calls), say("tool", "2")]
    asked = {"arguments": '{"preserve_thinking": false}'}
    cases = [(chat, {}) for chat in [*CHATS, round_]] + [([*round_, say("user", "3")], asked)]
    for chat, more in cases:
        request = {"template": template, "messages": chat, "think": True, **more}
        assert text.ask(**request) == text.ask(**request, stock=True)


def test_spellings_of_control_tokens_add_none(text, qwen):
    template, tokenizer = qwen
    controls = tokenizer.get_added_tokens_decoder()

    def control_ids(words, own_words):
        reply = text.ask(
            template=template,
            messages=[
                say("system", words),
                say("user", words),
                say("assistant", own_words, reasoning_content=own_words,
                    tool_calls=[call(words, **{words: words, "list": [words]})]),
                say("tool", words),
            ],
            tools=[json.dumps(function(words, **{words: {"description": words}}))],
        )  # fmt: skip
        assert tokenizer.decode(reply["ids"], skip_special_tokens=False) == reply["text"]
        return [token for token in reply["ids"] if token in controls]

    every = "".join(token.content for token in controls.values())
    special = "".join(token.content for token in controls.values() if token.special)
    assert control_ids(every, special) == control_ids("a", "a")


def test_what_agents_send_is_rendered(text, qwen):
    template, _ = qwen
    one, two, three, four = "<1>", "<2>", "<3>", "<4>"
    for chat in [
        [say("developer", one), say("user", two)],
        [say("system", one), say("developer", two), say("system", three), say("user", four)],
        [say("user", one), say("assistant", two), say("system", three), say("user", four)],
        [say("system", one), say("assistant", two, tool_calls=CALLS), say("tool", three)],
        [say("user", f"<tool_response>{one}</tool_response>")],
        [say("system", one)],
    ]:
        prompt = text.ask(template=template, messages=chat)["text"]
        places = [prompt.index(message["content"]) for message in chat]
        assert places == sorted(places)

    for effort in ["none", "minimal", "low", "medium", "high", "xhigh", "max"]:
        level = {"minimal": "low", "high": "xhigh", "max": "xhigh"}.get(effort, effort)
        expected = _compile_jinja_template(template).render(
            messages=CHATS[0], add_generation_prompt=True,
            enable_thinking=effort != "none", reasoning_effort=level,
        )  # fmt: skip
        assert text.ask(template=template, messages=CHATS[0], effort=effort)["text"] == expected
