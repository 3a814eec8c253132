"""One logical table gives the same answers in every container, and one row at a time.

LEASTLOSS_EXAMPLES sets the number of examples.
"""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import leastloss as ll
from containers import KINDS, WITH_LEVELS, Logical, containers_for, pick, random_column, stored

EXAMPLES = int(os.environ.get("LEASTLOSS_EXAMPLES", 39))
ROWS = 40


@dataclass
class Example:
    """A table in the making, and the settings that name its values."""

    rng: np.random.Generator
    table: dict[str, Logical]
    features: list[str]
    columns: dict  # Bands and Groups.

    def named(self, *kinds):
        """The features of these kinds that are not binned."""
        plain = (name for name in self.features if name not in self.columns)
        return [name for name in plain if self.table[name].kind in kinds]

    def some_values(self):
        """One of its own values for each column that can be cut, so that rows lie on the cut."""
        names = self.named("number", "ordered", "date", "datetime", "time", "duration")
        return {name: [pick(self.rng, self.table[name].levels[1:-1])] for name in names}

    def signal(self):
        """A number for each row that depends on every feature."""
        total = self.rng.normal(size=ROWS) / 3
        for column in map(self.table.get, self.features):
            effects = dict(zip([*column.levels, None], self.rng.normal(size=7), strict=False))
            total += [effects[one] for one in column.values]
        return total

    def add_numbers(self, name, values):
        self.table[name] = Logical("number", np.round(values, 2).tolist())
        return name

    def add_classes(self, name):
        """Adds a target of two classes, and returns the event and the other class."""
        kind = pick(self.rng, ["text", "codes", "boolean", "labelled"])
        column, signal = random_column(self.rng, kind, ROWS), self.signal()
        levels = column.levels[:2]
        values = [levels[int(one)] for one in signal > np.median(signal)]
        self.table[name] = Logical(kind, values, levels, column.labels)
        return levels[:: pick(self.rng, [1, -1])]


def for_numbers(example, model_class, **options):
    example.add_numbers("y", example.signal())
    return {"target": "y", "model_class": model_class, "loss": "squared", **options}


def for_classes(example, model_class, **options):
    event, _ = example.add_classes("y")
    return {"target": "y", "model_class": model_class, "event": event, **options}


def costly_tree(example):
    event, other = example.add_classes("y")
    costs = ll.Costs({(event, other): 2.5})
    return {"target": "y", "model_class": ll.Tree(max_depth=2), "event": event, "loss": costs}


def monotone_tree(example):
    monotone = dict.fromkeys(example.some_values(), "rising")
    return for_numbers(example, ll.Tree(max_depth=1, monotone=monotone))


def linear(example):
    names = example.named("codes", "fractional codes", "text", "labelled", "boolean")
    reference = {name: pick(example.rng, example.table[name].levels) for name in names}
    weights = example.add_numbers("w", example.rng.uniform(0.1, 2, ROWS))
    return for_numbers(example, ll.Linear(l2=0.01, reference=reference), weights=weights)


def rates(example):
    example.add_numbers("y", example.rng.poisson(np.exp(example.signal() / 2)) * 1.0)
    exposure = example.add_numbers("years", example.rng.uniform(0.1, 2, ROWS))
    offset = example.add_numbers("known", example.rng.normal(size=ROWS) / 4)
    model_class = ll.Linear(l2=0.1)
    return {"target": "y", "model_class": model_class, "exposure": exposure, "offset": offset}


def steps(example):
    setting = {pick(example.rng, ["cuts", "special"]): example.some_values()}
    offset = example.add_numbers("known", example.rng.normal(size=ROWS))
    return for_numbers(example, ll.Additive(l1=0.01, shapes="steps", **setting), offset=offset)


def lookup(example):
    event, _ = example.add_classes("y")
    return {"target": "y", "model_class": ll.Lookup(default=event), "event": event}


def formula(example):
    terms = ["0"]
    for name in example.named("number", "codes", "fractional codes"):
        sign = pick(example.rng, ["<=", "<", "="])
        value = pick(example.rng, example.table[name].levels)
        terms.append(f"CASE WHEN {name} {sign} {value!r} THEN {2 ** len(terms)} ELSE 0 END")
    return for_numbers(example, ll.Formula(" + ".join(terms)))


