"""Tables larger than memory, and searches on several workers."""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import leastloss as ll
import tree_work
from harness import header, resident, row, seconds, times

_ROWS_IN_A_FILE = 500_000


@contextmanager
def _cluster(workers: int) -> Iterator[Any]:
    from distributed import Client

    one_thread = {"POLARS_MAX_THREADS": "1"}  # Dask sets the others itself.
    with Client(
        n_workers=workers, threads_per_worker=1, memory_limit="2GB", env=one_thread,
        host="127.0.0.1", dashboard_address=None, silence_logs=50,
    ) as client:  # fmt: skip
        client.run(exec, "import leastloss")
        yield client


def _write(folder: Path, rows: int) -> None:
    for number in range(rows // _ROWS_IN_A_FILE):
        if not (path := folder / f"{number}.parquet").exists():
            rng = np.random.default_rng(number)
            x = rng.normal(size=(20, _ROWS_IN_A_FILE))
            y = x[0] * x[1] + np.sin(3 * x[2]) + x[3] + rng.normal(size=_ROWS_IN_A_FILE)
            columns = {f"x{at}": values for at, values in enumerate(x)}
            pl.DataFrame(columns | {"y": y}).write_parquet(path, compression="snappy")


def large_tables() -> None:
    """Parquet files of 20 float64 columns, on two workers capped at 2 GB each. It writes 8.4 GB."""
    header("model", "rows", "time", "time for each million rows", "a worker's peak memory")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (5_000_000, 50_000_000):
            _write(Path(folder), rows)
            for name, model_class in (
                ("linear", ll.Linear()),
                ("tree of depth 8", ll.Tree(max_depth=8)),
            ):
                with _cluster(2) as client:
                    workers, started = set(client.nthreads()), time.perf_counter()
                    ll.fit(folder, "y", model_class)
                    spent = time.perf_counter() - started
                    peaks = client.run(resident, "VmHWM")
                if set(peaks) != workers:
                    sys.exit("A worker was restarted, so its memory is not known.")
                memory = f"{max(peaks.values()) / 1e6:.0f} MB"
                row(name, f"{rows:,}", seconds(spent), seconds(spent / rows * 1e6), memory)


def large_searches() -> None:
    """Depth 4 on `fault`, proved by workers of one thread each."""
    table, results = tree_work.table("fault"), []
    for workers in (1, 2):
        with _cluster(workers):
            started = time.perf_counter()
            model = ll.fit(
                table, "y", ll.Tree(max_depth=4), loss="zero_one", optimizer="exact", threads=1
            )
            results.append((time.perf_counter() - started, model))
    (one, first), (two, second) = results
    same = first.describe() == second.describe() and second.certificate.optimal
    header("one worker", "two workers", "speed-up", "same proved tree")
    row(seconds(one), seconds(two), times(one / two), "yes" if same else "NO")


SECTIONS = (large_tables, large_searches)
