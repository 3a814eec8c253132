"""Groups of options that several commands share. Each arrives in the command as one object."""

import csv
import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import click

import leastloss as ll
from leastloss._cli import protected
from leastloss._cli.cluster import connected

Command = Callable[..., Any]
option = click.option
json_flag = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def column_and_values(flag: str, text: str, example: str) -> tuple[str, list[str]]:
    """The column and the values of an option such as 'COLUMN=a,b,c'."""
    name, _, values = text.partition("=")
    if not values.strip():
        raise ll.InputError(f"--{flag} takes 'COLUMN={example}'; got {text!r}.")
    return name, values_in(values)


def values_in(text: str) -> list[str]:
    """The values between commas. One that holds a comma is in double quotes."""
    cells = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True))
    return [cell.strip() for cell in cells]


def bundle(
    name: str, kind: Any, *options: Callable[[Command], Command]
) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**given: Any) -> Any:
            group = kind(**{one.name: given.pop(one.name) for one in fields(kind)})
            return command(**given, **{name: group})

        decorated: Command = bundled
        for add in reversed(options):
            decorated = add(decorated)
        return decorated

    return decorate


def cluster(command: Command) -> Command:
    @option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")
    @option(
        "--workers", type=int, metavar="N", help="Start this many Dask workers on this machine."
    )
    @functools.wraps(command)
    def connecting(scheduler: str | None, workers: int | None, **given: Any) -> Any:
        with connected(scheduler, workers):
            return command(**given)

    return connecting


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | None
    encoding: str | None
    separator: str | None
    header_row: int | None
    no_header: bool
    missing: tuple[str, ...]
    decimal: Any
    date_order: Any
    keep_spelling: bool

    def of(self, path: str) -> ll.Input:
        separator = {"tab": "\t", "\\t": "\t"}.get(self.separator or "", self.separator)
        settings = vars(self).copy()
        settings.update(separator=separator, missing=self.missing or None)
        if settings.pop("no_header"):
            settings["header_row"] = 0
        return ll.Input(path, **settings)


reading = bundle(
    "reading",
    ReadOptions,
    option("--sheet", metavar="NAME", help="The worksheet to read."),
    option("--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252."),
    option(
        "--separator", metavar="CHAR", help="Between cells, if it is misjudged; 'tab' for a tab."
    ),
    option("--header-row", type=int, metavar="N", help="The line of the column names, from 1."),
    option("--no-header", is_flag=True, help="There are none: call them column_1 and so on."),
    option(
        "--missing",
        multiple=True,
        metavar="TEXT",
        help="Means 'no value', in place of NA, N/A, NaN, NULL and ?. Repeatable.",
    ),
    option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    option("--date-order", type=click.Choice(["dmy", "mdy"]), help="For dates such as 01/02/2024."),
    option(
        "--keep-spelling",
        is_flag=True,
        help="Keep apart values that differ in case or outer spaces.",
    ),
)


@dataclass(frozen=True)
class ColumnOptions:
    target: tuple[str, ...]
    feature: tuple[str, ...]
    ignore: tuple[str, ...]
    weights: str | None
    copies: str | None
    event: str | None
    exposure: str | None
    offset: str | None
    protected: tuple[str, ...]
    favourable: str | None
    status: str | None
    censored: tuple[str, ...]
    horizon: float | None
    entry: str | None
    strata: str | None
    categorical: tuple[str, ...]
    number: tuple[str, ...]
    date: tuple[str, ...]
    ordinal: tuple[str, ...]
    bands: tuple[str, ...]
    groups: tuple[str, ...]

    @property
    def _target(self) -> tuple[str, ...] | ll.Survival:
        given: dict[str, Any] = {
            "horizon": self.horizon,
            "entry": self.entry,
            "strata": self.strata,
        }
        given["censored"] = self.censored or None
        if self.status is None:
            if named := [name for name, value in given.items() if value is not None]:
                raise ll.InputError(f"--{named[0]} is for a time to an event, so needs --status.")
            return self.target
        if len(self.target) > 1:
            raise ll.InputError("With --status, give one --target: the column of times.")
        return ll.Survival(self.target[0], self.status, **given)

    @property
    def arguments(self) -> dict[str, Any]:
        declared: dict[str, Any] = dict.fromkeys(self.categorical, "categorical")
        declared |= dict.fromkeys(self.number, "number")
        declared |= dict.fromkeys(self.date, "date")
        declared |= {name: "ordinal" for name in self.ordinal if "=" not in name}
        for text in (one for one in self.ordinal if "=" in one):
            name, values = column_and_values("ordinal", text, "low,mid,high")
            declared[name] = ll.Ordinal(values)
        for text in self.bands:
            name, values = column_and_values("bands", text, "25,40,60")
            declared[name] = ll.Bands(values)
        declared |= (grouped := _groups_by_column(self.groups))
        types = self.categorical, self.number, self.date, self.ordinal, self.bands, grouped
        if len(declared) < sum(len(set(one)) for one in types):
            raise ll.InputError("A column can be given only one type.")
        return {
            "target": self._target,
            "features": self.feature or None,
            "ignore": self.ignore,
            "columns": declared,
            "weights": self.weights,
            "copies": self.copies,
            "event": self.event,
            "exposure": self.exposure,
            "offset": self.offset,
            "protected": self.protected,
            "favourable": self.favourable,
        }


