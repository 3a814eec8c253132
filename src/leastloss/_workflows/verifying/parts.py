"""Finds the rows that each model of a product may have been fitted to."""

from collections.abc import Iterator
from dataclasses import replace

from leastloss._errors import InputError, quoted
from leastloss._io.table import Table
from leastloss._schema.cells import encode
from leastloss._schema.columns import Cost


def candidate_tables(table: Table, cost: Cost, is_severity: bool) -> Iterator[tuple[Table, str]]:
    """The table and, for a severity model, its rows with claims, each with words that say which.

    A severity model is routinely fitted without nil claims, or amounts that have no claim.
    """
    yield replace(table, notes=list(table.notes)), ""
    if not is_severity:
        return
    try:
        has_count, has_amount = (
            encode(replace(table, notes=[]), table.find(one.name), one) > 0
            for one in (cost.count, cost.amount)
        )
    except InputError:
        return
    count, amount = quoted(cost.count.name), quoted(cost.amount.name)
    for rows, condition in (
        (has_count & has_amount, f"{count} and {amount} are"),
        (has_count, f"{count} is"),
        (has_amount, f"{amount} is"),
    ):
        if rows.any() and not rows.all():
            own = replace(table, notes=list(table.notes)).keeping(rows)
            yield own, f"the rows where {condition} above 0"
