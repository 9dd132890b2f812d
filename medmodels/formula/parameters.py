"""The frame of a nonlinear model, each of whose parameters has a linear model of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from medmodels.errors import DataError, FormulaError, as_names, listing
from medmodels.formula.call import Memory
from medmodels.formula.design import Design
from medmodels.formula.frame import Frame, model_frame
from medmodels.formula.grammar import Grammar
from medmodels.formula.newdata import NewRows
from medmodels.formula.scope import Scope
from medmodels.formula.syntax import Node
from medmodels.formula.table import Table
from medmodels.formula.tape import CURVES, Tape, arguments_of, record
from medmodels.formula.terms import Formula, expand, read_formula
from medmodels.numerics.arrays import Floats, Indices

_INPUTS = "the mean"
_RANDOM = (
    "random must be one formula, such as 'Asym + xmid ~ 1 | id'; with ||, they are independent"
)


@dataclass(frozen=True)
class Parameters:
    """`source` has a side for each parameter and one for the inputs, and all the covariates' terms.

    Its random term has the columns that each of the `random` parameters gets effects on.
    """

    formula: Formula
    tape: Tape
    source: Frame
    random: list[str]

    @cached_property
    def designs(self) -> dict[str, Design]:
        return {name: self.source.sides[_side(name)].design for name in self.tape.parameters}

    @cached_property
    def owners(self) -> Indices:
        """The parameter of each coefficient."""
        return np.arange(len(self.designs)).repeat([len(d.names) for d in self.designs.values()])

    @cached_property
    def random_owners(self) -> Indices:
        places = [self.tape.parameters.index(name) for name in self.random]
        return np.repeat(places, len(self.source.random[0].design.names))

    @property
    def design(self) -> Design:
        """That of all the coefficients. A term acts on its own parameter alone."""
        names: list[str] = []
        levels: dict[Node, list[str]] = {}
        blocks = []
        for number, (name, own) in enumerate(self.designs.items()):
            for block in own.blocks:
                span = slice(block.columns.start + len(names), block.columns.stop + len(names))
                label, scope = f"{name}.{block.label}", frozenset([number])
                blocks.append(block._replace(label=label, columns=span, scope=scope))
            names, levels = names + _names(name, own), {**levels, **own.levels}
        return Design(False, tuple(blocks), names, levels)

    def frame_of(self, name: str) -> Frame:
        """That of one parameter's linear model."""
        source, side = self.source, self.source.sides[_side(name)]
        columns = {column: source.source(column) for column in source.source_names}
        return replace(source, design=side.design, x=side.x, sources=columns)

    def columns(self, rows: NewRows) -> Floats:
        return np.hstack([rows.sides[_side(name)] for name in self.tape.parameters])

    def random_columns(self, rows: NewRows) -> Floats:
        return np.ascontiguousarray(np.tile(rows.random[0], len(self.random)))

    def inputs(self, rows: NewRows) -> Floats:
        return np.ascontiguousarray(rows.sides[_INPUTS])

    def linearised(self, x: Floats, z: Floats, options: Mapping[str, Any]) -> Frame:
        """The frame whose columns are the mean's derivatives in coefficients and in effects."""
        (term,) = self.source.random
        names = [label for name in self.random for label in _names(name, term.design)]
        term = replace(term, design=Design(False, (), names, {}), x=np.asfortranarray(z))
        options = {**options, "env": self.source.options["env"]}
        own = {"formula": self.formula, "design": self.design, "options": options}
        return replace(self.source, x=x, random=(term,), sides={}, **own)  # type: ignore[arg-type]


