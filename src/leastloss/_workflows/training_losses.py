"""The training loss of the chosen kind's candidates, for the chart of loss against size."""

import math

from leastloss._budget import Budget
from leastloss._classes.model_class import CONSTANT
from leastloss._losses.base import Form
from leastloss._workflows.choosing import Contest
from leastloss._workflows.held_out.trials import Candidate, held_out_costs


def training_losses(contest: Contest, winner: Candidate, budget: Budget) -> dict[Candidate, float]:
    """Each one's mean loss on the rows that the folds fitted it to.

    If the constant won, they are for the best other kind. Cox loss gets none, since it grows with
    the number of rows, and so cannot share a scale with the held-out loss.
    """
    trials, loss = contest.trials, contest.loss
    fitted = [at for at, rank in enumerate(contest.ranks) if rank != CONSTANT]
    if not fitted or budget.spent or loss.form is Form.PARTIAL_LIKELIHOOD:
        return {}
    if winner.model_class._complexity() == CONSTANT:
        winner = trials.candidates[min(fitted, key=contest.all_rows.means.__getitem__)]
    means = {at: 0.0 for at in fitted if trials.candidates[at].kind == winner.kind}
    for split in contest.splits:
        rows = split.training(trials.data)
        for at in means:
            model = trials.trial(split, at).fitted
            costs = held_out_costs(trials.candidates[at], model, rows, loss)
            means[at] += loss.mean_and_total(costs, rows.weights)[0] / len(contest.splits)
    return {trials.candidates[at]: mean for at, mean in means.items() if math.isfinite(mean)}
