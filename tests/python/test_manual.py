"""The manual holds together."""

import re

from manual import ROOT, examples
from serving import Server

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    def leads_somewhere(page, link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [(str(p), to) for p in PAGES for to in links(p) if not leads_somewhere(p, to)] == []


def test_the_readme_links_every_page():
    assert {str(page.relative_to(ROOT)) for page in PAGES[1:]} - set(links(PAGES[0])) == set()


def test_the_sources_link_to_pages_that_exist():
    folders = ("bench", "deploy", "include", "scripts", "src", "web")
    files = [path for name in folders for path in (ROOT / name).rglob("*") if path.is_file()]
    cited = {page for path in files for page in re.findall(rb"docs/[\w/-]+\.md", path.read_bytes())}
    assert cited
    assert [page for page in cited if not (ROOT / page.decode()).exists()] == []


def test_the_clients_example_runs(weir, capsys):
    with Server(weir, "random:tiny") as server:
        exec(examples("docs/clients.md", "python")[0].replace("http://127.0.0.1:8080", server.url))
        server.logged("POST /v1/messages 200")
    assert "role='assistant'" in capsys.readouterr().out
