"""A model of a time to an event: its baseline hazard, its risks, and its description."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastloss._arrays import Floats
from leastloss._classes.calculating import calculated
from leastloss._classes.hypothesis import Hypothesis
from leastloss._data.dataset import Dataset
from leastloss._display import words
from leastloss._losses.hazards import BaselineHazard, CumulativeHazard
from leastloss._messages import option, worded
from leastloss._metrics.scoring import Answers, Scored
from leastloss._metrics.strata import rows_by_code
from leastloss._schema.columns import Schema
from leastloss._schema.risk_sets import FollowUp


def risks_of(
    fitted: Hypothesis,
    hazard: BaselineHazard,
    schema: Schema,
    features: Sequence[Floats],
    relative: Floats,
    strata: Floats | None,
) -> Floats:
    """Each row's risk by the horizon, or NaN where that is unknown. A stated risk stays exact."""
    assert schema.survival is not None
    if fitted.states_risks:
        stated = calculated(fitted.to_expression(schema)[0].value, features, len(relative))
        return np.array(stated, np.float64)
    return hazard.risks(relative, strata, schema.survival.horizon)


def with_risks(
    scored: Scored, data: Dataset, fitted: Hypothesis, hazard: BaselineHazard | None
) -> Scored:
    """The scores of `data`, with risks by the horizon as answers if it has times to an event."""
    survival, own = data.schema.survival, data.targets[0].follow_up
    if survival is None or own is None or hazard is None:
        return scored
    relative, horizon = scored.predictions[0].values, survival.horizon
    risks = risks_of(fitted, hazard, data.schema, data.features, relative, own.strata)
    lateness = _lateness(hazard, own, horizon)
    return replace(scored, answers=[Answers(risks, None)], horizon=horizon, lateness=lateness)


def _lateness(hazard: BaselineHazard, own: FollowUp, horizon: float) -> Floats | None:
    """The share of the baseline hazard up to the horizon that came before each row's entry."""
    if own.entries is None:
        return None
    shares = np.zeros(len(own.entries))
    strata = shares if own.strata is None else own.strata
    for code, rows in rows_by_code(strata.astype(np.intp)).items():
        if code >= 0 and (whole := hazard.curves[code].at(np.array(horizon))) > 0:
            shares[rows] = hazard.curves[code].at(np.minimum(own.entries[rows], horizon)) / whole
    return shares


def scaled_hazard(hazard: BaselineHazard, factor: float) -> BaselineHazard:
    return BaselineHazard(tuple(_divided(one, 1 / factor) for one in hazard.curves))


def hazard_of_stated_risks(hazard: BaselineHazard, horizon: float) -> BaselineHazard:
    """The baseline hazard, scaled to 1 at the horizon, so that only its shape is from the rows.

    A stratum with no event by then has one step there. One with a shorter follow-up has no curve.
    """

    def scaled(curve: CumulativeHazard) -> CumulativeHazard:
        if (total := float(curve.at(np.array(horizon)))) > 0:
            return _divided(curve, total)
        if total == 0:
            return CumulativeHazard((horizon,), (1.0,), horizon)
        return CumulativeHazard((), (), 0.0)

    return BaselineHazard(tuple(map(scaled, hazard.curves)))


def _divided(curve: CumulativeHazard, divisor: float) -> CumulativeHazard:
    return CumulativeHazard(curve.times, tuple(one / divisor for one in curve.totals), curve.end)


def described_survival(schema: Schema) -> dict[str, Any]:
    """The arguments of the `Survival` that gives this target."""
    own = schema.survival
    assert own is not None
    censored = [own.status.levels[code] for code in own.censored]
    return {
        "time": schema.targets[0].name,
        "status": own.status.name,
        "event": own.status.levels[own.status.event_code],
        **({"censored": censored} if len(censored) > 1 else {}),
        "horizon": own.horizon,
        "entry": own.entry,
        "strata": own.strata and own.strata.name,
    }


def survival_sentence(schema: Schema) -> str:
    """What the event is and what is predicted, or nothing for another kind of target."""
    if (own := schema.survival) is None:
        return ""
    sentences = [f"A prediction is the {words.risk_of(schema)}."]
    if own.is_horizon_chosen:
        sentences.append(
            worded(
                "That is a round time near the median; to set another, give ",
                option("horizon"),
                ".",
            )
        )
    if len(own.censored) > 1:
        codes = " or ".join(words.level(own.status, code) for code in own.censored)
        sentences.append(
            f"Rows with {own.status.name} = {codes} count as censored. If one of those is a "
            "competing event, the hazards are cause-specific: each risk, predicted or "
            "Kaplan-Meier, is as if that event could not happen, and overstates the cumulative "
            "incidence."
        )
    if own.entry is not None:
        sentences.append(
            f"Each row was at risk only after its {own.entry}, and a prediction is for someone "
            "followed from the earliest of those."
        )
    if own.strata is not None:
        sentences.append(f"Each {own.strata.name} has its own baseline hazard.")
    return " ".join(sentences)
