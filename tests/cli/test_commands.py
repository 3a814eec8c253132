import csv
import io
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

import leastloss as ll


def test_fit_show_evaluate_predict(run, penguins):
    fitted = run("fit", penguins, "--target", "species", "--max-depth", 2, "-o", "m.json").stdout
    assert "Proved optimal" in fitted
    assert "The best constant: 55.8%" in fitted
    assert run("show", "m.json").stdout in fitted
    assert run("show", "m.json", "--as", "rules").stdout.count("\n") == 4
    assert "bill_length_mm" in run("show", "m.json", "--as", "columns").stdout
    assert "information gain" in run("show", "m.json", "--gains", penguins, "--node", 1).stdout
    rows = list(
        csv.DictReader(
            io.StringIO(run("predict", "m.json", penguins, "--explain", "--probabilities").stdout)
        )
    )
    errors = sum(row["species"] != row["prediction"] for row in rows)
    assert json.loads(run("evaluate", "m.json", penguins, "--json").stdout)["loss"] == errors / 344
    assert all(
        f"if {row['explanation']} → {row['prediction']}"
        in run("show", "m.json", "--as", "rules").stdout
        for row in rows[::40]
    )


def test_json_holds_the_fixed_fields(run, penguins):
    result = json.loads(
        run(
            "fit",
            "-",
            "--target",
            "sex",
            "--json",
            "--max-leaves",
            3,
            "--test",
            penguins,
            stdin=penguins.read_bytes(),
        ).stdout
    )
    assert {"rows", "loss", "model", "certificate", "held_out", "notes"} <= result.keys()
    assert (result["rows"], result["loss"], result["model"]["leaves"]) == (333, "zero_one", 3)
    assert result["test"]["loss"] == result["certificate"]["loss"] < result["held_out"]["loss"]


def test_with_no_size_option_the_size_is_chosen(run, penguins):
    assert "Chosen from" in run("fit", penguins, "--target", "species", "--model", "tree").stdout
    assert (
        json.loads(run("fit", penguins, "--target", "species", "--cv", 0, "--json").stdout)[
            "held_out"
        ]
        is None
    )


@pytest.mark.parametrize(
    "options",
    [
        "--target sex --cost female male 5 --model constant",
        "--target body_mass_g --target year --quantile 0.9 --max-depth 1",
        "--target body_mass_g --model linear --select --loss absolute --cv 3",
        "--target sex --model linear --optimizer gradient --batch-size 64 --l2 0.1 --cv 0",
        "--target island --model lookup --default Dream --group species --cv 2",
        "--target species --splits multiway --optimizer local --max-depth 4 --time-order year "
        "--cv 2",
        "--target island --ordinal island=Biscoe,Dream,Torgersen --loss worst_case --max-depth 2 "
        "--weights year",
        "--target sex --loss log --smoothing 1 --leaf-penalty 0.02 --categorical year --ignore "
        "island --min-leaf-rows 9",
    ],
)
@pytest.mark.long
def test_every_kind_of_fit_can_be_reported_verified_and_drawn(run, penguins, options):
    run("fit", penguins, *options.split(), "-o", "m.json", "--report", "page.html")
    assert "FAILED" not in run("verify", "m.json", penguins, "--search").stdout
    assert len(run("predict", "m.json", penguins, "--explain").stdout.splitlines()) == 345
    assert "To make this page again" in Path("page.html").read_text()
    assert run("show", "m.json", "--as", "table").stdout.count("\n") > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target speces", "Did you mean 'species'"),
        ("--target species --max-depth -1", "--max-depth"),
        ("--target species --max-depth deep", "--max-depth"),
        ("--target species --model linear --max-depth 2", "does not apply"),
        ("--target species --loss squared", "no order"),
        ("--target species --loss log --cost a b 1", "different losses"),
        ("--target species --cv 1", "--cv"),
        ("--target species --test nowhere.csv", "Cannot read"),
        ("--target species --report nowhere/page.html", "no folder"),
    ],
)
def test_a_mistake_gets_one_message_and_loses_nothing(run, penguins, options, message):
    Path("m.json").write_text("old")
    result = run("fit", penguins, *options.split(), "-o", "m.json", code=2)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n"), Path("m.json").read_text()) == ("", 1, "old")


