import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_each_row_of_what_survives_names_a_test_that_exists():
    table = (ROOT / "docs/audit.md").read_text().partition("## What survives")[2].partition("##")[0]
    rows = [line for line in table.splitlines() if line.startswith("|")][2:]
    tests = set(
        re.findall(r"^def (test_\w+)", "".join(map(Path.read_text, ROOT.glob("tests/**/test_*.py"))), re.MULTILINE)
    )
    assert {row.split("|")[-2].strip(" `") for row in rows} - tests == set()
    assert rows


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_every_link_leads_to_a_page_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)}

    links = [
        (page.name, page.parent / file if file else page, anchor)
        for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert [link for link in links if not link[1].exists() or (link[2] and link[2] not in anchors(link[1]))] == []
    assert len(links) > 100
