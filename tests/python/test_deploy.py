"""The deployment files' command lines and probes, without systemd, Docker or a cluster."""

import configparser
import importlib.metadata
import json
import re
import shlex

import yaml

from manual import MODEL, ROOT, examples
from serving import PATIENCE, Server, user
from test_cluster import Cluster, launch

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


def test_the_router_of_the_manifest_needs_a_key_and_takes_its_arguments(weir):
    router = container("Deployment")
    words = ROUTER[1:] + router["args"]
    assert "--no-api-key" in launch(weir, *words, "--port", 0).communicate(timeout=PATIENCE)[1]
    assert [variable["name"] for variable in router["env"]] == ["WEIR_API_KEY"]
    with Server(weir, "random:tiny") as replica:
        words = [*words[: words.index("--workers") + 1], replica.url]
        with Cluster(weir, *words, "--host", "127.0.0.1", "--api-key", "k") as cluster:
            assert cluster.get(router["readinessProbe"]["httpGet"]["path"]).status == 200


def test_the_image_needs_a_key(cli):
    assert "--no-api-key" in cli.error(2, *WEIR[1:], "random:tiny", "--port=0")


def test_one_version_of_the_router_is_named_everywhere():
    pinned = ["deploy/Dockerfile", "deploy/cluster.py", "docs/deployment.md", "pyproject.toml"]
    for name in [*pinned, "tests/python/requirements.txt"]:
        pins = set(re.findall(r"vllm-router==([\d.]+)", (ROOT / name).read_text()))
        assert pins == {importlib.metadata.version("vllm-router")}
