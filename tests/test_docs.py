"""The manual's outputs, pictures, links and support table are the real ones."""

import re
import runpy
from pathlib import Path

import pytest

import leastloss as ll
import manual
from leastloss._classes.table import MODEL_CLASSES
from leastloss._losses.table import resolve_loss

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.long
def test_a_pages_code_gives_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    faults = manual.faults_of(page)
    assert not faults, "\n\n".join(faults)


@pytest.mark.parametrize(
    ("shown", "varies", "is_right"),
    [
        ("loss 0.4221 on\n4,454 rows", False, True),
        ("loss 0.4222 ... rows", False, True),
        ("loss 0.4251", False, False),
        ("loss -0.4221", False, False),
        ("rows ... loss", False, False),
        ("loss 0.4221 rows", False, False),
        ("3 terms", False, False),
        ("loss 0.44\n4,454 rows\n3 terms", True, True),
        ("loss 0.54\n4,454 rows\n3 terms", True, False),
    ],
)
def test_the_check_of_outputs_allows_only_for_rounding(shown, varies, is_right):
    printed = "The loss 0.4221 on 4,454 rows, with 4 terms."
    assert bool(manual.missing_from(printed, shown, varies)) != is_right


def test_every_picture_is_shown():
    shown = {name for page in PAGES for name in manual.pictures_of(page)}
    assert {one.name for one in (ROOT / "docs" / "pictures").iterdir()} == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", "".join(text.split("```")[::2])):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in target.read_text("utf-8").lower().replace(
                "-", " "
            )


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        ("textbook", r"squared +3\.2\n.*1\.5250 \+ 0\.2500 X.*'Pat': 0\.541.*\(5 leaves"),
        ("own_loss", r"A constant.*A tree.*Proved optimal.*A linear model"),
        ("simpson", r"82\.6% +77\.9%\nsurgery +78\.0% +83\.3%"),
        (
            "same_joint",
            r"likelihood (\S+)\n.*79\.4%; if we water it: 30\.0%.*likelihood \1\n.*it: 79\.4%",
        ),
    ],
)
def test_an_example_shows_what_it_says(script, shown, examples, capsys):
    runpy.run_path(str(examples / f"{script}.py"))
    assert re.search(shown, capsys.readouterr().out, re.DOTALL)


class Own(ll.Loss):
    costs = best_constant = gradient = abs


def support_table():
    losses = {
        name: name
        for name in ("zero_one", "log", "squared", "absolute", "worst_case", "poisson", "gamma")
    }
    losses |= {
        "costs": ll.Costs({}),
        "quantile": ll.Quantile(0.5),
        "Tweedie": ll.Tweedie(1.5),
        "your own": Own(),
    }
    rows = [["loss", *MODEL_CLASSES, "a table in parts"], ["---"] * (len(MODEL_CLASSES) + 2)]
    for name, loss in zip(losses, map(resolve_loss, losses.values()), strict=True):
        methods = {
            kind: [one for one in model_class._methods if one.serves(loss)]
            for kind, model_class in MODEL_CLASSES.items()
        }
        in_parts = [
            f"{one.optimizer} {kind}"
            for kind in methods
            for one in methods[kind]
            if one.in_parts(loss)
        ]
        cells = [[one.optimizer for one in serving] for serving in methods.values()]
        rows.append([name, *map(", ".join, [*cells, in_parts])])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def test_the_support_table_is_the_dispatch_table():
    assert support_table() in (ROOT / "docs" / "losses.md").read_text("utf-8"), support_table()
