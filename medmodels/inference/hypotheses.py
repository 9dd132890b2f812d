"""The hypothesis that a term has no effect, as rows of weights on the coefficients.

It is stated in the levels of the term's factors, so that their coding does not matter.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import reduce

import numpy as np

from medmodels.errors import DataError
from medmodels.formula import Block
from medmodels.numerics.arrays import Floats
from medmodels.results import Results


class Hypotheses:
    """Those of a fit's terms. Aliased coefficients have no weight in them."""

    def __init__(self, fit: Results) -> None:
        self.design, self.estimate = fit._frame.design, fit._estimate
        self.coding = fit._customs.coding
        # Without small-sample degrees of freedom, R's tests are those of car.
        is_small = isinstance(fit._reference_for().df, np.ndarray)
        self.by_design = fit._customs.by_design and is_small

    def above(self, term: Block, same_covariates: bool = False) -> list[Block]:
        """The interactions that contain a term; if `same_covariates`, those that add factors."""
        own, factors = _parts(term), set(self.design.levels)
        return [
            block
            for block in self.design.blocks
            if own < _parts(block)
            and term.scope & block.scope
            and not self.estimate.basis.aliased[block.columns].all()
            and (not same_covariates or block.prebuilt or _parts(block) - own <= factors)
        ]

    def own(self, term: Block) -> Floats:
        """That all its coefficients are zero."""
        rows, aliased = np.eye(len(self.design.names))[term.columns], self.estimate.basis.aliased
        if aliased[term.columns].any():
            return np.asarray(rows[~aliased[term.columns]])
        return self._averaged(term, term) @ rows

    def given(self, term: Block) -> Floats:
        """What a type 2 test takes to be zero already."""
        blocks = self.above(term, self.by_design)
        return np.vstack([np.empty((0, len(self.design.names))), *map(self.own, blocks)])

    def type_2(self, term: Block) -> Floats:
        """The part of `own` whose estimate is uncorrelated with that of `given`."""
        own, given, estimate = self.own(term), self.given(term), self.estimate
        if not (len(own) and len(given)):
            return own
        # The working columns of the fits that go by their design are orthonormal.
        metric = np.eye(len(estimate.working)) if self.by_design else estimate.working_cov
        first, second = own @ estimate.transform, given @ estimate.transform
        shares = np.linalg.lstsq(*_scaled(second @ metric @ second.T, second @ metric @ first.T))[0]
        return np.asarray(own - shares.T @ given)

    def type_3(self, term: Block) -> Floats:
        """That its effects are zero, on average over the levels of the factors that it meets."""
        rows = self.own(term)
        for block in self.above(term, same_covariates=True) if len(rows) else ():
            aliased = self.estimate.basis.aliased
            if aliased[block.columns].any() or aliased[term.columns].any():
                raise _undefined(term, block, "has empty cells or aliased columns")
            if block.scope != term.scope:
                raise _undefined(term, block, "acts on other transitions")
            if block.prebuilt:
                raise _undefined(term, block, "came as a matrix, without its levels")
            rows[:, block.columns] = self._averaged(term, block)
        return rows

    def at_zero(self, term: Block, is_type_3: bool) -> list[str]:
        """The covariates that modify the term, and are zero in its test."""
        if not (is_type_3 or self.by_design):
            return []
        nodes = (node for block in self.above(term) for node in block.variables)
        taken = {*term.variables, *self.design.levels}
        return [node.label for node in dict.fromkeys(nodes) if node not in taken]

    def _averaged(self, term: Block, block: Block) -> Floats:
        """The weights that a term's hypothesis gives to the columns of a block that contains it."""
        parts: list[Floats] = []
        for node, coding in zip(block.variables, block.codings, strict=True):
            if node not in self.design.levels:
                parts.append(np.eye(len(coding.suffixes)))
                continue
            levels = np.eye(len(self.design.levels[node]))
            columns = levels[:, coding.indicated] if coding.matrix is None else coding.matrix
            if node not in term.variables:
                columns = columns.mean(axis=0, keepdims=True)
            elif len(term.codings[term.variables.index(node)].suffixes) < len(levels):
                is_sum = self.coding == "sum"
                columns = (
                    columns[:-1] - columns.mean(axis=0) if is_sum else columns[1:] - columns[0]
                )
            parts.append(columns)
        return reduce(lambda faster, slower: np.asarray(np.kron(slower, faster)), parts)


def _parts(block: Block) -> frozenset[Hashable]:
    return block.prebuilt or frozenset(block.variables)


def _scaled(matrix: Floats, right: Floats) -> tuple[Floats, Floats]:
    sizes = matrix.diagonal()[:, None].clip(1e-300)
    return matrix / sizes, right / sizes


def _undefined(term: Block, block: Block, cause: str) -> DataError:
    return DataError(f"{term.label} has no type 3 test, because {block.label} {cause}. Use type=2.")
