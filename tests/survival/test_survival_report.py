"""The report, the charts and the command, for a time to an event."""

import html
import json
import re

import polars as pl
import pytest
from click.testing import CliRunner
from test_judging import kaplan_meier_risk, made_up

import leastloss as ll
from leastloss._cli.evaluate import command

TARGET, FORMULA = ll.Survival("t", "s", horizon=1), ll.Formula("EXP(0.8 * x)")


def page_text(tmp_path, result, **options):
    ll.report(result, tmp_path / "page.html", **options)
    page = re.sub(r"<style.*?</style>", "", (tmp_path / "page.html").read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_the_page_leads_with_concordance_and_has_nothing_for_plain_numbers(tmp_path):
    new = made_up(1)
    found = ll.study(made_up(0), TARGET, FORMULA, test=new, by="site")
    text = page_text(tmp_path, found, grades=[0.2, 0.5])
    assert "This formula predicts the risk of s = 1 by t = 1, from x." in text
    assert f"its concordance is {found.test.metrics['concordance']:.3f} (" in text
    assert f"the actual risk (Kaplan-Meier) is {kaplan_meier_risk(new, 1):.1%}" in text
    assert all(one in text for one in ("number at risk", "decision curve", "Grades", "By site"))
    assert not re.search(r"RMSE|R squared|[Rr]esidual|Lorenz|Deciles|\bnan\b", text + str(found))


def test_the_charts_show_the_tables():
    table = made_up(2)
    result = ll.evaluate(ll.fit(table, TARGET, FORMULA), table)
    dots = ll.plot(result, "calibration").axes[0].lines[-1].get_xydata()
    assert dots == pytest.approx(result.calibration.select("predicted", "actual").to_numpy())
    (axes,) = ll.plot(result, "survival_curves").axes
    lowest = result.survival_curves().filter(group=1)
    texts = [one.get_text() for one in axes.texts]
    assert texts[3 : 3 + len(lowest)] == list(map(str, lowest["at_risk"]))
    times, heights = axes.lines[0].get_data()
    assert heights[times <= 1][-1] == pytest.approx(lowest.filter(time=1)["survival"][0])
    with pytest.raises(ll.InputError, match="'calibration', 'survival_curves', 'decision_curve'"):
        ll.plot(result, "predicted_vs_actual")


@pytest.mark.parametrize(
    "change",
    [{"t": pl.col("t") / 10}, {"s": 0}, {"site": pl.lit("new")}, {"t": 0.0}, {"t": 2.0, "s": 1}],
)
@pytest.mark.long
def test_awkward_follow_up_still_gives_a_page(change, tmp_path):
    table = made_up(3, 60).drop("risk")
    model = ll.fit(table, ll.Survival("t", "s", horizon=1, strata="site"), FORMULA)
    odd = table.with_columns(**change)
    assert not re.search(r"\bnan\b", page_text(tmp_path, model, table=odd, by="site"))
    json.dumps(ll.evaluate(model, odd).describe(tables=True), allow_nan=False)


def test_the_command_gives_the_figures_and_tables_as_json(tmp_path):
    table, model, path = made_up(4), str(tmp_path / "m.json"), str(tmp_path / "t.csv")
    table.with_columns(id=pl.int_range(300) // 2).write_csv(path)
    ll.fit(table, TARGET, FORMULA).save(model)
    arguments = [model, path, "--group", "id", "--grades", "0.3,0.999"]
    assert "Grades" in CliRunner().invoke(command, arguments).stdout
    found = json.loads(CliRunner().invoke(command, [*arguments, "--json"]).stdout)
    expected = ll.evaluate(ll.load(model), path, group="id")
    assert found["intervals"]["concordance"] == list(expected.intervals["concordance"])
    assert found["follow_up"]["actual_risk"] == pytest.approx(kaplan_meier_risk(table, 1))
    assert {"calibration", "survival_curves", "net_benefit", "actual_vs_expected"} < found.keys()
