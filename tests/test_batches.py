"""Work on threads: in order, never far ahead, and open to errors and Ctrl-C."""

import _thread
import signal
import threading

import pytest

from constrained_xai import batches

HANG_SECONDS = 30  # only ends a hang


def on_two_threads(work, take=lambda rows: rows.start):
    return batches.Runner(2, progress=False).map(work, None, take, 100, label="rows", most=1)


def test_parts_come_in_order_and_few_are_taken_ahead():
    taken = []
    parts = on_two_threads(lambda _, row: -row, lambda rows: taken.append(rows) or rows.start)
    for row, (rows, result) in enumerate(parts):
        assert (rows, result) == (slice(row, row + 1), -row)
        assert len(taken) <= row + 1 + 2 * batches.PARTS_AHEAD
    assert len(taken) == 100


def test_an_error_in_a_thread_surfaces_and_the_threads_end():
    threads, begun = set(), []

    def work(_, row):
        threads.add(threading.current_thread())
        begun.append(row)
        return 1 / (row - 3)

    with pytest.raises(ZeroDivisionError):
        list(on_two_threads(work))
    for thread in list(threads):
        thread.join(HANG_SECONDS)
        assert not thread.is_alive()
    assert max(begun) <= 4 + 2 * batches.PARTS_AHEAD


def test_an_interrupt_that_wakes_no_wait_is_seen_before_the_part_ends(request):
    """``interrupt_main`` only sets a flag, as Ctrl-C does on Windows."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    released, ended = threading.Event(), []

    def work(_, row):
        if row == 0:
            released.wait(0.05)  # until the main thread waits
            _thread.interrupt_main()
            ended.append(released.wait(HANG_SECONDS))

    with pytest.raises(KeyboardInterrupt):
        list(on_two_threads(work))
    assert not ended
    released.set()
