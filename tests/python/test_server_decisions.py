"""POST /v1/systemone, through the official SDK and by hand."""

import json
import select
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import PIL.Image
import pytest
import torch
import typesafe_sdk as typesafe
from safetensors.torch import save_file

import deciders
from deciders import REFUND, REQUEST, TONE, URGENCY, asset, distance, encoded, picture
from pictures import data_url, encode
from serving import PATIENCE, Server, eventually, user

ROUTE = "/v1/systemone"
TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return deciders.write_decider(tmp_path_factory.mktemp("decider"), "pplx-v1.1")


@pytest.fixture(scope="module")
def server(weir, model):
    with Server(weir, model, "--quant", "none") as server:
        yield server


def client(server, key="none"):
    retry = typesafe.RetryPolicy(max_retries=0)
    return typesafe.TypeSafeClient(base_url=server.url, api_key=key, retry=retry, timeout=PATIENCE)


def as_sent(response):
    return json.loads(response.raw_http_response.content)["answers"]


def test_the_sdk_gets_transformers_answers_from_a_compressed_body(server, model):
    request = REQUEST | {"state": {"log": REQUEST["state"] * 8, "small": 1e-7}}
    questions = {
        "tone": typesafe.Choice(instructions=TONE["instructions"], criteria=TONE["criteria"]),
        "refund": REFUND,
        "urgency": URGENCY,
    }
    with client(server) as sdk:
        response = sdk.system_one(request["state"], questions)
        listed = sdk.models.list()
    assert response.raw_http_response.request.headers["content-encoding"] == "zstd"
    wanted = deciders.reference_answers(model, request)
    assert distance(as_sent(response), wanted) < TOLERANCE
    assert response.answers["tone"].choice == wanted["tone"]["choice"]
    assert response.usage.output_tokens == 0
    assert [entry.name for entry in listed.models] == [response.model] == [str(model)]
    assert listed.request_id != response.request_id

    headers = response.raw_http_response.headers
    assert headers["x-request-id"] == response.request_id
    assert float(headers["server-timing"].removeprefix("total;dur=")) > 0
    tokens = response.usage.input_tokens
    server.logged(f"{ROUTE} 200 id={response.request_id} .* questions=3 prompt={tokens} ")


def test_the_sdk_understands_refusals(weir, server):
    with client(server) as sdk, pytest.raises(typesafe.TypeSafeUnprocessableEntityError) as caught:
        sdk.system_one("state", {"q": typesafe.Score(criteria=["level"] * 11)})
    assert "from 1 to 10 levels" in str(caught.value)

    with Server(weir, "random:tiny", "--api-key", "k", "--decision-temperature", 2) as guarded:
        with client(guarded) as sdk, pytest.raises(typesafe.TypeSafeAuthenticationError):
            sdk.system_one("state", {"q": REFUND})
        answer = guarded.post(ROUTE, REQUEST)
        assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert "API key" in answer.json["detail"]
        assert answer.headers["x-typesafe-request-id"]
        answer = guarded.post(ROUTE, REQUEST, {"Authorization": "Bearer k"}).json
        assert (answer["calibrated"], answer["temperature"]) == (True, 2)


def asking(**question):
    return {"state": "s", "questions": {"q": question}}


FAULTS = [
    (b"", "json_invalid", []),
    (b'{"state": "\xff"}', "json_invalid", []),
    (b'{"state": "s"}\0', "json_invalid", []),
    (b"[" * 1000, "json_invalid", []),
    (b"[" + b"0," * 2**20 + b"0]", "json_invalid", []),
    (b"[]", "dict_type", []),
    ({"questions": {"q": REFUND}}, "missing", ["state"]),
    ({"state": "s"}, "missing", ["questions"]),
    (REQUEST | {"state": 1}, "string_type", ["state"]),
    (REQUEST | {"model": 1}, "string_type", ["model"]),
    (REQUEST | {"questions": {}}, "too_short", ["questions"]),
    (REQUEST | {"questions": [REFUND]}, "dict_type", ["questions"]),
    (REQUEST | {"questions": dict.fromkeys(range(1025), REFUND)}, "too_long", ["questions"]),
    (REQUEST | {"thinking": {"enabled": True}}, "value_error", ["thinking", "enabled"]),
    (REQUEST | {"videos": ["x"]}, "value_error", ["videos"]),
    (REQUEST | {"images": "x"}, "list_type", ["images"]),
    (asking(), "missing", ["type"]),
    (asking(type="box"), "union_tag_invalid", ["type"]),
    (asking(type="noul", instruction="?"), "extra_forbidden", ["instruction"]),
    (asking(type="noul", instructions=0), "string_type", ["instructions"]),
    (asking(type="noul", criteria={"yes": "y"}), "extra_forbidden", ["criteria", "yes"]),
    (asking(type="choice"), "missing", ["criteria"]),
    (asking(type="choice", criteria={}), "too_short", ["criteria"]),
    (asking(type="choice", criteria=["a"]), "dict_type", ["criteria"]),
    (asking(type="choice", criteria={"a": True}), "string_type", ["criteria", "a"]),
    (asking(type="choice", criteria=dict.fromkeys(range(256))), "too_long", ["criteria"]),
    (asking(type="score", criteria=["a", None]), "string_type", ["criteria", 1]),
    (asking(type="score", criteria={"a": "b"}), "list_type", ["criteria"]),
]


