"""Formula text and a data frame in, arrays out.

The stages are `syntax` (text to tree), `terms` (tree to terms), `scope` (expressions to columns),
`mask` (which rows), `design` (columns to matrix) and `frame`, which runs them in turn.
"""

from medmodels.formula.call import Memory
from medmodels.formula.clock import Clock, name_functions
from medmodels.formula.columns import as_pandas, evaluate
from medmodels.formula.design import Design, check_size
from medmodels.formula.effects import Effects, read_effects
from medmodels.formula.frame import Frame, Grammar, model_frame, numeric, read_flag
from medmodels.formula.groups import Groups
from medmodels.formula.matrix import model_matrix
from medmodels.formula.newdata import BAND, NewRows, headings, names_strata, new_rows
from medmodels.formula.outcome import Response, read_response
from medmodels.formula.penalised import Spline
from medmodels.formula.phases import Phases
from medmodels.formula.responses import says_censored, surv_arguments
from medmodels.formula.table import Table, name_rows
from medmodels.formula.terms import read_formula, update_formula
from medmodels.formula.values import Factor, Matrix, Surv, as_factor, as_labels, label_of
from medmodels.formula.visits import Visits, order_rows, read_visits

__all__ = [
    "BAND",
    "Clock",
    "Design",
    "Effects",
    "Factor",
    "Frame",
    "Grammar",
    "Groups",
    "Matrix",
    "Memory",
    "NewRows",
    "Phases",
    "Response",
    "Spline",
    "Surv",
    "Table",
    "Visits",
    "as_factor",
    "as_labels",
    "as_pandas",
    "check_size",
    "evaluate",
    "headings",
    "label_of",
    "model_frame",
    "model_matrix",
    "name_functions",
    "name_rows",
    "names_strata",
    "new_rows",
    "numeric",
    "order_rows",
    "read_effects",
    "read_flag",
    "read_formula",
    "read_response",
    "read_visits",
    "says_censored",
    "surv_arguments",
    "update_formula",
]
