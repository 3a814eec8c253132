"""Any model as SVG or as DOT."""

from leastloss._classes.constant import FittedConstant
from leastloss._classes.linear.fitted import FittedLinear
from leastloss._classes.tree.fitted import FittedTree, Node
from leastloss._display import words
from leastloss._display.linear_text import linear_text, subject, term_label
from leastloss._display.summary import headline
from leastloss._display.svg import dot_text, picture
from leastloss._display.tree_svg import tree_svg
from leastloss._display.tree_text import branch_label
from leastloss._errors import InputError, counted
from leastloss._record import ModelRecord


def as_tree(record: ModelRecord) -> FittedTree:
    if isinstance(record.model, FittedConstant):
        return FittedTree((Node(record.rows, record.weight, record.model.estimates),))
    if not isinstance(record.model, FittedTree):
        raise InputError("A lookup has no picture. List its rows with --as rules.")
    return record.model


def model_svg(record: ModelRecord) -> str:
    if not isinstance(record.model, FittedLinear):
        return tree_svg(as_tree(record), record.schema, headline(record))
    from leastloss._display.charts import coefficient_charts

    parts, top = [], 0.0
    for chart in coefficient_charts(record.model, record.schema):
        parts.append(chart.svg.replace("<svg ", f'<svg y="{top:.0f}" ', 1))
        top += chart.height
    return picture(720, top, headline(record), linear_text(record.model, record.schema), parts)


def model_dot(record: ModelRecord) -> str:
    schema, model = record.schema, record.model
    lines = []
    if isinstance(model, FittedLinear):
        lines += [
            f"term{at} [label={dot_text(term_label(term, schema))}];"
            for at, term in enumerate(model.terms)
        ]
        shown = [
            (column, *pair)
            for target, column in enumerate(schema.targets)
            for pair in model.shown(target, column).items()
        ]
        for index, (column, label, equation) in enumerate(shown):
            name = dot_text(
                f"{subject(model, column, label)}\0intercept {words.number(equation.intercept, 6)}"
            )
            lines.append(f"sum{index} [label={name}, style=filled];")
            lines += [
                f'term{at} -> sum{index} [label="{words.number(value, 6)}"];'
                for at, value in enumerate(equation.coefficients)
                if value
            ]
    else:
        for index, node in enumerate(as_tree(record).nodes):
            if node.test is None:
                label = (
                    f"{words.outcome(schema, node.estimates)}\0"
                    f"{words.support(schema, node.estimates, node.rows, node.weight)}"
                )
                lines.append(f"n{index} [label={dot_text(label)}, style=filled];")
                continue
            column = schema.features[node.test.column]
            label = f"{words.safe(column.name)}\0{counted(node.rows, 'row')}"
            lines.append(f"n{index} [label={dot_text(label)}];")
            lines += [
                f"n{index} -> n{child} [label={dot_text(branch_label(node.test, column, at))}];"
                for at, child in enumerate(node.children)
            ]
    return (
        "\n  ".join(
            ["digraph model {", "rankdir=LR;", 'node [shape=box, fillcolor="#eeeeee"];', *lines]
        )
        + "\n}\n"
    )
