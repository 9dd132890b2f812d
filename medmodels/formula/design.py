"""The design matrix: which columns the terms have, and their values."""

import functools
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

import numpy as np

from medmodels.errors import DataError, FormulaError
from medmodels.formula.call import numbers_of
from medmodels.formula.contrasts import Coding, code_levels
from medmodels.formula.slips import check_is_labels
from medmodels.formula.syntax import Node
from medmodels.formula.terms import Terms, expand, read_formula
from medmodels.formula.values import (
    Column,
    Factor,
    Matrix,
    Surv,
    as_factor,
    as_labels,
    is_text,
    take,
)
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.threads import count_chunks, run_chunks

MAX_COLUMNS = 5_000
MAX_CELLS = 1_000_000_000
_MAX_FRACTIONAL_LEVELS = 100

Variable = Floats | Factor | Matrix
_PLAIN = Coding([""])


class Block(NamedTuple):
    """One term's columns: products of its variables' columns, the first changing fastest.

    `scope` has the transitions that it acts on, where a model has several. `prebuilt` names the
    factors of a term that patsy made.
    """

    label: str
    variables: tuple[Node, ...]
    codings: tuple[Coding, ...]
    columns: slice
    scope: frozenset[int] = frozenset([0])
    prebuilt: frozenset[str] = frozenset()

    @property
    def parts(self) -> frozenset[Hashable]:
        """A term is a margin of those that have all of these, and more."""
        return self.prebuilt or frozenset(self.variables)


