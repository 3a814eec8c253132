"""A whole model as text: what it is, how it fits, and what was proved."""

from leastloss._classes.linear.fitted import FittedLinear
from leastloss._classes.lookup import FittedLookup
from leastloss._classes.tree.fitted import FittedTree
from leastloss._data.schema import Column
from leastloss._display import words
from leastloss._display.linear_text import linear_text
from leastloss._display.rules import rules_text
from leastloss._display.tree_text import fallback_sentence, tree_text
from leastloss._errors import counted, joined
from leastloss._record import ModelRecord

_MOST_LOOKUP_LINES = 20


def size_of(record: ModelRecord) -> str:
    model = record.model
    if isinstance(model, FittedTree):
        return f"{counted(model.leaves, 'leaf', 'leaves')}, depth {model.depth}"
    if isinstance(model, FittedLookup):
        return counted(len(model.entries), "entry", "entries")
    if isinstance(model, FittedLinear):
        count = sum(
            map(
                bool,
                (value for group in model.equations for one in group for value in one.coefficients),
            )
        )
        return counted(count, "coefficient")
    return "no features"


def targets_of(record: ModelRecord) -> str:
    return " and ".join(words.safe(column.name) for column in record.schema.targets)


def headline(record: ModelRecord) -> str:
    noun = {"linear": "linear model"}.get(record.model.kind, record.model.kind)
    return (
        f"A {noun} for {targets_of(record)} ({size_of(record)}), fitted to "
        f"{counted(record.rows, 'row')}"
    )


def body(record: ModelRecord) -> str:
    if isinstance(record.model, FittedTree):
        tree = tree_text(record.model, record.schema)
        return f"{tree}\n\n{fallback_sentence(record.model)}".rstrip()
    if isinstance(record.model, FittedLinear):
        return linear_text(record.model, record.schema)
    lines = rules_text(record).split("\n")
    if len(lines) > _MOST_LOOKUP_LINES:
        lines[_MOST_LOOKUP_LINES - 2 : -1] = [
            f"... and {len(lines) - _MOST_LOOKUP_LINES + 1:,} more; see --as rules"
        ]
    return "\n".join(lines)


def training_sentence(record: ModelRecord) -> str:
    loss, certificate = record.criterion, record.certificate
    own = words.loss_value(loss.name, certificate.loss)
    if loss.name == "zero_one" and record.schema.weights is None:
        own += f" ({counted(certificate.total_loss, 'error')})"
    constant = words.loss_value(loss.name, record.baselines[loss.name].training_loss)
    return f"Training {words.safe(loss.title)}: {own}. The best constant: {constant}."


def costs_sentence(record: ModelRecord) -> str:
    """Without it, a leaf that predicts its rarer class looks like a mistake."""
    costs = [
        f"predicting {words.safe(str(predicted))} when it is {words.safe(str(actual))} costs "
        f"{amount:g}"
        for actual, predicted, amount in record.loss.costs or ()
    ]
    if not costs:
        return ""
    return (
        f"Here {joined(costs, 4)}, and other mistakes cost 1. So the cheapest prediction need not "
        "be the commonest class."
    )


def proof_sentence(record: ModelRecord) -> str:
    certificate = record.certificate
    measure, name = f"training {words.safe(record.criterion.title)}", certificate.loss_name
    if certificate.penalty > 0:
        measure, name = f"{measure} plus penalty", "objective"
    own, scope = words.loss_value(name, certificate.objective), words.safe(certificate.scope)
    if certificate.optimal:
        return f"Proved optimal: nothing has a lower {measure} than {own}, among {scope}."
    reason = {
        "time_limit": "the search reached its time limit",
        "interrupt": "the search was interrupted",
    }.get(
        certificate.stopped_by, f"the {words.safe(record.optimizer)} optimizer gives no proof here"
    )
    is_explained = record.caveat and certificate.stopped_by == "finished"
    sentence = "Not proved optimal." if is_explained else f"Not proved optimal: {reason}."
    if record.caveat:
        sentence += f" {words.safe(record.caveat)}"
    if certificate.proved_depth:
        sentence += f" No tree of depth {certificate.proved_depth} or less is better."
    if certificate.lower_bound > 0:
        bound = words.loss_value(name, certificate.lower_bound)
        if bound == own:
            bound, own = f"{certificate.lower_bound:.10g}", f"{certificate.objective:.10g}"
        sentence += f" Nothing has a {measure} below {bound} (this has {own}), among {scope}."
    return sentence


def summary(record: ModelRecord) -> str:
    fit = f"{training_sentence(record)}\n{words.wrapped(proof_sentence(record))}"
    parts = headline(record), body(record), words.wrapped(costs_sentence(record)), fit
    return "\n\n".join(filter(None, parts))


def column_rows(record: ModelRecord) -> list[list[str]]:
    """How each column was read."""
    schema, used = record.schema, set(record.model.used_columns())
    roles = [
        *(("target", column) for column in schema.targets),
        *(
            ("used" if index in used else "not used", column)
            for index, column in enumerate(schema.features)
        ),
    ]
    rows = [
        [words.safe(column.name), role, column.kind, _contents(column), f"{column.missing:,}"]
        for role, column in roles
    ]
    return [["column", "role", "read as", "values", "missing"], *rows]


def _contents(column: Column) -> str:
    if column.low is None or column.high is None:
        return "none"
    if column.has_levels:
        return joined(
            [words.level(column, code) for code in range(min(6, len(column.levels)))],
            total=len(column.levels),
        )
    how = {",": " (decimal comma)", "dmy": " (day first)", "mdy": " (month first)"}
    return (
        f"{column.spell(column.low)} to "
        f"{column.spell(column.high)}{how.get(column.date_order or column.decimal or '', '')}"
    )
