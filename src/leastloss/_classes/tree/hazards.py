"""Refits a tree's hazard ratios under Cox's loss, once the search has chosen its tests.

The search takes the whole table's cumulative hazard as the baseline. That understates the
differences between leaves, most of all where they are large and most rows have the event.
"""

import numpy as np
from msgspec.structs import replace

from leastloss._arrays import Floats, Ints
from leastloss._classes.tree.fitted import FittedTree
from leastloss._classes.tree.settings import TreeLimits
from leastloss._data.dataset import Dataset
from leastloss._losses.base import Estimate
from leastloss._losses.cox import Cox
from leastloss._losses.partial_likelihood import PartialLikelihood
from leastloss._schema.targets import Target

# The least smoothing, in pseudo-rows. With none, a ratio is infinite where all of one leaf's events
# come before any other leaf's.
_LEAST_SMOOTHING = 1e-3
_WIDEST_STEP = 30.0  # In log hazard, so that no trial of the solver overflows.


def with_cox_hazards(tree: FittedTree, data: Dataset, limits: TreeLimits) -> FittedTree:
    """The same tests with Cox's hazard ratios. Each node also keeps its rate from the search.

    A parent's hazard is the mean of its leaves', weighted by their expected events under one
    common hazard. The root's is 1. Smoothing adds rows at that hazard to each leaf.
    """
    (target,), rates = data.targets, np.array([one.estimates[0].value for one in tree.nodes])
    leaves = np.flatnonzero([one.test is None for one in tree.nodes])
    fitted = leaves[rates[leaves] > 0]  # With no smoothing, a leaf with no events stays at 0.
    if len(fitted) < 2:
        return tree
    row_nodes = tree.apply(data.features, len(data))
    alike = PartialLikelihood(target, Cox().row_scores(target, np.zeros(len(data))))
    expected = np.bincount(row_nodes, alike.weights * alike.expected, len(rates))
    pseudo = max(limits.smoothing, _LEAST_SMOOTHING) * expected.sum() / data.sample_size
    expected[leaves] += pseudo

    hazards = np.zeros(len(rates))
    hazards[fitted] = _cox_hazards(
        target, row_nodes, fitted, rates[fitted], expected / pseudo, pseudo, bool(limits.monotone)
    )
    for at in reversed(range(len(rates))):
        if children := list(tree.nodes[at].children):
            expected[at] = expected[children].sum()
            hazards[at] = hazards[children] @ expected[children] / expected[at]
    nodes = (
        replace(node, estimates=(Estimate(hazard),), searched_rate=node.estimates[0].value)
        for node, hazard in zip(tree.nodes, (hazards / hazards[0]).tolist(), strict=True)
    )
    return replace(tree, nodes=tuple(nodes))


def _cox_hazards(
    target: Target,
    row_nodes: Ints,
    leaves: Ints,
    rates: Floats,
    expected: Floats,
    pseudo: float,
    keeps_order: bool,
) -> Floats:
    """The hazards of `leaves` with the least Cox loss plus smoothing, starting from `rates`.

    `pseudo` is the weight of the events that smoothing adds to a leaf, and `expected` has each
    node's expected events in that unit. With `keeps_order`, the leaves keep their ranking, so
    monotone constraints still hold.
    """
    from scipy import optimize

    shares, groups = expected[leaves] / expected.sum(), np.arange(len(leaves))
    if keeps_order:  # The unknowns are the steps from each distinct log hazard to the next.
        distinct, groups = np.unique(rates, return_inverse=True)
        start = np.diff(np.log(distinct), prepend=0)
        scales = np.full(len(start), np.sqrt(expected.sum()))
    else:  # Scaling by the root of the expected events makes the curvatures alike.
        start, scales = np.log(rates), np.sqrt(expected[leaves] * np.maximum(rates, 0.1))

    def logs_at(point: Floats) -> Floats:
        return np.cumsum(point / scales)[groups] if keeps_order else point / scales

    def objective(point: Floats) -> tuple[float, Floats]:
        by_node = np.full(len(expected), -np.inf)
        by_node[leaves] = logs = logs_at(point)
        own = PartialLikelihood(target, Cox().row_scores(target, by_node[row_nodes]))
        ratios = np.exp(logs - logs.max())
        ratios /= ratios @ shares
        slopes = np.bincount(row_nodes, own.weights * own.gradients, len(expected))[leaves] / pseudo
        # The gradient of the smoothing, whose ratios are to their weighted mean.
        slopes += ratios - 1 - shares * ratios * (ratios - 1).sum()
        if keeps_order:
            slopes = np.cumsum(np.bincount(groups, slopes)[::-1], dtype=np.float64)[::-1]
        return own.total / pseudo + float((ratios - np.log(ratios)).sum()), slopes / scales

    lows = np.full(len(start), -_WIDEST_STEP)
    if keeps_order:
        lows[1:] = 0
    found = optimize.minimize(
        objective,
        start * scales,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(lows * scales, _WIDEST_STEP * scales),
        options={"ftol": 0, "gtol": 1e-6, "maxiter": 300, "maxcor": 20},
    )
    logs = logs_at(found.x)
    return np.asarray(np.exp(logs - logs.max()))
