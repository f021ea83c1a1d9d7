"""What scripts/package writes: in fresh Debian roots, under Wine and under qemu-user."""

import contextlib
import functools
import json
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pexpect
import pytest

from conftest import BUILD, ROOT, built
from mock_hub import MockHub, self_signed
from pictures import encode, noise
from program import Program
from serving import Server, eventually

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(
        platform.machine() != "x86_64", reason="the cross build is for x86-64 hosts"
    ),
]

ARCHIVES = ["linux", "linux-arm", "windows", "macos"]
EMULATORS = {"linux": [], "linux-arm": ["qemu-aarch64"], "windows": ["wine"]}
CACHE = Path(sys.prefix).parent / "portable"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = ["What is the capital of France?", "--temperature=0", "--max-tokens=24"]
NAME = "żółw 模型 🦀"  # In no one code page.


def run(*command, **options):
    """Through a file, since Wine's services would keep a pipe open."""
    with (BUILD / "portable.log").open("w+") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        status = subprocess.run(command, **streams, **options).returncode
        log.seek(0)
        assert status == 0, log.read()[-3000:]
        return log.read()


@pytest.fixture(scope="module")
def package():
    """package(target) is the list of files that scripts/package writes."""

    @functools.cache
    def make(target):
        pattern = "*.whl" if target == "wheel" else f"weir-*-{target}.*"
        for stale in (ROOT / "dist").glob(pattern):
            stale.unlink()
        run(ROOT / "scripts/package", target)
        return sorted((ROOT / "dist").glob(pattern))

    return make


@pytest.fixture(scope="module")
def unpacked(package, tmp_path_factory):
    @functools.cache
    def unpack(target):
        folder = tmp_path_factory.mktemp(target) / NAME
        shutil.unpack_archive(*package(target), folder)
        (program,) = folder.glob("*/weir.exe" if target == "windows" else "*/weir")
        return program

    return unpack


@pytest.fixture(scope="module")
def wine():
    """The variables of a Wine that is running, so that a program starts at once."""
    variables = {"WINEPREFIX": str(CACHE / "wine"), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
    (CACHE / "wine").mkdir(parents=True, exist_ok=True)
    environment = os.environ | variables
    run("sh", "-c", "wineserver --kill; wineserver --persistent && wineboot", env=environment)
    yield variables
    run("wineserver", "--kill", env=environment)


@pytest.fixture
def launcher(unpacked, wine, tmp_path):
    """launcher(target) is a script that becomes that package's program."""

    def write(target):
        variables = [f"{name}={value}" for name, value in wine.items()]
        command = ["env", *variables, *EMULATORS[target], str(unpacked(target))]
        script = tmp_path / target
        script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        script.chmod(0o755)
        return script

    return write


@pytest.mark.parametrize("target", ARCHIVES)
def test_an_archive_has_the_manual_and_its_libraries_licences(unpacked, target):
    folder = unpacked(target).parent
    assert (folder / "LICENSE").is_file() and (folder / "docs/install.md").is_file()
    licences = {path.name.split("_")[0]: path for path in folder.glob("licences/*.txt")}
    assert set(licences) >= {"curl", "openssl", "icu", "pcre2", "libexif", "libjs-katex"}
    cited = r"/usr/share/common-licenses/([\w.-]*\w)"
    for name in re.findall(cited, "".join(path.read_text() for path in licences.values())):
        if Path("/usr/share/common-licenses", name).exists():
            assert (folder / "licences/common-licenses" / name).is_file()


def test_the_programs_need_only_their_systems_libraries(unpacked):
    def headers(target):
        return run("llvm-objdump-22", "--private-headers", unpacked(target))

    linux = headers("linux")
    glibc = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "ld-linux-x86-64.so.2"}
    assert set(re.findall(r"NEEDED +(\S+)", linux)) <= glibc | {"librt.so.1"}
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", linux))) <= 28
    assert "RPATH" not in linux and "RUNPATH" not in linux
    assert "INTERP" not in headers("linux-arm")
    windows = {"advapi32", "bcrypt", "crypt32", "kernel32", "mswsock", "user32", "ws2_32"}
    names = re.findall(r"dll name: (?!api-ms-win-crt-)(\S+)\.dll", headers("windows").lower())
    assert set(names) <= windows
    macos = headers("macos")
    assert "ARM64" in macos and "LC_CODE_SIGNATURE" in macos
    system = {"/usr/lib/dyld", "/usr/lib/libSystem.B.dylib", "/usr/lib/libcurl.4.dylib"}
    assert set(re.findall(r" name (\S+)", macos)) == system


