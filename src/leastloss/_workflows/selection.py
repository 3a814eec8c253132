"""`Selection`: the chosen model and its held-out figures, as `select` returns them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from leastloss._classes.model_class import ModelClass
from leastloss._data.dataset import Dataset
from leastloss._display import words
from leastloss._files import PathLike
from leastloss._messages import Note
from leastloss._metrics.evaluation import Evaluation
from leastloss._model.choice import choice_text
from leastloss._model.model import Model
from leastloss._workflows.result_text import result_html, result_text


@dataclass(frozen=True, repr=False)
class Selection:
    """The outcome of `select`. It predicts and saves as its best model does.

    Attributes
    ----------
    best : Model
        The chosen class, fitted to all the rows.
    model_class : model class
        The chosen class.
    held_out : Evaluation
        The figures of the whole procedure, choosing included, on rows that the choice never saw.
    candidates : list of dict
        Those that every fold scored: the `model_class`, the `loss` that it was fitted under, its
        `held_out_loss` and `standard_error`. The lowest of these is flattered by having been
        picked, so quote `held_out` instead.
    size_curve : list of dict
        What size buys, by `terms`: the `held_out_loss`. Where the kind was chosen, each candidate
        has its kind's `name`, whether it was `chosen`, and for the chosen kind the folds' mean
        `training_loss`. A range of trees has `leaves`, `training_loss`, and whether that is
        `proved`.
    families : list of dict
        Where the kind was chosen, the best of each kind: its `name`, `model_class`, fitted `model`
        and `held_out_loss`.

    Examples
    --------
    >>> table = {"x": list(range(40)), "y": ["no"] * 20 + ["yes"] * 20}
    >>> ll.select(table, "y").predict({"x": 35}).tolist()
    ['yes']
    """

    best: Model
    model_class: ModelClass
    held_out: Evaluation
    candidates: list[dict[str, Any]]
    size_curve: list[dict[str, Any]]
    _sample: Dataset | None = field(default=None, compare=False)  # For the report's charts.
    _was_stopped: bool = field(default=False, compare=False)  # Whether a limit cut a trial short.
    _families: Callable[[], list[dict[str, Any]]] = field(default=list, compare=False)

    @cached_property
    def families(self) -> list[dict[str, Any]]:
        """The best of each kind, which are fitted when this is first read."""
        return self._families()

    def predict(self, table: Any) -> NDArray[Any]:
        """The predictions of `best`; see `Model.predict`."""
        return self.best.predict(table)

    def predict_proba(self, table: Any) -> Any:
        """The probabilities of `best`; see `Model.predict_proba`."""
        return self.best.predict_proba(table)

    def predict_interval(self, table: Any, coverage: float = 0.9) -> NDArray[Any]:
        """The ranges of `best`; see `Model.predict_interval`."""
        return self.best.predict_interval(table, coverage)

    def save(self, path: PathLike) -> None:
        """Saves `best`, with its held-out figures. `load` opens the file as a `Model`."""
        self.best.save(path)

    def __repr__(self) -> str:
        return (
            f"<Selection: {self.model_class._as_code()}, held-out {self.held_out.loss_name} "
            f"{self.held_out.loss:.6g}>"
        )

    def __str__(self) -> str:
        return result_text(self.best, self._choice(), self.held_out, self._notes)

    def _repr_html_(self) -> str:
        return result_html(self.best, self.held_out, self._notes)

    @property
    def _notes(self) -> list[Note]:
        return [*self.best.notes, *self.held_out.notes]

    def _choice(self) -> str:
        """The candidates that the model was chosen from, as text."""
        if choice := self.best._record.choice:
            return choice_text(choice, self.model_class._as_code(), with_sizes=False)
        text = f"Chosen from {len(self.candidates)} candidates: {self.model_class._as_code()}"
        if not self.size_curve:
            return text
        name = self.held_out.loss_name
        rows = [
            [
                str(one["leaves"]),
                words.loss_value(name, one["training_loss"]),
                "yes" if one["proved"] else "no",
                words.loss_value(name, one["held_out_loss"]),
            ]
            for one in self.size_curve
        ]
        return (
            f"{text}\n"
            f"{words.aligned([['leaves', 'training', 'proved', 'held out'], *rows], left=0)}"
        )
