"""Consistency of the manual with the code, and of its links."""

import inspect
import re
import shlex

import pytest
import typer.main

import jaxnbda as nb
from jaxnbda.cli.commands import app
from jaxnbda.report import staging
from jaxnbda.runtime import checkpoint
from jaxnbda.size_limits import MAX_INPUT_SIZES
from tests.support.docs_pages import PAGES, ROOT, find_command_lines, read_page

APPLICATION = typer.main.get_command(app)
# The analyses whose page is not named after them.
PAGE_NAMES = {"fit": "fitting", "compare": "comparing", "sample": "sampling"}
PAGE_NAMES |= dict.fromkeys(["simulate", "fit_batch", "bootstrap", "power", "uncertainty"], "simulating")


def read_prose(page):
    """Return the text of `page` without its code blocks."""
    return re.sub(r"^```.*?^```$", "", read_page(page), flags=re.DOTALL | re.MULTILINE)


def find_anchors(page):
    """Return the anchors that GitHub generates from the headings of `page`."""
    headings = re.findall(r"(?m)^#+ (.*)$", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "experiments" / "README.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_relative_links_resolve(page):
    broken_links = []
    for link in re.findall(r"]\((?!https?:)([^)\s]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in find_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


def test_readme_links_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in read_page("README.md")] == []


def test_api_page_lists_every_public_name_and_command():
    page = read_page("docs/api.md")
    assert set(re.findall(r"`nb\.(\w+)", page)) == set(nb.__all__)
    assert set(re.findall(r"`jaxnbda (\w+)`", page)) == set(APPLICATION.commands)


@pytest.mark.parametrize("name", ["sweep", *PAGE_NAMES])
def test_analysis_page_documents_every_keyword(name):
    parameters = inspect.signature(getattr(nb, name)).parameters.values()
    options = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY} - {
        "out",
        "progress",
    }
    assert options - set(re.findall(r"`(\w+)`", read_prose(f"docs/{PAGE_NAMES.get(name, name)}.md"))) == set()


def test_command_lines_use_existing_options():
    lines = [shlex.split(line) for page in PAGES for line in find_command_lines(page)]
    assert lines
    for tokens in lines:
        command = next(APPLICATION.commands[token] for token in tokens if token in APPLICATION.commands)
        known_flags = {
            flag
            for parameter in (*APPLICATION.params, *command.params)
            for flag in (*parameter.opts, *parameter.secondary_opts)
        }
        assert {token.partition("=")[0] for token in tokens if token.startswith("--")} <= known_flags, tokens


def test_documented_size_limits_match_code():
    section = read_page("docs/performance.md").partition("## Size limits")[2].partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| ([^|]+) \| ([\d,]+) \|", section)
    assert {name: int(limit.replace(",", "")) for name, limit in rows} == MAX_INPUT_SIZES
    assert all(f"{MAX_INPUT_SIZES[name]:,} {name}" in read_page("README.md") for name in ("animals", "models"))


def test_changelog_lists_current_version_and_formats():
    changes = read_page("CHANGELOG.md")
    assert f"## {nb.__version__}\n" in changes
    assert f"\nversion: {nb.__version__}\n" in read_page("CITATION.cff")
    assert f"| `run.json` | {staging.FORMAT} |" in changes
    assert f"| Checkpoint | {checkpoint.FORMAT} |" in changes
