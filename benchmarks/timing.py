"""Times one tool on one case. Each function yields the fields of a record, again whenever it knows more."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from benchmarks.tools import Ready

Fields = dict[str, Any]
PREFIXES = (2, 5, 10, 20, 50, 100)  # our batches, so that one matches the rows that a capped peer finished
BATCH_SECONDS = 0.1  # past this for a row, the cost of a call is negligible and batches are not timed
GROWTH = 8
ENOUGH_SECONDS = 0.15  # a call this long gives the rate of a tool that takes rows one by one


def timed(call: Callable[[Any], Any], rows: Any) -> tuple[float, Any]:
    started = perf_counter()
    answer = call(rows)
    return perf_counter() - started, answer


def row_by_row(ready: Ready, rows: Any, cap: float, batches: bool) -> Iterator[Fields]:
    """Time a call for each row, until the cap; then, if asked, calls with the first rows as one batch."""
    seconds: list[float] = []
    figures: list[Fields] = []
    for row in range(len(rows)):
        given = ready.convert(rows.iloc[row : row + 1])
        yield {"pending": 1, "allowed": cap - sum(seconds)}
        took, answer = timed(ready.call, given)
        seconds.append(took)
        yield {"seconds": seconds, "pending": 0}
        found = ready.read(answer)
        if isinstance(found, dict):
            figures.append({name: float(value) for name, value in found.items()})
        elif row == 0:
            yield {"values": found.tolist()}
        yield {"figures": figures}
        if sum(seconds) > cap:
            return
    if batches and sum(seconds) < BATCH_SECONDS * len(rows):
        sizes = sorted({len(rows), *(size for size in PREFIXES if size < len(rows))})
        yield {"batches": {size: timed(ready.call, rows.iloc[:size])[0] for size in sizes}}


def growing_calls(ready: Ready, rows: Any, cap: float) -> Iterator[Fields]:
    """Time ever larger calls, up to all the rows or to what the cap allows. The last one counts."""
    size, left = min(ready.first_rows, len(rows)), cap
    while True:
        given = ready.convert(rows.iloc[:size])
        yield {"pending": size, "allowed": left}
        took, values = timed(ready.call, given)
        yield {"batches": {size: took}, "pending": 0, "values": ready.read(values).tolist()}
        left -= took
        by_row = ready.first_rows == 1
        larger = min(len(rows), size * GROWTH if by_row else len(rows), int(0.7 * left / took * size))
        if larger <= size or (by_row and took > ENOUGH_SECONDS):
            return
        size = larger