def time_to_event(example):
    model_class = pick(example.rng, [ll.Linear(l2=0.1), ll.Tree(max_depth=1), ll.Additive(l1=0.03)])
    example.add_numbers("t", 0.1 + example.rng.exponential(np.exp(-example.signal() / 2)))
    event, _ = example.add_classes("status")
    horizon = pick(example.rng, sorted(example.table["t"].values)[10:30])
    target = ll.Survival("t", "status", event=event, horizon=horizon)
    return {"target": target, "model_class": model_class}


def product(example):
    """The frequency's arguments, with those of the severity that it is to be multiplied by."""
    example.add_numbers("cost", np.exp(example.signal() / 2) + 0.1)
    shared = {"features": example.features}
    severity = {"target": "cost", "model_class": ll.Tree(max_depth=1), "loss": "gamma"}
    return rates(example) | shared | {"severity": severity | shared}


# Each kind of model adds its target and amounts to the table, and gives the arguments of `fit`.
MODELS: dict[str, Callable[[Example], dict]] = {
    "tree": lambda example: for_numbers(example, ll.Tree(max_depth=2)),
    "costly tree": costly_tree,
    "monotone tree": monotone_tree,
    "linear": linear,
    "rates": rates,
    "steps": steps,
    "rules": lambda example: for_numbers(example, ll.Additive(l1=0.03, rules=2)),
    "scorecard": lambda one: for_classes(one, ll.Scorecard(l1=0.01, cuts=one.some_values())),
    "risk score": lambda example: for_classes(example, ll.RiskScore(max_items=2, max_points=2)),
    "lookup": lookup,
    "formula": formula,
    "time to an event": time_to_event,
    "product": product,
}


def random_example(rng):
    kinds = ["number", *rng.choice(KINDS, 2).tolist()]
    table = {f"x{at}": random_column(rng, kind, ROWS) for at, kind in enumerate(kinds)}
    columns = {}
    for name, column in table.items():
        if rng.random() > 0.2 or len(column.levels) < 3:
            continue
        if column.kind in WITH_LEVELS:
            columns[name] = ll.Groups({"a first": column.levels[:2]})
        else:
            columns[name] = ll.Bands(column.levels[1:4:2])
    return Example(rng, table, list(table), columns)


def answers(model, table):
    """The predictions, with a probability in place of a class, whose spelling may differ."""
    if model.classes is None or not len(model.classes):
        return model.predict(table)
    is_event = model.predict(table) == model.event
    return is_event + 2 * model.predict_proba(table)[:, list(model.classes).index(model.event)]


@pytest.mark.parametrize("number", range(EXAMPLES))
@pytest.mark.long
def test_the_container_makes_no_difference(number, tmp_path):
    rng = np.random.default_rng(number)
    example = random_example(rng)
    arguments = list(MODELS.values())[number % len(MODELS)](example)
    table, severity = example.table, arguments.pop("severity", None)
    first, second, third, fourth = rng.permutation(containers_for(table))[:4].tolist()
    one, other, new = (stored(name, table, rng, tmp_path) for name in (first, second, third))

    def fitted(form):
        columns = form.declared | example.columns
        for name, bins in example.columns.items():  # Groups alone would lose a declared order.
            if table[name].kind == "ordered":
                others = {level: [level] for level in table[name].levels[2:]}
                columns[name] = ll.Groups({**bins.groups, **others}, ordered=True)
        fit = functools.partial(ll.fit, form.source, columns=columns, threads=1)
        return ll.product(fit(**arguments), fit(**severity)) if severity else fit(**arguments)

    model = fitted(one)
    expected = answers(model, other.source)
    fitted(other).save(tmp_path / "model.json")
    story = f"{one.description}; {other.description}; {new.description}"
    assert answers(model, new.source).tolist() == expected.tolist(), story
    again = answers(ll.load(tmp_path / "model.json"), one.source)
    assert again.tolist() == pytest.approx(expected.tolist(), rel=1e-9, abs=1e-9), story

    at = rng.integers(ROWS)
    row = stored(fourth, {name: one.rows([at]) for name, one in table.items()}, rng, tmp_path)
    assert answers(model, row.source).tolist() == pytest.approx([expected[at]]), row.description
