"""Includes point down the layers. The linker cannot see this for what lives in headers."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAYERS = {folder.name for folder in (ROOT / "src").iterdir() if folder.is_dir()}
FRONT_ENDS = {"cli", "server"}
INTRINSICS = re.compile(r"\w*intrin\.h|arm_(neon|sve|acle)\.h|simde/.*")
KERNEL_FOLDERS = "src/cpu/isa/"


def includes(folder):
    """(file, header) for each #include under a folder of the checkout."""
    found = [
        (path.relative_to(ROOT).as_posix(), header)
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in {".h", ".cpp", ".inc", ".cu", ".cuh"}
        for header in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', path.read_text(), re.MULTILINE)
    ]
    assert found
    return found


def layer_of(header):
    return header.split("/")[0]


def below(layer):
    """The layers that a layer's CMakeLists.txt says it USES, and those that they use."""
    lists = ROOT / "src" / layer / "CMakeLists.txt"
    text = re.sub(r"#.*", "", lists.read_text()) if lists.exists() else ""
    direct = set(" ".join(re.findall(r"\bUSES\s+([a-z0-9_\s]+)", text)).split()) - {layer}
    return direct.union(*map(below, direct))


def visible_from(layer):
    if layer in FRONT_ENDS:
        return {layer, "base", "charset", "json", "os"} | (below(layer) & FRONT_ENDS)
    is_built = (ROOT / "src" / layer / "CMakeLists.txt").exists()
    return {layer, "base"} | below(layer) if is_built else LAYERS


def test_a_layer_includes_only_what_it_uses_and_a_front_end_only_the_public_api():
    hidden = {layer: (LAYERS - visible_from(layer)) | {".."} for layer in LAYERS}
    assert [(f, h) for f, h in includes("src") if layer_of(h) in hidden[f.split("/")[1]]] == []


def test_public_headers_include_only_each_other_and_the_standard_library():
    allowed = re.compile(r"weir/\w+\.h|[a-z_]+")
    assert [(f, h) for f, h in includes("include") if not allowed.fullmatch(h)] == []


def test_intrinsics_stay_in_the_kernel_folders():
    users = [file for file, header in includes("src") if INTRINSICS.fullmatch(header)]
    assert [file for file in users if not file.startswith(KERNEL_FOLDERS)] == []
