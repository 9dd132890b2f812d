"""The term that gives repeated measures their covariance, such as ``us(visit | arm / id)``."""

from typing import NamedTuple

from medmodels.errors import FormulaError
from medmodels.formula.syntax import Node
from medmodels.formula.terms import COVARIANCES, Formula, Terms


class Repeated(NamedTuple):
    """There are several `visits` only as the coordinates of a spatial structure."""

    structure: str
    visits: tuple[Node, ...]
    group: Node | None
    subject: Node


def read_repeated(formula: Formula, terms: Terms) -> Repeated:
    found = [node for node in terms.specials if node.head in COVARIANCES]
    if len(found) != 1 or formula.subject:
        raise FormulaError(
            "mmrm needs one term for the covariance, such as + us(visit | subject), and no other "
            "bar. For random effects, use lmer."
        )
    (node,) = found
    if not node.args or any(node.labels) or not node.args[-1].calls("|"):
        raise FormulaError(f"Write {node.head}(visit | subject), not {node.text}.")
    *first, (last, subject) = *node.args[:-1], node.args[-1].args
    if first and node.head != "sp_exp":
        raise FormulaError(f"In {node.text}: only sp_exp takes several coordinates.")
    group, subject = subject.args if subject.calls("/") else (None, subject)
    return Repeated(node.head, (*first, last), group, subject)
