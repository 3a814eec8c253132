"""Every public name. The package loads this on first use."""

from leastloss._causal.network import Network
from leastloss._certificate import Certificate
from leastloss._classes.additive.spec import Additive
from leastloss._classes.constant.spec import Constant
from leastloss._classes.formula.spec import Formula
from leastloss._classes.linear.spec import Linear
from leastloss._classes.lookup.spec import Lookup
from leastloss._classes.risk_score.spec import RiskScore
from leastloss._classes.scorecard.spec import Scorecard
from leastloss._classes.tree.spec import Tree
from leastloss._errors import InputError, Interrupted, LeastLossError
from leastloss._export import export
from leastloss._io.column_types import Bands, Groups
from leastloss._io.labels import Ordinal
from leastloss._io.table import Input
from leastloss._io.warning import InputWarning
from leastloss._losses.custom import Loss
from leastloss._losses.decisions import Costs
from leastloss._losses.deviance import Tweedie
from leastloss._losses.pinball import Quantile
from leastloss._messages import Note
from leastloss._metrics.evaluation import Evaluation
from leastloss._model.model import Model, load
from leastloss._optimizers import Exact, Gradient, Greedy, Local
from leastloss._schema.survival import Survival
from leastloss._workflows.alternatives import Alternatives, alternatives
from leastloss._workflows.compare import compare
from leastloss._workflows.comparison import Comparison
from leastloss._workflows.cross_validate import cross_validate
from leastloss._workflows.evaluate import evaluate
from leastloss._workflows.examples import write_examples
from leastloss._workflows.fit import fit
from leastloss._workflows.plot import plot
from leastloss._workflows.predict import write_predictions
from leastloss._workflows.product import product
from leastloss._workflows.recalibrate import recalibrate
from leastloss._workflows.report import report
from leastloss._workflows.select import select
from leastloss._workflows.selection import Selection
from leastloss._workflows.stability import stability
from leastloss._workflows.stability_result import Stability
from leastloss._workflows.study import Study, study
from leastloss._workflows.verify import Verification, verify

__all__ = [
    "Additive",
    "Alternatives",
    "Bands",
    "Certificate",
    "Comparison",
    "Constant",
    "Costs",
    "Evaluation",
    "Exact",
    "Formula",
    "Gradient",
    "Greedy",
    "Groups",
    "Input",
    "InputError",
    "InputWarning",
    "Interrupted",
    "LeastLossError",
    "Linear",
    "Local",
    "Lookup",
    "Loss",
    "Model",
    "Network",
    "Note",
    "Ordinal",
    "Quantile",
    "RiskScore",
    "Scorecard",
    "Selection",
    "Stability",
    "Study",
    "Survival",
    "Tree",
    "Tweedie",
    "Verification",
    "alternatives",
    "compare",
    "cross_validate",
    "evaluate",
    "export",
    "fit",
    "load",
    "plot",
    "product",
    "recalibrate",
    "report",
    "select",
    "stability",
    "study",
    "verify",
    "write_examples",
    "write_predictions",
]
