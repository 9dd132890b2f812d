"""What each model takes in a formula."""

from dataclasses import dataclass

from medmodels.errors import FormulaError
from medmodels.formula.call import Status
from medmodels.formula.syntax import Node
from medmodels.formula.terms import Formula, Terms


@dataclass(frozen=True)
class Grammar:
    """What one model makes of a formula.

    Attributes
    ----------
    specials
        The specials that it takes. A model that takes ``cluster`` takes a trailing bar too.
    roles
        Its own options that name a column, such as ``time``.
    lists
        Those that name any number of columns.
    sides
        Those that hold a one-sided formula, for another of its parameters.
    baseline
        Whether a baseline hazard stands in for the intercept.
    random
        Whether it has random effects. A trailing bar is then a random intercept.
    status
        What that of a ``Surv()`` may hold: one kind of event, counts of them, several causes,
        either one kind or several, or censoring on both sides. With "limits", the response may be
        a ``Censored()``.
    repeated
        Whether it needs a covariance term. That gives the frame its `subject`, its `groups` and the
        list "visits".
    groups_only
        Whether its terms only divide the rows into groups. They are then the frame's `groups`.
    """

    model: str
    specials: frozenset[str] = frozenset(["offset", "cluster"])
    roles: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    sides: tuple[str, ...] = ()
    baseline: bool = False
    needs_response: bool = True
    random: bool = False
    status: Status = "event"
    repeated: bool = False
    groups_only: bool = False


def check_grammar(grammar: Grammar, formula: Formula, terms: Terms) -> Node | None:
    """Refuse what the model cannot use, and return the expression that names the subject."""
    model = grammar.model
    if grammar.needs_response and not formula.response:
        raise FormulaError(f"{model} needs a response on the left of the ~.")
    clustered = "cluster" in grammar.specials
    if grammar.random and not (terms.random or formula.subject):
        raise FormulaError(f"{model} needs a random effect, such as + (1 | subject).")
    for effect in () if grammar.random else terms.random:
        group = effect.node.args[0].args[1].text
        mend = f" For robust errors by cluster, end the formula with | {group} instead."
        raise FormulaError(
            f"{model} cannot fit the random effect {effect.node.text}; lmer and glmer can."
            f"{mend * clustered} For a logical or, write I{effect.node.text}."
        )
    for node in terms.specials:
        if node.head not in grammar.specials:
            raise FormulaError(f"{model} cannot use {node.text}.")
        if node.head == "tt":
            if not 0 < len(node.args) < 3 or any(node.labels):
                raise FormulaError(f"In {node.text}: write tt(x), or as in tt(x, log(t)).")
            if any(node in product and len(product) > 1 for product in terms.products):
                raise FormulaError(f"{node.text} cannot interact. Put the product inside it.")
        elif node.head in ("offset", "cluster") and (len(node.args) != 1 or node.labels[0]):
            raise FormulaError(f"In {node.text}: {node.head} takes one column.")
    subjects = [node.args[0] for node in terms.special("cluster")]
    subjects += [formula.subject] if formula.subject else []
    if subjects and not (clustered or grammar.random):
        raise FormulaError(f"{model} cannot use a trailing bar. Add {subjects[0].text} as a term.")
    if len(subjects) > 1:
        raise FormulaError(
            f"Name the subject once, not as {subjects[0].text} and {subjects[1].text}."
        )
    return subjects[0] if subjects else None
