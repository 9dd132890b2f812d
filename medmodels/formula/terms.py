"""From a formula's tree to its terms, with the bars and specials lifted out."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.types import Factor, OrderedSet, Term

from medmodels.errors import FormulaError
from medmodels.formula.syntax import Node, fill_dot, name_node, parse

MAX_TERMS = 5_000
COVARIANCES = frozenset(["us", "cs", "csh", "ar1", "ar1h", "toep", "toeph", "ad", "adh", "sp_exp"])
SPECIALS = COVARIANCES | {"offset", "strata", "cluster", "tt", "pspline"}
_OPERATORS = {
    operator.symbol: operator.to_terms
    for operator in DefaultOperatorResolver().operators
    if operator.arity == 2
}


@dataclass(frozen=True)
class Formula:
    """``response ~ predictors | subject``, before the dot is known."""

    text: str
    response: Node | None
    predictors: Node
    subject: Node | None
    has_dot: bool
    reserved: frozenset[str]  # the columns that have a role in it, which the dot leaves out


@dataclass(frozen=True)
class RandomEffect:
    """``(effects | group)``. Each grouping is the factors whose combinations are its groups."""

    node: Node
    effects: Terms
    groupings: tuple[tuple[Node, ...], ...]
    correlated: bool


@dataclass(frozen=True, eq=False)
class Terms:
    """The right side of a formula, expanded and in R's order.

    Attributes
    ----------
    products
        The terms of the design, each a product of variables. A ``strata()`` term stays among
        them because it changes the coding of its interactions, though it has no columns.
    variables
        What the products are made of.
    unused
        Variables that were named but are in no term.
    """

    intercept: bool
    products: tuple[tuple[Node, ...], ...]
    variables: tuple[Node, ...]
    specials: tuple[Node, ...]
    random: tuple[RandomEffect, ...]
    unused: tuple[Node, ...]

    def special(self, name: str) -> list[Node]:
        return [node for node in self.specials if node.head == name]

    @property
    def lifted(self) -> list[str]:
        """The text of the terms that are not among the products."""
        specials = [node.text for node in self.specials if node not in self.variables]
        return specials + [effect.node.text for effect in self.random]

    def __str__(self) -> str:
        parts = [] if self.intercept else ["0"]
        parts += [":".join(node.text for node in product) for product in self.products]
        return " + ".join(parts + self.lifted) or "1"


def read_formula(text: object) -> Formula:
    """Split a formula at its tilde and its trailing bar."""
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula comes first and is text, such as 'y ~ x', not a {type(text).__name__}."
        )
    return _read_formula(text)


@functools.lru_cache(maxsize=256)
def _read_formula(text: str) -> Formula:
    tree = parse(text)
    if sum(node.calls("~") for node in tree.walk()) != 1 or not tree.calls("~"):
        raise FormulaError(f"A formula has one ~, outside all parentheses: {tree.text}")
    response = tree.args[0] if len(tree.args) == 2 else None
    predictors, subject = tree.args[-1], None
    if predictors.calls("|"):
        predictors, subject = predictors.args
    if predictors.calls("|", "||"):
        raise FormulaError(
            f"A formula ends in at most one single bar, which names the subject: {tree.text}"
        )
    roles = [node for node in (response, subject) if node]
    specials = "offset", "strata", "cluster", *COVARIANCES
    roles += [node for node in predictors.walk() if node.calls(*specials)]
    roles += [node.args[0].args[1] for node in _operands(predictors) if _is_random(node)]
    reserved = frozenset(name for node in roles for name in node.names)
    has_dot = any(node.key == "." for node in predictors.walk())
    return Formula(tree.text, response, predictors, subject, has_dot, reserved)


@functools.lru_cache(maxsize=256)
def expand(formula: Formula, dot: tuple[str, ...] = ()) -> Terms:
    """Expand the right side, with the columns in `dot` standing for the dot."""
    if len(dot) > MAX_TERMS:
        raise FormulaError(f"The dot stands for {len(dot):,} columns; the limit is {MAX_TERMS:,}.")
    terms = _Expansion(dot, formula.response).terms(formula.predictors)
    for effect in terms.random:
        if formula.subject and (formula.subject,) in effect.groupings:
            raise FormulaError(
                f"{formula.subject.text} is both after the trailing bar and in "
                f"{effect.node.text}. Keep one of them."
            )
    return terms


def update_formula(formula: Formula, terms: Terms, change: str) -> str:
    """Apply a change such as ``". ~ . - x"``, in which a dot is what stood on that side."""
    new = read_formula(change)
    left, right = _filled(new.response, formula.response), new.predictors.text
    if new.has_dot:  # what cannot interact stays outside the dot
        right = " + ".join(
            [*terms.lifted, fill_dot(right, f"({replace(terms, specials=(), random=())})")]
        )
    subject = new.subject or formula.subject
    changed = expand(read_formula(f"{left} ~ {right}"))
    present = {*terms.variables, *terms.specials, *(effect.node for effect in terms.random)}
    if absent := [node for node in changed.unused if node not in present]:
        raise FormulaError(f"{absent[0].text} cannot be taken out: it is not in {formula.text}.")
    text = f"{left} ~ {changed}"
    return f"{text} | {subject.text}" if subject else text


def update_expression(formula: Formula, change: str) -> str:
    """As `update_formula`, where the right side is arithmetic."""
    new = read_formula(change)
    text = (
        f"{_filled(new.response, formula.response)} ~ {_filled(new.predictors, formula.predictors)}"
    )
    return f"{text} | {new.subject.text}" if new.subject else text


def _filled(new: Node | None, old: Node | None) -> str:
    assert old
    if not new or new.key == ".":
        return old.text
    is_operation = old.kind == "call" and not old.head[0].isalpha()
    return fill_dot(new.text, f"({old.text})" if is_operation else old.text)


def _is_random(node: Node) -> bool:
    return node.calls("(") and node.args[0].calls("|", "||")


def _operands(node: Node) -> Iterable[Node]:
    """What the formula operators act on, from left to right."""
    if node.calls("+", "*", "/", ":", "^", "%in%", "(") and not _is_random(node):
        for arg in node.args:
            yield from _operands(arg)
    else:
        yield node


class _Expansion:
    """Walks a tree with formulaic's term algebra, checking sizes before each step."""

    def __init__(self, dot: tuple[str, ...], response: Node | None = None) -> None:
        self.dot = dot
        self.response = response
        self.intercept = True
        self.numbers: dict[Node, int] = {}  # in order of first appearance

    def terms(self, tree: Node) -> Terms:
        found = self._sum(tree, keep=True)
        nodes = list(self.numbers)
        numbered = [sorted(int(factor.expr) for factor in term.factors) for term in found]
        products, specials, random = [], [], []
        for numbers in sorted(numbered, key=len):
            product = tuple(nodes[number] for number in numbers)
            lifted = [node for node in product if node.calls(*SPECIALS) or _is_random(node)]
            alone = [node for node in lifted if not node.calls("strata", "tt")]
            if alone and len(product) > 1:
                raise FormulaError(f"{alone[0].text} cannot be part of an interaction.")
            random += [self._random(node) for node in lifted if _is_random(node)]
            specials += [node for node in lifted if not _is_random(node) and node not in specials]
            is_lifted = any(not node.calls("pspline") for node in alone)
            if not is_lifted and product != (self.response,):
                products.append(product)
        variables = tuple(dict.fromkeys(node for product in products for node in product))
        used = {number for numbers in numbered for number in numbers}
        unused = tuple(node for node, number in self.numbers.items() if number not in used)
        return Terms(
            self.intercept, tuple(products), variables, tuple(specials), tuple(random), unused
        )

    def _random(self, node: Node) -> RandomEffect:
        bar = node.args[0]
        effects, groups = (_Expansion(self.dot).terms(side) for side in bar.args)
        if any(side.random or side.specials for side in (effects, groups)) or not groups.products:
            raise FormulaError(f"A random effect is written (effects | group), not {node.text}.")
        return RandomEffect(node, effects, groups.products, correlated=bar.head == "|")

    def _sum(self, node: Node, keep: bool) -> Any:
        """The terms of a node. `keep` is false under a minus sign, where 0 and 1 swap roles."""
        if node.kind == "constant":
            if type(node.value) is not float or node.value not in (0, 1):
                raise FormulaError(
                    f"{node.text} cannot be a term. Put arithmetic inside I(), and a column name "
                    "that needs quoting in `backticks`."
                )
            self.intercept = bool(node.value) == keep
            return OrderedSet()
        if node.key == ".":
            return self._variables(map(name_node, self.dot))
        if node.calls("(") and not _is_random(node):
            return self._sum(node.args[0], keep)
        if node.calls("+"):
            total: dict[Any, None] = {}
            for sign, arg in zip(node.labels, node.args, strict=True):
                for term in self._sum(arg, keep == (sign == "+")):
                    if sign == "+":
                        total[term] = None
                    else:
                        total.pop(term, None)
                self._check_size(len(total), node)
            return OrderedSet(total)
        if node.calls("^"):
            return self._power(node, keep)
        if node.calls(":", "*", "/", "%in%"):
            left, right = (self._sum(arg, keep) for arg in node.args)
            if any(arg.kind == "constant" for arg in node.args) or not (left and right):
                raise FormulaError(f"Both sides of {node.text} must be terms; I() does arithmetic.")
            if node.head == "%in%":
                return self._apply(
                    ":", left, OrderedSet([functools.reduce(Term.__mul__, right)]), node
                )
            return self._apply(node.head, left, right, node)
        return self._variables([node])

    def _variables(self, nodes: Iterable[Node]) -> Any:
        numbers = (self.numbers.setdefault(node, len(self.numbers)) for node in nodes)
        return OrderedSet(Term([Factor(str(n), eval_method="lookup")]) for n in numbers)

    def _power(self, node: Node, keep: bool) -> Any:
        base, power = self._sum(node.args[0], keep), node.args[1].value
        if type(power) is not float or power < 1 or not power.is_integer():
            raise FormulaError(f"The power in {node.text} must be a whole number, 1 or more.")
        total = base
        for _ in range(min(int(power), len(base)) - 1):
            total = self._apply(":", base, total, node)
        return total

    def _apply(self, symbol: str, left: Any, right: Any, node: Node) -> Any:
        # Repeats fall away only after the products are formed, so allow for some.
        self._check_size(len(left) * len(right) // 4, node)
        result = _OPERATORS[symbol](left, right)
        self._check_size(len(result), node)
        return result

    @staticmethod
    def _check_size(size: int, node: Node) -> None:
        if size > MAX_TERMS:
            raise FormulaError(f"{node.text[:200]} expands past the limit of {MAX_TERMS:,} terms.")
