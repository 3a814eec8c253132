"""Everything that a model is. Its fields are the model file's."""

from typing import TYPE_CHECKING, Any, Literal

from leastloss._certificate import Certificate
from leastloss._classes.hypothesis import Hypothesis, Training
from leastloss._classes.model_class import ModelClass
from leastloss._classes.table import MODEL_CLASSES
from leastloss._data.dataset import Source
from leastloss._losses.base import Criterion
from leastloss._losses.table import LossRecord, criterion_of
from leastloss._metrics.figures import Figures
from leastloss._metrics.scoring import Baseline
from leastloss._schema.columns import Record, Schema

if TYPE_CHECKING:
    _Fitted = Hypothesis
else:
    _Fitted = Any  # msgspec passes it through, and it is decoded as the class that it names.


class WeakSpot(Record, frozen=True):
    """Values of one feature at which the training rows give the model little to go on."""

    column: int
    reason: Literal["rare", "separation"]
    codes: tuple[int, ...] = ()
    missing: bool = False
    below: float | None = None  # The values under this are among them,
    above: float | None = None  # and those over this.


class ModelRecord(Record, frozen=True):
    format: Literal["leastloss-model"]
    version: int
    schema: Schema
    loss: LossRecord
    settings: dict[str, Any]  # Of the model class.
    optimizer: str
    model: _Fitted
    certificate: Certificate
    baselines: dict[str, Baseline]  # By loss. Only the model's own must be there.
    rows: int
    weight: float
    checksum: str
    notes: tuple[str, ...] = ()
    caveat: str = ""  # Why there is no proof, and what was proved instead.
    weak_spots: tuple[WeakSpot, ...] = ()
    held_out: Figures | None = None
    unconstrained: Certificate | None = None  # Of the same fit without `monotone`.

    @property
    def criterion(self) -> Criterion:
        return criterion_of(self.loss)

    @property
    def model_class(self) -> ModelClass:
        return MODEL_CLASSES[self.model.kind](**self.settings)

    @property
    def training(self) -> Training:
        return Training(self.schema, self.rows, self.weight)

    def was_fitted_to(self, data: Source) -> bool:
        return f"{data.checksum:016x}" == self.checksum and len(data) == self.rows
