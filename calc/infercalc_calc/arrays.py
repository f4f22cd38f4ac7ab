"""Scalars and arrays alike, and records of them: one code path for one scenario or a million."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Index: TypeAlias = NDArray[np.intp]
Real: TypeAlias = float | Array
Record = TypeVar("Record", bound=tuple[Any, ...])


def stack(records: Sequence[Record]) -> Record:
    """Named tuples of scalars, nested or not, as one named tuple of arrays.

    A nested record that is optional is `()` where it is absent. Those rows borrow another's.
    """
    if not all(records):
        records = [each or next(filter(None, records), each) for each in records]
    columns = [
        stack(column) if isinstance(column[0], tuple) else np.array(column, dtype=float)
        for column in zip(*records, strict=True)
    ]
    return type(records[0])(*columns)


def take(record: Record, index: Any) -> Record:
    """The rows at `index` of a named tuple of arrays. Scalar fields serve every row."""
    fields = [
        take(field, index)
        if isinstance(field, tuple)
        else (field[index] if np.ndim(field) else field)
        for field in record
    ]
    return type(record)(*fields)


def shape_of(record: tuple[Any, ...]) -> tuple[int, ...]:
    """The shape that all the fields of a record, nested or not, broadcast to."""
    shapes = {shape_of(x) if isinstance(x, tuple) else getattr(x, "shape", ()) for x in record}
    return np.broadcast_shapes(*shapes)


def soft_knee(first: Real, second: Real) -> Real:
    """The time of two limits that overlap imperfectly: √(a² + b²), 1.41 times either at a tie."""
    return np.sqrt(first * first + second * second)


def sharp_knee(first: Real, second: Real) -> Real:
    """The time of two limits that overlap well: ⁴√(a⁴ + b⁴), 1.19 times either at a tie."""
    return np.sqrt(soft_knee(first * first, second * second))
