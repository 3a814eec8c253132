"""Checks a build of `driver.cpp` against known optima: python check.py [EMULATOR ...] DRIVER"""

import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

sys.path.insert(0, str(Path(__file__).parent.parent))
from oracles import least_loss_by_masks


def made_up():
    for seed, loss in enumerate(["zero_one", "log", "squared"] * 4):
        rng, depth = np.random.default_rng(seed), 2 + seed % 2
        rows, values = (700, 60) if depth == 2 else (400, 6)
        x = [rng.integers(values, size=rows) for _ in range(2)] + [rng.integers(4, size=rows)]
        y = np.sin(5 * x[0] / values) * (x[2] % 2) + x[1] / values + rng.normal(size=rows)
        if loss != "squared":
            y = np.digitize(y, [0, 1] if seed > 5 else [0.5])
        kinds = [False, False, True]
        yield loss, depth, x, kinds, y, least_loss_by_masks(loss, x, kinds, y, depth)


def reference():
    if "LEASTLOSS_DATA" not in os.environ:
        print("Skipped the reference tables: LEASTLOSS_DATA is not set.")
        return
    folder = Path(os.environ["LEASTLOSS_DATA"], "trees")
    optima = pl.read_csv(folder / "optima.csv", infer_schema_length=None)
    for known in optima.filter(pl.col("rows") < 1200, pl.col("depth") < 4).iter_rows(named=True):
        table = pl.read_csv(folder / f"{known['table']}.csv.gz", infer_schema_length=None)
        x, y = table.drop("y").to_numpy().T, table["y"].to_numpy()
        yield known["loss"], known["depth"], x, [False] * len(x), y, known["optimum"]


def main(command):
    lines, optima = [], []
    for loss, depth, x, kinds, y, optimum in (*made_up(), *reference()):
        for work in (0, 1e15):  # Threads share out the search in one way for each.
            lines.append([loss, depth, 3, work, len(y), len(x)])
            for column, is_category in zip(x, kinds, strict=True):
                levels, ranks = np.unique(column, return_inverse=True)
                lines.append([int(is_category), len(levels), *ranks])
            lines.append(y)
            optima.append(optimum)
    given = "\n".join(" ".join(map(str, line)) for line in lines)
    printed = subprocess.check_output(command, input=given, text=True).splitlines()
    for line, optimum in zip(printed, optima, strict=True):
        results = np.array(line.split(), float).reshape(-1, 2)
        assert len(results) and results[:, 1].all(), line
        assert all(math.isclose(one, optimum, rel_tol=1e-7) for one in results[:, 0]), (
            line,
            optimum,
        )
    print(f"{len(optima)} searches found the known optimum.")


if __name__ == "__main__":
    main(sys.argv[1:])
