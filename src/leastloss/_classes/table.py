"""The one table of model classes. A class that is not in it cannot be fitted or loaded."""

from leastloss._classes.additive.spec import Additive
from leastloss._classes.constant.spec import Constant
from leastloss._classes.formula.spec import Formula
from leastloss._classes.linear.spec import Linear
from leastloss._classes.lookup.spec import Lookup
from leastloss._classes.model_class import ModelClass
from leastloss._classes.risk_score.spec import RiskScore
from leastloss._classes.scorecard.spec import Scorecard
from leastloss._classes.tree.spec import Tree
from leastloss._errors import InputError, quoted

MODEL_CLASSES: dict[str, type[ModelClass]] = {
    "tree": Tree,
    "linear": Linear,
    "additive": Additive,
    "scorecard": Scorecard,
    "risk_score": RiskScore,
    "constant": Constant,
    "lookup": Lookup,
    "formula": Formula,
}


def check_model_class(given: object) -> None:
    if not isinstance(given, tuple(MODEL_CLASSES.values())):
        raise InputError(
            f"A model class is an object such as ll.Tree(max_depth=3); got {quoted(given)}."
        )
