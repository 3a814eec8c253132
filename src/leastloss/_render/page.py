"""Fills the report's HTML template."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from importlib import resources
from typing import NamedTuple

import jinja2

from leastloss._data.dataset import Dataset
from leastloss._display import words
from leastloss._display.html import table_html
from leastloss._display.sections import Chart, Section
from leastloss._errors import counted
from leastloss._messages import Note, worded
from leastloss._metrics.evaluation import Evaluation
from leastloss._model import summary
from leastloss._model.choice import choice_sentence, flattery_sentence, kind_rows
from leastloss._model.importance import MOST_COLUMNS, importance
from leastloss._model.model import Model
from leastloss._model.record import ModelRecord
from leastloss._render import catalogue, evidence, review
from leastloss._render.opening import opening
from leastloss._version import __version__

_CARDS = ("scorecard", "risk_score")  # The kinds whose page lists every candidate column.


class PageContent(NamedTuple):
    """The model and the results that a report page shows."""

    model: Model
    sample: Dataset | None  # Training rows, for charts.
    # The page leads with the first: that of a new table, if there is one.
    evaluations: list[Evaluation]
    notes: list[Note]
    compared: Sequence[Section] = ()  # A comparison's own sections.
    prices: Sequence[Section] = ()  # Those of any alternatives.
    refits: Callable[[], Sequence[Section]] = list  # Draws those of any refits on resamples.
    compared_sizes: Sequence[catalogue.Entry] = ()  # A comparison's chart of loss against size.
    loss_lines: Sequence[catalogue.Entry] = ()  # For points in a plane, a line under each loss.

    @property
    def leading(self) -> Evaluation | None:
        """The first evaluation that has its scored rows."""
        return next((one for one in self.evaluations if one._scored is not None), None)


def report_page(findings: PageContent, grades: review.Grades, command: str) -> str:
    record, evaluations = findings.model._record.shareable, findings.evaluations
    notes = list(dict.fromkeys(map(worded, record.shareable_notes(findings.notes))))
    sizes = [draw() for _, draw in catalogue.size_charts(record)]
    is_card = record.model.kind in _CARDS
    candidates = review.candidate_sections(evaluations) if is_card else []
    is_line = record.model.kind == "linear" and record.model.used_columns()
    other_losses = _chart_sections("Under other losses", findings.loss_lines if is_line else ())
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"table": table_html, "plain": words.safe}
    template = environment.from_string(
        resources.files(__package__).joinpath("page.html").read_text("utf-8")
    )
    return template.render(
        targets=summary.targets_of(record),
        opening=opening(record, evaluations, notes),
        model_sentence=_model_sentence(record),
        training=" ".join(
            filter(None, [summary.training_sentence(record), summary.constraint_sentence(record)])
        ),
        proof=summary.proof_sentence(record),
        choice=record.choice and choice_sentence(record.choice),
        importance=importance(record, MOST_COLUMNS)
        if len(record.model.used_columns()) > 1
        else None,
        compared=[
            *findings.compared,
            *_chart_sections("Loss against size", findings.compared_sizes),
            *_choice_sections(record, sizes),
        ],
        sections=[*model_sections(record, findings), *other_losses, *candidates, *findings.prices],
        evidence=[
            evidence.sections_of(one, record.cutoff, one is findings.leading, grades)
            for one in evaluations
        ],
        size_curve=sizes[0] if sizes and not record.choice else None,
        stability=[
            part for one in evaluations for part in record.model.stability(one._fits, record.schema)
        ]
        + list(findings.refits()),
        columns=summary.column_rows(record),
        notes=notes,
        command=command,
        date=date.today().isoformat(),
        rows=counted(record.rows, "row"),
        checksum=record.checksum,
        version=__version__,
    )


def _chart_sections(title: str, entries: Sequence[catalogue.Entry]) -> list[Section]:
    return [Section(title=title, charts=[draw()]) for _, draw in entries]


def _model_sentence(record: ModelRecord) -> str:
    used = len(record.model.used_columns())
    return (
        f"{summary.headline(record)}. It uses {used:,} of the "
        f"{counted(len(record.schema.features), 'column')} offered. "
        f"{summary.explanation(record)}"
    ).rstrip()


def model_sections(record: ModelRecord, findings: PageContent) -> list[Section]:
    training = replace(record.training, fold_fits=findings.model._fold_fits)
    bound = record.certificate.lower_bound
    return record.shown.sections(training, summary.headline(record), findings.sample, bound)


def _choice_sections(record: ModelRecord, charts: list[Chart]) -> list[Section]:
    """The candidates that the model was chosen from, if its kind or size was open."""
    choice = record.choice
    if choice is None:
        return []
    return [Section(text=flattery_sentence(choice), table=kind_rows(choice), charts=charts)]
