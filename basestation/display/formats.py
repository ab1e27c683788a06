"""The files of figures. Commands check these before any work, so Matplotlib is not loaded here."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from node_agent.errors import BadInput

FORMATS = ("png", "svg", "pdf")
DEFAULT_FORMAT = "png"
# In each figure's metadata, which all three formats store as plain text.
CREATOR = "Rootward figure"

FigureFormat = str | Sequence[str] | None


def check_formats(given: FigureFormat) -> list[str]:
    """One format or several. An empty list asks for no figures."""
    given = DEFAULT_FORMAT if given is None else given
    formats = list(given) if isinstance(given, list | tuple) else [given]
    for each in formats:
        if str(each).lower() not in FORMATS:
            raise BadInput(f"figure_format cannot be {each!r}; use {', '.join(FORMATS)}")
    return list(dict.fromkeys(str(each).lower() for each in formats))


def file_names(figures: Iterable[str], formats: Sequence[str]) -> list[str]:
    return [f"{figure}.{each}" for figure in figures for each in formats]


def is_our_figure(path: Path) -> bool:
    return path.is_file() and CREATOR.encode() in path.read_bytes()


def remove_figures(folder: Path, figures: Iterable[str]) -> None:
    """In every format, so that no figure outlives its numbers. Other programs' files stay."""
    for name in file_names(figures, FORMATS):
        if is_our_figure(folder / name):
            (folder / name).unlink()
