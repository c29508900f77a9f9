"""ArrayPrint, which lays an array out as a table."""

from typing import Any

from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.array_functions import WHOLE_ARRAY, capped
from neuronet.mql5.runtime.errors import Stop
from neuronet.mql5.runtime.host import current
from neuronet.mql5.runtime.objects import Record, fields_of
from neuronet.mql5.runtime.printing import NULL_STRING, text, time_text

ARRAYPRINT_HEADER, ARRAYPRINT_INDEX, ARRAYPRINT_LIMIT, ARRAYPRINT_ALIGN = 1, 2, 4, 8
DEFAULT_DIGITS = 5


def ArrayPrint(
    array: Array, digits: int = -1, separator: str = "", start: int = 0, count: int = WHOLE_ARRAY, flags: int = 15
) -> None:
    host = current()
    if not 0 <= digits <= 16:
        digits = host.market.digits if host.market else DEFAULT_DIGITS
    separator = separator or " "
    chosen = range(start, start + capped(count, array.rows - start))
    if not chosen:
        return
    if len(array.row_shape) > 1 or (array.factory and (array.row_shape or not isinstance(array[start], Record))):
        raise Stop("ArrayPrint shows only simple values in one or two dimensions, and structures in one")

    if not array.row_shape and not array.factory:
        cells = [_cell(array.kind, array[index], digits) for index in chosen]
        width = max(map(len, cells)) if flags & ARRAYPRINT_ALIGN else 0
        host.on_print(separator.join(cell.rjust(width) for cell in cells))
        return
    index_width = len(str(chosen[-1]))
    if array.factory:
        fields = fields_of(type(array[start]))
        header = [f"[{name}]" for name in fields]
        labels = [f"[{index:{index_width}}]" for index in chosen]
        rows = [[_cell(kind, getattr(array[index], name), digits) for name, kind in fields.items()] for index in chosen]
    else:
        header = [f"[,{column}]" for column in range(array.row_size)]
        labels = [f"[{index:{index_width}},]" for index in chosen]
        rows = [[_cell(array.kind, array[index, at], digits) for at in range(array.row_size)] for index in chosen]
    if flags & ARRAYPRINT_HEADER:
        labels, rows = ["", *labels], [header, *rows]
    if flags & ARRAYPRINT_INDEX:
        rows = [[label, *row] for label, row in zip(labels, rows, strict=True)]
    widths = [max(map(len, column)) if flags & ARRAYPRINT_ALIGN else 0 for column in zip(*rows, strict=True)]
    for row in rows:
        host.on_print(separator.join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))


def _cell(kind: str, value: Any, digits: int) -> str:
    if kind in ("float", "double"):
        return f"{value:.{digits}f}"
    if kind == "string":
        return "null" if value is NULL_STRING else f'"{value}"'
    if kind == "color":
        return f"{value:08X}"
    if kind in ("object", "array", "pointer"):
        return "..."
    return time_text(value) if kind == "datetime" else text(value)
