"""Puts the page together."""

import math
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2

from leastloss._classes.linear.fitted import FittedLinear
from leastloss._classes.lookup import FittedLookup
from leastloss._classes.tree.fitted import FittedTree
from leastloss._data.dataset import Dataset
from leastloss._display import summary, words
from leastloss._display.charts import coefficient_charts
from leastloss._display.html import table_html
from leastloss._display.linear_text import linear_text
from leastloss._display.pictures import model_svg
from leastloss._display.rules import rules_of
from leastloss._display.tree_text import fallback_sentence
from leastloss._errors import counted
from leastloss._evaluation.evaluation import Evaluation
from leastloss._record import ModelRecord
from leastloss._report import evidence
from leastloss._selection.compare import Comparison
from leastloss._version import __version__

_MOST_RULES, _MOST_LEAVES_DRAWN, _MOST_TERMS = 200, 128, 1000


def report_page(
    record: ModelRecord,
    data: Dataset,
    evaluations: Sequence[Evaluation],
    size_curve: list[dict[str, Any]],
    notes: Sequence[str],
    command: str,
    comparison: Comparison | None = None,
) -> str:
    """The first evaluation is the one that the page leads with."""
    model, schema = record.model, record.schema
    context: dict[str, Any] = {
        "picture": "",
        "rules": [],
        "equations": "",
        "all_terms": "",
        "charts": [],
        "fallback": "",
    }
    if isinstance(model, FittedLinear):
        context["equations"] = linear_text(model, schema)
        if len(model.terms) <= _MOST_TERMS:
            whole = linear_text(model, schema, whole=True)
            context["all_terms"] = "" if whole == context["equations"] else whole
        context["charts"] = coefficient_charts(model, schema) + evidence.linear_charts(record, data)
    else:
        rules = rules_of(record)
        context["rules"] = [
            ["if", "predict", "training rows"],
            *([one.premise, one.outcome, one.support] for one in rules[:_MOST_RULES]),
        ]
        if len(rules) > _MOST_RULES:
            context["rules"].append([f"... and {len(rules) - _MOST_RULES:,} more rules", "", ""])
        if not isinstance(model, FittedLookup) and len(rules) <= _MOST_LEAVES_DRAWN:
            context["picture"] = model_svg(record)
        if isinstance(model, FittedTree):
            context["fallback"] = fallback_sentence(model)

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"table": table_html, "plain": words.safe}
    template = environment.from_string(
        resources.files(__package__).joinpath("page.html").read_text("utf-8")
    )
    return template.render(
        context,
        targets=summary.targets_of(record),
        model_sentence=_model_sentence(record),
        held_out_sentences=[_held_out_sentence(one) for one in evaluations],
        training=summary.training_sentence(record),
        proof=summary.proof_sentence(record),
        comparison=comparison,
        evaluations=[
            {
                "title": one._title(),
                "losses": one._loss_rows(),
                "remarks": one._remarks(),
                "confusions": one._confusion_rows(),
                "charts": evidence.fit_charts(one),
            }
            for one in evaluations
        ],
        size_curve=evidence.size_curve(size_curve, record.criterion)
        if len(size_curve) > 1
        else None,
        stability=next(
            filter(None, (evidence.stability_rows(one, schema) for one in evaluations)), []
        ),
        columns=summary.column_rows(record),
        notes=notes,
        command=command,
        version=__version__,
        depth=model.depth if isinstance(model, FittedTree) else 0,
    )


def _model_sentence(record: ModelRecord) -> str:
    used = len(record.model.used_columns())
    return (
        f"{summary.headline(record)}. It uses {used:,} of the "
        f"{counted(len(record.schema.features), 'column')} offered. "
        f"{summary.costs_sentence(record)}"
    ).rstrip()


def _held_out_sentence(evaluation: Evaluation) -> str:
    name = evaluation.loss_name
    own, constant = (
        words.loss_value(name, value) for value in (evaluation.loss, evaluation.baseline_loss)
    )
    give_or_take = (
        f", give or take {words.loss_value(name, float(f'{2 * evaluation.standard_error:.2g}'))}"
        if evaluation.standard_error
        else ""
    )
    if name == "squared" and not evaluation.confusion:
        root = words.number(math.sqrt(evaluation.loss))
        give_or_take += f", so a typical error (its square root) is {root}"
    return (
        f"{evaluation._title()}: the {evaluation._scored.losses[name].title} is "
        f"{own}{give_or_take}. Always giving the best single answer gets {constant}. "
        f"{evaluation._verdict}"
    ).rstrip()