@pytest.mark.parametrize("target", ["linux", "windows"])
def test_the_x86_programs_hold_the_cuda_kernels(unpacked, target):
    program = unpacked(target).read_bytes()
    assert (ROOT / "build-kernels/src/cuda/kernels.fatbin").read_bytes() in program


def test_the_linux_program_drives_a_gpu_as_the_native_one_does(unpacked, weir):
    environment = os.environ | {"LD_LIBRARY_PATH": str(built("stand-in/libcuda.so.1").parent)}
    call = ["run", "random:tiny", "Hello", "--device=cuda", "--max-tokens=4", "--seed=1", "--quiet"]
    assert run(unpacked("linux"), *call, env=environment) == run(weir, *call, env=environment)


@pytest.mark.parametrize("target", EMULATORS)
def test_a_package_gives_the_native_builds_bits(launcher, target, cli, hub, assets, tmp_path):
    practice = assets / "practice-model"
    calls = [
        ["random:tiny"],
        ["random:tiny", "--isa=scalar", "--quant=q4", "--kv=q8"],
        ["random:tiny-moe"],
        ["random:tiny-qwen4"],
        [practice / "gguf/practice-Q4_K_M.gguf", "--temperature=1.5", "--top-p=0.9"],
    ]
    for kind in ["JPEG", "PNG", "WEBP", "GIF"]:
        (tmp_path / kind).write_bytes(encode(noise(64, 48), kind))
        calls.append(["random:tiny-vision", "--image", tmp_path / kind])
    schema = {"type": "string", "pattern": r"^\p{Emoji}\p{Script=Greek}$"}
    bounds = {"type": "integer", "minimum": 2**63 - 2, "maximum": 2**63 - 1}
    for i, each in enumerate([schema, bounds]):
        (tmp_path / f"{i}.json").write_text(json.dumps(each), encoding="utf-16")
        calls.append(["random:tiny", "--schema", tmp_path / f"{i}.json"])

    packaged = Program(launcher(target), hub)
    for model, *options in calls:
        tokens = 400 if "--schema" in options else 24  # It may reason first.
        call = ["run", model, NAME, *options, "--seed=1", f"--max-tokens={tokens}", "--logprobs"]
        assert packaged.json(*call)["logprobs"] == cli.json(*call)["logprobs"], call
        assert "slow route" not in packaged.log or "--isa=scalar" in call


def test_the_terminal_and_the_page_work_with_the_packages_own_libraries(package):
    package("linux")
    tests = [Path(__file__).with_name(f"test_{name}.py") for name in ["terminal", "page_markdown"]]
    run(sys.executable, "-m", "pytest", *tests, env=os.environ | {"WEIR_BUILD": "build-linux"})


# Fresh roots.


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def debian(request):
    """debian(script, folder) runs it in a root with no compiler, whose /mnt is that folder. Any
    change to the root is lost, and the script has a minute."""
    if os.geteuid() != 0:
        pytest.skip("only root can enter another root")
    root = CACHE / f"root-{request.param}"
    if not (root / "complete").exists():
        shutil.rmtree(root, ignore_errors=True)
        mirror = run("bash", "-c", "source scripts/setup.sh && debian_mirror", cwd=ROOT).strip()
        packages = "--include=ca-certificates,python3-venv"
        run("debootstrap", "--variant=minbase", packages, request.param, root, mirror)
        (root / "complete").touch()
    assert not any((root / "usr/bin" / name).exists() for name in ["cc", "c++", "gcc", "clang"])

    def enter(script, folder, **variables):
        mounts = '''mount -t proc none "$1/proc" && mount --rbind /dev "$1/dev" &&
            mount --bind "$2" "$1/mnt" && mount -t tmpfs none "$1/tmp" &&
            mount -t tmpfs none "$1/root" &&
            exec chroot "$1" sh -ec "cd && $3"'''
        bare = {"PATH": "/usr/sbin:/usr/bin:/bin", "HOME": "/root", **variables}
        command = ["unshare", "--mount", "sh", "-c", mounts, "sh", root, folder, script]
        return run(*command, env=bare, timeout=60)

    return enter


