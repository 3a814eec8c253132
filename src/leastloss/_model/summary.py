"""The sentences and tables that say what a model is, how it fits, and what was proved."""

from collections.abc import Sequence

import polars as pl

from leastloss._classes.directions import in_words
from leastloss._display import words
from leastloss._errors import InputError, counted, joined
from leastloss._losses.base import Estimate
from leastloss._model.cutoff import cutoff_sentence
from leastloss._model.offset import offset_sentence
from leastloss._model.record import ModelRecord
from leastloss._model.survival import survival_sentence
from leastloss._schema.columns import Column


def targets_of(record: ModelRecord) -> str:
    if record.schema.survival is not None:
        return f"the time to {words.event_of(record.schema)}"
    return " and ".join(words.safe(column.name) for column in record.schema.targets)


def headline(record: ModelRecord) -> str:
    return (
        f"{words.with_article(record.model.noun)} for {targets_of(record)} "
        f"({record.model.size_text()}), {record.model.origin} "
        f"{counted(record.copies or record.rows, 'row')}"
    )


def training_sentence(record: ModelRecord) -> str:
    loss, certificate = record.criterion, record.certificate
    if not record.is_as_fitted:
        return " ".join(one.sentence(loss) for one in record.recalibrations)
    own = words.loss_value(loss.name, record.training_loss)
    if loss.name == "zero_one" and record.schema.weights is None:
        own += f" ({counted(certificate.total_loss, 'error')})"
    constant = words.loss_value(loss.name, record.baselines[loss.name].training_loss)
    if record.is_written and not loss.is_maximum and loss.name != "zero_one":
        own += f", {words.number(certificate.total_loss)} in total"
    baseline = words.baseline(record.schema, "the best constant").capitalize()
    return f"Training {words.safe(loss.title)}: {own}. {baseline}: {constant}."


def constraint_sentence(record: ModelRecord) -> str:
    """The directions that `monotone` guarantees, and the training loss that they cost."""
    if not (monotone := record.settings.get("monotone")):
        return ""
    subjects = [
        f"the probability of {column.name} = {words.level(column, column.event_code)}"
        if column.has_levels and (record.criterion.reading == "classes" or len(column.levels) == 2)
        else "the risk"
        if record.schema.survival
        else f"the predicted {column.name}"
        for column in record.schema.targets
    ]
    sentence = words.safe(f"For every possible row, {' and '.join(subjects)} {in_words(monotone)}.")
    own, free = record.certificate, record.unconstrained
    if free is None:
        return sentence
    best = "best model" if free.optimal else "best model found"
    measure = proved_measure(record) if record.surrogate else "training loss"
    if own.loss <= free.loss + own.tolerance:
        return f"{sentence} That costs no {measure}, beside the {best} without this rule."
    name = own.loss_name
    cost = words.loss_value(name, own.loss - free.loss).replace("%", " percentage points")
    return (
        f"{sentence} That costs {cost} in {measure}: the {best} "
        f"without this rule has {words.loss_value(name, free.loss)}."
    )


def proved_measure(record: ModelRecord) -> str:
    """The loss that the certificate is about, in words, such as "training log loss"."""
    loss = record.surrogate.loss if record.surrogate else record.criterion
    return f"training {words.safe(loss.title)}"


def _objective(record: ModelRecord) -> tuple[str, str]:
    """What the certificate is about, in words, and the name by which its values are formatted."""
    measure = proved_measure(record)
    # The bound is for the penalized objective, even where this model pays no penalty.
    if record.certificate.penalty > 0 or record.is_penalized:
        return f"{measure} plus penalty", "objective"
    return measure, record.certificate.loss_name


def _not_proved(record: ModelRecord) -> str:
    """The sentence "Not proved optimal", with the reason unless the record's caveat gives that."""
    stopped_by = record.certificate.stopped_by
    if record.caveat and stopped_by == "finished":
        return "Not proved optimal."
    limit = "the default work limit" if record.hit_work_limit else "its time limit"
    reasons = {
        "time_limit": f"the search reached {limit}",
        "interrupt": "the search was interrupted",
    }
    otherwise = f"the {words.safe(record.optimizer)} optimizer gives no proof here"
    return f"Not proved optimal: {reasons.get(stopped_by, otherwise)}."


