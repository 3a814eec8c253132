"""The last steps that every way of choosing shares: its notes, its fallback and its `Selection`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from leastloss._budget import Budget
from leastloss._classes.model_class import CONSTANT
from leastloss._data.dataset import Dataset, Source
from leastloss._messages import Note
from leastloss._metrics.evaluation import Evaluation
from leastloss._model.model import Model
from leastloss._model.sizes import size_points
from leastloss._workflows.cautions.fits import no_gain_notes
from leastloss._workflows.choosing import Contest
from leastloss._workflows.held_out.intervals import with_held_out
from leastloss._workflows.held_out.trials import Candidate
from leastloss._workflows.problem import Problem
from leastloss._workflows.selection import Selection

_ROWS_FOR_CHARTS = 5_000


def selection_of(
    problem: Problem,
    contest: Contest,
    winner: Candidate,
    best: Model,
    held_out: Evaluation,
    size_curve: list[dict[str, Any]],
) -> Selection:
    """The outcome, whose model carries its held-out figures."""
    trials, costs = contest.trials, contest.all_rows
    if len(trials.candidates) > 1 and winner.model_class._complexity() == CONSTANT:
        best = best._with(notes=(*best.notes, *no_gain_notes(best._record)))
    # Under another loss on classes, the figures are for decisions that the model does not take.
    if best._loss == problem.loss or winner.multiplies or winner.gives_odds:
        best, held_out = with_held_out(best, held_out, problem.data, problem.budget)
    places = range(len(trials.candidates))
    return Selection(
        best._with(size_curve=size_points(size_curve)),
        winner.model_class,
        held_out,
        [
            {
                "model_class": one.model_class,
                "loss": one.loss.name,
                "held_out_loss": float(costs.means[index]),
                "standard_error": costs.noise(index),
            }
            for index, one in enumerate(trials.candidates)
        ],
        size_curve,
        chart_sample(problem.data),
        any(trials.trial(split, at).was_stopped for split in contest.splits for at in places),
    )


def sample_notes(used: int, rows: int) -> list[Note]:
    text = f"To save time, cross-validation used {used:,} of the {rows:,} rows."
    return [Note("folds_sampled", text)] if used < rows else []


def too_early_note(budget: Budget) -> Note:
    return Note(
        "choice_stopped",
        f"The {budget.limit_name} stopped some fits in the folds before they had used any column. "
        "So the choice is partly a guess, and the held-out figures understate the model.",
    )


def best_guess(candidates: Sequence[Candidate]) -> Candidate:
    """The one to fit if there is no time to choose: the largest tree, or else a middling one."""
    ordered = sorted(candidates, key=lambda one: one.model_class._complexity())
    if trees := [one for one in ordered if one.size_curve]:
        return max(trees, key=lambda one: one.model_class._complexity())
    return ordered[len(ordered) // 2]


def chart_sample(data: Source) -> Dataset:
    """A copy of some rows, which does not keep the fits' caches alive."""
    return replace(data.sample(_ROWS_FOR_CHARTS, 0))
