import re

import pytest
from docs.pages import PAGES, ROOT, prose
from docs.reference import PAGE, reference


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run 'make reference'."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_benchmarks_exist(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
    for script in re.findall(r"\b(?:benchmarks|tests)/[\w/]+\.py", page.read_text("utf-8")):
        assert (ROOT / script).exists(), script


def test_the_index_lists_every_page():
    listed = {link.partition("#")[0] for link in links(ROOT / "docs/README.md")}
    assert {page.name for page in (ROOT / "docs").glob("*.md")} - listed == {"README.md"}