def test_predict_gives_cells_back_as_written(run):
    Path("t.csv").write_text("id,x,x,y\n007,1.50,=1+1,a\n008,NA,b,b\n")
    run("fit", "t.csv", "--target", "y", "--feature", "x", "-o", "m.json")
    assert (
        run("predict", "m.json", "t.csv").stdout
        == "id,x,x,y,prediction,flags\n007,1.50,=1+1,a,a,\n008,NA,b,b,b,\n"
    )
    run("predict", "m.json", "t.csv", "-o", "out.xlsx")
    cells = openpyxl.load_workbook("out.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells[:3]] == [
        ("007", "s"),
        ("1.50", "s"),
        ("=1+1", "s"),
    ]
    run("predict", "m.json", "t.csv", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["prediction"].to_list() == ["a", "b"]
    assert "overwrite" in run("predict", "m.json", "t.csv", "-o", "t.csv", code=2).stderr


def test_the_encoded_table(run):
    Path("t.csv").write_text("c,ok,x,y\na,yes,1,1\na,no,,2\nb,no,3,5\n")
    run("fit", "t.csv", "--target", "y", "--model", "linear", "-o", "m.json")
    assert (
        run("predict", "m.json", "t.csv", "--encoded", "-1/1").stdout
        == "c=b,ok,x,x is missing\n-1,1,1.0,-1\n-1,-1,2.0,1\n1,-1,3.0,-1\n"
    )


def test_verify_catches_another_table_and_false_claims(run, penguins):
    run(
        "fit",
        penguins,
        "--target",
        "sex",
        "--max-depth",
        2,
        "--optimizer",
        "greedy",
        "--cv",
        0,
        "-o",
        "m.json",
    )
    head, *lines = penguins.read_text().splitlines()
    Path("shuffled.csv").write_text("\n".join([head, *reversed(lines)]))
    Path("changed.csv").write_text(penguins.read_text().replace("39.1", "39.2", 1))
    run("verify", "m.json", "shuffled.csv")
    assert "not the training table" in run("verify", "m.json", "changed.csv", code=1).stdout

    honest = json.loads(Path("m.json").read_text())
    for forged, flags in (
        ({"optimal": True, "tolerance": 1.0}, ["--search"]),
        ({"loss": 0.01}, []),
    ):
        Path("forged.json").write_text(
            json.dumps(honest | {"certificate": honest["certificate"] | forged})
        )
        assert "FAILED" in run("verify", "forged.json", penguins, *flags, code=1).stdout


@pytest.mark.long
def test_compare_speaks_plainly_of_noise_and_of_leaks(run):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.random(100), "y": rng.choice(["a", "b"], 100)})
    table.write_csv("noise.csv")
    table.with_columns(later=pl.col("y") + "!").write_csv("leak.csv")
    assert "Nothing beats the constant" in run("compare", "noise.csv", "--target", "y").stdout
    result = json.loads(
        run("compare", "leak.csv", "--target", "y", "--json", "--report", "page.html").stdout
    )
    assert [one["name"] for one in result["models"]] == [
        "constant",
        "greedy tree",
        "exact tree",
        "linear model",
        "additive model",
    ]
    assert "'later'" in result["warnings"][0]


def test_simpsons_paradox(run, examples):
    edges = [
        "--edge",
        "stone",
        "treatment",
        "--edge",
        "stone",
        "outcome",
        "--edge",
        "treatment",
        "outcome",
    ]
    run("network", examples / "kidney_stones.csv", *edges, "--copies", "patients", "-o", "net.bif")
    surgery, puncture = (
        json.loads(run("query", "net.bif", "outcome", "--do", f"treatment={one}", "--json").stdout)
        for one in ("surgery", "puncture")
    )
    assert surgery["observational"]["success"] == pytest.approx(273 / 350)
    assert surgery["observational"]["success"] < puncture["observational"]["success"]
    assert surgery["distribution"]["success"] > puncture["distribution"]["success"]
    text = run(
        "query", "net.bif", "outcome", "--do", "treatment=surgery", "--graph", "g.svg"
    ).stdout
    assert "treatment <- stone -> outcome" in text
    assert "assumes that the arcs are causal" in text
    assert "stone -&gt; treatment (cut)" in Path("g.svg").read_text()
    assert (
        "agree"
        in run(
            "query", "net.bif", "outcome", "--do", "treatment=surgery", "--given", "stone=large"
        ).stdout
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")
@pytest.mark.parametrize("size", [["--max-depth", "6"], ["--select", "--max-depth", "6"]])
@pytest.mark.long
def test_ctrl_c_still_prints_and_saves_the_best_tree(tmp_path, size):
    rng = np.random.default_rng(0)
    pl.DataFrame(rng.random((2000, 10))).with_columns(y=rng.integers(2, size=2000)).write_csv(
        tmp_path / "t.csv"
    )
    ours, theirs = os.openpty()
    command = [
        sys.executable,
        "-m",
        "leastloss",
        "fit",
        "t.csv",
        "--target",
        "y",
        *size,
        "--time-limit",
        "inf",
        "-o",
        "m.json",
    ]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=theirs,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(theirs)
        shown = b""
        # Progress gives a bound once there is a tree, and only Ctrl-C can end this search.
        while not re.search(rb"bound [^\r]*to keep the best", shown):
            shown += os.read(ours, 1000)
        process.send_signal(signal.SIGINT)
        printed = process.communicate()[0].decode()
    os.close(ours)
    assert process.returncode == 130
    assert "Not proved optimal" in " ".join(printed.split())
    assert ll.load(tmp_path / "m.json").describe()["leaves"] > 1


def test_ctrl_c_while_the_libraries_load_prints_no_traceback():
    script = """
import signal, sys
from leastloss.__main__ import main

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(
    lambda event, given: event == "import"
    and given[0] == "numpy"
    and signal.raise_signal(signal.SIGINT)
)
main()
"""
    command = [sys.executable, "-c", script, "fit", "table.csv", "--target", "y"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")


def test_predict_loads_no_heavy_library(penguins):
    model = Path(__file__).parents[1] / "saved_models" / "v1-linear.json"
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "leastloss", "predict", model, penguins],
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    assert not {line.split("|")[-1].strip() for line in imports.splitlines()} & {
        "scipy",
        "sqlglot",
        "sklearn",
        "dask",
        "matplotlib",
        "pandas",
    }


def test_examples_are_copied_and_overwrite_nothing(run, examples, tmp_path):
    run("examples")
    run("examples")
    for one in examples.glob("*.*"):
        assert (tmp_path / "examples" / one.name).read_bytes() == one.read_bytes()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "loans.csv").write_text("my own")
    assert "loans.csv is there already" in run("examples", "mine", code=2).output
    assert [one.read_text() for one in (tmp_path / "mine").iterdir()] == ["my own"]


def test_the_help_of_fit_puts_each_option_under_a_heading(run):
    printed = run("fit", "--help").output
    assert printed.split("Start here:")[1].split()[0] == "--target"
    assert re.findall(r"--\w+", printed.split("\nOther:")[1]) == ["--json", "--help"]
