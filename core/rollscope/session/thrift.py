"""Just enough of Thrift's compact protocol to look at Parquet's headers before pyarrow does.

pyarrow allocates what a header declares, and offers no way to see or bound that.
"""

from typing import Any

from rollscope import limits

_TRUE, _FALSE, _BYTE, _I16, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 4, 6, 7, 8, 9, 12
_DEEPEST = 8
_LONGEST_INNER_LIST = 32  # a row group's columns, say


def read_struct(data: bytes, at: int = 0, depth: int = 0) -> tuple[dict[int, Any], int]:
    """Its integers and structs by field number, and where it ends. Other values are None.

    Raises IndexError if `data` ends first, or ValueError.
    """
    fields: dict[int, Any] = {}
    number = 0
    while kind := (head := data[at]) & 15:
        if head < 16:
            number, at = _value(data, at + 1, _I16, depth)
        else:
            number, at = number + (head >> 4), at + 1
        if number in fields or not 0 < number < 256:  # pyarrow might pick the other one
            raise ValueError("a header has a field twice, or one that Parquet has not")
        fields[number], at = (None, at) if kind <= _FALSE else _value(data, at, kind, depth)
    return fields, at + 1


def _value(data: bytes, at: int, kind: int, depth: int) -> tuple[Any, int]:
    if _I16 <= kind <= _I64:
        number, at = _varint(data, at)
        return (number >> 1) ^ -(number & 1), at
    if kind == _BINARY:
        size, at = _varint(data, at)
        return None, at + size
    if kind in (_TRUE, _FALSE, _BYTE, _DOUBLE):
        return None, at + (8 if kind == _DOUBLE else 1)
    if kind not in (_STRUCT, _LIST) or depth > _DEEPEST:
        raise ValueError("a header holds what Parquet's do not")
    if kind == _STRUCT:
        return read_struct(data, at, depth + 1)
    size, item, at = data[at] >> 4, data[at] & 15, at + 1
    if size == 15:
        size, at = _varint(data, at)
    if depth:
        limits.check(size, _LONGEST_INNER_LIST, "columns, or entries in another list")
    else:
        limits.check(size, limits.ROW_GROUPS, "row groups")
    for _ in range(size):
        _, at = _value(data, at, item, depth + 1)
    return None, at


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while (byte := data[at]) > 127:
        number, shift, at = number | (byte & 127) << shift, shift + 7, at + 1
        if shift > 63:
            raise ValueError("a number in a header has no end")
    return number | byte << shift, at + 1
