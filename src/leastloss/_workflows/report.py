"""`report`: one page on a model, for people who will not run it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from leastloss._data.dataset import Dataset
from leastloss._data.encoding import training_rows_again
from leastloss._data.partitioned import Partitioned
from leastloss._errors import InputError, require
from leastloss._files import PathLike, write_atomically
from leastloss._io.labels import Label
from leastloss._io.outputs import check_outputs
from leastloss._io.parts import is_in_parts
from leastloss._io.sources import open_table
from leastloss._losses.base import Form
from leastloss._messages import option, prefixed
from leastloss._metrics.evaluation import ANOTHER_TABLE
from leastloss._metrics.strata import By
from leastloss._model.model import Model
from leastloss._workflows.against import Against
from leastloss._workflows.alternatives import Alternatives
from leastloss._workflows.comparison import Comparison
from leastloss._workflows.evaluate import evaluated, file_name, opened_for
from leastloss._workflows.outcomes import chart_sample
from leastloss._workflows.protecting import protecting
from leastloss._workflows.selection import Selection
from leastloss._workflows.stability_result import Stability
from leastloss._workflows.study import Study

if TYPE_CHECKING:
    from leastloss._render.catalogue import Entry
    from leastloss._render.page import PageContent

Reportable = Model | Selection | Comparison | Study | Alternatives | Stability
_NEEDS_ROWS = " needs scored rows. Give a table with the target."


def report(
    result: Reportable,
    path: PathLike,
    *,
    table: Any = None,
    by: str | None = None,
    period: str | None = None,
    against: str | Model | None = None,
    against_is_rate: bool = False,
    grades: Sequence[float] | None = None,
    grade_points: Sequence[int] | None = None,
    group: str | None = None,
    protected: str | Sequence[str] | None = None,
    favourable: Label | None = None,
    command: str = "",
) -> None:
    """Writes one HTML page on a model, its evidence and its proof. It needs no network.

    Parameters
    ----------
    result : Model, Selection, Comparison, Study, Alternatives or Stability
        For a comparison, the page goes on to describe the best model.
    path : str or path
        The file to write. It may not be `table`, or a part of it.
    table : path, Input, data frame or dict, optional
        The training table, from which a model's charts are drawn; or any other, on which the model
        is scored, and its drift measured. The page then opens with those figures.
    by, period, group
        As for `evaluate`, on `table`.
    against, against_is_rate
        As for `evaluate`, on the rows that the page leads with: those of a new table, or else the
        held-out rows, or else the training rows.
    grades : list of float, optional
        Cuts for `Evaluation.grades`, on the same rows.
    grade_points : list of int, optional
        For a card, the scores at which its bands start, in place of `grades`.
    protected, favourable
        As for `evaluate`, for a model on `table`.
    command : str, optional
        A command or code that makes the page again, shown at its end.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> model = ll.fit(table, "y")
    >>> ll.report(model, "page.html", table=table)
    """
    from leastloss._render.page import report_page  # It brings Matplotlib with it.
    from leastloss._render.review import Grades

    check_outputs([path], [table])
    if protected is not None or favourable is not None:
        if not isinstance(result, Model) or table is None:
            raise InputError(option("protected"), " here is for a model and a table.")
        result = protecting(result, protected, favourable)
    split = By.of(by, period)
    require(
        table is not None or split is None,
        option("by"),
        " needs table=. Or give it to study or compare.",
    )
    require(
        table is not None or group is None,
        option("group"),
        " needs table=. Or give it to study or compare.",
    )
    findings = page_content(result, table, split, Against.of(against, against_is_rate), group)
    require(grades is None or findings.leading, option("grades"), _NEEDS_ROWS)
    require(grade_points is None or findings.leading, option("grade_points"), _NEEDS_ROWS)
    write_atomically(path, report_page(findings, Grades(grades, grade_points), command))


def page_content(
    result: Reportable, table: Any, by: By | None, rival: Against | None, group: str | None = None
) -> "PageContent":
    """What a page on the result shows, with the model scored on any table."""
    findings = _own_content(result)
    if table is not None:
        findings = _with_table(findings, table, by, rival, group)
    findings = _with_loss_lines(findings)
    if rival is None:
        return findings
    require(findings.leading, option("against"), _NEEDS_ROWS)
    evaluations = [
        rival.added_to(one) if one is findings.leading else one for one in findings.evaluations
    ]
    return findings._replace(evaluations=evaluations)


def _own_content(result: Reportable) -> "PageContent":
    from leastloss._render.page import PageContent

    prices = result if isinstance(result, Alternatives) else getattr(result, "alternatives", None)
    refits = result if isinstance(result, Stability) else getattr(result, "stability", None)
    result = result.model if isinstance(result, Alternatives | Stability) else result
    if isinstance(result, Model):
        findings = PageContent(result, None, list(filter(None, [result.held_out])), result.notes)
    elif isinstance(result, Study):
        sample = chart_sample(result._data)
        findings = PageContent(result.model, sample, result._evaluations[::-1], result.notes)
    elif isinstance(result, Selection | Comparison):
        chosen = result if isinstance(result, Selection) else result._best.selection
        notes = (
            result.notes
            if isinstance(result, Comparison)
            else chosen.best.notes + chosen.held_out.notes
        )
        findings = PageContent(chosen.best, chosen._sample, [chosen.held_out], notes)
        if isinstance(result, Comparison):
            findings = findings._replace(
                compared=result._sections(), compared_sizes=_size_charts(result)
            )
    else:
        raise InputError(
            "report takes a Model, a Selection, a Comparison, a Study, Alternatives or a Stability "
            "first."
        )
    if isinstance(refits, Stability):
        findings = findings._replace(
            refits=refits._drawn_sections, notes=[*findings.notes, *refits.notes]
        )
    return findings._replace(prices=prices._sections() if isinstance(prices, Alternatives) else [])


def _size_charts(comparison: Comparison) -> "list[Entry]":
    """The chart of every model's loss against size. Cox loss has no one scale for it."""
    from leastloss._render.size_charts import Series, compared_sizes

    if comparison._loss.form is Form.PARTIAL_LIKELIHOOD:
        return []
    models = []
    for entry in comparison._entries:
        record = entry.selection.best._record
        points = [(record.model.term_count, entry.training_loss, entry.selection.held_out.loss)]
        if len(record.size_curve) > 1 and entry.selection.best._loss == comparison._loss:
            points = [
                (one.terms, one.training_loss, one.held_out_loss) for one in record.size_curve
            ]
        models.append(Series(entry.name, *zip(*points, strict=True)))
    return [("size_curve", partial(compared_sizes, models, comparison._loss))]