@pytest.fixture
def downloads(hub_model, tmp_path):
    """A folder with SmolLM2 in it."""
    shutil.copytree(hub_model(SMOL), tmp_path / "smol")
    return tmp_path


def test_the_archive_chats_within_a_minute_of_unpacking(debian, package, downloads):
    shutil.copy(*package("linux"), downloads)
    script = f"tar xf /mnt/*.tar.gz; weir-*/weir run /mnt/smol {shlex.join(QUESTION)}"
    assert "Paris" in debian(script, downloads)


def test_the_wheel_chats_within_a_minute_of_unpacking(debian, package, downloads):
    assert [re.search(r"cp\d+-\w+-manylinux", wheel.name)[0] for wheel in package("wheel")] == [
        "cp311-cp311-manylinux",
        "cp312-abi3-manylinux",
    ]
    for wheel in package("wheel"):
        shutil.copy(wheel, downloads)
    chat = f"import weir; print(weir.load('/mnt/smol').chat({QUESTION[0]!r}, temperature=0).text)"
    script = f"""python3 -m venv env; env/bin/pip install --no-index --find-links /mnt weir-llm
        env/bin/python -c {shlex.quote(chat)}; echo ---
        env/bin/weir run /mnt/smol {shlex.join(QUESTION)}"""
    module, command = debian(script, downloads).split("---")
    assert "Paris" in module and "Paris" in command


def practice_files(assets):
    return {path.name: path.read_bytes() for path in (assets / "practice-model/model").iterdir()}


def test_the_archive_finds_the_systems_certificates(debian, package, assets, tmp_path):
    shutil.copy(*package("linux"), tmp_path)
    tls, certificate = self_signed(tmp_path)
    with MockHub(tmp_path, tls) as secure:
        secure.publish("owner/model", practice_files(assets))
        secure.storage_url = secure.url
        script = f"""mount -t tmpfs none /etc/ssl/certs; tar xf /mnt/*.tar.gz
            weir-*/weir pull owner/model || echo refused
            cp /mnt/{certificate.name} /etc/ssl/certs/ca-certificates.crt
            weir-*/weir pull owner/model"""
        untrusted, _ = debian(script, tmp_path, HF_ENDPOINT=secure.url).split("refused\n")
    assert "certificate" in untrusted


# Windows.


def test_the_cores_unit_tests_pass_under_wine(package, wine):
    package("windows")
    layers = ["engine", "cpu", "model", "base", "os", "json", "checkpoint", "planner"]
    run("ninja", "-C", ROOT / "build-windows", *(f"{layer}_test" for layer in layers))

    def passes(layer):
        program = ROOT / f"build-windows/tests/unit/{layer}/{layer}_test.exe"
        command = ["wine", program, "--gtest_brief=1"]
        return subprocess.run(command, cwd=ROOT, env=os.environ | wine).returncode == 0

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(passes, layers)) == [True] * len(layers)


def test_windows_pulls_without_links_and_lists_runs_and_removes(launcher, hub, assets, cli):
    files = practice_files(assets)
    snapshot = hub.publish("owner/model", files)
    windows = Program(launcher("windows"), hub)
    windows("pull", "owner/model")
    assert {path.name: path.read_bytes() for path in snapshot.iterdir()} == files
    assert not any(path.is_symlink() for path in hub.cache.rglob("*"))
    assert not list(hub.cache.glob("*/blobs/*"))

    hub.downloads()
    windows("pull", "owner/model")
    assert hub.downloads() == []
    assert "owner/model" in windows("list")
    call = ["run", "owner/model", "Hello", "--max-tokens=8", "--seed=1"]
    assert windows(*call) == cli(*call)
    windows("rm", "owner/model", "--yes")
    assert not snapshot.parent.parent.exists()


