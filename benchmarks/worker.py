"""Runs one tool on one suite, in that tool's environment. It reads its job from standard input.

The tool is imported and warmed up once. Each case then runs in a fork, which can be stopped at the cap even
inside native code, whose crash loses nothing else, and whose peak memory is its own.
"""

from __future__ import annotations

import json
import multiprocessing
import resource
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks.suites import BATCHED, PEER_ROWS, SOLITARY, TINY, Case
from benchmarks.timing import Fields, growing_calls, row_by_row
from benchmarks.tools import PEERS, Unsupported
from benchmarks.workloads import cached

PEER_SET_UP = 10.0  # seconds, times the scale
PATIENCE = 120.0  # seconds for all that is not timed, which may include compiling
BATCHED_CAPS = 3  # our single-row calls replay through the model, and must not crowd out the batch
OWN_GRACE = 12.0  # past the cap we start no row, but the last one gets the default time limit


def steps(job: dict[str, Any], case: Case) -> Iterator[Fields]:
    """Measure a case, and yield what becomes known. ``allowed`` is the time until the next news."""
    tool, folder = job["tool"], Path(job["cache"])
    workload = cached(case.workload, folder)
    if job["suite"] in SOLITARY:
        yield {"allowed": case.cap}
        yield {"measures": import_module("benchmarks.overheads").measure(case, workload, folder)}
        return
    yield {"allowed": max(PEER_SET_UP * job["scale"], 1.0) if tool in PEERS else PATIENCE}
    started = perf_counter()
    ready = import_module(f"benchmarks.tools.{tool}").prepare(workload, case.query, case.cap)
    yield {"set_up": perf_counter() - started, "note": ready.note}
    if case.query.startswith("shap") and case.query != "shap-single":
        yield from growing_calls(ready, workload.rows(case.rows), case.cap)
        return
    rows = workload.rows(min(case.rows, PEER_ROWS) if tool in PEERS else case.rows)
    batches = tool == "ours" and job["suite"] in BATCHED and case.query != "tree-contrasts"
    yield {"rows": len(rows)}
    yield from row_by_row(ready, rows, case.cap * (BATCHED_CAPS if batches else 1), batches)


def _send_steps(pipe: Any, job: dict[str, Any], case: Case) -> None:
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    try:
        for fields in steps(job, case):
            pipe.send(fields | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit})
    except Unsupported as error:
        pipe.send({"unsupported": str(error)})
    except Exception as error:
        traceback.print_exc()
        pipe.send({"error": f"{type(error).__name__}: {error}"[:200]})


def measure(job: dict[str, Any], case: Case) -> Fields:
    """Return the record of a case. ``stopped`` is the seconds that an unfinished call of ``pending`` rows had."""
    context = multiprocessing.get_context("fork")
    news, pipe = context.Pipe(duplex=False)
    child = context.Process(target=_send_steps, args=(pipe, job, case))
    started = perf_counter()
    child.start()
    pipe.close()
    record = {"suite": job["suite"], "tool": job["tool"], **case._asdict()}
    grace, allowed = OWN_GRACE * (job["tool"] == "ours"), PATIENCE
    with suppress(EOFError):
        while news.poll(allowed):
            record |= news.recv()
            allowed = max(record.pop("allowed", PATIENCE), 0) + grace
        child.kill()
        record["stopped"] = allowed
    child.join()
    if child.exitcode and "stopped" not in record:
        record["error"] = f"crashed with exit code {child.exitcode}"
    return record | {"wall": perf_counter() - started}


def warm_up(job: dict[str, Any], cases: list[Case]) -> None:
    """Ask each query of a small model, so that no fork pays for imports or for loading kernels."""
    name = job["tool"]
    tool = import_module(f"benchmarks.tools.{name}")
    queries = ("widened", "contrast", "shap") if job["suite"] in SOLITARY else (case.query for case in cases)
    for query in dict.fromkeys(query.removesuffix("-rules") for query in queries):
        names = ["wdbc-dt1d0" if query.startswith("tree") else TINY]
        for small in [TINY, "wdbc-dt1d0", "diabetes-rf2d0"] if name == "ours" else names:
            workload = cached(small, Path(job["cache"]))
            if not getattr(tool, "FORKS_AFTER_USE", True):
                return
            ready = tool.prepare(workload, query, 1.0)
            many = name == "ours" and query.startswith("shap")
            ready.call(ready.convert(workload.rows(1000 if many else 1)))


def main() -> None:
    warnings.simplefilter("ignore")  # unproved rows are counted instead
    job = json.load(sys.stdin)
    cases = [Case(*case) for case in job["cases"]]
    warm_up(job, cases)
    for case in cases:
        record = measure(job, case)
        with open(job["results"], "a", encoding="utf-8") as results:
            results.write(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
