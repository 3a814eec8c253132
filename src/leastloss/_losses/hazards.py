"""Survival curves: a Cox model's baseline hazard, and the Kaplan-Meier estimate."""

import itertools
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from leastloss._arrays import Floats
from leastloss._errors import require
from leastloss._losses.cox import log_hazards
from leastloss._losses.partial_likelihood import PartialLikelihood
from leastloss._schema.columns import Record, TimeToEvent
from leastloss._schema.risk_sets import RiskSets
from leastloss._schema.targets import Target

_MOST_STEPS = 20_000  # In one stratum's saved curve.


class CumulativeHazard(Record, frozen=True):
    """One stratum's cumulative hazard for a relative hazard of 1, which steps up at each time."""

    times: tuple[float, ...]
    totals: tuple[float, ...]
    end: float  # The longest follow-up, after which nothing is known.

    def at(self, times: Floats) -> Floats:
        totals = np.array([0.0, *self.totals])[np.searchsorted(self.times, times, side="right")]
        return np.where(times <= self.end, totals, np.nan)


class BaselineHazard(Record, frozen=True):
    """The cumulative hazard of each stratum, by Efron's rule. With no strata there is one."""

    curves: tuple[CumulativeHazard, ...]

    @classmethod
    def of(cls, target: Target, relative: Floats, survival: TimeToEvent) -> Self:
        """The estimate from these rows, whose `relative` hazards include any offset."""
        own = PartialLikelihood(target, log_hazards(relative))
        sets, count = own.sets, len(survival.strata.levels) if survival.strata else 1
        half = np.exp(-own.tops[sets.strata] / 2)  # The whole factor may overflow.
        steps = own.increments * half * half
        ends = np.full(len(sets.codes), -np.inf)
        np.maximum.at(ends, sets.row_strata, target.values)
        curves = [CumulativeHazard((), (), 0.0)] * count
        borders = itertools.pairwise(np.searchsorted(sets.strata, np.arange(len(ends) + 1)))
        for code, end, (start, stop) in zip(
            sets.codes.tolist(), ends.tolist(), borders, strict=True
        ):
            times, totals = sets.times[start:stop], np.cumsum(steps[start:stop])
            kept = _kept_steps(times, survival.horizon)
            if code >= 0:  # A stratum that training never saw has no place.
                curves[int(code)] = CumulativeHazard(
                    (*times[kept].tolist(),), (*totals[kept].tolist(),), end
                )
        return cls(tuple(curves))

    def at(self, times: Floats, strata: Floats | None) -> Floats:
        """An array of rows x times, or of one row with no strata. It is NaN where it is unknown."""
        table = np.array([*(one.at(times) for one in self.curves), np.full(len(times), np.nan)])
        return table[:1] if strata is None else table[np.fmax(strata, -1).astype(np.intp)]

    @np.errstate(over="ignore")  # An infinite cumulative hazard is a risk of 1.
    def risks(self, relative: Floats, strata: Floats | None, horizon: float) -> Floats:
        """Each row's risk of the event by the horizon, or NaN where that is unknown."""
        return -np.expm1(-relative * self.at(np.array([horizon]), strata)[:, 0])

    def check(self, survival: TimeToEvent) -> None:
        require(
            len(self.curves) == (len(survival.strata.levels) if survival.strata else 1)
            and all(
                len(one.times) == len(one.totals)
                and (np.diff(one.times) > 0).all()
                and (np.diff([0, *one.totals]) >= 0).all()
                for one in self.curves
            ),
            "its baseline hazard is impossible",
        )


def _kept_steps(times: Floats, horizon: float) -> list[int]:
    """Every step, or of very many an even selection that is still exact at the horizon."""
    if len(times) <= _MOST_STEPS:
        return list(range(len(times)))
    at_horizon = max(int(np.searchsorted(times, horizon, side="right")) - 1, 0)
    return sorted({at_horizon, *np.linspace(0, len(times) - 1, _MOST_STEPS).astype(int).tolist()})


class KaplanMeier(NamedTuple):
    """The Kaplan-Meier estimate of survival, with an entry for each time of an event."""

    times: Floats
    survival: Floats  # Just after each time.
    at_risk: Floats  # These two are weights.
    events: Floats

    @classmethod
    def of(cls, target: Target) -> "KaplanMeier":
        """The curve of all these rows together. It allows for weights and delayed entry."""
        assert target.follow_up is not None
        own = replace(target.follow_up, strata=None, copies=None)
        sets = RiskSets(target.values, own)
        left = sets.survivors.by_place(own.weights)
        at_risk = left + sets.event_weights
        survival = np.cumprod(left / at_risk, dtype=np.float64)
        return cls(sets.times, survival, at_risk, sets.event_weights)

    def at(self, times: Floats | float) -> Floats:
        """The estimated share with no event by each time. It stays level after the last event."""
        return np.asarray(
            np.append(1.0, self.survival)[np.searchsorted(self.times, times, side="right")]
        )