def _bound_and_objective(record: ModelRecord) -> tuple[str, str]:
    """The lower bound and the model's own value, with enough digits to tell them apart."""
    values = record.certificate.lower_bound, record.certificate.objective
    bound, own = (words.loss_value(_objective(record)[1], one) for one in values)
    return (bound, own) if bound != own else (f"{values[0]:.10g}", f"{values[1]:.10g}")


def brief_proof_sentence(record: ModelRecord) -> str:
    """The proof for an overview. A claim to be optimal is never made without its scope."""
    if record.certificate.optimal or not record.is_as_fitted:
        return proof_sentence(record)
    if record.certificate.lower_bound <= 0:
        return _not_proved(record)
    bound, own = _bound_and_objective(record)
    return (
        f"{_not_proved(record)} Its {_objective(record)[0]} is {own}, and the lower bound is "
        f"{bound} for the models that its certificate covers."
    )


def proof_sentence(record: ModelRecord) -> str:
    """What the certificate proves, and about which models."""
    sentence = _claim_sentence(record)
    if record.surrogate and record.model.as_searched() != record.model:
        sentence += (
            " That is about its tests, with the leaf rates of the search. Its hazard ratios were "
            f"then fitted under {record.criterion.title}."
        )
    return sentence


def _claim_sentence(record: ModelRecord) -> str:
    certificate = record.certificate
    if record.recalibrations:
        return "No proof or held-out figure carries over, and any counts of rows are from training."
    if not record.is_as_fitted:
        return "The two models were fitted apart, so their product has no proof of its own."
    if certificate.optimal and (claim := record.model.plain_claim) and not record.schema.offset:
        return claim
    (measure, name), scope = _objective(record), words.safe(certificate.scope)
    if certificate.optimal:
        own = words.loss_value(name, certificate.objective)
        proof = f"nothing has a lower {measure} than {own}, among {scope}."
        if record.surrogate:
            title = record.criterion.title
            return f"Proved optimal for a stand-in, and not for {title} itself: {proof}"
        return f"Proved optimal: {proof}"
    sentence = _not_proved(record)
    if record.caveat:
        sentence += f" {words.safe(record.caveat)}"
    if certificate.proved_depth:
        sentence += f" No tree of depth {certificate.proved_depth} or less is better"
        sentence += f" in {measure}." if record.surrogate else "."
    if certificate.lower_bound > 0:
        bound, own = _bound_and_objective(record)
        sentence += f" Nothing has a {measure} below {bound} (this has {own}), among {scope}."
    return sentence


def _cost_sentence(record: ModelRecord) -> str:
    if (cost := record.schema.cost) is None:
        return ""
    amount, count = cost.amount.name, cost.count.name
    if cost.is_total:
        return f"It takes {amount} as the total for all of a row's {count}."
    return f"It takes {amount} as the average of a row's {count}, so that a row costs {cost.name}."


def explanation(record: ModelRecord) -> str:
    """Sentences that name the event and explain any special loss, offset, exposure or cut-off."""
    offered = {one.name for one in record.schema.features}
    events = [
        f"{column.name} = {words.level(column, column.event_code)}"
        + (", as none was named and it is not the commoner class" if column.is_event_rarer else "")
        for column in record.schema.targets
        if len(column.levels) == 2
    ]
    sentences = [f"The event is {one}." for one in events] + [record.criterion.explanation]
    sentences += survival_sentence(record.schema), offset_sentence(record), _cost_sentence(record)
    if (name := record.schema.exposure) is not None:
        sentences.append(
            f"The model gives a rate for each unit of {name}. A row's prediction is that rate "
            f"times its {name}."
        )
    if names := [one.name for one in record.schema.protected if one.name not in offered]:
        sentences.append(f"Protected, and so never offered to the fit: {joined(names)}.")
    if record.cutoff is not None:
        in_points = record.model.cutoff_in_points(record.cutoff)
        sentences.append(
            cutoff_sentence(record.schema.targets[0], record.cutoff, record.is_as_fitted, in_points)
        )
    return words.safe(" ".join(filter(None, sentences)))