def test_windows_takes_no_path_from_the_hub_that_leaves_its_cache(launcher, hub, assets):
    hub.publish("owner/model", {"..\\..\\..\\..\\escaped.gguf": b"GGUF"})
    Program(launcher("windows"), hub).error(1, "pull", "owner/model", after_notices=True)
    assert hub.downloads() == [] and not list(hub.home.parent.rglob("*escaped*"))


def test_windows_streams_and_resumes_from_its_cache_folder(launcher, weir, tmp_path):
    body = {"messages": [{"role": "user", "content": NAME * 20}], "max_tokens": 16, "seed": 1}
    streamed = body | {"stream": True, "stream_options": {"include_usage": True}}

    def ask(server):
        *chunks, last = server.post("/v1/chat/completions", streamed).events
        pieces = [chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks]
        return "".join(pieces), last["usage"]["prompt_tokens_details"]["cached_tokens"]

    with Server(weir, "random:tiny") as native:
        expected, _ = ask(native)
    windows, reused = launcher("windows"), []
    for _ in range(2):
        with Server(windows, "random:tiny", "--cache-dir", tmp_path / NAME) as server:
            text, cached = ask(server)
            reused.append(cached)
            assert text == expected
            assert server.get("/").body == (ROOT / "web/index.html").read_bytes()
            eventually(lambda: list((tmp_path / NAME).glob("states/[0-9a-f]*")))
            server.process.send_signal(signal.SIGINT)
            assert server.process.wait(60) == 0
    assert reused[0] == 0 and reused[1] > 300


def test_a_second_windows_server_cannot_take_the_port(launcher, hub):
    with Server(launcher("windows"), "random:tiny") as server:
        second = Program(launcher("windows"), hub)
        assert "cannot listen" in second.error(1, "serve", "random:tiny", f"--port={server.port}")


def test_windows_quantises_and_resumes_a_batch_in_any_folder(launcher, cli, hub, assets, tmp_path):
    (folder := tmp_path / NAME).mkdir()
    (folder / "rows.csv").write_text(f"text\r\n{NAME}\r\nb\r\nc\r\n", encoding="utf-16")
    windows, written = Program(launcher("windows"), hub), []
    for name, program in [("native", cli), ("windows", windows)]:
        copy, out = folder / name, folder / f"{name}.csv"
        program("quantize", assets / "practice-model/model", copy, "--calibration-tokens=256")
        call = ["batch", copy, folder / "rows.csv", "--prompt={text}", "--max-tokens=8", "--seed=1"]
        program(*call, "--out", out)
        out.write_bytes(out.read_bytes()[:-5])
        program(*call, "--out", out)
        written.append((out.read_bytes(), {p.name: p.read_bytes() for p in copy.iterdir()}))
    assert written[0] == written[1]
    assert not list(folder.glob("*partial*"))


def test_the_windows_console_takes_unicode_and_ctrl_c_ends_only_the_reply(launcher, cli):
    call = ["run", "random:qwen3.5-0.8b", "--quant=q4", "--temperature=0", "--json"]
    wanted = cli.json(*call[:-1], "żółw 模型", "--max-tokens=1")["timings"]["prompt_n"]
    child = pexpect.spawn(str(launcher("windows")), call, encoding="utf-8", dimensions=(50, 20000))
    with contextlib.closing(child):
        child.expect(">")
        child.send("żółw 模型\r")
        child.expect("\n")
        time.sleep(2)  # Wine's console takes a moment to hear Ctrl-C again.
        child.sendintr()
        child.expect(r'"cancelled".*"prompt_n":\D*(\d+),')
        assert int(child.match[1]) == wanted
        child.expect(">")
        child.send("/bye\r")
        child.expect(pexpect.EOF)
    assert child.exitstatus == 0
