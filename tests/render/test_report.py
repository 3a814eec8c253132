"""The report page, in a real browser."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import leastloss as ll

HOSTILE = "<script>alert(1)</script> & $x$ <img src=x>"
LABEL_FAULTS = """() => {
  const faults = [];
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
                            Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1.5;
  const inside = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1 &&
                           a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
  for (const svg of document.querySelectorAll('svg')) {
    if (!svg.getAttribute('aria-label')) faults.push('no text alternative');
    const boxes = selector => [...svg.querySelectorAll(selector)]
      .map(e => [e.textContent, e.getBoundingClientRect()]);
    const labels = boxes('text'), cards = boxes('rect[rx="5"]');
    labels.forEach(([text, box], at) => {
      if (!inside(box, svg.getBoundingClientRect())) faults.push(`clipped: ${text}`);
      if (cards.some(([, card]) => overlap(box, card) && !inside(box, card)))
        faults.push(`crosses a card: ${text}`);
      for (const [other, second] of labels.slice(0, at))
        if (overlap(box, second)) faults.push(`overlap: ${text} / ${other}`);
    });
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.push('the page is too wide');
  return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("there is no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


def awkward_table():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(4, 480))
    return pl.DataFrame(
        {
            "世帯の年間収入（税引き前、すべての扶養家族を含む、万円単位）": bits[0] * 1e6
            + rng.random(480),
            "WWW_MAXIMUM_OUTSTANDING_MORTGAGE_AMOUNT_WITHOUT_WARRANTY": bits[1]
            + rng.random(480) / 2,
            "Продолжительность проживания по нынешнему адресу": [
                f"{'Шоссе Энтузиастов' if bit else 'منطقة سكنية'} {rng.integers(4)}"
                for bit in bits[2]
            ],
            HOSTILE: [HOSTILE if bit else "plain" for bit in bits[3]],
            "amount " + HOSTILE: (bits.T @ [8, 4, 2, 1]) * 1e5 + rng.random(480),
            "kind": [
                f"a very long name for the class, number {code}" for code in bits.sum(axis=0) % 3
            ],
        }
    )


CASES = {
    "16 leaves": [
        "--target",
        "amount " + HOSTILE,
        "--ignore",
        "kind",
        "--max-depth",
        4,
        "--optimizer",
        "greedy",
    ],
    "multiway": [
        "--target",
        "kind",
        "--ignore",
        "amount " + HOSTILE,
        "--splits",
        "multiway",
        "--max-depth",
        3,
        "--optimizer",
        "greedy",
    ],
    "linear": ["--target", "amount " + HOSTILE, "--model", "linear"],
    "additive": ["--target", "amount " + HOSTILE, "--model", "additive", "--pairs", 3, "--cv", 0],
    "additive classes": ["--target", "kind", "--model", "additive", "--max-terms", 12, "--cv", 0],
    "descent": [
        "--target",
        "amount " + HOSTILE,
        "--feature",
        awkward_table().columns[0],
        "--model",
        "linear",
        "--optimizer",
        "gradient",
    ],
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.long
def test_the_page_is_clean_in_a_browser(browser, run, case):
    awkward_table().write_csv("t.csv")
    printed = run("fit", "t.csv", *CASES[case], "--report", "page.html").stdout
    assert case != "16 leaves" or "16 leaves" in printed
    page, faults, url = browser.new_page(), [], Path("page.html").resolve().as_uri()
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: request.url == url or faults.append(request.url))
    page.goto(url)

    assert page.locator("svg text").count() > 30
    assert faults + page.evaluate(LABEL_FAULTS) == []
    assert page.locator("script, img").count() == 0
    assert HOSTILE in page.inner_text("body")
    page.close()


@pytest.mark.parametrize("model_class", [ll.Tree(), ll.Linear(), ll.Additive(), ll.Constant()])
@pytest.mark.long
def test_pictures_are_well_formed_and_notebooks_escape_text(model_class, run):
    table = awkward_table().rename({"kind": "kind\x01 " + HOSTILE})
    model = ll.fit(table, table.columns[-1], model_class)
    model.save("m.json")
    assert (
        ElementTree.fromstring(run("show", "m.json", "--as", "svg").stdout)
        .get("aria-label")
        .startswith(("A ", "An "))
    )
    for html in (model._repr_html_(), ll.evaluate(model, table)._repr_html_()):
        assert "&lt;script" in html
        assert "<script" not in html


@pytest.mark.long
def test_a_page_for_a_committee(browser, run, examples):
    loans = pl.read_csv(examples / "loans.csv", null_values="NA")
    loans.head(900).write_csv("old.csv")
    loans.tail(600).with_columns(pl.col("Income") * 3).write_csv("new.csv")
    options = [
        "--model",
        "linear",
        "--l2",
        0.01,
        "--sensitivity",
        0.8,
        "--by",
        "Job",
        "--test",
        "new.csv",
    ]
    run("fit", "old.csv", "--target", "Status", "--event", "bad", *options, "--report", "p.html")
    page = browser.new_page()
    page.goto(Path("p.html").resolve().as_uri())
    opening, text = page.inner_text(".opening"), page.inner_text("body")
    assert opening.startswith("This linear model predicts whether Status is bad from")
    assert "differ much from the training rows, in Expenses, Income" in opening
    for part in ("ROC curve", "cut-off", "Deciles", "By Job", "Drift", "checksum", ll.__version__):
        assert part in text
    assert "ikelihood" not in text and "Residuals" not in text
    assert page.evaluate(LABEL_FAULTS) == []
    page.close()


@pytest.mark.long
def test_a_chosen_model_with_rules_fits_a_screen_and_a_phone(browser, tmp_path):
    rng = np.random.default_rng(0)
    size, age, (shop, day) = rng.random(900) * 1e6, rng.random(900), rng.integers(8, size=(2, 900))
    table = pl.DataFrame(
        {
            "size": np.where(rng.random(900) < 0.1, np.nan, size),
            "age": age,
            HOSTILE: [f"a shop with a long name, number {one}" for one in shop],
            "day": np.datetime64("2020-01-01") + day * 50,
            "y": 1e4 * (size / 2e5 + 9 * (age > 0.5) * (shop < 3) + day + rng.normal(size=900)),
        }
    )
    ll.report(ll.fit(table, "y", loss="squared", max_terms=20), tmp_path / "p.html")
    page = browser.new_page()
    page.goto((tmp_path / "p.html").as_uri())

    assert HOSTILE in page.inner_text(".grouped")
    for width, columns in ((1200, 3), (390, 1)):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate(LABEL_FAULTS) == []
        boxes = [one.bounding_box() for one in page.locator(".grid figure").all()]
        assert len({box["x"] for box in boxes}) == columns
    page.close()
