"""Trees beside their peers."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import polars as pl

import leastloss as ll
import tree_work as work
from harness import (
    Timing,
    agree,
    data_folder,
    geometric_mean,
    header,
    measure,
    row,
    seconds,
    speed_up,
    times,
)


def _optima() -> pl.DataFrame:
    return pl.read_csv(data_folder() / "trees" / "optima.csv", infer_schema_length=None)


def _proved(name: str, tree: ll.Tree, threads: int = 1, **options: Any) -> Timing:
    timing = measure(work.ours, name, tree, options | {"threads": threads})
    if not timing.value[0].optimal:
        sys.exit(f"{tree} on {name} was not proved.")
    return timing


def optima() -> None:
    """Every known optimum, reproduced and proved."""
    header("table", "rows x columns", "loss", "depth 2", "depth 3", "depth 4")
    for (name,), known in _optima().group_by("table", maintain_order=True):
        cells = ["", "", ""]
        for one in known.iter_rows(named=True):
            timing = _proved(name, ll.Tree(max_depth=one["depth"]), loss=one["loss"])
            agree(timing.value[0].total_loss, one["optimum"], name)
            cells[one["depth"] - 2] = str(timing)
        row(name, f"{one['rows']:,} x {one['features']}", one["loss"], *cells)


def _beside_contree(depth: int, names: list[str]) -> None:
    header("table", "leastloss", "pycontree", "speed-up")
    ratios = []
    for name in names:
        theirs = measure(work.contree, name, depth, timeout=120)
        ours = _proved(name, ll.Tree(max_depth=depth))
        agree(ours.value[0].total_loss, theirs.value, name)
        row(name, ours, theirs, speed_up(ours, theirs))
        if theirs.value is not None:
            ratios.append(theirs.seconds / ours.seconds)
    row("geometric mean, where both ended", "", "", times(geometric_mean(ratios)))


def depth3() -> None:
    """Depth 3, 0/1 loss."""
    timed = _optima().filter(pl.col("contree_cpu_s").is_not_null(), depth=3)
    _beside_contree(3, timed["table"].to_list())


def depth4() -> None:
    """Depth 4, 0/1 loss."""
    _beside_contree(4, _optima().filter(depth=4)["table"].to_list())


def squared() -> None:
    """Depth 3, squared loss. pystreed is given every threshold, where they fit in memory."""
    header("table", "leastloss", "pystreed", "speed-up")
    for name in ("concrete", "fish", "qsar"):
        ours = _proved(name, ll.Tree(), loss="squared")
        theirs = measure(work.streed_regressor, name, 3, timeout=40)
        agree(ours.value[0].total_loss, theirs.value, name, 1e-6)
        row(name, ours, theirs, speed_up(ours, theirs))


def losses() -> None:
    """Depth 3 under other losses, as multiples of the time under squared or 0/1 loss."""
    on_numbers = {
        "absolute": "absolute",
        "quantile 0.9": ll.Quantile(0.9),
        "worst_case": "worst_case",
    }
    on_classes = {"log": "log", "costs 5:1": ll.Costs({(1, 0): 5})}
    header("table", "base", "other losses")
    for name in ("concrete", "fish", "qsar", "bank", "raisin"):
        base, others = (
            ("zero_one", on_classes) if name in ("bank", "raisin") else ("squared", on_numbers)
        )
        first = _proved(name, ll.Tree(), loss=base)
        ratios = [
            f"{label} {times(_proved(name, ll.Tree(), loss=loss).seconds / first.seconds)}"
            for label, loss in others.items()
        ]
        row(name, f"{base} {first}", ", ".join(ratios))


def penalty() -> None:
    """Leaf penalty 0.01 with no depth limit, stopped after 20 s."""
    header("table", "leastloss", "imodels", "speed-up")
    for name in ("bank", "raisin", "wilt", "bidding", "occupancy"):
        ours = measure(
            work.ours, name, ll.Tree(max_depth=None, leaf_penalty=0.01), {"time_limit": 20}
        )
        theirs = measure(work.imodels, name, 0.01, 20)
        proved, objective = theirs.value
        if proved and ours.value[0].optimal:
            agree(ours.value[0].objective, objective, name)
        row(
            name,
            ours if ours.value[0].optimal else "not proved",
            theirs if proved else "not proved",
            ("" if proved else "over ") + speed_up(ours, theirs) if ours.value[0].optimal else "",
        )


def anytime() -> None:
    """Training errors when stopped after 5 s."""
    header("table", "depth", "leastloss", "pytrees-rs anytime")
    for name in ("fault", "avila", "eeg", "magic"):
        for depth in (4, 5):
            ours = measure(work.ours, name, ll.Tree(max_depth=depth), {"time_limit": 5})
            row(
                name,
                depth,
                f"{ours.value[0].total_loss:.0f}",
                measure(work.pytrees, name, depth, 5).value,
            )


def deep_bounds() -> None:
    """Depth 4, stopped after 60 s."""
    header("table", "errors", "lower bound", "share")
    for name in ("fault", "magic"):
        found = measure(work.ours, name, ll.Tree(max_depth=4), {"time_limit": 60}).value[0]
        share = found.lower_bound / found.loss
        row(name, f"{found.total_loss:.0f}", f"{share * found.total_loss:.0f}", f"{share:.0%}")


def greedy() -> None:
    """Greedy fits of depth 8 over all thresholds, and predictions, on made-up tables."""
    header("work", "leastloss", "scikit-learn", "speed-up")
    for name, loss in (("smooth-200000-20", "zero_one"), ("numeric-200000-20", "squared")):
        ours = measure(work.ours, name, ll.Tree(max_depth=8), {"optimizer": "greedy", "loss": loss})
        theirs = measure(work.scikit_learn, name, 8)
        agree(ours.value[0].total_loss, theirs.value, name)
        row(f"fit 200,000 x 20, {loss}", ours, theirs, speed_up(ours, theirs))
    for depth in (3, 8):
        ours, theirs = (
            measure(one, "numeric-1000000-20", depth)
            for one in (work.our_predict, work.scikit_learn_predict)
        )
        row(f"predict 1,000,000 rows, depth {depth}", ours, theirs, speed_up(ours, theirs))


def binned() -> None:
    """A greedy tree of depth 8 with 255 bins on 1,000,000 x 20, binning included."""
    name, options = "numeric-1000000-20", {"optimizer": ll.Greedy(bins=255), "loss": "squared"}
    ours, theirs = (
        measure(work.ours, name, ll.Tree(max_depth=8), options),
        measure(work.lightgbm, name, 8),
    )
    agree(ours.value[0].total_loss, theirs.value, name, 0.02)  # Their bins differ.
    header("leastloss", "LightGBM", "speed-up", "ratio of losses")
    row(ours, theirs, speed_up(ours, theirs), f"{ours.value[0].total_loss / theirs.value:.3f}")


def threads() -> None:
    """Two threads beside one."""
    header("table", "depth", "one", "two", "speed-up", "same tree")
    for name, depth, loss in (
        ("bean", 3, "zero_one"),
        ("segment", 4, "zero_one"),
        ("grid", 3, "squared"),
    ):
        one, two = (_proved(name, ll.Tree(max_depth=depth), count, loss=loss) for count in (1, 2))
        row(
            name,
            depth,
            one,
            two,
            speed_up(two, one),
            "yes" if one.value[1] == two.value[1] else "NO",
        )


def million() -> None:
    """A proved tree of depth 2 on 1,000,000 x 20 made-up rows (160 MB)."""
    timing = _proved("smooth-1000000-20", ll.Tree(max_depth=2))
    header("time", "extra memory", "multiple of the data")
    row(timing, f"{timing.extra_bytes / 1e6:.0f} MB", times(timing.extra_bytes / 160e6))


def start_up() -> None:
    """`leastloss predict` on the penguins, whole process."""

    def best(*command: object) -> float:
        spent = []
        for _ in range(9):
            start = time.perf_counter()
            subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
            spent.append(time.perf_counter() - start)
        return min(spent)

    penguins = Path(__file__).parent.parent / "examples" / "penguins.csv"
    with tempfile.TemporaryDirectory() as folder:
        ll.fit(penguins, "species", ll.Tree()).save(model := Path(folder, "model.json"))
        ours = best("-m", "leastloss", "predict", model, penguins)
    imports = best("-c", "import polars, numpy")
    header("leastloss predict", "import polars, numpy", "ratio")
    row(seconds(ours), seconds(imports), times(ours / imports))


SECTIONS = (
    depth3,
    depth4,
    optima,
    squared,
    losses,
    penalty,
    anytime,
    deep_bounds,
    greedy,
    binned,
    threads,
    million,
    start_up,
)
