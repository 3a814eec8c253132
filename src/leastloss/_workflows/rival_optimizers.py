"""One class under several optimizers in `compare`: their names, and the sentence on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

from leastloss._classes.model_class import CONSTANT, ModelClass
from leastloss._classes.protocols import Written
from leastloss._display import words
from leastloss._errors import require
from leastloss._messages import option_name
from leastloss._model.model import Model
from leastloss._optimizers import OPTIMIZERS, Optimizer, resolve_optimizer
from leastloss._workflows.comparison_entry import Entry


class Pairing(NamedTuple):
    """A named candidate's classes, and the optimizer that searches them."""

    classes: list[ModelClass]
    optimizer: Optimizer | None


def optimizers_in(given: object) -> list[Optimizer | None]:
    """One optimizer or several, as a checked list. None stands for "auto"."""
    several = list(given) if isinstance(given, list | tuple) else [given]
    require(several, option_name("optimizer"), " is an empty list. Name at least one.")
    return list(dict.fromkeys(map(resolve_optimizer, several)))


def label_of(optimizer: Optimizer | None) -> str:
    """Its name, with the settings that are not at their defaults."""
    if optimizer is None:
        return "auto"
    usual = asdict(OPTIMIZERS[optimizer.name])
    changed = [f"{key}={one}" for key, one in asdict(optimizer).items() if one != usual[key]]
    return f"{optimizer.name} ({', '.join(changed)})" if changed else optimizer.name


def paired(
    named: Mapping[str, list[ModelClass]], optimizers: Sequence[Optimizer | None]
) -> dict[str, Pairing]:
    """Each candidate under each optimizer. With several, a name starts with the optimizer's."""
    nouns = [some[0]._fitted.noun for some in named.values()]
    found = {}
    for (name, some), noun in zip(named.items(), nouns, strict=True):
        if all(isinstance(one, Written) or _is_constant(one) for one in some):
            found[name] = Pairing(some, None)
        elif len(optimizers) == 1:
            found[name] = Pairing(some, optimizers[0])
        else:
            # "greedy tree" reads better than the class's code, if it is the only tree.
            short = noun if name == some[0]._as_code() and nouns.count(noun) == 1 else name
            found |= {f"{label_of(one)} {short}": Pairing(some, one) for one in optimizers}
    return found


def _is_constant(model_class: ModelClass) -> bool:
    return model_class._complexity() == CONSTANT and len(model_class._methods) == 1


def optimizer_sentences(entries: Sequence[Entry]) -> list[str]:
    """For each class that several optimizers searched, how their fits to all the rows differ."""
    sentences, left = [], list(entries)
    while left:
        first = left[0].selection
        alike = [
            one
            for one in left
            if (one.selection.model_class, one.selection.best._loss)
            == (first.model_class, first.best._loss)
        ]
        left = [one for one in left if all(one is not other for other in alike)]
        if len({one.optimizer for one in alike}) > 1 and not _is_constant(first.model_class):
            sentences.append(_sentence({one.name: one.selection.best for one in alike}))
    return sentences


def _sentence(models: Mapping[str, Model]) -> str:
    """Which optimizer got lowest, or else whether their models differ in size."""
    proofs = {name: one.certificate for name, one in models.items()}
    least = min(one.objective for one in proofs.values())
    slack = max(1e-6 * least, *(one.tolerance for one in proofs.values()))
    best = [name for name, one in proofs.items() if one.objective <= least + slack]
    what = "objective" if any(one.penalty for one in proofs.values()) else "training loss"

    def amount(name: str) -> str:
        return words.loss_value(proofs[name].loss_name, proofs[name].objective)

    def named(names: Iterable[str]) -> str:
        return " and ".join(f"the {name}" for name in names)

    start = f"Within one class, {named(best)} {'reaches' if len(best) == 1 else 'reach'}"
    if behind := [f"{name} stops at {amount(name)}" for name in models if name not in best]:
        return f"{start} the lowest {what}, {amount(best[0])}, while {named(behind)}."
    sizes = {name: one._record.model.term_count for name, one in models.items()}
    smallest = [name for name, size in sizes.items() if size == min(sizes.values())]
    if len(smallest) == len(sizes):
        return f"{start} the same {what}."
    verb = "is" if len(smallest) == 1 else "are"
    return f"{start} the same {what}, but {named(smallest)} {verb} smaller."
