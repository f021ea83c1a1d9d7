"""What agents do: tool loops, reasoning and structured output, on a model that has learnt them."""

import asyncio
import json

import pytest
from pydantic import BaseModel

from serving import STRICT, Server, user

GREEDY = {"model": "any", "extra_body": {"temperature": 0, "presence_penalty": 0}}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "description": "Get the weather in a city."}
CHAT_TOOLS = [{"type": "function", "function": WEATHER | {"parameters": CITY}}]
RESPONSE_TOOLS = [{"type": "function", **WEATHER, "parameters": CITY}]
MESSAGE_TOOLS = [WEATHER | {"input_schema": CITY}]
QUESTION = "What is the weather in Oslo and Lima?"
SKIES = {"Oslo": "cloudy", "Lima": "windy"}
ANSWER = "It is cloudy and windy."
THOUGHT = "I should call a tool."

streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(scope="module")
def server(weir, assets):
    with Server(weir, assets / "practice-model/model") as running:
        yield running


def chat(server, stream, **request):
    completions = server.openai().chat.completions
    if not stream:
        return completions.create(**request, **GREEDY)
    from openai.lib.streaming.chat import ChatCompletionStreamState

    state = ChatCompletionStreamState()
    options = {"stream": True, "stream_options": {"include_usage": True}}
    for chunk in completions.create(**request, **GREEDY, **options):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def respond(server, stream, **request):
    if not stream:
        return server.openai().responses.create(**request, **GREEDY)
    with server.openai().responses.stream(**request, **GREEDY) as events:
        done = [event.item for event in events if event.type == "response.output_item.done"]
        response = events.get_final_response()
    assert [item.id for item in done] == [item.id for item in response.output]
    return response


def message(server, stream, max_tokens=200, **request):
    if not stream:
        return server.anthropic().messages.create(max_tokens=max_tokens, **request, **GREEDY)
    with server.anthropic().messages.stream(max_tokens=max_tokens, **request, **GREEDY) as events:
        return events.get_final_message()


@streamed_or_not
def test_a_tool_loop_in_chat_completions(server, stream):
    request = {"messages": user(QUESTION), "tools": CHAT_TOOLS, "reasoning_effort": "low"}
    choice = chat(server, stream, **request).choices[0]
    assert (choice.finish_reason, choice.message.reasoning_content) == ("tool_calls", THOUGHT)
    request["messages"].append(choice.message.model_dump())
    for call in choice.message.tool_calls:
        sky = SKIES[json.loads(call.function.arguments)["city"]]
        request["messages"].append({"role": "tool", "tool_call_id": call.id, "content": sky})
    choice = chat(server, stream, **request).choices[0]
    assert (choice.finish_reason, choice.message.content) == ("stop", ANSWER)


@streamed_or_not
def test_a_tool_loop_in_responses(server, stream):
    request = {"input": user(QUESTION), "tools": RESPONSE_TOOLS, "reasoning": {"effort": "low"}}
    thought, *calls = output = respond(server, stream, **request).output
    assert thought.content[0].text == THOUGHT
    request["input"] += [item.model_dump() for item in output]
    for call in calls:
        sky = SKIES[json.loads(call.arguments)["city"]]
        request["input"] += [
            {"type": "function_call_output", "call_id": call.call_id, "output": sky}
        ]
    response = respond(server, stream, **request)
    assert (response.status, response.output_text) == ("completed", ANSWER)


@streamed_or_not
@pytest.mark.parametrize(("display", "shown"), [("summarized", THOUGHT), ("omitted", "")])
def test_a_tool_loop_in_messages(server, stream, display, shown):
    thinking = {"type": "adaptive", "display": display}
    request = {"messages": user(QUESTION), "tools": MESSAGE_TOOLS, "thinking": thinking}
    reply = message(server, stream, **request)
    thought, *calls = reply.content
    assert (reply.stop_reason, thought.thinking) == ("tool_use", shown)
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": SKIES[call.input["city"]]}
        for call in calls
    ]
    request["messages"] += [{"role": "assistant", "content": reply.content}, *user(results)]
    last = message(server, stream, **request)
    assert (last.stop_reason, last.content[-1].text) == ("end_turn", ANSWER)
    # All that was read or written in the first turn, but for its end token, is reused.
    first = reply.usage.input_tokens + reply.usage.cache_read_input_tokens
    assert last.usage.cache_read_input_tokens >= first + reply.usage.output_tokens - 1