def read_parameters(text: str, data: Any, options: Mapping[str, Any]) -> Parameters:
    formula, table = read_formula(text), Table(data)
    if formula.subject:
        raise FormulaError(
            f"nlme takes the groups in random=, as in random='a ~ 1 | {formula.subject.text}'."
        )
    if not formula.response or formula.has_dot:
        raise FormulaError("nlme needs a response on the left, and an expression with no dot.")
    mean, fixed = formula.predictors, _read_fixed(options["fixed"])
    random, bar = _read_random(options["random"])
    start = options["start"]
    named = [*fixed, *_of_curves(mean, table), *random]
    if hasattr(start, "keys"):
        named += [name for name in mean.names if any(is_of(str(k), name) for k in start.keys())]  # noqa: SIM118
    if not (names := list(dict.fromkeys(named))):
        raise FormulaError("The mean has no parameters. Name them in start= or fixed=.")
    if unused := [name for name in names if name not in mean.names]:
        raise FormulaError(f"The mean {mean.text} has no parameter {listing(unused)}.")
    if both := [name for name in names if name in table]:
        raise DataError(f"{listing(both)} is both a parameter and a column. Rename one of them.")
    if len(fixed) < len(names):  # the order is that of a curve's arguments, or else of the start
        if fixed and not (start is None or hasattr(start, "keys")):
            raise DataError("With fixed= for only some parameters, give start= as a dict.")
        order = [
            *_of_curves(mean, table),
            *map(str, start.keys() if hasattr(start, "keys") else ()),
        ]
        names.sort(
            key=lambda name: next((j for j, k in enumerate(order) if is_of(k, name)), np.inf)
        )
    scope = Scope(table, options["env"], Memory())
    if lost := [n for n in mean.names if not (n in names or n in table or scope.knows(n))]:
        raise FormulaError(
            f"The data have no column {listing(lost)}. If it is a parameter, give it in start=."
        )
    tape = record(mean, names, scope.constant)
    sides = {_side(name): f"~ {fixed.get(name, '1')}" for name in names}
    sides[_INPUTS] = " + ".join(["~ 0", *(f"I(1 * {_closed(node)})" for node in tape.inputs)])
    grammar = Grammar("nlme", frozenset(), sides=tuple(sides), random=True, status="limits")
    terms = " + ".join(["1", *dict.fromkeys(t for rhs in fixed.values() for t in _terms(rhs))])
    source = model_frame(
        grammar, f"{formula.response.text} ~ {terms} + ({bar})", data, {**options, **sides}
    )
    if len(source.random) > 1:
        raise FormulaError(f"nlme takes the random effects of one factor, not of {bar}.")
    return Parameters(formula, tape, source, random or names)


def is_of(coefficient: str, parameter: str) -> bool:
    return coefficient == parameter or coefficient.startswith(f"{parameter}.")


def _closed(node: Node) -> str:
    return f"({node.text})" if node.args else node.text


def _side(name: str) -> str:
    return f"The right side of {name} in fixed"


def _names(parameter: str, design: Design) -> list[str]:
    return (
        [parameter] if design.names == ["Intercept"] else [f"{parameter}.{k}" for k in design.names]
    )


def _of_curves(mean: Node, table: Table) -> list[str]:
    """The names that stand for the parameters of self-starting curves."""
    found = []
    for node in (node for node in mean.walk() if node.calls(*CURVES)):
        own = [arg for name, arg in arguments_of(node).items() if name not in ("Dose", "input")]
        found += [arg.head for arg in own if arg.kind == "name" and arg.head not in table]
    return found


def _left_side(formula: Formula) -> list[str]:
    node = formula.response
    parts = [] if node is None else node.args if node.calls("+") else [node]
    if any(part.kind != "name" for part in parts) or (node and "-" in node.labels):
        raise FormulaError(f"In {formula.text}: the left side names parameters, as in a + b ~ 1.")
    return list(dict.fromkeys(part.head for part in parts))


def _read_fixed(option: Any) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in as_names(option):
        formula = read_formula(text) if isinstance(text, str) else None
        if not (formula and formula.response) or formula.subject or formula.has_dot:
            raise FormulaError("fixed must be a formula such as 'a + b ~ arm', or a list of them.")
        if twice := [name for name in _left_side(formula) if name in found]:
            raise FormulaError(f"fixed gives {listing(twice)} twice.")
        if not ((terms := expand(formula)).intercept or terms.products):
            raise FormulaError(f"{text} leaves nothing to estimate. Put a number in the mean.")
        found |= dict.fromkeys(_left_side(formula), formula.predictors.text)
    return found


def _read_random(option: Any) -> tuple[list[str], str]:
    """The parameters that vary, and the bar that says how."""
    if (
        not isinstance(option, str)
        or "|" not in option
        or option.lstrip().startswith(("pd", "list("))
    ):
        raise FormulaError(f"{_RANDOM}.")
    left, _, bar = option.partition("~")
    return _left_side(read_formula(f"{left} ~ ({bar})")), bar.strip()


@lru_cache(maxsize=256)
def _terms(side: str) -> list[str]:
    products = expand(read_formula(f"~ {side}")).products
    return [":".join(node.text for node in product) for product in products]