def fault_of(answer):
    assert answer.status == 422, answer.body
    (fault,) = answer.json["detail"]
    return fault


def test_a_fault_in_the_schema_is_a_422_with_its_location(server):
    for body, kind, location in FAULTS:
        fault = fault_of(server.post(ROUTE, body))
        within = ["questions", "q"] * (location[:1] in (["type"], ["criteria"]))
        within += ["questions", "q"] * (location[:1] in (["instruction"], ["instructions"]))
        assert (fault["type"], fault["loc"]) == (kind, ["body", *within, *location])


def test_what_other_clients_add_is_accepted_and_reported(server):
    extra = {"model": "any", "thinking": {"enabled": False}, "keep_alive": "5m", "images": None}
    answer = server.post(ROUTE, REQUEST | extra)
    assert answer.json["answers"] == server.post(ROUTE, REQUEST).json["answers"]
    assert answer.headers["X-Weir-Ignored"] == "keep_alive"
    cut, mended = (server.post(ROUTE, REQUEST | {"state": s}).json for s in ("\ud83d", "\ufffd"))
    assert cut["answers"] == mended["answers"]


def test_a_question_of_8192_tokens_is_read_and_a_longer_one_is_refused(weir):
    with Server(weir, "random:tiny-decider") as server:
        request = {"state": "x", "questions": {"short": {"type": "noul"}, "long": REFUND}}
        alone = server.post(ROUTE, request | {"questions": {"long": REFUND}})
        request["state"] *= 1 + 8192 - alone.json["usage"]["input_tokens"]
        full = server.post(ROUTE, request | {"questions": {"long": REFUND}})
        assert full.json["usage"]["input_tokens"] == 8192
        answer = server.post(ROUTE, request | {"state": request["state"] + "x"})
        detail = "Question branch exceeds the 8192-token limit; no input was truncated."
        assert (answer.status, answer.json) == (422, {"detail": detail})


def test_an_internal_fault_stays_a_500_and_ends_only_its_request(weir, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "damaged")
    weight = torch.zeros(255, 64)
    weight[2] = torch.nan
    save_file({"weight": weight}, folder / "readout.safetensors")
    with Server(weir, folder, "--quant", "none") as server:
        answer = server.post(ROUTE, REQUEST)
        assert answer.status == 500
        assert "not finite" in answer.json["detail"]
        assert server.post(ROUTE, asking(type="noul")).json["answers"]["q"]["noul"] == 0.5


def test_a_decider_refuses_the_routes_that_generate(server):
    answer = server.post("/v1/chat/completions", {"messages": user("Hello")})
    assert answer.status == 400
    assert ROUTE in answer.error["message"]


def test_concurrent_requests_have_the_bits_of_lone_ones(server):
    def ask(i):
        return server.post(ROUTE, REQUEST | {"state": "word " * i * 9}).json["answers"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(8))) == list(map(ask, range(8)))


def test_a_causal_model_reads_a_state_once_and_a_hang_up_frees_it(weir):
    request = {"state": "x" * 1000, "questions": {"tone": TONE, "refund": REFUND}}
    with Server(weir, "random:tiny") as server:
        first = server.post(ROUTE, request).json["timings"]
        assert 1000 <= first["cache_n"] < 1020
        later = server.post(ROUTE, request | {"questions": {"urgency": URGENCY}}).json["timings"]
        assert later["cache_n"] >= 1000
        assert (
            server.post(ROUTE, request | {"cache_salt": "s"}).json["timings"]["prompt_n"]
            == first["prompt_n"]
        )

        questions = {i: REFUND | {"instructions": f"{i}" + "y" * 7000} for i in range(1024)}
        with server.start(ROUTE, {"state": "", "questions": questions}):
            eventually(lambda: server.metrics()["vllm:num_requests_waiting"] > 0)
        server.await_load(0)
        server.logged(f"{ROUTE} 499")
        assert server.metrics()["vllm:request_success_total abort"] == 1


