"""Every public name. The package loads this on first use."""

from leastloss._causal.network import Network
from leastloss._certificate import Certificate
from leastloss._classes.constant import Constant
from leastloss._classes.linear.spec import Linear
from leastloss._classes.lookup import Lookup
from leastloss._classes.tree.spec import Tree
from leastloss._data.schema import Ordinal
from leastloss._data.table import Input
from leastloss._errors import InputError, Interrupted, LeastLossError
from leastloss._evaluation.evaluation import Evaluation
from leastloss._evaluation.validation import cross_validate, evaluate
from leastloss._export import export
from leastloss._fitting import fit
from leastloss._losses import Costs, Loss, Quantile
from leastloss._model.model import Model, load
from leastloss._optimizers import Exact, Gradient, Greedy, Local
from leastloss._selection.select import Selection, select

__all__ = [
    "Certificate",
    "Constant",
    "Costs",
    "Evaluation",
    "Exact",
    "Gradient",
    "Greedy",
    "Input",
    "InputError",
    "Interrupted",
    "LeastLossError",
    "Linear",
    "Local",
    "Lookup",
    "Loss",
    "Model",
    "Network",
    "Ordinal",
    "Quantile",
    "Selection",
    "Tree",
    "cross_validate",
    "evaluate",
    "export",
    "fit",
    "load",
    "select",
]
