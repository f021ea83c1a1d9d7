"""`weir rm`, in a cache that huggingface_hub and other programs use too."""

import shutil

import filelock
import huggingface_hub
import pytest

from mock_hub import blob_name
from test_hub import CLUTTER, GGUFS, MODEL, REPO, WEIGHTS, contents


@pytest.fixture
def pulled(cli, hub):
    def pull(files, *names, repo=REPO):
        snapshot = hub.publish(repo, files)
        for name in names or [""]:
            cli("pull", "--force", repo + name)
        return snapshot

    return pull


def ids(cli):
    return [model["id"] for model in cli.json("list")]


def test_a_model_goes_only_when_told_twice_and_leaves_a_sound_cache(cli, hub, pulled):
    snapshot = pulled(MODEL)
    pulled(MODEL, repo="owner/other")
    assert "add --yes" in cli.error(2, "rm", REPO)
    assert contents(snapshot) == MODEL
    assert cli("rm", "model", "--yes") == f"Deleted {REPO}, which freed 293.9 KiB.\n"
    assert not snapshot.parents[1].exists()
    assert ids(cli) == ["owner/other"]
    scan = huggingface_hub.scan_cache_dir(hub.cache)
    assert ([repo.repo_id for repo in scan.repos], scan.warnings) == (["owner/other"], [])
    assert "not downloaded" in cli.error(1, "rm", REPO, "--yes")


def test_one_quantisation_goes_and_the_others_keep_what_they_share(cli, pulled):
    snapshot = pulled(GGUFS, ":Q8_0", ":BF16")
    cli("rm", f"{REPO}:bf16", "--yes")
    assert set(contents(snapshot)) == {
        "M-1.5B.Q8_0.gguf",
        "mmproj-BF16.gguf",
        "mtp-M-1.5B-Q8_0.gguf",
    }
    assert len(list((snapshot.parents[1] / "blobs").iterdir())) == 3
    cli("rm", f"{REPO}:Q8_0", "--yes")
    assert not snapshot.parents[1].exists()


def test_another_programs_formats_stay_with_their_config(cli, hub, pulled):
    snapshot = pulled(MODEL | CLUTTER)
    huggingface_hub.hf_hub_download(
        REPO, "pytorch_model.bin", cache_dir=hub.cache, endpoint=hub.url
    )
    cli("rm", REPO, "--yes")
    assert set(contents(snapshot)) == set(MODEL) - {WEIGHTS} | {"pytorch_model.bin"}
    assert huggingface_hub.scan_cache_dir(hub.cache).warnings == []


def test_nothing_goes_while_another_program_downloads(cli, hub, pulled):
    snapshot = pulled(MODEL)
    lock = (
        hub.cache
        / ".locks"
        / snapshot.parents[1].name
        / f"{blob_name(WEIGHTS, MODEL[WEIGHTS])}.lock"
    )
    with filelock.FileLock(lock):
        assert "is downloading" in cli.error(1, "rm", REPO, "--yes")
    assert contents(snapshot) == MODEL


def test_nothing_outside_the_cache_is_deleted(cli, pulled, tmp_path):
    snapshot = pulled(MODEL)
    outside = tmp_path / "mine"
    shutil.copytree(snapshot, outside)
    for name in (outside, outside / WEIGHTS, "../mine", "owner/.."):
        cli.error(1, "rm", name, "--yes")
    (snapshot / WEIGHTS).unlink()
    (snapshot / WEIGHTS).symlink_to(outside / WEIGHTS)
    (snapshot / "more").symlink_to(outside)
    cli("rm", REPO, "--yes")
    assert not snapshot.parents[1].exists()
    snapshot.parents[1].symlink_to(outside)
    assert "is a link" in cli.error(1, "rm", REPO, "--yes")
    assert contents(outside) == MODEL
