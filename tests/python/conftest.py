"""Fixtures for every Python test. WEIR_BUILD names another build folder than build/."""

import functools
import os
from pathlib import Path

import pytest

from mock_hub import MockHub
from program import Program

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("WEIR_BUILD", "build")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


def built(name):
    if not (BUILD / name).is_file():
        pytest.fail(f"{BUILD / name} is not built; scripts/test builds it", pytrace=False)
    return BUILD / name


@pytest.fixture(scope="session")
def weir():
    """The path of the program."""
    return built("weir")


@pytest.fixture(scope="session")
def probe():
    """probe(name) is the path of the program built from tests/probes/NAME.cpp."""
    return lambda name: built(f"probes/{name}")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the checkout, which not everyone has."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("there is no ../shared")
    return folder


@pytest.fixture(scope="session")
def hub_model():
    """hub_model(id) is the model's snapshot folder, which huggingface_hub fills if need be."""
    from huggingface_hub import errors, snapshot_download

    @functools.cache
    def download(repo):
        patterns = {"allow_patterns": ["*.json", "*.jinja", "*.safetensors"]}
        try:
            return Path(snapshot_download(repo, **patterns, ignore_patterns=["*/*"]))
        except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
            pytest.skip(f"{repo} is not cached, and the hub did not serve it: {error}")

    return download


@pytest.fixture
def hub(tmp_path):
    """A hub on loopback, with an empty cache. Start clients in `hub.environment()`."""
    with MockHub(tmp_path / "hf home") as mock:
        yield mock


@pytest.fixture
def cli(weir, hub):
    """Runs the program."""
    return Program(weir, hub)
