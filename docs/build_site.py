"""Build the manual as a site: `python docs/build_site.py DIRECTORY`, or `./dev docs`.

The pages are written to be read in the repository, so a copy of them is prepared first: the README
becomes the front page, and each example becomes a page. The finished HTML is then checked.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent


def prepare_pages(pages: Path) -> None:
    others = shutil.ignore_patterns("examples", "*.py", "*.toml", "*.lock", "__pycache__")
    shutil.copytree(DOCS, pages, ignore=others)
    readme = (ROOT / "README.md").read_text("utf-8")
    (pages / "index.md").write_text(readme.replace("](docs/", "]("), "utf-8")
    for page in pages.glob("*.md"):
        text = re.sub(r"\]\((examples/\w+)(\.py)?\)", r"](\1.md)", page.read_text("utf-8"))
        page.write_text(text, "utf-8")
    (pages / "examples").mkdir()
    for example in (DOCS / "examples").glob("[a-z]*"):
        files = sorted(example.rglob("*.py")) if example.is_dir() else [example]
        listings = [
            f'````py title="{each.relative_to(ROOT).as_posix()}"\n{each.read_text("utf-8")}````\n'
            for each in files
        ]
        text = "\n".join([f"# Example: {example.name}\n", *listings])
        (pages / "examples" / f"{example.stem}.md").write_text(text, "utf-8")


def pages_in(nav: Any) -> Iterator[str]:
    if isinstance(nav, str):
        yield nav
    else:
        for part in nav.values() if isinstance(nav, dict) else nav:
            yield from pages_in(part)


def first_sentence(page: Path) -> str:
    paragraph = next(each for each in page.read_text("utf-8").split("\n\n") if each[0] != "#")
    plain = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", " ".join(paragraph.split()))
    return re.split(r"(?<=\.) ", plain)[0]


def settings(pages: Path) -> dict[str, Any]:
    config = tomllib.loads((DOCS / "site.toml").read_text("utf-8"))
    config["plugins"]["mkdocstrings"]["handlers"]["python"]["paths"] = [str(ROOT)]
    config["plugins"]["llmstxt"] = {
        "full_output": "llms-full.txt",
        "sections": {
            title: [{page: first_sentence(pages / page)} for page in pages_in(section)]
            for entry in config["nav"]
            for title, section in entry.items()
        },
    }
    return config | {"docs_dir": pages.name, "site_dir": "site"}


class Page(HTMLParser):
    """The anchors of a built page, where it links to, and what it loads."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors: set[str | None] = set()
        self.links: list[str] = []
        self.loads: list[str] = []
        self.html = path.read_text("utf-8")
        self.feed(self.html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        self.anchors.add(attributes.get("id"))
        address = attributes.get("href") or attributes.get("src")
        if address and attributes.get("rel") != "canonical":
            (self.links if tag == "a" else self.loads).append(address)


def problems(site: Path) -> Iterator[str]:
    """Unlike Zensical's own check, this sees images, assets and the links in docstrings."""
    site = site.resolve()
    pages = {path: Page(path) for path in site.rglob("*.html")}
    for path, page in pages.items():
        name = path.relative_to(site).as_posix()
        for address in page.links + page.loads:
            url = urlsplit(address)
            if url.scheme or url.netloc:
                if address in page.loads and url.scheme != "data":
                    yield f"{name} loads {address} from another host"
                continue
            base = site if url.path.startswith("/") else path.parent
            target = (base / unquote(url.path).lstrip("/")).resolve() if url.path else path
            target = target / "index.html" if target.is_dir() else target
            if not target.exists():
                yield f"{name} links to {address}, which does not exist"
            elif url.fragment and target in pages and url.fragment not in pages[target].anchors:
                yield f"{name} links to {address}, which has no such anchor"
        prose = re.sub(r"(?s)<(pre|script|a)\b.*?</\1>", "", page.html)
        for line in re.findall(r"(?m)^ *(?:- |\d+\. |\|-|```).*", prose):
            yield f"{name} shows raw Markdown; it needs a blank line or a deeper indent: {line}"


def build(destination: Path) -> None:
    if destination.exists() and not (destination / "llms.txt").exists():
        sys.exit(f"{destination} is not an earlier build; remove it, or name another directory.")
    with tempfile.TemporaryDirectory() as scratch:
        pages, config, site = (Path(scratch, name) for name in ("pages", "mkdocs.yml", "site"))
        prepare_pages(pages)
        config.write_text(json.dumps(settings(pages)), "utf-8")  # JSON is YAML too.
        command = [sys.executable, "-m", "zensical", "build", "--strict", "--config-file", config]
        if subprocess.run(command, cwd=scratch).returncode:
            sys.exit("The site was not built.")
        if found := sorted(set(problems(site))):
            sys.exit("\n".join(found))
        index = site / "llms.txt"  # With relative links, it is right wherever the site is.
        index.write_text(
            re.sub(r"<http://localhost:\d+/(.*?)>", r"\1", index.read_text("utf-8")), "utf-8"
        )
        if destination.exists():
            shutil.rmtree(destination)
        shutil.move(site, destination)
    print(f"The site is in {destination}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build(Path(sys.argv[1]))
