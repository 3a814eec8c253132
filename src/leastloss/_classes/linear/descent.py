"""Gradient descent, with a fixed rate or with steps that need no tuning."""

import math
from collections.abc import Generator, Iterator

import numpy as np

from leastloss._arrays import EPSILON, Floats
from leastloss._classes.linear.descent_path import Outcome
from leastloss._classes.linear.design import DesignBlock
from leastloss._classes.linear.one_score import CurvedLoss, class_loss, class_start
from leastloss._classes.linear.problem import LinearProblem, Solution
from leastloss._classes.linear.scores import BlockLoss
from leastloss._losses.base import Form, Predictions
from leastloss._optimizers import Gradient
from leastloss._schema.targets import Target

_RUNAWAY = 1e140
_MOST_GROWTH = 1e12  # A fixed rate is given up when the objective is this many times its first.
# A line's path keeps each of its first steps, and then ever fewer, so that its file stays small.
_STEPS_KEPT, _THINNING = 30, 1.25


class Descent:
    """One run of gradient descent, on coefficients in the solvers' basis."""

    def __init__(self, problem: LinearProblem, settings: Gradient) -> None:
        self.problem, self.settings, self.rows = problem, settings, problem.design.whole()
        loss, intercept = problem.loss, problem.design.basis.intercept
        self.scores: BlockLoss | None = None
        self.penalty, self.ridge, self.start = (
            problem.penalty,
            problem.ridge,
            np.zeros(problem.width),
        )
        self.unit = 1.0  # The scale of the coefficients, which sets the first step size.
        if loss.reading == "classes":
            self.scores = scores = class_loss(problem)
            self.penalty = scores.penalty(problem.penalty)
            self.ridge = self.ridge.for_classes(scores.classes, scores.first)
            self.start = class_start(problem, scores)
        elif loss.form is Form.CURVED:
            self.scores = means = CurvedLoss.of(problem)
            self.start[:intercept] = means.best.score
        else:
            if intercept:
                level = problem.loss.best(
                    Target(problem.column, self.rows.y), self.rows.weights
                ).value
                self.start[0] = level
            self.unit = float(np.abs(self.rows.y - self.rows.x @ self.start).mean()) or 1.0
        terms = problem.design.basis.terms
        self.is_line = intercept and len(terms) == 1 and len(self.start) == problem.width == 2
        self.visited = {0: self.start}  # For a line, the coefficients after some of its steps.
        self._steps, self._latest = 0, self.start

    def run(self) -> Solution:
        """The best pass, with the objective after each."""
        problem, is_fixed = self.problem, self.settings.learning_rate is not None
        best = before = self.start
        history = [self.objective(best)]
        least, stride = history[0], 0.0
        ceiling = min(_MOST_GROWTH * least, _RUNAWAY) if is_fixed and least > 0 else _RUNAWAY
        for flat in self.passes() if len(best) else ():
            with np.errstate(all="ignore"):
                objective = self.objective(flat) if np.abs(flat).max() < _RUNAWAY else math.inf
            history.append(objective if objective < _RUNAWAY else _RUNAWAY)
            if not objective < ceiling:
                break
            if objective <= least:
                best, least = flat, objective
            before, stride = flat, float(np.abs(flat - before).max())
            has_settled = is_fixed and stride <= EPSILON * np.abs(flat).max()
            if has_settled or len(history) > self.settings.max_epochs or problem.should_stop(least):
                break
        self.visited[self._steps] = self._latest
        scores = self.scores
        return Solution(
            scores.by_class(best, problem.width)[scores.order] if scores else best[None],
            least,
            timed_out=problem.budget.spent,
            history=history,
            outcome=self._outcome(history, stride) if is_fixed else "falls",
        )

    def _outcome(self, history: list[float], last_stride: float) -> Outcome:
        """Whether a fixed learning rate was too large or too small, and how that showed."""
        if history[-1] > history[0] * (1 + 1e-9):
            return "diverges" if history[-1] > 2 * history[0] else "bounces"
        # Batches and kinks make the loss wander at any rate. Without them a long step must gain.
        is_whole = (self.settings.batch_size or math.inf) >= len(self.rows)
        if not (is_whole and self.problem.loss.is_smooth) or len(history) < 2:
            return "falls"
        is_falling = history[-1] < min(history[:-1]) * (1 - 1e-9)
        if last_stride > 1e-3 * self.unit:
            return "falls" if is_falling else "bounces"
        return "crawls" if is_falling and len(history) > self.settings.max_epochs else "falls"

    def _visit(self, flat: Floats) -> None:
        """Counts a step, and keeps it if the path is to show it."""
        if not self.is_line:
            return
        if np.abs(flat - self._latest).max() <= 4 * EPSILON * np.abs(flat).max() < math.inf:
            return  # It has already arrived.
        self._steps += 1
        self._latest = np.nan_to_num(flat).clip(-_RUNAWAY, _RUNAWAY)
        if self._steps <= _STEPS_KEPT or self._steps >= _THINNING * next(reversed(self.visited)):
            self.visited[self._steps] = self._latest

    def loss(self, flat: Floats, rows: DesignBlock | None = None) -> float:
        """The smooth part of the objective: the mean loss, and the prior if there is one."""
        mean = self._mean_loss(self.rows if rows is None else rows, flat)
        return mean + (self.ridge.value(flat) if self.ridge else 0.0)

    def _mean_loss(self, rows: DesignBlock, flat: Floats) -> float:
        if self.scores:
            return self.scores.unit * self.scores.total(rows, flat) / float(rows.weights.sum())
        costs = self.problem.loss.costs(
            Target(self.problem.column, rows.y), Predictions(rows.x @ flat)
        )
        return float(costs @ rows.weights / rows.weights.sum())

    def objective(self, flat: Floats, rows: DesignBlock | None = None) -> float:
        return self.loss(flat, rows) + self.penalty.value(flat)

    def gradient(self, rows: DesignBlock, flat: Floats) -> Floats:
        gradient = self._loss_gradient(rows, flat)
        return gradient + self.ridge.gradient(flat) if self.ridge else gradient

    def _loss_gradient(self, rows: DesignBlock, flat: Floats) -> Floats:
        expected_weight = self.problem.design.total_weight * len(rows) / len(self.rows)
        if self.scores:
            slopes = self.scores.unit * self.scores.gradients(rows, flat)
        else:
            slopes = self.problem.loss.slopes(rows.y, rows.x @ flat)[None]
        return np.asarray((rows.weights * slopes) @ rows.x / expected_weight).ravel()

    def _fixed(self, rate: float, batch_size: int) -> Iterator[Floats]:
        """Plain gradient descent at a fixed learning rate, with batches in the table's order."""
        current, starts = self.start, range(0, len(self.rows), batch_size)
        batches = [self.rows.take(slice(start, start + batch_size)) for start in starts]
        while True:
            for batch in batches:
                with np.errstate(all="ignore"):
                    current = self.penalty.shrunk(
                        current - rate * self.gradient(batch, current), rate
                    )
                self._visit(current)
                if not np.abs(current).max() < _RUNAWAY or self.problem.budget.spent:
                    break
            yield current

    def passes(self) -> Iterator[Floats]:
        settings = self.settings
        current, batch_size = self.start, settings.batch_size
        if settings.learning_rate is not None:
            yield from self._fixed(settings.learning_rate, batch_size or len(self.rows))
        if batch_size is not None and batch_size < len(self.rows):
            yield from self._adaptive(current, batch_size)
            return
        # Line search stalls at the kinks of a non-smooth loss, so use Adam to get past them.
        if not self.problem.loss.is_smooth:
            current = yield from self._accelerated(current, 1e-4)
            current = yield from self._adaptive(current, len(self.rows))
        yield from self._accelerated(current, 1e-15)

    def _accelerated(self, current: Floats, least_gain: float) -> Generator[Floats, None, Floats]:
        """Nesterov's accelerated gradient, with restarts and a backtracking line search."""
        ahead = current
        objective, step, run = self.objective(current), None, 0
        while True:
            gradient, loss = self.gradient(self.rows, ahead), self.loss(ahead)
            step = 1.3 * step if step else self.unit / (float(np.linalg.norm(gradient)) or 1)
            for _ in range(60):
                moved = self.penalty.shrunk(ahead - step * gradient, step)
                change = moved - ahead
                if self.problem.budget.spent:
                    return current
                if self.loss(moved) <= loss + gradient @ change + change @ change / (2 * step):
                    break
                step /= 2
            reached = self.objective(moved)
            if reached < objective * (1 - least_gain):
                run += 1
                current, ahead, objective = (
                    moved,
                    moved + run / (run + 3) * (moved - current),
                    reached,
                )
                self._visit(current)
                yield current
            elif run:
                ahead, run = current, 0
            else:
                return current

    def _adaptive(self, current: Floats, batch_size: int) -> Generator[Floats, None, Floats]:
        """Adam (Kingma and Ba, 2015), with its rate halved whenever the objective stops falling."""
        rng, count = np.random.default_rng(self.problem.budget.seed), len(self.rows)
        rate, steps, before, recent = 0.1 * self.unit, 0, math.inf, list[float]()
        momentum, power = np.zeros((2, len(current)))
        window = max(4, 40 * batch_size // count)  # The passes to average, since one is too noisy.
        while rate > 1e-8 * self.unit:
            order = rng.permutation(count)
            for start in range(0, count, batch_size):
                batch = (
                    self.rows
                    if batch_size == count
                    else self.rows.take(order[start : start + batch_size])
                )
                # A short last batch counts for less, so that every row counts alike.
                gradient = self.gradient(batch, current) * len(batch) / batch_size
                steps += 1
                momentum += 0.1 * (gradient - momentum)
                power += max(0.001, 1 / steps) * (gradient**2 - power)
                step = rate / (np.sqrt(power) + 1e-6 * np.sqrt(power.max()) + 1e-150)
                current = self.penalty.shrunk(current - step * momentum, step)
                self._visit(current)
                if self.problem.budget.spent:
                    break
            yield current
            recent.append(self.objective(current))
            if len(recent) == window:
                if sum(recent) >= before * (1 - 1e-9):
                    rate /= 2
                before, recent = sum(recent), []
        return current