def _groups_by_column(texts: tuple[str, ...]) -> dict[str, ll.Groups]:
    """The types of the options such as 'home=owns:owner,parents', each of which is one group."""
    found: dict[str, dict[str, list[str]]] = {}
    for text in texts:
        column, _, rest = text.partition("=")
        group, colon, members = rest.partition(":")
        if not (colon and members.strip()):
            raise ll.InputError(f"--groups takes 'COLUMN=GROUP:a,b,c'; got {text!r}.")
        found.setdefault(column, {}).setdefault(group.strip(), []).extend(values_in(members))
    return {column: ll.Groups(groups) for column, groups in found.items()}


columns = bundle(
    "columns",
    ColumnOptions,
    option(
        "--target",
        multiple=True,
        required=True,
        metavar="COL",
        help="The column to predict. Repeatable.",
    ),
    option("--feature", multiple=True, metavar="COL", help="Use only these columns. Repeatable."),
    option("--ignore", multiple=True, metavar="COL", help="Leave this column out. Repeatable."),
    option("--weights", metavar="COL", help="How much each row matters. Only the ratios count."),
    option("--copies", metavar="COL", help="How many identical rows each stands for."),
    option(
        "--event", metavar="CLASS", help="The class that probabilities and directions are about."
    ),
    option("--exposure", metavar="COL", help="How long each row was at risk. Fits a rate."),
    option("--offset", metavar="COL", help="A known part of the score, on the link's scale."),
    protected.columns,
    protected.favourable,
    option(
        "--status", metavar="COL", help="Makes the target a time to an event: 1 if it happened."
    ),
    option(
        "--censored",
        multiple=True,
        metavar="CODE",
        help="A status that counts as censored, if there are over two. Repeatable.",
    ),
    option("--horizon", type=float, metavar="T", help="The time by which risks are given."),
    option("--entry", metavar="COL", help="The time at which each row came under observation."),
    option("--strata", metavar="COL", help="Each value has its own baseline hazard."),
    option("--categorical", multiple=True, metavar="COL", help="Read as categories. Repeatable."),
    option(
        "--number",
        multiple=True,
        metavar="COL",
        help="Read as numbers, though they look like codes.",
    ),
    option(
        "--date", multiple=True, metavar="COL", help="Read as dates, such as 20240131 or 45322."
    ),
    option(
        "--ordinal",
        multiple=True,
        metavar="'COL=a,b,c'",
        help="Read as ordered values, lowest first. Numbers and labelled codes need only COL.",
    ),
    option(
        "--bands",
        multiple=True,
        metavar="'COL=25,40'",
        help="Read as bands. A value on a cut goes below it. Repeatable.",
    ),
    option(
        "--groups",
        multiple=True,
        metavar="'COL=GROUP:a,b'",
        help="Merge these categories into one. Repeatable.",
    ),
)


