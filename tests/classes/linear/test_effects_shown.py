"""A linear model's charts, p-values and words on missing values agree with its numbers."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

import leastloss as ll

RNG, N = np.random.default_rng(0), 400
TABLE = pl.DataFrame(
    {
        "age": RNG.normal(50, 11, N),
        "treated": RNG.integers(2, size=N),
        "share": np.append([0, 1], RNG.random(N - 2)),
        "zone": RNG.choice(list("abc"), N, p=[0.5, 0.3, 0.2]),
        "site": RNG.integers(8, size=N),
        "years": RNG.uniform(0.5, 1, N),
        "ill": RNG.integers(2, size=N),
        "claims": RNG.poisson(2, N),
    }
)
NUMBERS = ["age", "treated", "share"]
BANDED = {"exposure": "years", "columns": {"age": ll.Bands([40, 60])}}


def drawn(model, name):
    """A chart's axes and, by label, its point and the ends of its line as ratios."""
    axes = ll.plot(model, name).axes[0]
    labels = [one.get_text() for one in axes.get_yticklabels()]
    rows = zip(axes.lines[-1].get_xdata(), axes.collections[0].get_segments(), strict=True)
    return axes, dict(zip(labels, (np.exp([x, *ends[:, 0]]) for x, ends in rows), strict=True))


def test_each_coefficient_is_drawn_for_the_change_that_its_label_names():
    model = ll.fit(TABLE, "ill", ll.Linear(), features=[*NUMBERS, "zone"], event=1)
    table = model.to_table()["term", "odds_ratio", "odds_ratio_low", "odds_ratio_high"]
    ratios = {term: np.array(own) for term, *own in table.rows()}
    axes, points = drawn(model, "coefficients")
    assert axes.get_xlabel() == "odds ratio of ill = 1"
    assert points["age, per 10"] == pytest.approx(ratios["age"] ** 10)
    assert points["share, per 0.2"] == pytest.approx(ratios["share"] ** 0.2)
    assert points["treated, 1 against 0"] == pytest.approx(ratios["treated"])
    assert points["zone = b"] == pytest.approx(ratios["zone=b"])


def test_one_factor_is_drawn_in_order_with_its_intervals_and_exposure(run):
    model = ll.fit(TABLE, "claims", ll.Linear(), features=["age", "zone"], **BANDED)
    rows = model.to_table().filter(column="age")
    axes, points = drawn(model, "shape:age")
    assert [one.removesuffix(" (base)") for one in points] == rows["level"].to_list()
    expected = rows["rate_ratio", "rate_ratio_low", "rate_ratio_high"].fill_null(1).to_numpy()
    assert np.array(list(points.values())) == pytest.approx(expected)
    shares = rows["exposure"] / rows["exposure"].max()
    assert [one.get_width() for one in axes.patches] == pytest.approx(shares.to_list())
    model.save("m.json")
    run("plot", "m.json", "shape:zone", "-o", "zone.svg")


@pytest.mark.parametrize(("target", "peer"), [("ill", sm.Logit), ("years", sm.OLS)])
def test_p_values_are_those_of_statsmodels(target, peer):
    table = TABLE.head(25)
    expected = peer(table[target].to_numpy(), sm.add_constant(table[NUMBERS].to_numpy())).fit()
    found = ll.fit(table, target, ll.Linear(), features=NUMBERS).to_table()
    by_term = dict(found["term", "p_value"].rows())
    assert [by_term[one] for one in ["intercept", *NUMBERS]] == pytest.approx(
        expected.pvalues, rel=1e-4
    )


def test_a_p_value_allows_for_few_groups_as_its_interval_does():
    model = ll.fit(TABLE, "claims", ll.Linear(), features=["age"], loss="poisson", group="site")
    row = model.to_table().row(1, named=True)
    ratio = abs(row["coefficient"]) / (np.log(row["rate_ratio_high"]) - row["coefficient"])
    # With 8 groups, the effective number is from 3.5 to 8.
    ends = [2 * stats.t.sf(ratio * stats.t.ppf(0.975, one), one) for one in (2.5, 7)]
    assert min(ends) < row["p_value"] < max(ends)
    penalized = ll.fit(TABLE, "claims", ll.Linear(l2=0.1), features=["age"])
    assert penalized.to_table()["p_value"].is_null().all()


def test_the_text_says_what_a_missing_value_gets():
    model = ll.fit(TABLE, "claims", ll.Linear(), features=["age", "share", "zone"], **BANDED)
    text, row = " ".join(str(model).split()), {"age": 50, "share": 0.1, "zone": "a", "years": 1}
    assert "A missing value of age gets the base band." in text
    assert "So does a missing category or band" in text
    assert "A missing number without bands counts as its training mean." in text
    mean = np.average(TABLE["share"], weights=TABLE["years"])
    gaps = model.predict({"age": None, "share": None, "zone": None, "years": 1})
    assert gaps == pytest.approx(model.predict(row | {"share": mean}))
