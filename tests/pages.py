"""Reads the manual's pages, for the tests that follow them."""

import re

from tests.support import REPOSITORY


def blocks(page, language=r"\w+"):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / page).read_text())


def files(page):
    """The blocks whose first line is `# name`, by that name."""
    return {named[1]: block for block in blocks(page) if (named := re.match(r"# (\S+)\n", block))}
