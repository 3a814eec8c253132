"""`ModelRecord`: all of a model's state. Its fields are the keys of the model file."""

import copy
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from msgspec import field, structs

from leastloss._arrays import Floats
from leastloss._certificate import Certificate
from leastloss._classes.hypothesis import Hypothesis, Training
from leastloss._classes.model_class import ModelClass
from leastloss._classes.protocols import Written
from leastloss._classes.recalibration import Recalibration
from leastloss._classes.surrogate import Surrogate
from leastloss._classes.table import MODEL_CLASSES
from leastloss._data.dataset import Dataset, Source
from leastloss._errors import InputError, require
from leastloss._losses.base import Criterion, Predictions
from leastloss._losses.hazards import BaselineHazard
from leastloss._losses.table import LossRecord, criterion_of
from leastloss._messages import Note, without_cells
from leastloss._metrics.cutoffs import cut
from leastloss._metrics.drift import PREDICTION, TrainingHistogram
from leastloss._metrics.figures import Figures
from leastloss._metrics.scoring import Baseline
from leastloss._metrics.widths import FEWEST_ROWS, Widths
from leastloss._model.changes import Recalibrated, unproved
from leastloss._model.choice import Choice
from leastloss._model.cutoff import decided_estimate
from leastloss._model.procedure import Procedure
from leastloss._model.sizes import SizePoint
from leastloss._model.survival import described_survival
from leastloss._schema.binning import described_bins
from leastloss._schema.columns import Record, Schema
from leastloss._schema.withholding import withheld

if TYPE_CHECKING:
    _Fitted = Hypothesis
else:
    _Fitted = Any  # msgspec leaves it raw, and `file.py` decodes it by its "class" key.


class WeakSpot(Record, frozen=True):
    """Values of one feature where predictions are unreliable: they are rare, or separate."""

    column: int
    reason: Literal["rare", "separation"]
    codes: tuple[int, ...] = ()
    missing: bool = False
    below: float | None = None  # Values below this are included.
    above: float | None = None  # Values above this are included.