@streamed_or_not
@pytest.mark.parametrize("protocol", ["OpenAIResponsesModel", "OpenAIChatCompletionsModel"])
def test_a_whole_loop_through_openai_agents(server, stream, protocol):
    import agents
    import openai

    agents.set_trace_processors([])
    agents.set_tracing_disabled(True)
    asked = []

    def get_weather(_, arguments):
        asked.append(json.loads(arguments)["city"])
        return asyncio.sleep(0, SKIES[asked[-1]])

    async def run():
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="-", **STRICT) as client:
            # The model has seen its tools in one spelling only, so the schema is given by hand.
            tool = agents.FunctionTool(
                *WEATHER.values(), CITY, get_weather, strict_json_schema=False
            )
            agent = agents.Agent(
                name="Forecaster",
                tools=[tool],
                model=getattr(agents, protocol)("any", client),
                model_settings=agents.ModelSettings(
                    temperature=0, extra_body={"presence_penalty": 0}
                ),
            )
            if not stream:
                return await agents.Runner.run(agent, QUESTION)
            result = agents.Runner.run_streamed(agent, QUESTION)
            async for _ in result.stream_events():
                pass
            return result

    assert (asyncio.run(run()).final_output, asked) == (ANSWER, ["Oslo", "Lima"])


def test_characters_that_come_byte_by_byte_arrive_whole(server):
    greeting = "Hello! How can I help? 👋 你好"
    assert chat(server, True, messages=user("Hello")).choices[0].message.content == greeting
    assert respond(server, True, input="Hello").output_text == greeting
    assert message(server, True, messages=user("Hello")).content[0].text == greeting


def test_stop_strings_spare_the_reasoning(server):
    request = {"messages": user("What is the capital of Peru?"), "reasoning_effort": "high"}
    free = chat(server, False, **request).choices[0].message
    stopped = chat(server, False, **request, stop=" ").choices[0].message
    assert " " in free.reasoning_content
    assert (stopped.reasoning_content, stopped.content) == (free.reasoning_content, "The")


@streamed_or_not
def test_a_thinking_budget_leaves_room_for_the_answer(server, stream):
    def reply(budget):
        thinking = {"type": "enabled", "budget_tokens": budget}
        return message(server, stream, messages=user("Count to 5."), thinking=thinking).content

    (whole, _), (cut, answer) = reply(100), reply(2)
    assert whole.thinking.startswith(cut.thinking) and len(cut.thinking) < len(whole.thinking)
    assert answer.text


def test_structured_output_through_each_clients_parser(server):
    class Pet(BaseModel):
        name: str
        animal: str
        age: int

    asked = user("Ada is a fox aged 3. Write that as JSON.")
    client = server.openai()
    completion = client.chat.completions.parse(messages=asked, response_format=Pet, **GREEDY)
    response = client.responses.parse(input=asked, text_format=Pet, **GREEDY)
    reply = server.anthropic().messages.parse(
        messages=asked, output_format=Pet, max_tokens=99, **GREEDY
    )
    pets = [completion.choices[0].message.parsed, response.output_parsed, reply.parsed_output]
    assert pets == [Pet(name="Ada", animal="fox", age=3)] * 3


def test_calls_can_be_forbidden_or_limited_to_one(server):
    request = {"messages": user(QUESTION), "tools": CHAT_TOOLS, "max_tokens": 100}
    assert not chat(server, False, **request, tool_choice="none").choices[0].message.tool_calls
    one = chat(server, False, **request, parallel_tool_calls=False).choices[0]
    assert (len(one.message.tool_calls), one.finish_reason) == (1, "tool_calls")
    choice = {"type": "auto", "disable_parallel_tool_use": True}
    reply = message(server, False, messages=user(QUESTION), tools=MESSAGE_TOOLS, tool_choice=choice)
    assert [block.input for block in reply.content] == [{"city": "Oslo"}]


def test_the_prompt_is_the_stock_templates(server, assets):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(assets / "practice-model/model")
    schema = {
        "z": {"type": "number", "minimum": 1.0, "maximum": 1e21},
        "é": {"enum": [None, 10**20]},
    }
    tools = [{"function": {"parameters": {"properties": schema}, "name": "f"}, "type": "function"}]
    parts = [{"type": "text", "text": "Hel"}, {"type": "text", "text": "lo"}]
    messages = [{"role": "system", "content": "Be brief."}, *user(parts)]
    expected = tokenizer.apply_chat_template(messages, tools=tools, add_generation_prompt=True)
    reply = server.post("/tokenize", {"messages": messages, "tools": tools}).json
    assert tokenizer.decode(reply["tokens"]) == tokenizer.decode(expected["input_ids"])
    assert reply["tokens"] == expected["input_ids"]
