"""Refuses a table in which one group would mix different quantities, such as kWh and m³.

A column says which quantity a row has by what it holds, whatever it is called.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise, repeat
from typing import Any

from basestation.common.text import listed, shown
from basestation.tables.cells import folded, is_missing, is_number
from basestation.tables.columns import Column
from basestation.tables.reader import Table
from basestation.tables.times import looks_like_time
from node_agent.errors import BadInput

# In InfluxDB's and Home Assistant's exports, any word in these columns is a quantity.
_OF_EXPORTS = ("_field", "_measurement", "unit_of_measurement")
_SYMBOL = (
    r"(?:[n\u03bcumcdhkKMG]?(?:Wh|VAh?|varh?|VArh?|Ah|Pa|Hz|bar|mol|Bq|Sv|lx|lm|[WVAJgmlLsS\u03a9])"
    r"|(?i:[km]wh|hpa|mbar|ppm|ppb|lux|rpm|psi|mph|kph|dbm|dba?|inhg|mmhg|ntu|ph|gal|ccf|therms?)"
    r"|[KCFNh%\u2030]|min|ft|in|mi|kn|cal|kcal|Nm|Sm|% ?(?i:rh)|(?:\u00b0|(?i:deg)) ?[CF]?"
    r"|(?i:celsius|fahrenheit|kelvin|percent|watts?|volts?|amperes?|lit(?:re|er)s?))"
    r"(?:\^?[-\u2212][123]|(?<=[mst])\^?[23])?"
)
_UNIT = re.compile(rf"[(\[]?{_SYMBOL}(?:[/ .\u00b7*]{_SYMBOL})*[)\]]?")
# Such as a direction, a country, a server's role or a gateway. Only other units show them units.
_ALSO_WORDS = frozenset({"in", "us", "cs", "db", "DB", "GW", "ph", "PH", "cal"})
_CYRILLIC_UNIT = re.compile(r"[кМ]?Вт[ .\u00b7*]?ч?|м3|Гкал|[кг]Па")
# Units whose letter case says nothing, unlike that of mW and MW.
_ANY_CASE = re.compile(r"k(wh?|vah?|varh?|g|pa)|wh|hpa|pp[mb]|lux|rpm|m3|\u00b0[cf]")
# How the names of the commonest quantities begin, in several languages.
_NAMES = {
    "temperature": "temp$|temp[e\u00e9]ratur",
    "humidity": "hum$|h?umidit|humedad|(?:luft)?feucht(?:e|ig)",
    "pressure": "pressure|pression|presi[o\u00f3]n|(?:luft)?druck",
    "voltage": "voltage|spannung",
    "co2": "co2$",
}
# Single letters more often stand for phases, grades or directions. These sets do not.
_LETTER_UNITS = ({"C", "F", "K"}, {"V", "A", "W", "%"})
_ENTITY = re.compile(r"(sensor|binary_sensor|number|input_number|counter)\.\w+")
_MOST_KINDS = 100
# Quantities lie this many times further apart than the values of either are spread.
_APART = 5

Groups = Sequence[str | None] | None


def word_columns(table: Table, taken: Collection[int]) -> list[int]:
    """The other columns whose first rows hold a few words, which may tell series apart."""
    rows = [row.cells for row in table.dialect.sample]
    found = []
    for at, name in enumerate(table.names):
        if not name or at in taken:
            continue
        words = {row[at] for row in rows if at < len(row) and not is_missing(row[at])}
        figures = sum(is_number(word) or looks_like_time(word) for word in words)
        are_entities = any(_ENTITY.fullmatch(word.strip()) for word in words)
        are_few_words = 2 * figures < len(words) <= _MOST_KINDS
        if name in _OF_EXPORTS or are_few_words or are_entities:
            found.append(at)
    return found


def check_one_quantity(
    column: Column, value: Column, groups: Groups, are_numbers: bool, has_nodes: bool
) -> None:
    words = {cell.strip() for cell in set(column.cells) if not is_missing(cell)}
    if len(words) < 2:
        return
    is_export = column.name in _OF_EXPORTS and folded(value.name) in ("value", "state")
    are_entities = not has_nodes and all(map(_ENTITY.fullmatch, words))
    if is_export or are_entities or _are_units(words):
        meanings = {word: _plain_unit(word) for word in words}
    else:
        meanings = {word: name for word in words if (name := _quantity_named(word))}
    if not (meanings and (is_export or are_numbers)):
        return
    first: dict[str | None, str] = {}
    for group, cell in dict.fromkeys(zip(groups or repeat(""), column.cells, strict=False)):
        word = cell.strip()
        if word in meanings and meanings[first.setdefault(group, word)] != meanings[word]:
            raise _mixed(column, [first[group], word], or_node=are_entities)


def _plain_unit(word: str) -> str:
    """One spelling for `KWH` and `kWh`, or for `m3` and `m³`."""
    plain = unicodedata.normalize("NFKC", word).replace("^", "")
    return plain.lower() if _ANY_CASE.fullmatch(plain.lower()) else plain


def _quantity_named(word: str) -> str | None:
    parts = re.split(r"[\W_]+", word.lower())
    named = (name for name, start in _NAMES.items() for part in parts if re.match(start, part))
    return next(named, None)


def _is_unit(word: str) -> bool:
    plain = unicodedata.normalize("NFKC", word)
    return bool(_UNIT.fullmatch(plain) or _CYRILLIC_UNIT.fullmatch(plain))


def _are_units(words: Collection[str]) -> bool:
    units = set(filter(_is_unit, words))
    if any(len(unit) > 1 for unit in units - _ALSO_WORDS):
        return 2 * len(units) >= len(words)
    return any(letters.issuperset(words) for letters in _LETTER_UNITS)


def check_one_scale(
    column: Column, moments: Sequence[Column], groups: Groups, values: Sequence[Any]
) -> None:
    """For words in any language: each moment has a row for each word, and their values lie apart.

    The `moments` columns give a row's time and, if the table has nodes, its node.
    """
    if not 1 < len(set(column.cells)) <= _MOST_KINDS:
        return
    ranges = defaultdict[str | None, dict[str, tuple[float, float]]](dict)
    for group, word, value in zip(groups or repeat(""), column.cells, values, strict=False):
        if isinstance(value, int | float):
            low, high = ranges[group].get(word, (value, value))
            ranges[group][word] = min(low, value), max(high, value)
    apart = next(filter(None, map(_far_apart, ranges.values())), None)
    if apart is None:
        return
    cells = [each.cells for each in moments]
    first, second = (_moments_of(word, column, zip(*cells, strict=True)) for word in apart)
    if 2 * len(first & second) > max(len(first), len(second), 2):
        raise _mixed(column, apart, or_node=len(moments) == 1)


def _far_apart(ranges: dict[str, tuple[float, float]]) -> list[str] | None:
    in_order = sorted(ranges, key=ranges.__getitem__)
    for lower, upper in pairwise(in_order):
        (a, b), (c, d) = ranges[lower], ranges[upper]
        spread = max(b - a, d - c)
        is_other_size = abs(c) > 2 * abs(b) or abs(b) > 2 * abs(c)
        if is_other_size and c - b > _APART * spread > 0:
            return [lower, upper]
    return None


def _moments_of(word: str, column: Column, moments: Iterable[object]) -> set[object]:
    return {moment for cell, moment in zip(column.cells, moments, strict=True) if cell == word}


def _mixed(column: Column, words: Sequence[str], or_node: bool) -> BadInput:
    keys = "group or node" if or_node else "group"
    return BadInput(
        f"{column.path}: {column.name} has {listed(words)}, whose values would be mixed; "
        f"set {keys} = {shown(column.name)}, or export only one of them; if they are one "
        "quantity, leave that column's name empty in `columns`"
    )