@dataclass(frozen=True)
class LossOptions:
    loss: str
    quantile: float | None
    power: float | None
    cost: tuple[tuple[str, str, float], ...]

    @property
    def chosen(self) -> str | ll.Costs | ll.Quantile | ll.Tweedie:
        wanted = {self.loss} - {"auto"}
        wanted |= {"costs"} if self.cost else set()
        wanted |= {"quantile"} if self.quantile is not None else set()
        wanted |= {"tweedie"} if self.power is not None else set()
        if len(wanted) > 1:
            raise ll.InputError(
                f"The options ask for different losses: {' and '.join(sorted(wanted))}."
            )
        if wanted == {"costs"} and self.cost:
            return ll.Costs(
                {(actual, predicted): amount for actual, predicted, amount in self.cost}
            )
        if self.quantile is not None:
            return ll.Quantile(self.quantile)
        if self.power is not None:
            return ll.Tweedie(self.power)
        requests = {
            "costs": "Give the costs with --cost ACTUAL PREDICTED AMOUNT.",
            "quantile": "Give the quantile with --quantile, such as 0.9.",
            "tweedie": "Give the power with --power, such as 1.5.",
        }
        if self.loss in requests:
            raise ll.InputError(requests[self.loss])
        return self.loss


loss = bundle(
    "loss",
    LossOptions,
    option(
        "--loss",
        default="auto",
        metavar="NAME",
        help="zero_one, absolute, squared, worst_case, log, poisson or gamma. By default, what "
        "suits the target.",
    ),
    option(
        "--quantile", type=float, metavar="Q", help="Use the quantile loss, with Q between 0 and 1."
    ),
    option("--power", type=float, metavar="P", help="Use the Tweedie loss, with P from 1 to 2."),
    option(
        "--cost",
        multiple=True,
        type=(str, str, float),
        metavar="ACTUAL PREDICTED AMOUNT",
        help="What one kind of mistake costs; others cost 1. Repeatable.",
    ),
)


@dataclass(frozen=True)
class FoldOptions:
    cv: int | None
    group: str | None
    time_order: str | None

    @property
    def arguments(self) -> dict[str, Any]:
        if self.cv is not None and (self.cv < 0 or self.cv == 1):
            raise ll.InputError(f"--cv takes 2 or more folds, or 0 for none; got {self.cv}.")
        count = {} if self.cv is None else {"folds": self.cv}
        return {"group": self.group, "time_order": self.time_order, **count}


folds = bundle(
    "folds",
    FoldOptions,
    option(
        "--cv",
        type=int,
        metavar="K",
        help="Folds of cross-validation; 0 for none. By default 5, or 3 on a large table.",
    ),
    option(
        "--group",
        metavar="COL",
        help="Related rows: they stay in one fold, and robust errors allow for them.",
    ),
    option("--time-order", metavar="COL", help="Test each fold only on later rows."),
)


@dataclass(frozen=True)
class EffortOptions:
    time_limit: float | None
    threads: int | None
    seed: int


effort = bundle(
    "effort",
    EffortOptions,
    option(
        "--time-limit",
        type=float,
        metavar="S",
        help="Seconds for the whole command. By default a search gets a fixed amount of work, "
        "about 10 s for one thread, and gives the same result each time.",
    ),
    option("--threads", type=int, metavar="N", help="By default, one for each processor."),
    option(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="For the folds, and optimizers that draw samples.",
    ),
)


@dataclass(frozen=True)
class SplitOptions:
    by: str | None
    period: str | None


split = bundle(
    "split",
    SplitOptions,
    option("--by", metavar="COL", help="Also give the figures for each value, or period, of COL."),
    option(
        "--period",
        type=click.Choice(["day", "week", "month", "quarter", "year"]),
        help="For --by with dates.",
    ),
)


@dataclass(frozen=True)
class CutoffOptions:
    cutoff: float | None
    sensitivity: float | None
    specificity: float | None


cutoffs = bundle(
    "cutoffs",
    CutoffOptions,
    option("--cutoff", type=float, metavar="P", help="Predict the event from this probability up."),
    option(
        "--sensitivity", type=float, metavar="P", help="Choose the cut-off that catches this share."
    ),
    option(
        "--specificity", type=float, metavar="P", help="Choose the cut-off that clears this share."
    ),
)


cutoff_points = option(
    "--cutoff-points",
    type=int,
    metavar="N",
    help="A scorecard accepts this score or more. A risk score flags it.",
)


def loaded(path: str, cutoff: float | None, points: int | None = None) -> ll.Model:
    model = ll.load(path)
    return model if cutoff is None and points is None else model.with_cutoff(cutoff, points=points)
