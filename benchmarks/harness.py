"""Runs each measurement in a fresh process, and prints tables in Markdown."""

import json
import math
import multiprocessing
import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OUTPUT = Path(__file__).parent.parent / "build" / "benchmarks"
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
)

# What is timed, and what then turns its result into a value to compare.
Work = tuple[Callable[[], Any], Callable[[Any], Any]]


@dataclass(frozen=True)
class Timing:
    seconds: float
    value: Any  # None after a time-out.
    extra_bytes: int = 0  # How far the first run raised the peak of resident memory.

    def __str__(self) -> str:
        return f"{'over ' if self.value is None else ''}{seconds(self.seconds)}"


def data_folder() -> Path:
    if "LEASTLOSS_DATA" not in os.environ:
        sys.exit("Set LEASTLOSS_DATA to the folder of reference data; see docs/performance.md.")
    return Path(os.environ["LEASTLOSS_DATA"])


def measure(
    prepare: Callable[..., Work], *arguments: Any, timeout: float = 600, threads: int = 1
) -> Timing:
    """The best of up to nine runs, or as many as fit in two seconds."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(theirs, prepare, arguments))
    process.start()
    theirs.close()
    try:
        ours.recv()  # The data is loaded.
        return ours.recv() if ours.poll(timeout) else Timing(timeout, None)
    finally:
        process.kill()
        process.join()


def resident(field: str) -> int:
    status = Path("/proc/self/status")
    match = status.exists() and re.search(rf"{field}:\s*(\d+)", status.read_text())
    return int(match[1]) * 1024 if match else 0


def _run(pipe: Any, prepare: Callable[..., Work], arguments: Sequence[Any]) -> None:
    warnings.simplefilter("ignore")
    run, value_of = prepare(*arguments)
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before = resident("VmRSS")
    pipe.send(None)
    times: list[float] = []
    while len(times) < 9 and sum(times) < 2:
        result = None
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            extra = resident("VmHWM") - before
    pipe.send(Timing(min(times), value_of(result), extra))


def seconds(amount: float) -> str:
    return f"{amount * 1000:.3g} ms" if amount < 0.9995 else f"{amount:.3g} s"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.2g}x"


def speed_up(ours: Timing, theirs: Timing) -> str:
    return ("over " if theirs.value is None else "") + times(theirs.seconds / ours.seconds)


def geometric_mean(values: Iterable[float]) -> float:
    logs = [math.log(value) for value in values]
    return math.exp(sum(logs) / len(logs))


def agree(ours: float, theirs: float | None, what: str, tolerance: float = 1e-9) -> None:
    if theirs is not None and not math.isclose(ours, theirs, rel_tol=tolerance):
        sys.exit(f"The losses differ on {what}: {ours} and {theirs}.")


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def keep(name: str, figures: Any) -> None:
    OUTPUT.mkdir(parents=True, exist_ok=True)
    (OUTPUT / f"{name}.json").write_text(json.dumps(figures))
