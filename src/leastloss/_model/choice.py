"""The candidates that a model was chosen from: their record in its file, and their tables."""

from leastloss._display import words
from leastloss._errors import counted, require
from leastloss._losses.table import LossRecord
from leastloss._schema.columns import Record


class Standing(Record, frozen=True):
    """One candidate's size and held-out loss."""

    kind: str  # Such as "additive model with rules".
    terms: int  # The mean over the folds.
    loss: float
    multiplies: bool = False  # Whether it was fitted as factors, and not as a sum.
    gives_odds: bool = False  # Whether it was fitted under log loss, and judged by its decisions.
    is_estimate: bool = False  # Whether it was dropped early, so that only some folds scored it.
    training_loss: float | None = None  # The mean over the folds. Only one kind has it.


class Choice(Record, frozen=True):
    """The candidates that cross-validation chose among."""

    loss: LossRecord  # The loss that judged them, which some may not have been fitted under.
    standings: tuple[Standing, ...]
    chosen: int
    limit: str = ""  # "work limit" or "time limit", if that stopped a candidate that was close.
    event_share: float | None = None  # Of the held-out weight, for a time to an event.

    @property
    def loss_name(self) -> str:
        return self.loss.name

    @property
    def best_of_each_kind(self) -> list[Standing]:
        """Each kind's candidate of least loss, or the chosen one. Simplest kind first."""
        best: dict[str, Standing] = {}
        for one in self.standings:
            best[one.kind] = min(best.get(one.kind, one), one, key=lambda own: own.loss)
        winner = self.standings[self.chosen]
        return list((best | {winner.kind: winner}).values())

    @property
    def frontier(self) -> list[Standing]:
        """The chosen candidate, and each that beats all those no larger. Smallest first."""
        found: list[Standing] = []
        for one in sorted(self.standings, key=lambda own: (own.terms, own.loss)):
            if one is self.standings[self.chosen] or all(one.loss < own.loss for own in found):
                found.append(one)
        return found

    def check(self) -> None:
        require(0 <= self.chosen < len(self.standings), "its choice names no candidate")
        share = self.event_share
        require(share is None or 0 < share <= 1, "its choice has an impossible share of events")


def choice_sentence(choice: Choice) -> str:
    """What was chosen among, which form won, and whether a limit shaped the choice."""
    winner, kinds = choice.standings[choice.chosen], choice.best_of_each_kind
    sentences = [
        f"Chosen by cross-validation from {counted(len(choice.standings), 'candidate')} of "
        f"{counted(len(kinds), 'kind')}, as the simplest that is about as good as the best."
    ]
    if winner.multiplies:
        sentences.append(
            "Multiplying factors predicted better than adding amounts. Factors are fitted under "
            "Poisson loss, and judged by squared error."
        )
    elif winner.terms and any(one.multiplies for one in kinds):
        sentences.append("Multiplying factors was tried too, and was not clearly better.")
    if winner.gives_odds:
        sentences.append("It is fitted under log loss, and judged by the decisions that follow.")
    if choice.limit:
        sentences.append(
            f"The {choice.limit} stopped the search of some close candidates, so a longer time "
            "limit could change the choice."
        )
    return " ".join(sentences)


def flattery_sentence(choice: Choice) -> str:
    """What to bear in mind when reading the candidates' losses."""
    sentence = "These losses guided the choice, so they flatter it a little."
    if any(one.is_estimate for one in choice.standings):
        sentence += ' "About" marks a candidate that was dropped after only some of the folds.'
    return sentence


def choice_text(choice: Choice, code: str, with_sizes: bool = True) -> str:
    """The chosen class as `code`, the best of each kind and, if asked, what size buys."""
    text = f"The chosen class: {words.safe(code)}\n{words.aligned(kind_rows(choice))}"
    if not with_sizes:
        return text
    return (
        f"{text}\n\n{words.aligned(size_rows(choice))}\n{words.wrapped(flattery_sentence(choice))}"
    )


def kind_rows(choice: Choice) -> list[list[str]]:
    """A table of what taking each other kind of model would cost."""
    return _rows(choice, "the best of each kind", choice.best_of_each_kind)


def size_rows(choice: Choice) -> list[list[str]]:
    """A table of held-out loss against terms."""
    return _rows(choice, "the best for its size", choice.frontier)


def _rows(choice: Choice, title: str, standings: list[Standing]) -> list[list[str]]:
    winner = choice.standings[choice.chosen]
    rows = [[title, "terms", "held out", "against the choice"]]
    for one in standings:
        change = f"{one.loss / winner.loss - 1:+.1%}" if winner.loss else ""
        if choice.event_share:  # A share of Cox loss says more of the folds' size than of a model.
            change = f"{(one.loss - winner.loss) / choice.event_share:+.3f} per event"
        loss = words.loss_value(choice.loss_name, one.loss)
        rows.append(
            [
                words.safe(one.kind),
                f"{one.terms:,}",
                f"about {loss}" if one.is_estimate else loss,
                "chosen" if one is winner else change,
            ]
        )
    return rows