def fit_sentences(record: ModelRecord) -> list[str]:
    """The training loss, any constraint, and the proof."""
    sentences = training_sentence(record), constraint_sentence(record), proof_sentence(record)
    return list(filter(None, sentences))


def summary_text(record: ModelRecord, body: str, findings: Sequence[str]) -> str:
    """The headline, the model's terms as `body`, the sentences on its fit, and then `findings`."""
    fit = "\n".join(map(words.wrapped, [*fit_sentences(record), *findings]))
    parts = headline(record), body, words.wrapped(explanation(record)), fit
    return "\n\n".join(filter(None, parts))


def rules_text(record: ModelRecord) -> str:
    """Every rule or term as text, with a sentence on any offset."""
    parts = (
        record.shown.whole_text(record.training),
        words.wrapped(words.safe(offset_sentence(record))),
    )
    return "\n\n".join(filter(None, parts))


def drawing(record: ModelRecord, form: str) -> str:
    """The source of the model's picture, in the form "svg" or "dot"."""
    model, training = record.shown, record.training
    if form == "svg" and (picture := model.picture(training, headline(record))):
        return picture
    if form == "dot" and (lines := model.graph(training)) is not None:
        heading = ["digraph model {", "rankdir=LR;", 'node [shape=box, fillcolor="#eeeeee"];']
        return "\n  ".join([*heading, *lines]) + "\n}\n"
    raise InputError(
        f"{words.with_article(model.noun)} cannot be shown as {form}. Show it as rules."
    )


def table_text(table: pl.DataFrame) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return words.number(value)
        return "" if value is None else words.safe(str(value))

    rows = [list(map(cell, row)) for row in (table.columns, *table.rows())]
    is_text = [not dtype.is_numeric() for dtype in table.dtypes]
    return words.aligned(rows, left=[*is_text, False].index(False))


def column_rows(record: ModelRecord) -> list[list[str]]:
    """A table of each column's role, type, values and number of missing values."""
    schema, used = record.schema, set(record.model.used_columns())
    roles = [
        *(("target", column) for column in schema.targets),
        *(
            ("used" if index in used else "not used", column)
            for index, column in enumerate(schema.features)
        ),
    ]
    rows = [
        [words.safe(column.name), role, _read_as(column), _contents(column), f"{column.missing:,}"]
        for role, column in roles
    ]
    return [["column", "role", "read as", "values", "missing"], *rows]


def columns_text(record: ModelRecord) -> str:
    """How each column was read, and the raw values in each group."""
    legend = words.group_legend((*record.schema.targets, *record.schema.features))
    return "\n\n".join(filter(None, [words.aligned(column_rows(record), left=4), legend]))


def _read_as(column: Column) -> str:
    if not column.is_binned:
        return column.kind
    return "bands" if column.cuts else "ordered groups" if column.kind == "ordinal" else "groups"


def _contents(column: Column) -> str:
    if column.is_withheld:
        return counted(len(column.levels), "value") if column.has_levels else "not kept"
    if column.low is None or column.high is None:
        return "none"
    if column.has_levels:
        return joined(
            [words.level(column, code) for code in range(min(6, len(column.levels)))],
            total=len(column.levels),
        )
    how = {",": " (decimal comma)", "dmy": " (day first)", "mdy": " (month first)"}
    low, high = (
        column.spell(one)[:19] if column.kind == "date" else words.answer(column, Estimate(one))
        for one in (column.low, column.high)
    )
    return f"{low} to {high}{how.get(column.date_order or column.decimal or '', '')}"
