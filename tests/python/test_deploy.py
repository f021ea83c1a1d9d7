"""The deployment files' command lines and probes, without systemd, Docker or a cluster."""

import configparser
import importlib.metadata
import json
import re
import shlex

import yaml

from manual import MODEL, ROOT, examples
from serving import Server, user

DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
ROUTER, WEIR = map(json.loads, re.findall(r"^ENTRYPOINT (.*)", DOCKERFILE, re.M))


def container(kind):
    documents = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    (workload,) = (document for document in documents if document["kind"] == kind)
    return workload["spec"]["template"]["spec"]["containers"][0]


def serve(weir, command, folder):
    """With a tiny model, a scratch folder, and loopback."""
    program, verb, *words = command
    assert (program, verb) == ("weir", "serve")
    words.remove(MODEL)
    words[words.index("--cache-dir") + 1] = folder
    return Server(weir, "random:tiny", *words, "--host", "127.0.0.1")


def test_the_unit_starts_a_server_with_the_manuals_arguments(weir, tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(ROOT / "deploy/weir.service")
    arguments = re.search("WEIR_ARGUMENTS=(.*?)'", "".join(examples("docs/deployment.md", "sh")))[1]
    command = shlex.split(unit["Service"]["ExecStart"].replace("$WEIR_ARGUMENTS", arguments))
    with serve(weir, command, tmp_path) as server:
        body = {"messages": user("Hi"), "max_tokens": 1}
        assert server.post("/v1/chat/completions", body).status == 200


def test_a_replica_of_the_manifest_answers_its_probes(weir, tmp_path):
    replica = container("StatefulSet")
    with serve(weir, WEIR + replica["args"], tmp_path) as server:
        for kind in ("startup", "readiness", "liveness"):
            assert server.get(replica[f"{kind}Probe"]["httpGet"]["path"]).status == 200


def test_the_router_of_the_manifest_is_the_tested_one_and_takes_its_arguments():
    from vllm_router.launch_router import parse_router_args

    parsed = parse_router_args(ROUTER[1:] + container("Deployment")["args"])
    assert (parsed.policy, len(parsed.worker_urls), parsed.port) == ("cache_aware", 3, 8080)
    pinned = ["deploy/Dockerfile", "deploy/cluster.py", "docs/deployment.md", "pyproject.toml"]
    for name in [*pinned, "tests/python/requirements.txt"]:
        pins = set(re.findall(r"vllm-router==([\d.]+)", (ROOT / name).read_text()))
        assert pins == {importlib.metadata.version("vllm-router")}