def _with_loss_lines(findings: "PageContent") -> "PageContent":
    from leastloss._workflows.loss_lines import drawn_loss_lines, has_loss_lines

    if findings.sample is None or not has_loss_lines(findings.sample):
        return findings
    draw = partial(drawn_loss_lines, findings.sample, findings.model._record.rows)
    return findings._replace(loss_lines=[("losses", draw)])


def _with_table(
    findings: "PageContent", table: Any, by: By | None, rival: Against | None, group: str | None
) -> "PageContent":
    model, others = findings.model, findings.evaluations
    opened = opened_for(model, table, by, rival, group)
    if (sample := _training_sample(model, opened)) is not None:
        findings = findings._replace(sample=sample)
        # Held-out rows are better evidence, but a model file does not keep them.
        is_same = all(one._schema.protected == model._record.schema.protected for one in others)
        if not by and findings.leading is not None and is_same:
            return findings
    is_new, name = sample is None, file_name(table)
    if is_new and not model._record.is_as_fitted:
        is_new = not model._has_seen(open_table(opened))
    name = f"the new table {name}" if name else ANOTHER_TABLE
    method = f"on {name if is_new else 'the training table'}"
    test = evaluated(model, opened, model._judging_loss, method, by, group=group)
    test._is_on_training_rows = not is_new
    return findings._replace(
        evaluations=[test, *others] if is_new else [*others, test],
        notes=[*findings.notes, *prefixed(f"In {test._table}: " if is_new else "", test.notes)],
    )


def _training_sample(model: Model, table: Any) -> Dataset | None:
    """A sample of the table for charts, or None if it is not the model's training table."""
    schema, data = model._record.schema, None
    with suppress(InputError):  # A test table may lack the columns that the model does not use.
        data = (
            Partitioned.training_rows_again(table, schema)
            if is_in_parts(table)
            else training_rows_again(open_table(table), schema)
        )
    return chart_sample(data) if data is not None and model._record.was_fitted_to(data) else None
