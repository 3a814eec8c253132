"""What printing a model gives: a small one whole, and a long one as an overview of one screen."""

from collections.abc import Sequence
from html import escape

from leastloss._display import words
from leastloss._display.html import details_html, table_html
from leastloss._messages import Note, option, worded
from leastloss._metrics import tables, wording
from leastloss._metrics.evaluation import Evaluation
from leastloss._model import summary
from leastloss._model.choice import (
    choice_sentence,
    choice_text,
    flattery_sentence,
    kind_rows,
    size_rows,
)
from leastloss._model.importance import MOST_COLUMNS, importance
from leastloss._model.printed_notes import notes_html, with_notes
from leastloss._model.record import ModelRecord

_SCREEN_LINES, _FEWEST_COLUMNS = 30, 3
# A model is shown whole if it has at most this many terms, or they take at most this many lines.
_FEW_TERMS, _FEW_LINES = 15, 36
_FEW_WANTED_LINES = 60  # The same for a table of coefficients that the user asked for.
_REST = 'For every term and all the evidence: model.show("full"), or leastloss show FILE --as full.'


def is_long(record: ModelRecord) -> bool:
    """Whether the model is too long to print whole, and has an overview to print instead."""
    if record.model.term_count <= _FEW_TERMS or record.model.effects(record.schema) is None:
        return False
    is_wanted = record.model.is_read_by_term and record.choice is None
    most = _FEW_WANTED_LINES if is_wanted else _FEW_LINES
    return record.shown.text(record.training).count("\n") >= most


def model_text(record: ModelRecord, held_out: Evaluation | None) -> str:
    if is_long(record):
        text = _overview_text(record, held_out)
    else:
        body = record.shown.text(record.training)
        text = summary.summary_text(record, body, _findings(record, held_out))
    return with_notes(text, _notes(record))


def full_text(record: ModelRecord, held_out: Evaluation | None) -> str:
    """Every term, the whole proof, the candidates that it was chosen from, and the metrics."""
    body = record.shown.whole_text(record.training)
    parts = [summary.summary_text(record, body, _findings(record, held_out))]
    if record.choice:
        parts.append(choice_text(record.choice, record.model_class._as_code()))
    return with_notes("\n\n".join([*parts, str(held_out)] if held_out else parts), _notes(record))


def _notes(record: ModelRecord) -> Sequence[Note]:
    """The notes of the fit and of its folds, as a model file has them."""
    of_folds = record.held_out.notes if record.held_out else ()
    return record.shareable_notes([*record.notes, *of_folds])


def _findings(record: ModelRecord, held_out: Evaluation | None) -> list[str]:
    """Sentences on how the model does on new rows, and on how it was chosen."""
    unseen = [wording.sentence(held_out)] if held_out else []
    return [*unseen, choice_sentence(record.choice)] if record.choice else unseen


def _lead(record: ModelRecord, held_out: Evaluation | None) -> list[str]:
    """The overview's first paragraphs: how the model was chosen, and how it does on new rows."""
    chosen = [choice_sentence(record.choice)] if record.choice else []
    if held_out is None:
        return chosen
    return [*chosen, f"{wording.sentence(held_out)} {_metric_sentence(held_out)}".rstrip()]


def _metric_sentence(held_out: Evaluation) -> str:
    """The best-known metrics for the kind of target, if there is one target."""
    if len(held_out._schema.targets) > 1 or held_out._schema.survival:  # That has said its own.
        return ""
    metrics, found = next(iter(held_out._figures.metrics), {}), []
    for name, label in (("auc", "AUC"), ("r_squared", "R squared")):
        if (measure := metrics.get(name)) and tables.shows_metrics(held_out._schema.targets[0]):
            found.append(f"{label} is {tables.metric_text(name, measure.value)}")
    if held_out.loss_name != "zero_one" and (errors := held_out.losses.get("zero_one")):
        found.append(f"error rate is {words.loss_value('zero_one', errors['loss'])}")
    return f"The model's {' and its '.join(found)}." if found else ""


def _facts(record: ModelRecord) -> str:
    """What the numbers mean, the training loss, any constraint, and the proof in brief."""
    sentences = (
        summary.explanation,
        summary.training_sentence,
        summary.constraint_sentence,
        summary.brief_proof_sentence,
    )
    return " ".join(filter(None, (one(record) for one in sentences)))


def _overview_text(record: ModelRecord, held_out: Evaluation | None) -> str:
    top = "\n".join(map(words.wrapped, [summary.headline(record), *_lead(record, held_out)]))
    facts = words.wrapped(_facts(record))
    smaller = worded("For a smaller model, set ", option("max_terms"), ".")
    rest = f"{smaller}\n{_REST}" if record.choice else _REST

    def with_columns(count: int) -> str:
        table = importance(record, count)
        assert table is not None
        rows = [[words.shortened(cell, 30) for cell in row[:-1]] + row[-1:] for row in table.rows]
        lines = words.aligned(rows, left=len(rows[0])).split("\n")
        columns = [
            words.wrapped(f"{table.title}:"),
            *(words.shortened(f"  {line}", words.LINE_WIDTH) for line in lines),
            words.wrapped(table.note),
        ]
        return "\n\n".join([top, "\n".join(columns), facts, rest])

    text, count = with_columns(MOST_COLUMNS), MOST_COLUMNS
    while text.count("\n") >= _SCREEN_LINES and count > _FEWEST_COLUMNS:
        text = with_columns(count := count - 1)
    return text


def model_html(record: ModelRecord, held_out: Evaluation | None) -> str:
    """The notebook's cell. What does not fit on one screen is folded away below it."""
    title, model = summary.headline(record), record.shown
    picture = model.picture(record.training, title) or ""
    drawn = f'<div style="overflow-x:auto">{picture}</div>' if picture else ""
    parts = [f"<p><b>{escape(title)}</b></p>", *map(_paragraph, _lead(record, held_out))]
    if is_long(record) and (table := importance(record, MOST_COLUMNS)):
        proof = _paragraph(summary.proof_sentence(record))
        parts += [
            _paragraph(f"{table.title}:"),
            table_html(table.rows, left=len(table.rows[0])),
            _paragraph(table.note),
            _paragraph(_facts(record)),
            details_html("The model as a picture", drawn),
            details_html("Every term", f"<pre>{escape(summary.rules_text(record))}</pre>"),
            details_html("What was proved", proof),
        ]
    else:
        is_enough = picture and model.picture_says_all
        text = "" if is_enough else f"<pre>{escape(model.text(record.training))}</pre>"
        facts = filter(None, [summary.explanation(record), *summary.fit_sentences(record)])
        parts += [drawn, text, _paragraph(" ".join(facts))]
    if choice := record.choice:
        candidates = table_html(kind_rows(choice)) + table_html(size_rows(choice))
        candidates += _paragraph(flattery_sentence(choice))
        parts.append(details_html("The other candidates", candidates))
    if held_out:
        parts.append(details_html("All the held-out figures", wording.as_html(held_out)))
    return f"<div>{''.join(parts)}{notes_html(_notes(record))}</div>"


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"