def multipart(parts, boundary="b"):
    pieces = [
        b'--%s\r\ncontent-disposition: form-data; filename="a;name=x"; name="%s"\r\n\r\n%s\r\n'
        % (boundary.encode(), name.encode(), data)
        for name, data in parts
    ]
    headers = {"Content-Type": f'Multipart/Form-Data; charset=utf-8; boundary="{boundary}"'}
    return b"".join(pieces) + b"--%s--\r\n" % boundary.encode(), headers


def test_multipart_bodies_are_read_or_refused_clearly(server):
    request = ("request", json.dumps(REQUEST).encode())
    body, headers = multipart([request])
    wanted = server.post(ROUTE, REQUEST).json["answers"]
    for whole in (
        body,
        b"a preamble\r\n" + body + b"an epilogue",
        body.replace(b"b\r", b"b \r", 1),
    ):
        assert server.post(ROUTE, whole, headers).json["answers"] == wanted

    refusals = {
        "closing boundary": (body[:-6], headers),
        "needs a boundary": (body, {"Content-Type": "multipart/form-data"}),
        "no name": (body.replace(b' name="request"', b""), headers),
        "headers do not end": (body.replace(b"\r\n\r\n", b"\r\n"), headers),
        "two parts named 'request'": multipart([request, request]),
        "over 64 parts": multipart([(str(i), b"") for i in range(65)]),
    }
    for words, (content, content_headers) in refusals.items():
        answer = server.post(ROUTE, content, content_headers)
        assert (answer.status, words in answer.json["detail"]) == (400, True)
    assert "no part named 'request'" in fault_of(server.post(ROUTE, *multipart([])))["msg"]
    stray = fault_of(server.post(ROUTE, *multipart([request, ("photo", b"x")])))
    assert "no entry for the part 'photo'" in stray["msg"]


def test_each_encoding_of_images_gives_transformers_answers(server, model):
    first, second = picture(1, (700, 500)), picture(2, (90, 60), "WEBP")
    assets = {"<i>": asset(first), "<i>2": asset(second)}
    marked = REQUEST | {"state": "<i>Two <i>2pictures.", "assets": assets}
    answers = server.post(ROUTE, marked).json["answers"]
    difference = distance(answers, deciders.reference_answers(model, marked))
    print(f"largest difference {difference:.1e}")
    assert difference < TOLERANCE

    plain = REQUEST | {"state": "Two pictures."}
    parts = [{"type": "image_url", "image_url": {"url": data_url(first)}}, "Two "]
    parts += [{"type": "text", "text": "pictures."}]
    parts += [{"type": "image_url", "image_url": data_url(second)}]
    for encoding in (
        {"images": [data_url(first), data_url(second)]},
        {"images": [encoded(first), encoded(second)]},
        {"state": parts},
    ):
        assert server.post(ROUTE, plain | encoding).json["answers"] == answers

    with client(server) as sdk:
        images = {"<i>": typesafe.Image(first), "<i>2": typesafe.Image(second)}
        response = sdk.system_one(marked["state"], REQUEST["questions"], assets=images)
    sent = response.raw_http_response.request.headers
    assert sent["content-type"].startswith("multipart/") and sent["content-encoding"] == "zstd"
    assert as_sent(response) == answers
    swapped = server.post(ROUTE, plain | {"images": [encoded(second), encoded(first)]})
    assert swapped.json["answers"] != answers


def test_each_fault_of_an_image_has_its_own_message(weir, server):
    small = picture(0, (8, 8))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        images = {
            "characters": "A" * 12_000_004,
            "bytes": encoded(small.ljust(8_000_001, b"\0")),
            "pixels": encoded(encode(PIL.Image.new("1", (4001, 4000)))),
            "PNG": encoded(small[:60]),
            "data": f"http://127.0.0.1:{listener.getsockname()[1]}/photo.png",
        }
        for words, image in images.items():
            fault = fault_of(server.post(ROUTE, REQUEST | {"images": [encoded(small), image]}))
            assert (fault["loc"], words in fault["msg"]) == (["body", "images", 1], True), fault
        assert select.select([listener], [], [], 0)[0] == []

    requests = {
        "one image too many": {"images": [encoded(small)] * 5},
        "is in no string": {"assets": {"<unused>": asset(small)}},
        "no part of the body": {"assets": {"I": asset(small) | {"part": "absent"}}},
        "over 4096 places": {"state": "I" * 5000, "assets": {"I": asset(small)}},
    }
    for words, fields in requests.items():
        assert words in fault_of(server.post(ROUTE, REQUEST | fields))["msg"]

    with Server(weir, "random:tiny-llama") as blind:
        answer = blind.post(ROUTE, REQUEST | {"images": [encoded(small)]})
        assert (answer.status, "cannot see images" in answer.json["detail"]) == (422, True)
