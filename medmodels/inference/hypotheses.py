"""The hypothesis that a term has no effect, as rows of weights on the coefficients.

It is stated in the levels of the term's factors, so that their coding does not matter.
"""

from collections.abc import Iterable
from functools import reduce

import numpy as np
from scipy.linalg import null_space

from medmodels.errors import DataError
from medmodels.formula import Block, Coding, Node
from medmodels.numerics.arrays import Floats
from medmodels.numerics.estimate import covariance_root
from medmodels.results import Results


class Hypotheses:
    """Those of a fit's terms. Aliased coefficients have no weight in them."""

    def __init__(self, fit: Results) -> None:
        self.design, self.estimate = fit._frame.design, fit._estimate
        self.aliased = self.estimate.basis.aliased
        self.blocks = [b for b in self.design.blocks if not self.aliased[b.columns].all()]
        # Without small-sample degrees of freedom, R has only car's tests.
        self.follows = "car" if fit._reference_for().df is None else fit._customs.follows

    def above(self, term: Block) -> list[Block]:
        """The interactions that contain a term."""
        return [b for b in self.blocks if term.parts < b.parts and term.scope & b.scope]

    def own(self, term: Block) -> Floats:
        """That its effects are zero where those of the terms `above` it are."""
        if (aliased := self.aliased[term.columns]).any():
            rows: Floats = np.eye(len(self.aliased))[term.columns]
            return rows[~aliased]
        return self._rows(term, [term, *self._beside(term)])

    def removal(self, term: Block) -> Floats:
        """That the formula could do without it. A term `_beside` it would take their margin."""
        rows, shared = self.own(term), []
        for block in () if self.aliased[term.columns].any() else self._beside(term):
            sizes = ((n in block.variables, len(c.suffixes)) for n, c in _coded(term).items())
            shared.append(_product(np.eye(k) if both else np.ones((k, 1)) for both, k in sizes))
        return np.asarray(null_space(np.hstack(shared).T).T @ rows) if shared else rows

    def given(self, term: Block) -> Floats:
        """What a type 2 test takes to be zero already."""
        return np.vstack([np.empty((0, len(self.aliased))), *map(self.own, self._containing(term))])

    def type_2(self, term: Block) -> Floats:
        """The part of `own` whose estimate is uncorrelated with that of `given`."""
        own, given = self.own(term), self.given(term)
        if not (len(own) and len(given)):
            return own
        whitening = self.estimate.transform  # the working columns of mixed models are orthonormal
        if self.follows == "car":
            whitening = whitening @ covariance_root(self.estimate.working_cov)
        given /= np.linalg.norm(given @ whitening, axis=1, keepdims=True).clip(1e-300)
        rows = own - np.linalg.lstsq((given @ whitening).T, (own @ whitening).T)[0].T @ given
        if self.follows == "lmerTest":  # each row is also made uncorrelated with the later ones
            factor = np.linalg.qr((rows[::-1] @ whitening).T).R
            rows = np.linalg.solve((factor / factor.diagonal()[:, None]).T, rows[::-1])[::-1]
        return np.asarray(rows)

    def type_3(self, term: Block) -> Floats:
        """That its effects are zero, on average over the levels of the factors that it meets."""
        above = [b for b in self.above(term) if b.prebuilt or self._has_covariates_of(b, term)]
        if not (above and len(own := self.own(term))):
            return self.own(term)
        for block in above:
            if self.aliased[block.columns].any() or self.aliased[term.columns].any():
                raise _undefined(term, block, "has empty cells or aliased columns")
            if block.scope != term.scope:
                raise _undefined(term, block, "acts on other transitions")
            if block.prebuilt:
                raise _undefined(term, block, "came as a matrix, without its levels")
        return own + self._rows(term, above)

    def at_zero(self, term: Block, is_type_3: bool) -> list[str]:
        """The covariates that modify the term, and are zero in its test."""
        within = {block.label for block in self._containing(term)}
        blocks = [b for b in self.above(term) if is_type_3 or b.label not in within]
        nodes = dict.fromkeys(node for block in blocks for node in block.variables)
        return [n.label for n in nodes if n not in term.variables and n not in self.design.levels]

    def _containing(self, term: Block) -> list[Block]:
        """In SAS's sense, a term is not contained in its products with covariates."""

        def counts(block: Block) -> bool:
            added = (
                c
                for n, c in _coded(block).items()
                if n not in {*term.variables, *self.design.levels}
            )
            return all(self.follows == "lmerTest" and coding.suffixes != [""] for coding in added)

        return [b for b in self.above(term) if self.follows == "car" or b.prebuilt or counts(b)]

    def _beside(self, term: Block) -> list[Block]:
        """Those that share a margin which the formula lacks, and which this term has taken in."""
        margin = {node for node in term.variables if not self._is_whole(term, node)}
        return [
            block
            for block in self.blocks
            if margin <= set(block.variables)
            and not set(term.variables) <= set(block.variables)
            and self._has_covariates_of(block, term)
            and block.scope == term.scope
            and not self.aliased[block.columns].any()
        ]

    def _is_whole(self, term: Block, node: Node) -> bool:
        """Whether it is a factor with a column for every level."""
        return len(_coded(term)[node].suffixes) == len(self.design.levels.get(node, ()))

    def _has_covariates_of(self, block: Block, term: Block) -> bool:
        return set(block.variables) ^ set(term.variables) <= self.design.levels.keys()

    def _rows(self, term: Block, blocks: Iterable[Block]) -> Floats:
        """What some blocks add to a term's effects, averaged over their other factors."""
        rows = np.zeros((len(self.aliased[term.columns]), len(self.aliased)))
        for block in blocks:
            weights = {node: self._weights(term, block, node) for node in block.variables}
            product = _product(weights.values())
            # Its rows are put in the term's order, and repeated for the factors that it lacks.
            sizes = [len(coding.suffixes) for coding in term.codings]
            places = np.unravel_index(np.arange(len(rows)), sizes, order="F")
            own = dict(zip(term.variables, places, strict=True))
            picks = [own.get(node, 0 * places[0]) for node in weights]
            shape = [len(part) for part in weights.values()]
            rows[:, block.columns] = product[np.ravel_multi_index(picks, shape, order="F")]
        return rows

    def _weights(self, term: Block, block: Block, node: Node) -> Floats:
        coding = _coded(block)[node]
        if node not in self.design.levels:
            return np.eye(len(coding.suffixes))
        columns = coding.matrix
        if columns is None:
            columns = np.eye(len(self.design.levels[node]))[:, coding.indicated]
        if node not in term.variables:
            return np.asarray(columns.mean(axis=0, keepdims=True))
        if self._is_whole(term, node):
            return columns
        is_sum = self.follows == "mmrm"
        return np.asarray(
            columns[:-1] - columns.mean(axis=0) if is_sum else columns[1:] - columns[0]
        )


def _coded(block: Block) -> dict[Node, Coding]:
    return dict(zip(block.variables, block.codings, strict=True))


def _product(matrices: Iterable[Floats]) -> Floats:
    """Kronecker's, with the first changing fastest, as in a term's columns."""
    return reduce(lambda faster, slower: np.asarray(np.kron(slower, faster)), matrices)


def _undefined(term: Block, block: Block, cause: str) -> DataError:
    return DataError(f"{term.label} has no type 3 test, because {block.label} {cause}. Use type=2.")
