"""Shows the Python API's results as tables in a notebook, and briefly at a prompt.

Jupyter and its kin call `_repr_html_`, so nothing of theirs is imported. A result is shown by its
parts, which are its fields unless it has a method `_parts_`. A part that is a list of records gets
a table of its own, and the others share one of names and values.

A table omits empty columns, and shows only the main fields of records, summaries and claims. At a
prompt, a long list shows its first three items.
"""

import dataclasses
import html
import itertools
import numbers
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

_MOST_ROWS, _MOST_VALUES, _MOST_COLUMNS, _MOST_LETTERS, _MOST_ITEMS = 30, 60, 30, 200, 8

Result = TypeVar("Result", bound=type)
Item = TypeVar("Item")


def tabular(cls: Result) -> Result:
    """For a dataclass or a named tuple; the latter can have no base class."""
    for name, method in (("_repr_html_", _html), ("__repr__", _brief)):
        setattr(cls, name, method)
    return cls


class Rows(list[Item]):
    """A list of records. A notebook shows those `columns`, by default all that have a value."""

    def __init__(self, items: Iterable[Item] = (), columns: Sequence[str] | None = None) -> None:
        super().__init__(items)
        self._columns = columns

    def _repr_html_(self) -> str:
        return _records("", self)

    def __repr__(self) -> str:
        more = [f"... {len(self) - 3:,} more"] if len(self) > 3 else []
        return f"[{', '.join([*map(_SHORT.repr, self[:3]), *more])}]"

    def __str__(self) -> str:
        """`print` leaves nothing out."""
        return super().__repr__()


class _Short(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxdict, self.maxstring, self.maxother = 3, 8, 80, 400

    def repr_dict(self, x: dict[Any, Any], level: int) -> str:
        """In their own order, since a record begins with what matters most."""
        first = itertools.islice(x.items(), self.maxdict if level > 0 else 0)
        items = [f"{self.repr1(k, level - 1)}: {self.repr1(v, level - 1)}" for k, v in first]
        return "{" + ", ".join(items + ["..."] * (len(items) < len(x))) + "}"

    def repr_float(self, value: float, _level: int) -> str:
        return repr(float(f"{value:.6g}"))

    def repr_Rows(self, rows: Rows[Any], _level: int) -> str:
        return f"<{len(rows):,} rows>"


_SHORT = _Short()


def _brief(result: Any) -> str:
    parts = (f"{name}={_SHORT.repr(value)}" for name, value in _parts(result).items())
    return f"{type(result).__name__}({', '.join(parts)})"


def _is_record(value: Any) -> bool:
    return (
        isinstance(value, Mapping) or dataclasses.is_dataclass(value) or hasattr(value, "_asdict")
    )


def _parts(record: Any) -> Mapping[Any, Any]:
    if hasattr(record, "_parts_"):
        return dict(record._parts_())
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return record if isinstance(record, Mapping) else dict(record._asdict())


def _is_table(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) and not _is_record(value)
    return isinstance(value, Rows) or (is_list and bool(value) and _is_record(value[0]))


def _flat(record: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A record within a record gives names such as `latency.p50`."""
    for name, value in _parts(record).items():
        if _is_record(value) and len(_parts(value)) <= _MOST_COLUMNS and prefix.count(".") < 3:
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | tuple) and not value)


def _html(result: Any) -> str:
    parts = _parts(result)
    tables = {name: value for name, value in parts.items() if _is_table(value)}
    others = _flat({name: value for name, value in parts.items() if name not in tables})
    values = [(name, value) for name, value in others if not _is_empty(value)]
    caption = type(result).__name__
    first = _table(caption, [], values[:_MOST_VALUES], _left_out(len(values), _MOST_VALUES, "rows"))
    return "\n".join([first, *(_records(name, rows) for name, rows in tables.items() if rows)])


def _records(caption: str, records: Sequence[Any]) -> str:
    """Only the rows that are shown are looked at, so a long list costs no more than a short one."""
    half, is_long = _MOST_ROWS // 2, len(records) > _MOST_ROWS
    shown = [*records[:half], *records[-half:]] if is_long else records
    flat = [dict(_flat(each if _is_record(each) else {"": each})) for each in shown]
    names = list(dict.fromkeys(name for row in flat for name in row))
    names = [name for name in names if not all(_is_empty(row.get(name)) for row in flat)]
    if wanted := getattr(records, "_columns", None):
        names = [name for each in wanted for name in names if each in (name, name.split(".")[0])]
    notes = _left_out(len(records), _MOST_ROWS, "rows") if records else ["no rows"]
    notes += _left_out(len(names), _MOST_COLUMNS, "columns")
    names = names[:_MOST_COLUMNS]
    rows = [[row.get(name) for name in names] for row in flat]
    if is_long:
        rows.insert(half, ["\u22ee"] * len(names))
    return _table(caption, names, rows, notes)


def _left_out(count: int, most: int, things: str) -> list[str]:
    return [f"{most} of {count:,} {things}"] if count > most else []


def _table(
    caption: str, header: Sequence[str], rows: Sequence[Sequence[Any]], notes: list[str]
) -> str:
    title = _escaped(", ".join(filter(None, [caption, *notes])))
    lines = ["<table>"]
    if title:
        look = "caption-side:top;text-align:left;white-space:nowrap;font-weight:bold"
        lines.append(f'<caption style="{look}">{title}</caption>')
    if any(header):
        lines.append(f"<thead>{_row('th', header, rows[0])}</thead>")
    body = (_row("td", row, row if header else [""] * len(row)) for row in rows)
    return "\n".join([*lines, "<tbody>", *body, "</tbody></table>"])


def _row(tag: str, values: Sequence[Any], aligned_as: Sequence[Any]) -> str:
    sides = ("left" if isinstance(each, str) else "right" for each in aligned_as)
    cells = (
        f'<{tag} style="text-align:{side}">{_escaped(_text(value))}</{tag}>'
        for value, side in zip(values, sides, strict=True)
    )
    return f"<tr>{''.join(cells)}</tr>"


def _text(value: Any, nested: bool = False) -> str:
    if value is None:
        return ""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return f"{float(value):.0f}" if 1e6 <= abs(float(value)) < 1e15 else f"{float(value):.6g}"
    if isinstance(value, Mapping) or (nested and isinstance(value, list | tuple)):
        return _SHORT.repr(value)
    if isinstance(value, list | tuple):
        more = [f"and {len(value) - _MOST_ITEMS:,} more"] if len(value) > _MOST_ITEMS else []
        first = (_text(each, nested=True) for each in itertools.islice(value, _MOST_ITEMS))
        return ", ".join([*first, *more])
    return str(value)


def _escaped(text: str) -> str:
    """A notebook typesets what stands between dollar signs, unless an element parts them."""
    text = text if len(text) <= _MOST_LETTERS else text[: _MOST_LETTERS - 1] + "\u2026"
    text = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
    return html.escape(text).replace("$", "<span>$</span>")
