"""The manual's examples run and print what it says, and its links lead somewhere."""

import re
import tomllib
from pathlib import Path

import pytest
from docs.pages import broken_links, check_examples, examples

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("docs/api/*.md"))]
PAGES_WITH_EXAMPLES = [page for page in PAGES if examples(page.read_text("utf-8"))]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_says(page, tmp_path):
    check_examples(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    assert broken_links(page) == []


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        ("```python\nx = 1\n```\n\n```python\nprint(x)\n```\n```text\n2\n```\n", "md:6 printed\n1"),
        ("# Title\n\n```python\n1 / 0\n```\n", "line 4"),
        ("```python\nraise SystemExit\n```\n", "exited before"),
    ],
)
def test_a_wrong_example_is_caught(tmp_path, markdown, complaint):
    page = tmp_path / "page.md"
    page.write_text(markdown)
    with pytest.raises(AssertionError, match=complaint):
        check_examples(page, tmp_path)


def test_a_missing_file_or_heading_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("## Run `it`\n[a](#run-it) [b](page.md#walk) ![c](gone.png) `f[0](x)`\n")
    assert broken_links(page) == ["page.md#walk", "gone.png"]


def test_every_page_is_in_the_navigation_and_every_guide_in_the_readme():
    pages = {page.relative_to(ROOT / "docs").as_posix() for page in PAGES[1:]}
    navigation = tomllib.loads((ROOT / "docs" / "site.toml").read_text("utf-8"))["nav"]
    assert set(re.findall(r"[\w/-]+\.md", str(navigation))) == pages | {"index.md"}
    linked = set(
        re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text("utf-8").split("## Manual")[1])
    )
    assert linked == {page for page in pages if "/" not in page}


def test_the_guarantees_name_tests_that_exist():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs" / "guarantees.md").read_text("utf-8")))
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    assert len(named) > 8
    assert named - set(re.findall(r"def (test_\w+)", source)) == set()
