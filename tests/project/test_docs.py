"""Links between the manual's pages, and from the source to the manual, lead somewhere."""

import re

from support import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md")]
SOURCE_FOLDERS = ["tf_custom_ops", "kernels", "examples", "benchmarks", "scripts"]
SOURCE_SUFFIXES = {".py", ".in", ".sh", ".c", ".cc", ".cu", ".cuh", ".h", ".inc"}


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(link, origin):
    path, _, anchor = link.partition("#")
    target = origin.parent / path if path else origin
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_resolves():
    links = [
        (link, page)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub("`[^`]*`", "", prose(page)))
    ]
    assert links
    assert [(link, page) for link, page in links if not resolves(link, page)] == []


def test_every_page_that_the_source_names_exists():
    files = [path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*")]
    sources = [ROOT / "setup.py", *(path for path in files if path.suffix in SOURCE_SUFFIXES)]
    pattern = r"\b(?:docs/\w+|benchmarks/README|BUILD_NOTES|CONTRIBUTING)\.md(?:#[\w-]+)?"
    links = [(link, file) for file in sources for link in re.findall(pattern, file.read_text())]
    assert links
    assert [(link, file) for link, file in links if not resolves(link, ROOT / "README.md")] == []


def test_the_readme_lists_every_page_of_the_manual():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", prose(ROOT / "README.md"), re.MULTILINE)
    assert sorted(listed) == sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))
