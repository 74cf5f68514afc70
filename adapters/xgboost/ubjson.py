"""The part of Universal Binary JSON that XGBoost writes. Typed arrays come back as NumPy views."""

from struct import Struct
from typing import Any

import numpy as np

from constrained_xai_adapters.files import require

_NUMBERS = {ord(marker): Struct(">" + code) for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}


def parse_ubjson(data: bytes) -> Any:
    """Return the document, or raise if it is cut short or malformed."""
    try:
        return _Parser(data).value()
    except IndexError:
        raise ValueError("it ends too early") from None


class _Parser:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def value(self) -> Any:
        if (marker := self.data[self.position]) in _NUMBERS:
            return self.number()
        self.position += 1
        if marker == ord("["):
            return self.array()
        if marker == ord("S"):
            return self.text()
        if marker == ord("{"):
            members = {}
            while not self.skip("}"):
                key = self.text()
                members[key] = self.value()
            return members
        require(marker in _CONSTANTS, f"byte {self.position - 1} starts no value")
        return _CONSTANTS[marker]

    def skip(self, marker: str) -> bool:
        found = self.data[self.position] == ord(marker)
        self.position += found
        return found

    def number(self) -> Any:
        kind = self.kind()
        return kind.unpack_from(self.data, self.advance(kind.size))[0]

    def kind(self) -> Struct:
        if (kind := _NUMBERS.get(self.data[self.advance(1)])) is None:
            raise ValueError(f"byte {self.position - 1} starts no number")
        return kind

    def advance(self, size: int) -> int:
        first = self.position
        if not 0 <= size <= len(self.data) - first:
            raise IndexError
        self.position += size
        return first

    def text(self) -> str:
        first = self.advance(self.number())
        return self.data[first : self.position].decode()

    def array(self) -> Any:
        if self.skip("$"):
            kind = self.kind()
            require(self.skip("#"), "an array has no length")
            count = self.number()
            return np.frombuffer(self.data, kind.format, count, self.advance(count * kind.size))
        if self.skip("#"):
            return [self.value() for _ in range(self.number())]
        items = []
        while not self.skip("]"):
            items.append(self.value())
        return items
