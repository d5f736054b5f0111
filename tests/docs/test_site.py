"""The check that `./dev docs` makes of the built site. CI builds the site itself."""

import runpy
from pathlib import Path

problems = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "build_site.py"))["problems"]


def test_a_broken_link_a_foreign_asset_and_raw_markdown_are_each_reported(tmp_path):
    (tmp_path / "api").mkdir()
    (tmp_path / "index.html").write_text('<h1 id="top">Home</h1><pre>\n- code</pre>')
    (tmp_path / "api" / "page.html").write_text(
        '<a href="../index.html#top">a</a> <a href="..">b</a> <a href="https://a.invalid">c</a>'
        '<a href="../index.html#gone">d</a> <img src="gone.png">'
        '<script src="//cdn.invalid/x.js"></script> <p>A list:\n- one</p>'
    )
    assert sorted(each.removeprefix("api/page.html ") for each in problems(tmp_path)) == [
        "links to ../index.html#gone, which has no such anchor",
        "links to gone.png, which does not exist",
        "loads //cdn.invalid/x.js from another host",
        "shows raw Markdown; it needs a blank line or a deeper indent: - one</p>",
    ]
