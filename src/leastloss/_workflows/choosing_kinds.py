"""Chooses a kind of model and its size by a race, fits the winner, and scores the choice."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import structs

from leastloss._budget import Budget
from leastloss._classes.model_class import CONSTANT
from leastloss._classes.protocols import Tunable
from leastloss._data.dataset import Dataset
from leastloss._losses.decisions import Decisions
from leastloss._losses.table import record_of
from leastloss._model.choice import Choice, Standing
from leastloss._model.model import Model
from leastloss._workflows.candidates import (
    ranges_of,
    without_failures,
)
from leastloss._workflows.choosing import Contest
from leastloss._workflows.held_out.trials import Candidate, needs_limit
from leastloss._workflows.kinds import Kinds
from leastloss._workflows.outcomes import (
    best_guess,
    sample_notes,
    selection_of,
    too_early_note,
)
from leastloss._workflows.problem import Problem
from leastloss._workflows.race import Race, raced
from leastloss._workflows.selection import Selection
from leastloss._workflows.training_losses import training_losses

_ROWS_FOR_FEWER_FOLDS, _FEWER_FOLDS = 3_000, 3
# Kinds are compared on a sample of at most this many rows, and about this many values.
_MOST_ROWS, _MOST_VALUES, _FEWEST_SAMPLED = 100_000, 3_000_000, 20_000
_FINAL_SEARCH_WORK = 0.3  # For a chosen search that may not end, in default work limits.
_CLOSE = 0.02  # A stopped kind may have shaped the choice if it is within this share of the loss.


def chosen_by_race(whole: Problem, kinds: Kinds, simplicity: float) -> Selection | Model:
    """Chooses among kinds. A large table's choice is made on a sample, and fitted to all of it."""
    budget, most_terms = whole.budget, kinds.most_terms or sys.maxsize
    values = _MOST_VALUES // max(len(whole.data.schema.features), 1)
    problem = whole.sample(min(max(values, _FEWEST_SAMPLED), _MOST_ROWS))
    if whole.request.folds.is_default and len(problem.data) >= _ROWS_FOR_FEWER_FOLDS:
        problem = replace(problem, folds=replace(problem.listed_folds, count=_FEWER_FOLDS))
    in_parts = not isinstance(whole.data, Dataset)
    with_factors = kinds.is_automatic and _may_multiply(whole)
    offered, notes = ranges_of(problem, kinds, with_factors, in_parts)
    race = raced(problem, offered, most_terms)
    trials = race.trials
    notes += without_failures(offered, race.failures)[1]

    def fitted(one: Candidate, own: Budget) -> tuple[Candidate, Model]:
        """The candidate as it suits all the rows, and its fit to them."""
        if isinstance(one.model_class, Tunable) and len(whole.data) > len(problem.data):
            ratio = len(whole.data) / len(problem.data)
            one = replace(one, model_class=one.model_class._for_more_rows(ratio))
        if needs_limit(one) and not own.has_limit:
            own = replace(own.from_now().or_default(_FINAL_SEARCH_WORK), is_brief=True)
        model = whole.fit(one, own)
        if one.gives_odds and isinstance(loss := whole.loss, Decisions) and loss.amounts:
            model = model._with(cutoff=loss.cutoff(whole.data.schema.targets[0]))
        return one, model

    if budget.interrupted:
        usable = [one for one in offered if one not in race.failures]
        has_started = race.reference.model_class._complexity() != CONSTANT
        return fitted(
            race.reference if has_started else _first_guess(usable), budget.after_interrupt()
        )[1]

    candidates = [one for one in trials.candidates if one not in race.failures]
    # A fold whose fits were stopped at once says nothing of the candidates.
    trials.keep(candidates)
    places = range(len(candidates))
    splits = [
        one for one in race.splits if not any(trials.trial(one, at).never_started for at in places)
    ]
    contest = Contest(trials, splits or race.splits, problem.loss, by_kind=True)
    while True:
        winner = candidates[contest.winner(simplicity)]
        if not splits and winner.model_class._complexity() == CONSTANT:
            winner = _first_guess([one for one in offered if one not in race.failures])
            notes.append(too_early_note(budget))
        budget.announce(f"fitting the chosen {winner.kind}")
        final, best = fitted(winner, budget.share(0.9))
        if best._record.model.term_count <= most_terms or winner not in candidates:
            break
        # On all the rows a lasso can keep more terms than it did in the folds.
        trials.keep(candidates := [one for one in candidates if one != winner])
        contest = Contest(trials, contest.splits, problem.loss, by_kind=True)

    # Each fold is scored by the candidate that the other folds choose, so as not to flatter it.
    picks = [
        (split, (contest.without(at) if len(contest.splits) > 1 else contest).winner(simplicity))
        for at, split in enumerate(contest.splits)
    ]
    held_out = trials.evaluation(problem.listed_folds, picks, problem.loss, "cross-validation")
    held_out.notes += sample_notes(len(problem.data), len(whole.data))
    standings = _standings(race, contest, offered)
    for key, loss in training_losses(contest, winner, budget).items():
        if key in standings:
            standings[key] = structs.replace(standings[key], training_loss=loss)
    choice = None
    if winner in standings:  # A guess that no fold had time to score has no standing.
        standings[winner] = structs.replace(standings[winner], terms=best._record.model.term_count)
        is_shaped = _is_shaped_by_limit(race, contest, standings, winner, best, budget)
        limit = budget.limit_name if is_shaped else ""
        choice = Choice(
            record_of(problem.loss),
            (*standings.values(),),
            [*standings].index(winner),
            limit,
            contest.all_rows.event_share or None,
        )
    best = best._with(notes=(*best.notes, *dict.fromkeys(notes)), choice=choice)
    curve = [
        {"name": one.kind, "terms": one.terms, "held_out_loss": one.loss, "chosen": key == winner}
        | ({} if one.training_loss is None else {"training_loss": one.training_loss})
        for key, one in sorted(standings.items(), key=lambda pair: pair[1].terms)
    ]
    selection = selection_of(problem, contest, final, best, held_out, curve)
    if in_parts:
        # The sample's row numbers are not the table's line numbers.
        selection.held_out._table_lines = None
    leaders = [key for key, one in standings.items() if choice and one in choice.best_of_each_kind]
    families = partial(
        _families, whole, {key: standings[key] for key in leaders}, winner, selection.best
    )
    return replace(
        selection, _families=families, _was_stopped=bool(race.stopped) or selection._was_stopped
    )


