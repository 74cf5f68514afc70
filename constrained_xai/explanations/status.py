"""How much of an answer is proved."""

from enum import StrEnum


class Status(StrEnum):
    """Each compares equal to its name in lower case."""

    PROVED = "proved"  # all that was asked for holds, minimality included
    PARTIAL = "partial"  # time ran out: the answer holds, but minimality or completeness is open
    IMPOSSIBLE = "impossible"  # proved: there is none
    UNKNOWN = "unknown"  # time ran out with nothing to show
    INVALID = "invalid"  # the row breaks the theory, or the model refuses it

    def __repr__(self) -> str:
        return repr(self.value)
