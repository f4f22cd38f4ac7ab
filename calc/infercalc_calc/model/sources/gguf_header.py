"""A GGUF file's metadata and tensor records, without its data.

The `gguf` package's reader maps the whole file and takes seconds over a vocabulary, so only
its table of tensor types is used.
"""

import math
import struct
from dataclasses import dataclass
from typing import IO, Any

from infercalc_calc.model.sources.stored import Tensor
from infercalc_intake.errors import InputError

MAGIC = b"GGUF"
MAX_HEADER_BYTES = 256 * 2**20
MAX_RECORDS = 100_000
MAX_ITEMS = 4_000_000
KEPT_ITEMS = 4096
"""Longer arrays are vocabularies: only their length is kept."""

_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Any]
    tensors: list[Tensor]


def _damaged(problem: str) -> InputError:
    return InputError(f"model: this GGUF file's header {problem}. Download it again.")


class _Cursor:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._bytes_left = MAX_HEADER_BYTES
        self._items_left = MAX_ITEMS

    def take(self, size: int) -> bytes:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise _damaged(f"is over the limit of {MAX_HEADER_BYTES >> 20} MiB")
        data = self._stream.read(size)
        if len(data) < size:
            raise _damaged("is cut short")
        return data

    def number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self.take(struct.calcsize(code)))[0]

    def count(self, limit: int) -> int:
        count = int(self.number("Q"))
        if count > limit:
            raise _damaged(f"lists {count:,} entries, which is past the limit")
        return count

    def string(self) -> str:
        return self.take(int.from_bytes(self.take(8), "little")).decode("utf-8", "replace")

    def value(self, kind: int) -> Any:
        if kind in _SCALARS:
            return self.number(_SCALARS[kind])
        if kind == _STRING:
            return self.string()
        if kind == _ARRAY:
            return self._array()
        raise _damaged(f"has a value of unknown type {kind}")

    def _array(self) -> list[Any] | int:
        kind, count = self.number("I"), self.count(self._items_left)
        self._items_left -= count
        if kind == _ARRAY:
            raise _damaged("has nested arrays")
        if count <= KEPT_ITEMS:
            return [self.value(kind) for _ in range(count)]
        if kind in _SCALARS:
            self.take(count * struct.calcsize(_SCALARS[kind]))
        else:
            for _ in range(count):
                self.value(kind)
        return count


def _tensor(cursor: _Cursor) -> Tensor:
    from gguf import GGML_QUANT_SIZES

    name, rank = cursor.string(), cursor.number("I")
    if rank > 4:
        raise _damaged(f"has a tensor of rank {rank}")
    values = math.prod(cursor.number("Q") for _ in range(rank))
    number, _offset = cursor.number("I"), cursor.number("Q")
    kind = next((kind for kind in GGML_QUANT_SIZES if kind == number), None)
    if kind is None:
        raise InputError(f"model: GGUF tensor type {number} is not known. Upgrade `gguf`.")
    block_values, block_bytes = GGML_QUANT_SIZES[kind]
    return Tensor(name, values, values * block_bytes // block_values, kind.name)


def read_header(stream: IO[bytes]) -> Header:
    cursor = _Cursor(stream)
    if cursor.take(4) != MAGIC:
        raise InputError("model: this is not a GGUF file; is it fully downloaded?")
    if (version := cursor.number("I")) not in (2, 3):
        raise InputError(f"model: GGUF version {version} is not read; 2 and 3, little-endian, are.")
    tensors, pairs = cursor.count(MAX_RECORDS), cursor.count(MAX_RECORDS)
    metadata = {cursor.string(): cursor.value(cursor.number("I")) for _ in range(pairs)}
    return Header(metadata, [_tensor(cursor) for _ in range(tensors)])
