"""What the text of one cell means: an id, a number, a column's name or nothing."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from basestation.common.writing import FORMULA_STARTS

MISSING = frozenset({"", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "-"})


def _as_labels(*words: str) -> frozenset[str]:
    cases = (str.lower, str.upper, str.title, str.capitalize)
    # Some programs put a space after each separator.
    forms = ("{}", "{}:", " {}", " {}:", "{} ")
    return frozenset(form.format(case(word)) for word in words for case in cases for form in forms)


TOTALS = _as_labels(
    *("total", "totals", "subtotal", "grand total", "sum", "mean", "average"),
    *("summe", "gesamt", "mittelwert", "somme", "moyenne", "totale", "totaal", "promedio", "итого"),
)
# The others could be ids, so they mark a summary only beside one of TOTALS.
SUMMARIES = TOTALS | _as_labels(
    *("min", "max", "minimum", "maximum", "median", "count", "avg", "std", "stdev", "variance")
)

_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_NAME_MARKS = re.compile(r"[\s_\-.()\[\]#\ufeff]+")
_BETWEEN_DIGITS = re.compile(rf"(?<=\d){_NAME_MARKS.pattern}(?=\d)")
_MARKERS = TOTALS | {"#"}
_GAPS = " '\u2019\u00a0\u202f\u2009"


def _grammar(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping}{_GAPS}]\d{{3}})+)"
    return re.compile(rf"[-+\u2212]?(?:{whole}(?:[{mark}]\d+|\.)?|[{mark}]\d+)(?:[eE][-+]?\d+)?")


_GRAMMARS = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}
_TO_PYTHON = {
    "point": str.maketrans("\u2212", "-", "," + _GAPS),
    "comma": str.maketrans("\u2212,", "-.", "." + _GAPS),
}


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def as_number(cell: str, decimal: str) -> float | None:
    """`decimal` is "point" or "comma"; the other mark may group thousands."""
    cell = cell.strip()
    return (
        float(cell.translate(_TO_PYTHON[decimal])) if _GRAMMARS[decimal].fullmatch(cell) else None
    )


def as_whole(cell: str, decimal: str) -> int | None:
    """A finite number's exact value, if it is written without an exponent and is whole."""
    if "e" in cell or "E" in cell:
        return None
    exact = Decimal(cell.strip().translate(_TO_PYTHON[decimal]))
    return whole if (whole := int(exact)) == exact else None


def is_number(cell: str) -> bool:
    cell = cell.strip()
    return any(grammar.fullmatch(cell) for grammar in _GRAMMARS.values())


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell proves: 1,5 proves the comma, and 1,500 proves nothing."""
    proven = set()
    for cell in map(str.strip, cells):
        point, comma = _GRAMMARS["point"].fullmatch(cell), _GRAMMARS["comma"].fullmatch(cell)
        if bool(point) != bool(comma):
            proven.add("point" if point else "comma")
    return proven


def as_id(cell: str) -> str:
    """Spreadsheets and data frames turn 7 into 7.0. Undoes `protect_id`."""
    bare = cell.lstrip()
    if bare.startswith("'") and _is_fragile(bare[1:]):
        return bare[1:]
    return _tidy(bare)


def _tidy(cell: str) -> str:
    bare = unicodedata.normalize("NFC", cell.rstrip("\0").strip())
    whole = _WHOLE.fullmatch(bare)
    return whole[1] if whole else bare


def protect_id(node: str) -> str:
    """A leading apostrophe marks an id that is to be read letter for letter."""
    return "'" + node if _is_fragile(node) else node


def _is_fragile(node: str) -> bool:
    if "," in node and is_number(node):
        return True
    return node.startswith((*FORMULA_STARTS, "# ", "\0")) or node != _tidy(node) or node in _MARKERS


def lookalikes(names: Iterable[str]) -> list[str]:
    """The first two names that differ only in letter case, width or a final period."""
    seen: dict[str, str] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        if seen.setdefault(key, name) != name:
            return [seen[key], name]
    return []


def folded(name: str) -> str:
    """A column's name without what people vary: `Mote ID`, `mote_id` and `moteid` are one.

    A mark between digits stays, as a point: `PM1.0` is `pm1_0`, but not `PM10`.
    """
    parts = _BETWEEN_DIGITS.split(name.casefold().replace("%", "percent"))
    return ".".join(_NAME_MARKS.sub("", part) for part in parts)
