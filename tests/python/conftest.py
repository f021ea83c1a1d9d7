"""Fixtures for every Python test. WEIR_BUILD names another build folder than build/."""

import functools
import os
import shutil
from pathlib import Path

import pytest

from mock_hub import MockHub
from pictures import QUESTION
from program import Program

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("WEIR_BUILD", "build")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


def fail_if_skipped_unexpectedly(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        lines = (ROOT / "tests/expected-skips.txt").read_text().splitlines()
        message = report.longrepr[-1]
        if not any(line in message for line in lines if line and not line.startswith("#")):
            report.outcome = "failed"
            report.longrepr = f"{message}\ntests/expected-skips.txt does not list this skip"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped_unexpectedly((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_unexpectedly((yield))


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
def assets():
    """The practice model and the reference data. scripts/make_assets.py lists them."""
    folder = ROOT / "build-assets"
    if not folder.is_dir():
        pytest.fail(f"{folder} is missing; scripts/assets makes it", pytrace=False)
    return folder


@pytest.fixture(scope="session")
def wikitext():
    """The files of WikiText-2's "test" and "valid" splits, of which only the start is read."""
    folder = os.environ.get("WEIR_WIKITEXT") or pytest.skip("WEIR_WIKITEXT is not set")
    return {split: next(Path(folder).glob(f"*{split}*")) for split in ("test", "valid")}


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


@pytest.fixture
def ask_about(cli, tmp_path):
    """The reply of `weir run --json` to a question about these files' contents."""

    def call(model, files, *options):
        for i, data in enumerate(files):
            (tmp_path / f"{i}.image").write_bytes(data)
        images = [f"--image={tmp_path}/{i}.image" for i in range(len(files))]
        return cli.json("run", model, QUESTION, "--threads=1", *images, *options)

    return call


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[loopback_only])


@pytest.fixture
def visit(browser):
    """visit(server) is a fresh tab, in which no script may fail nor a request go elsewhere."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    faults = []

    def open_page(server, fragment=""):
        page = context.new_page()
        page.on("filechooser", lambda _: None)  # A listener that came later could miss one.
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on(
            "request",
            lambda r: r.url.startswith((server.url, "data:", "blob:")) or faults.append(r.url),
        )
        page.goto(f"{server.url}/{fragment}")
        page.locator("#model.ready, #key-dialog[open]").wait_for(state="attached")
        return page

    yield open_page
    context.close()
    assert faults == []
