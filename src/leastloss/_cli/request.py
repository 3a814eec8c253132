"""`--request`: a model's settings and bins, from the file that `show --as request` writes."""

import json
from typing import Any, BinaryIO

import click
import msgspec

import leastloss as ll
from leastloss._cli import output


class _Loss(msgspec.Struct, forbid_unknown_fields=True):
    name: str = "auto"
    level: float | None = None
    power: float | None = None
    costs: list[tuple[Any, Any, float]] = []


class _Levels(msgspec.Struct, forbid_unknown_fields=True):
    """A column's type, of which one field is given."""

    bands: list[Any] | None = None
    groups: dict[str, list[Any]] | None = None
    ordered_groups: dict[str, list[Any]] | None = None
    ordinal: list[Any] | None = None
    unedited: str | None = None  # For bins that a fit found: the fingerprint that they had then.

    @property
    def given(self) -> dict[str, Any]:
        fields = msgspec.structs.asdict(self).items()
        return {key: one for key, one in fields if one is not None and key != "unedited"}

    @property
    def is_unedited(self) -> bool:
        return self.unedited == output.fingerprint(self.given)

    def declared(self, name: str) -> ll.Bands | ll.Groups | ll.Ordinal:
        if len(self.given) != 1:
            raise ll.InputError(f"The request must give {name!r} exactly one type.")
        if self.ordinal is not None:
            return ll.Ordinal(self.ordinal)
        bins = (
            ll.Groups(self.groups or self.ordered_groups or {}, ordered=self.groups is None)
            if self.bands is None
            else ll.Bands(self.bands)
        )
        return output.held_as_found(bins) if self.is_unedited else bins


class SavedRequest(msgspec.Struct, forbid_unknown_fields=True):
    """What a fit was asked for. An option on the command line adds to it or overrides it."""

    target: list[str] | str | None = None
    event: Any = None
    weights: str | None = None
    copies: str | None = None
    exposure: str | None = None
    offset: str | None = None
    protected: list[str] | None = None
    favourable: Any = None
    status: str | None = None
    censored: list[Any] = []
    horizon: float | None = None
    entry: str | None = None
    strata: str | None = None
    group: str | None = None
    missing: list[str] | None = None
    loss: str | _Loss = "auto"
    model: str | None = None
    settings: dict[str, Any] = {}
    features: list[str] | None = None
    columns: dict[str, str | _Levels] = {}
    bins: dict[str, _Levels] = {}
    comment: str = ""

    @property
    def declared(self) -> dict[str, Any]:
        """The columns' types, as `columns=` takes them.

        Unedited bins are left for each fold to find again, since they were chosen by the outcomes.
        """
        edited = {name: one for name, one in self.bins.items() if not one.is_unedited}
        for name in (name for name, one in self.bins.items() if one.unedited is None):
            # Deleting the key holds the bins as they were found.
            fingerprint = output.fingerprint(self.bins[name].given)
            edited[name] = msgspec.structs.replace(self.bins[name], unedited=fingerprint)
        types = (self.columns | edited).items()
        return {name: one if isinstance(one, str) else one.declared(name) for name, one in types}

    def with_settings(self, given: dict[str, Any], declared: dict[str, Any]) -> dict[str, Any]:
        """The class's settings, with those of the command line added column by column."""
        merged = self.settings | given
        for name in self.settings.keys() & given.keys():
            old, new = self.settings[name], given[name]
            if isinstance(old, dict) and isinstance(new, dict):
                merged[name] = old | new
            elif isinstance(old, list) and isinstance(new, list | tuple):
                merged[name] = [*old, *new]
        if isinstance(cuts := merged.get("cuts"), dict) and "cuts" not in given:
            banded = {name for name, one in declared.items() if isinstance(one, ll.Bands)}
            merged["cuts"] = {name: own for name, own in cuts.items() if name not in banded}
        return merged

    def with_roles(self, given: dict[str, Any]) -> dict[str, Any]:
        """The request's features, protected columns and types, plus any given as options."""
        protected = tuple(dict.fromkeys([*(self.protected or ()), *given["protected"]]))
        roles = given | {"protected": protected, "columns": self.declared | given["columns"]}
        if self.features is not None:
            added = [one for one in given["features"] or () if one not in self.features]
            roles["features"] = (*self.features, *added) or None
            # Protecting a column takes it out of the request's features.
            roles["ignore"] += tuple(one for one in protected if one not in added)
        return roles

    def defaults(self) -> dict[str, Any]:
        """The options that it sets, by their names in the command."""
        loss = _Loss(self.loss) if isinstance(self.loss, str) else self.loss
        same = (
            "weights",
            "copies",
            "exposure",
            "offset",
            "protected",
            "group",
            "missing",
            "status",
            "horizon",
            "entry",
            "strata",
        )
        defaults = {name: getattr(self, name) for name in same} | {
            "target": [self.target] if isinstance(self.target, str) else self.target,
            "event": None if self.event is None else str(self.event),
            "censored": [str(one) for one in self.censored] or None,
            "favourable": None if self.favourable is None else str(self.favourable),
            "feature": self.features,
            "loss": loss.name,
            "quantile": loss.level,
            "power": loss.power,
            "cost": [(str(actual), str(said), cost) for actual, said, cost in loss.costs] or None,
        }
        return {name: value for name, value in defaults.items() if value is not None}


def _read(context: click.Context, _: click.Parameter, file: BinaryIO | None) -> SavedRequest:
    if file is None:
        return SavedRequest()
    try:
        plain = json.load(file)
        if isinstance(plain, dict) and "format" in plain:
            plain = json.loads(ll.load(file.name).show("request"))
        request = msgspec.convert(plain, SavedRequest)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise ll.InputError(f"{file.name} cannot be read as a request: ", error) from error
    output.notes(filter(None, [request.comment]))
    context.default_map = request.defaults()
    context.meta["request_path"] = file.name
    return request


option = click.option(
    "--request",
    type=click.File("rb"),
    metavar="FILE",
    is_eager=True,
    callback=_read,
    help="Fit again with the settings and bins of a model file, or of the editable file from "
    "show --as request. Other options add to it.",
)