class ModelRecord(Record, frozen=True):
    """A fitted model with its schema, loss, certificate and training statistics."""

    format: Literal["leastloss-model"]
    version: int
    schema: Schema
    loss: LossRecord
    settings: dict[str, Any]  # The model class's parameters.
    optimizer: str
    model: _Fitted
    certificate: Certificate
    # The best constant under each loss. Only that of the model's own loss is required.
    baselines: dict[str, Baseline]
    rows: int
    weight: float
    checksum: str
    notes: tuple[Note, ...] = ()
    caveat: str = ""  # Why there is no proof, and what was proved instead.
    weak_spots: tuple[WeakSpot, ...] = ()
    held_out: Figures | None = None
    unconstrained: Certificate | None = None  # The certificate of the fit without `monotone`.
    cutoff: float | None = None  # The least probability at which the event is predicted.
    widths: Widths | None = None
    # Training histograms of the used columns and then of the predictions, for measuring drift.
    histograms: tuple[TrainingHistogram, ...] = field(default=(), name="spreads")
    copies: int | None = None  # The total number of rows, if the table had a copies column.
    hit_work_limit: bool = False  # Whether the default work limit stopped the search.
    # The file format of the release that fitted the model, if that is older than `version`.
    fitted_in_format: int | None = field(default=None, name="first_version")
    choice: Choice | None = None  # The candidates that it was chosen from, if its kind was open.
    refit_reason: str = ""  # Why a model from an older release should be fitted again.
    hazard: BaselineHazard | None = None  # For a time to an event.
    recalibrations: tuple[Recalibrated, ...] = ()
    procedure: Procedure | None = None  # How it was asked for, for refits on resamples.
    own_loss: float | None = None  # The mean training loss, if the certificate is about another.
    size_curve: tuple[SizePoint, ...] = ()  # Of the trees that cross-validation scored.

    @property
    def training_loss(self) -> float:
        return self.certificate.loss if self.own_loss is None else self.own_loss

    @property
    def surrogate(self) -> Surrogate | None:
        """What the certificate is about, if that is not the model's own loss."""
        return self.model_class._surrogate(self.criterion) if self.is_as_fitted else None

    @property
    def is_as_fitted(self) -> bool:
        """Whether it is what an optimizer returned, and not recalibrated or a product."""
        return self.model.kind in MODEL_CLASSES and not self.recalibrations

    @property
    def is_penalized(self) -> bool:
        """Whether its class has an L1 or L2 penalty, given by the user or chosen by the fit."""
        return bool(self.settings.get("l1") or self.settings.get("l2") or self.model.chosen_penalty)

    @property
    def is_written(self) -> bool:
        """Whether the user wrote it, as a formula."""
        return issubclass(MODEL_CLASSES.get(self.model.kind, ModelClass), Written)

    @property
    def criterion(self) -> Criterion:
        return criterion_of(self.loss)

    @property
    def model_class(self) -> ModelClass:
        require(
            self.model.kind in MODEL_CLASSES,
            f"A {self.model.noun} was not fitted as one model. Use each of its parts instead.",
        )
        return MODEL_CLASSES[self.model.kind](**self.settings)

    @property
    def training(self) -> Training:
        rows = self.copies or self.rows
        return Training(self.schema, rows, self.weight, hazard=self.hazard, cutoff=self.cutoff)

    @property
    def shown(self) -> Hypothesis:
        """The fitted form to display, with its leaves' classes set by any cut-off."""
        if self.cutoff is None:
            return self.model
        return self.model.with_estimates(
            partial(decided_estimate, self.schema.targets[0], self.cutoff)
        )

    @property
    def shareable(self) -> "ModelRecord":
        """The record without the values of the columns that the model does not use."""
        used = self.model.used_columns()
        unused = set(range(len(self.schema.features))).difference(used)
        held_out = self.held_out and structs.replace(
            self.held_out, notes=self.shareable_notes(self.held_out.notes)
        )
        return structs.replace(
            self,
            schema=withheld(self.schema, set(used)),
            model=self.model.without_values(unused),
            weak_spots=tuple(one for one in self.weak_spots if one.column not in unused),
            notes=self.shareable_notes(self.notes),
            held_out=held_out,
        )

    @property
    def as_saved(self) -> "ModelRecord":
        # A model from an older format stays whole: it lacks what restoring withheld levels needs.
        return self.shareable if self.fitted_in_format is None else self

    def described(self) -> dict[str, Any]:
        """The model and its columns as plain data, without the values of unused columns."""
        record = self.shareable
        schema = record.schema
        columns = (*schema.features, *schema.targets)
        extras = {
            "exposure": schema.exposure,
            "offset": schema.offset,
            "survival": schema.survival and described_survival(schema),
            "protected": [one.name for one in schema.protected] or None,
            "cutoff": record.cutoff,
            "binned_columns": described_bins(columns) or None,
            "recalibrations": [structs.asdict(one) for one in record.recalibrations] or None,
        }
        return {
            "class": record.model.kind,
            "terms": record.model.term_count,
            **record.shown.description(record.training),
            "targets": [column.name for column in schema.targets],
            "columns": {column.name: column.kind for column in columns},
            "used_columns": [columns[at].name for at in record.model.used_columns()],
            "settings": copy.deepcopy(record.settings),
        } | {name: value for name, value in extras.items() if value is not None}

    def recalibrated(self, step: Recalibrated) -> "ModelRecord":
        """The record after this step, without the figures that were the original's alone."""
        change = Recalibration(step.shift, step.slope, self.criterion, self.schema.targets[0])
        return structs.replace(
            self,
            model=self.model.recalibrated(change),
            recalibrations=(*self.recalibrations, step),
            certificate=unproved(self.loss.name),
            histograms=tuple(one for one in self.histograms if one.column != PREDICTION),
            held_out=None,
            widths=None,
            choice=None,
            size_curve=(),
            unconstrained=None,
            caveat="",
            own_loss=None,
            hit_work_limit=False,
        )

    def shareable_notes(self, notes: Iterable[Note]) -> tuple[Note, ...]:
        """The notes, quoting only the values of the targets and of the columns that are used."""
        used = [self.schema.features[at] for at in self.model.used_columns()]
        shown = {column.name for column in (*used, *self.schema.targets)}
        return tuple(without_cells(note, shown) for note in notes)

    def with_values(self, data: Dataset, loss: Criterion) -> "ModelRecord":
        """A loaded record, with what `shareable` took from its model measured on its own rows."""
        columns = {at for at, one in enumerate(self.schema.features) if one.is_withheld}
        if not columns:
            return self
        return structs.replace(
            self, model=self.model_class._with_values(self.model, columns, data, loss)
        )

    def predictions(
        self,
        features: Sequence[Floats],
        rows: int,
        offsets: Floats | None,
        with_probabilities: bool,
    ) -> list[Predictions]:
        """The predictions with any offset and cut-off, but before any exposure."""
        with_probabilities = with_probabilities or self.cutoff is not None or offsets is not None
        own = self.model.predict(features, rows, with_probabilities)
        if offsets is not None:
            own = [self.criterion.with_offset(self.schema.targets[0], own[0], offsets)]
        return cut(own, self.schema.targets[0], self.cutoff)

    def interval(self, features: Sequence[Floats], predicted: Floats, coverage: float) -> Floats:
        targets = self.schema.targets
        require(
            len(targets) == 1 and not targets[0].has_levels and self.schema.survival is None,
            "Prediction intervals are for a model of one number"
            + (", and not of a time to an event." if self.schema.survival else "."),
        )
        if self.widths is None:
            raise InputError(
                f"This model has no prediction intervals. They need {FEWEST_ROWS} or more held-out "
                "rows: take the model from select, from study, or from fit with a word or no class."
            )
        return self.widths.interval(dict(enumerate(features)) | {PREDICTION: predicted}, coverage)

    def was_fitted_to(self, data: Source) -> bool:
        return f"{data.checksum:016x}" == self.checksum and len(data) == self.rows
