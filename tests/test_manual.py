"""What the README and the pages say can be typed in, and leads somewhere."""

import re
import subprocess
import sys

import click
import pytest

import rootward as api
from tests.pages import blocks
from tests.support import REPOSITORY

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/**/*.md"))]


@pytest.mark.parametrize("page", ["api.md", "own-schedulers.md"])
def test_the_python_examples(tmp_path, page):
    (code,) = (each for each in blocks(f"docs/{page}", "python") if "import rootward" in each)
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_every_name_of_the_api_loads_and_is_documented():
    page = (REPOSITORY / "docs/api.md").read_text()
    assert [name for name in api.__all__ if getattr(api, name).__name__ not in page] == []


def commands(group):
    yield group
    for command in group.commands.values():
        yield from commands(command) if isinstance(command, click.Group) else [command]


def test_every_help_has_an_example():
    assert [c.name for c in commands(api.main) if "Example: rootward" not in (c.epilog or "")] == []


def test_help_loads_no_heavy_library():
    code = "import sys, rootward; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "click" in loaded
    assert not loaded & {"numpy", "numba", "matplotlib", "networkx", "rich", "aiomqtt"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
