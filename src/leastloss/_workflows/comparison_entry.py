"""One row of a comparison: a candidate that was fitted and scored."""

from dataclasses import dataclass

from leastloss._classes.protocols import Written
from leastloss._optimizers import Optimizer
from leastloss._workflows.selection import Selection


@dataclass(frozen=True)
class Entry:
    name: str
    selection: Selection
    training_loss: float
    seconds: float
    is_rival: bool = False  # Whether it is a fitted model of the same size as the user's formula.
    optimizer: Optimizer | None = None  # None for the class's default.

    @property
    def standing(self) -> float:
        """The held-out loss. Cox loss is less the constant's, as it grows with the rows scored."""
        own = self.selection.held_out
        return own.loss - own.baseline_loss if own._schema.survival else own.loss

    @property
    def is_written(self) -> bool:
        return isinstance(self.selection.model_class, Written)
