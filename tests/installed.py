"""The main job, from the examples to a report and an export, with whichever copy is installed.

It needs only the base dependencies, so it can check a wheel on any system.
"""

import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import leastloss as ll


def main_job(folder: Path) -> None:
    def run(*arguments: str) -> str:
        command = [sys.executable, "-m", "leastloss", *arguments]
        return subprocess.check_output(command, cwd=folder, encoding="utf-8")

    run("examples")
    birds, outputs = "examples/penguins.csv", ["-o", "model.json", "--report", "page.html"]
    printed = run("fit", birds, "--target", "species", "--max-leaves", "4", *outputs)
    assert "Proved optimal" in printed and "(6 errors)" in printed
    assert "<svg" in (folder / "page.html").read_text("utf-8")
    run("verify", "model.json", birds, "--search")
    assert "CASE" in run("export", "model.json", "--to", "sql")
    run("export", "model.json", "--to", "python", "-o", "scorer.py")
    gentoo = {
        "flipper_length_mm": 220,
        "bill_length_mm": 48,
        "bill_depth_mm": 15,
        "island": "Biscoe",
    }
    assert runpy.run_path(str(folder / "scorer.py"))["predict"](gentoo) == "Gentoo"
    for model_class in (ll.Tree(), ll.Linear(), ll.Additive(), ll.RiskScore(max_items=2)):
        found = ll.fit(folder / birds, "sex", model_class, loss="log").certificate
        assert 0.9 * found.objective < found.lower_bound <= found.objective < 0.5


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="données 表 ") as scratch:
        main_job(Path(scratch))
    print(f"The main job works with leastloss {ll.__version__}.")
