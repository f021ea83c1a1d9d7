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

    assert [(p.name, to) for p in PAGES for to in links(p) if not leads_somewhere(p, to)] == []


def test_the_readme_links_every_page():
    assert {str(page.relative_to(ROOT)) for page in PAGES[1:]} - set(links(PAGES[0])) == set()


def test_the_clients_example_runs(weir, capsys):
    with Server(weir, "random:tiny") as server:
        exec(examples("docs/clients.md", "python")[0].replace("http://127.0.0.1:8080", server.url))
        server.logged("POST /v1/messages 200")
    assert "role='assistant'" in capsys.readouterr().out
