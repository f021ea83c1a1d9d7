"""Stored Responses, through the official client."""

import openai
import pytest

from serving import Server, eventually, user, write_agent_model

RESPONSES = "/v1/responses"
LETTERS = {"logit_bias": dict.fromkeys(map(ord, "abcdefgh"), 100), "seed": 1}
SHORT = {"model": "m", "max_output_tokens": 9, "extra_body": LETTERS}
TOOL = {"type": "function", "name": "now", "strict": True}
TOOL["parameters"] = {"type": "object", "properties": {}, "additionalProperties": False}


@pytest.fixture(scope="module")
def server(weir, tmp_path_factory):
    model = write_agent_model(weir, tmp_path_factory.mktemp("agent") / "m")
    with Server(weir, model, "--api-key", "ours", "--api-key", "theirs") as running:
        yield running


@pytest.fixture
def responses(server):
    return server.openai("ours").responses


def rendered(server, **body):
    answer = server.post(f"{RESPONSES}/render", body, {"x-api-key": "ours"})
    assert "X-Weir-Ignored" not in answer.headers
    return answer.json["token_ids"]


def items(response):
    return [item.to_dict() for item in response.output]


def test_a_previous_response_stands_for_its_history_but_not_its_instructions(server, responses):
    first = responses.create(
        input="One", instructions="Forgotten", reasoning={"effort": "low"}, **SHORT
    )
    *_, last = responses.create(input="Two", previous_response_id=first.id, stream=True, **SHORT)
    second = last.response
    assert (first.store, second.previous_response_id) == (True, first.id)
    branch = responses.create(input=user("Other"), previous_response_id=first.id, **SHORT)
    for last, said in (second, "Two"), (branch, "Other"):
        history = [
            *user("One"),
            *items(first),
            *user(said),
            *items(responses.retrieve(last.id)),
            *user("Three"),
        ]
        spelt = rendered(server, input=history, instructions="New")
        assert (
            rendered(server, input="Three", instructions="New", previous_response_id=last.id)
            == spelt
        )
        count = responses.input_tokens.count(
            input="Three", instructions="New", previous_response_id=last.id
        )
        assert count.input_tokens == len(spelt)


def test_a_result_answers_a_stored_call(server, responses):
    first = responses.create(
        model="m", input="When?", tools=[TOOL], tool_choice={"type": "function", "name": "now"}
    )
    result = [
        {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "Noon"}
    ]
    spelt = rendered(server, input=[*user("When?"), *items(first), *result])
    assert rendered(server, input=result, previous_response_id=first.id) == spelt


def test_a_reference_stands_for_its_item(server, responses):
    first = responses.create(input="One", **SHORT)
    references = [{"type": "item_reference", "id": item.id} for item in first.output]
    spelt = rendered(server, input=[*user("One"), *items(first), *user("Two")])
    assert rendered(server, input=[*user("One"), *references, *user("Two")]) == spelt
    second = responses.create(input=[*user("One"), *references, *user("Two")], **SHORT)
    responses.delete(first.id)
    history = [*user("One"), *items(first), *user("Two"), *items(second), *user("Three")]
    assert rendered(server, input="Three", previous_response_id=second.id) == rendered(
        server, input=history
    )


def test_get_list_and_delete(responses):
    first = responses.create(
        input=[*user("a"), {"role": "assistant", "content": "b"}, *user("c")], **SHORT
    )
    second = responses.create(input="d", previous_response_id=first.id, **SHORT)
    assert responses.retrieve(first.id) == first
    said = ["a", "b", "c", first.output_text, "d"]
    assert [
        item.content[0].text for item in responses.input_items.list(second.id, order="asc", limit=2)
    ] == said
    assert [item.content[0].text for item in responses.input_items.list(second.id)] == said[::-1]
    responses.delete(first.id)
    for call in responses.retrieve, responses.delete, responses.input_items.list:
        with pytest.raises(openai.NotFoundError):
            call(first.id)
    assert (
        responses.create(input="e", previous_response_id=second.id, **SHORT).usage.input_tokens
        > second.usage.input_tokens
    )


def test_what_is_not_stored_or_is_anothers_does_not_exist(server, responses):
    kept, unkept = (
        responses.create(input="Secret", store=store, **SHORT) for store in (True, False)
    )
    assert unkept.store is False
    theirs = server.openai("theirs").responses
    for client, response in (theirs, kept), (responses, unkept):
        for call in client.retrieve, client.delete, client.input_items.list:
            with pytest.raises(openai.NotFoundError):
                call(response.id)
        with pytest.raises(openai.NotFoundError, match="Previous response"):
            client.create(input="?", previous_response_id=response.id, **SHORT)
        reference = {"type": "item_reference", "id": response.output[0].id}
        raw = client.with_raw_response.create(input=[*user("a"), reference, *user("b")], **SHORT)
        assert raw.headers["X-Weir-Ignored"] == "input[1]"
    assert responses.retrieve(kept.id) == kept


def test_the_store_is_bounded_in_bytes_and_in_age(weir):
    def create(server, size=0):
        body = {"input": "a", "max_output_tokens": 1, "metadata": {"padding": "x" * size}}
        return server.post(RESPONSES, body).json

    with Server(weir, "random:tiny", "--memory", "120MiB") as server:
        limit = server.get("/server_info").json["request_bytes"] // 8
        made = [create(server, limit // 4)["id"] for _ in range(5)]
        assert [server.get(f"{RESPONSES}/{each}").status for each in made] == [
            404,
            404,
            200,
            200,
            200,
        ]
    with Server(weir, "random:tiny", "--response-ttl", 1) as server:
        made = create(server)
        assert made["store"]
        eventually(lambda: server.get(f"{RESPONSES}/{made['id']}").status == 404)
    with Server(weir, "random:tiny", "--response-ttl", 0) as server:
        assert create(server)["store"] is False