def _is_shaped_by_limit(
    race: Race,
    contest: Contest,
    standings: Mapping[Candidate, Standing],
    winner: Candidate,
    best: Model,
    budget: Budget,
) -> bool:
    """Whether a time limit stopped any kind, or the work limit one that was close to the winner."""
    if not budget.counts_work:
        return bool(race.stopped)
    # A stopped search in the folds of the winner's own kind is settled by a proof on all the rows.
    stopped = race.stopped - ({winner.kind} if best.certificate.optimal else set())
    most = standings[winner].loss + _CLOSE * contest.all_rows.scale_of(standings[winner].loss)
    return any(one.kind in stopped and one.loss <= most for one in standings.values())


def _may_multiply(problem: Problem) -> bool:
    """Whether no loss was named, and the targets are amounts that factors could give."""
    schema = problem.data.measured_schema
    are_amounts = all(
        not one.has_levels and one.low is not None and 0 <= one.low < (one.high or 0)
        for one in schema.targets
    )
    # An offset is on the scale of one link, and means something else under another.
    is_plain = problem.request.loss == "auto" and schema.offset is None
    return are_amounts and is_plain and problem.loss.name == "squared"


def _standings(
    race: Race, contest: Contest, order: Sequence[Candidate]
) -> dict[Candidate, Standing]:
    """Every candidate that was scored, with its size and held-out loss."""
    trials, losses = contest.trials, contest.all_rows.means.tolist()
    found = {
        one: Standing(
            one.kind,
            round(trials.mean_terms(contest.splits, at)),
            loss,
            one.multiplies,
            one.gives_odds,
        )
        for at, (one, loss) in enumerate(zip(trials.candidates, losses, strict=True))
    }
    base = found[race.reference].loss if race.reference in found else min(losses)
    scale = contest.all_rows.scale_of(base) or 1
    found |= {
        key: structs.replace(one, loss=base + one.loss * scale) for key, one in race.dropped.items()
    }
    return {key: found[key] for key in order if key in found and math.isfinite(found[key].loss)}


def _families(
    problem: Problem, leaders: Mapping[Candidate, Standing], winner: Candidate, best: Model
) -> list[dict[str, Any]]:
    """The best of each kind, fitted to all the rows."""
    return [
        {
            "name": one.kind,
            "model_class": key.model_class,
            "model": best
            if key == winner
            else problem.fit(key, Budget.start(None, problem.budget.threads)),
            "held_out_loss": one.loss,
        }
        for key, one in leaders.items()
    ]


def _first_guess(candidates: Sequence[Candidate]) -> Candidate:
    """The one to fit if a race has no time: a middling candidate of the most flexible kind."""
    top = max(one.model_class._complexity()[0] for one in candidates)
    kind = next(one.kind for one in candidates if one.model_class._complexity()[0] == top)
    return best_guess([one for one in candidates if one.kind == kind])