@dataclass(frozen=True)
class Design:
    """The columns of a model, with the levels of its factors. It holds no rows."""

    intercept: bool
    blocks: tuple[Block, ...]
    names: list[str]
    levels: Mapping[Node, list[str]]

    @property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys(node for block in self.blocks for node in block.variables))

    def find_term(self, text: str) -> Block | None:
        """The term that `text` names, however it is spaced and its variables are ordered."""
        try:
            formula = read_formula(f"~ {text}")
            products = () if formula.subject else expand(formula).products
        except FormulaError:
            return None
        found = (b for b in self.blocks if [set(b.variables)] == list(map(set, products)))
        return next(found, None)

    def term_columns(self, text: str) -> list[int]:
        """Those of a block by its label, or of a term in all the blocks that it has."""
        blocks = [block for block in self.blocks if block.label == text]
        if not blocks and (term := self.find_term(text)):
            blocks = [block for block in self.blocks if block.variables == term.variables]
        return [j for block in blocks for j in range(block.columns.start, block.columns.stop)]

    def fill(self, values: Mapping[Node, Variable], n_rows: int) -> Floats:
        """The column-major matrix for variables that have this design's levels."""
        x = np.empty((n_rows, len(self.names)), order="F")
        x[:, : self.intercept] = 1
        n_chunks = count_chunks(n_rows, 0)  # by rows alone, since no products of columns are summed

        def fill_chunk(chunk: int) -> None:
            self._fill_rows(
                x, values, slice(chunk * n_rows // n_chunks, (chunk + 1) * n_rows // n_chunks)
            )

        run_chunks(fill_chunk, n_chunks)
        return x

    def _fill_rows(self, x: Floats, values: Mapping[Node, Variable], rows: slice) -> None:
        for block in self.blocks:
            out, width = x[rows, block.columns], 0
            for node, coding in zip(block.variables, block.codings, strict=True):
                value, size = values[node], len(coding.suffixes)
                if not width:
                    for j in range(size):
                        out[:, j] = _column(value, coding, rows, j)
                else:
                    for j in reversed(range(size)):  # the first stretch is overwritten last
                        stretch = out[:, j * width : (j + 1) * width]
                        np.multiply(
                            out[:, :width], _column(value, coding, rows, j)[:, None], out=stretch
                        )
                width = max(width, 1) * size

    def conform(self, node: Node, value: Column) -> Variable:
        """A variable of new data, in the form that it had in the fit."""
        assert not isinstance(value, Surv)
        if node in self.levels:
            return as_labels(value, node.text).conformed(self.levels[node], node.label)
        return value if isinstance(value, Matrix) else numbers_of(value, node.label, "The model")


def _column(value: Variable, coding: Coding, rows: slice, j: int) -> Floats:
    if isinstance(value, Factor):
        if coding.matrix is None:
            return np.asarray(value.codes[rows] == coding.indicated[j])
        return coding.matrix[:, j][value.codes[rows]]
    return value.values[rows, j] if isinstance(value, Matrix) else value[rows]


def check_not_continuous(node: Node, factor: Factor) -> None:
    if len(factor.levels) <= _MAX_FRACTIONAL_LEVELS or is_text(factor.levels):
        return
    if any(isinstance(level, float) and not level.is_integer() for level in factor.levels):
        raise FormulaError(
            f"{node.label} makes {len(factor.levels):,} levels of a continuous column. Use it as "
            "a number, or group it with cut()."
        )


def as_variable(node: Node, value: Column, rows: Indices | None) -> Variable:
    """The rows in use of a predictor, with a factor's levels in order and none of them empty."""
    if isinstance(value, np.ndarray):
        return value if rows is None else value.take(rows)
    if isinstance(value, Surv):
        raise FormulaError(f"{node.text} is a response, and belongs on the left of the ~.")
    if isinstance(value, Factor):
        check_is_labels(value, node.label)
    if rows is not None:
        value = take(value, rows)
    if not isinstance(value, Factor):
        assert not isinstance(value, Surv)
        return value
    factor = value.without_empty()
    if len(factor.levels) > MAX_COLUMNS and not node.calls("strata"):
        raise FormulaError(
            f"{node.label} has {len(factor.levels):,} levels, past the limit of {MAX_COLUMNS:,} "
            "columns. Use it as a number, group its values, or name it after a trailing bar."
        )
    check_not_continuous(node, factor)
    if len(factor.levels) == 1 and not node.calls("strata"):
        raise DataError(
            f"The factor {node.label} has only one level, {factor.labels[0]!r}, in the rows used. "
            "Take it out of the formula."
        )
    reference = factor.contrast and factor.contrast.reference
    if reference is not None and reference not in factor.labels:
        raise DataError(f"No row in use has the reference level of {node.label}.")
    return as_factor(factor, node.label)


def build_design(
    terms: Terms, values: Mapping[Node, Variable], n_rows: int, baseline: bool
) -> Design:
    """Lay out the columns. A model with a `baseline` is coded as if it had an intercept."""
    levels = {
        node: value.labels for node in terms.variables if isinstance(value := values[node], Factor)
    }
    intercept = terms.intercept and not baseline
    names = ["Intercept"] * intercept
    blocks = []
    for label, product, reduced in _plan(terms, frozenset(levels), terms.intercept or baseline):
        parts = [
            (values[node], levels.get(node), drop)
            for node, drop in zip(product, reduced, strict=True)
        ]
        width = math.prod([_width(value) - drop for value, _, drop in parts])
        total = len(names) + width
        check_size(label, total, n_rows)
        codings = tuple(starmap(_coding, parts))
        prefixes = [""]
        for node, coding in zip(product, codings, strict=True):
            prefixes = [f"{p}:{node.label}{s}" for s in coding.suffixes for p in prefixes]
        block, first = Block(label, product, codings, slice(len(names), total)), parts[0][0]
        if isinstance(first, Matrix) and first.term and len(product) == 1:
            blocks.append(block._replace(label=first.term.label, prebuilt=first.term.factors))
            names += first.labels
        else:
            blocks.append(block)
            names += [prefix[1:] for prefix in prefixes]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise FormulaError(f"Two columns of the design are named {twice!r}. Rename the column.")
    return Design(intercept, tuple(blocks), names, levels)


def check_size(label: str, n_columns: int, n_rows: int) -> None:
    if n_columns > MAX_COLUMNS or n_columns * n_rows > MAX_CELLS:
        raise FormulaError(
            f"With {label} the design has {n_columns:,} columns and {n_rows:,} rows, past the "
            f"limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} values."
        )


def _width(value: Variable) -> int:
    if isinstance(value, Factor):
        return len(value.levels)
    return len(value.labels) if isinstance(value, Matrix) else 1


def _coding(value: Variable, labels: list[str] | None, reduced: bool) -> Coding:
    if isinstance(value, Factor):
        return code_levels(labels or [], value.contrast, reduced)
    return Coding([f"[{label}]" for label in value.labels]) if isinstance(value, Matrix) else _PLAIN


@functools.lru_cache(maxsize=256)
def _plan(
    terms: Terms, factors: frozenset[Node], intercept: bool
) -> list[tuple[str, tuple[Node, ...], list[bool]]]:
    """For each term with columns, its label and which of its variables lose one to contrasts.

    R's rule (Chambers and Hastie, 1992, section 2.4.1): a factor does if the rest of its term lies
    within an earlier term. Without an intercept, the first factor keeps all its levels.
    """
    plan = []
    terms_with: dict[Node, set[int]] = {node: set() for node in terms.variables}
    for number, product in enumerate(terms.products):
        reduced = []
        for node in product:
            rest = [terms_with[other] for other in product if other != node]
            is_factor = node in factors
            reduced.append(is_factor and intercept and (not rest or bool(set.intersection(*rest))))
            intercept = intercept or is_factor
        for node in product:
            terms_with[node].add(number)
        if not all(node.calls("strata") for node in product):
            plan.append((":".join(node.label for node in product), product, reduced))
    return plan
