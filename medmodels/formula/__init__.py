"""Formula text and a data frame in, arrays out.

The stages are `syntax` (text to tree), `terms` (tree to terms), `scope` (expressions to columns),
`mask` (which rows), `design` (columns to matrix) and `frame`, which runs them in turn.
"""

from medmodels.formula.call import PRECEDENT, Memory, Precedent
from medmodels.formula.clock import Clock, name_functions
from medmodels.formula.columns import as_pandas, evaluate, read_again
from medmodels.formula.contrasts import Coding, polynomial_contrasts
from medmodels.formula.design import Block, Design, check_size
from medmodels.formula.effects import Effects, read_effects
from medmodels.formula.frame import Frame, model_frame, numeric, read_flag
from medmodels.formula.grammar import Grammar
from medmodels.formula.grid import Grid
from medmodels.formula.groups import Groups, RandomTerm
from medmodels.formula.matrix import model_matrix
from medmodels.formula.newdata import BAND, NewRows, headings, names_strata, new_rows
from medmodels.formula.outcome import Response, read_limits, read_response
from medmodels.formula.parameters import Parameters, read_parameters
from medmodels.formula.penalised import Spline
from medmodels.formula.phases import Phases
from medmodels.formula.prebuilt import as_formula
from medmodels.formula.repeated import read_repeated
from medmodels.formula.responses import says_censored, surv_arguments
from medmodels.formula.syntax import Node
from medmodels.formula.table import Table, name_rows
from medmodels.formula.tape import CURVES, arguments_of
from medmodels.formula.terms import (
    COVARIANCES,
    expand,
    read_formula,
    update_expression,
    update_formula,
)
from medmodels.formula.values import Factor, Matrix, Surv, as_factor, as_labels, label_of
from medmodels.formula.visits import Visits, as_visits, order_rows, read_visits

__all__ = [
    "BAND",
    "COVARIANCES",
    "CURVES",
    "PRECEDENT",
    "Block",
    "Clock",
    "Coding",
    "Design",
    "Effects",
    "Factor",
    "Frame",
    "Grammar",
    "Grid",
    "Groups",
    "Matrix",
    "Memory",
    "NewRows",
    "Node",
    "Parameters",
    "Phases",
    "Precedent",
    "RandomTerm",
    "Response",
    "Spline",
    "Surv",
    "Table",
    "Visits",
    "arguments_of",
    "as_factor",
    "as_formula",
    "as_labels",
    "as_pandas",
    "as_visits",
    "check_size",
    "evaluate",
    "expand",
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
    "polynomial_contrasts",
    "read_again",
    "read_effects",
    "read_flag",
    "read_formula",
    "read_limits",
    "read_parameters",
    "read_repeated",
    "read_response",
    "read_visits",
    "says_censored",
    "surv_arguments",
    "update_expression",
    "update_formula",
]
