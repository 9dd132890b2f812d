"""The terms of a full fit, which of them need which, and the models that they can make."""

from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy.linalg import lapack

from medmodels.errors import DataError, as_names, listing, nearest
from medmodels.formula import Frame, expand, read_formula
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.results import Results


class Space:
    """A model is a mask over the `blocks`, which are the terms that are not aliased.

    Attributes
    ----------
    needs
        A row for each term, with those that must be in a model if it is: itself and its margins.
    kept
        Those that are in every model.
    owners
        The term of each coefficient. The intercept's is one past the last.
    """

    def __init__(self, fit: Any, keep: Any) -> None:
        if not isinstance(fit, Results):
            raise DataError(f"Give a fit of the full model, not a {type(fit).__name__}.")
        self.fit, self.candidates, self.design = fit, fit._candidates(), fit._frame.design
        blocks, self.present = self.design.blocks, ~fit._estimate.basis.aliased
        starts = np.array([block.columns.start for block in blocks], dtype=np.intp)
        owners = starts.searchsorted(np.arange(len(self.present)), "right") - 1
        owners[: self.design.intercept] = len(blocks)
        needs, kept = _needs(fit._frame), self._read("keep", keep)
        live = np.bincount(owners[self.present], minlength=len(blocks))[: len(blocks)] > 0
        if not self.present.all():
            self._check_aliases(owners, needs, live, kept)
        self.blocks = list(compress(blocks, live))
        self.labels = [block.label for block in self.blocks]
        self.live, self.needs = live, needs[live][:, live]
        self.kept = self.with_margins(kept[live])
        self.owners: Indices = np.append(live.cumsum() - 1, live.sum())[owners[self.present]]
        if self.kept.all():
            raise DataError("There is nothing to choose: the fit has no term outside keep=.")

    def read(self, option: str, given: Any) -> Mask:
        """The smallest model that has some terms."""
        return self.with_margins(self._read(option, given)[self.live]) | self.kept

    def with_margins(self, terms: Mask) -> Mask:
        return np.asarray(self.needs[terms].any(axis=0))

    def columns(self, model: Mask) -> Mask:
        """Of one model, or of a row each."""
        whole = np.concatenate([model, np.ones((*model.shape[:-1], 1), dtype=bool)], axis=-1)
        return whole[..., self.owners]

    def text(self, model: Mask) -> str:
        return " + ".join(compress(self.labels, model.tolist())) or "1"

    def span(self, model: Mask) -> Floats:
        """Coefficients for orthonormal columns that span a model."""
        loadings = self.loadings[:, self.columns(model)]
        if not loadings.size:
            return loadings
        return np.asarray(self.whitening @ lapack.dorgqr(*lapack.dgeqrf(loadings)[:2])[0])

    @cached_property
    def whitening(self) -> Floats:
        """The coefficients of columns that are orthonormal. It is upper triangular."""
        gram = self.candidates.gram / self.candidates.weights.sum()
        root, failed = lapack.dpotrf(gram)
        if failed:
            raise DataError("The weights leave the columns collinear. Look for extreme weights.")
        return np.asarray(lapack.dtrtri(root)[0])

    @cached_property
    def loadings(self) -> Floats:
        """The design's columns in terms of those. Their first is the intercept, if there is one."""
        return np.asarray(
            lapack.dtrtri(self.candidates.transform[self.present] @ self.whitening)[0]
        )

    def _read(self, option: str, given: Any) -> Mask:
        texts, labels = as_names(given), [block.label for block in self.design.blocks]
        found = np.zeros(len(labels), dtype=bool)
        if isinstance(given, str) and given.lstrip().startswith("~"):
            products = expand(read_formula(given)).products
            texts = [":".join(node.text for node in product) for product in products]
        for text in map(str, texts):
            block = None if text in labels else self.design.find_term(text)
            if not (text in labels or block):
                raise DataError(
                    f"{option}= names {text!r}, which is not a term of the fit."
                    f"{nearest(text, labels)} The terms are {listing(labels, 20)}."
                )
            found[labels.index(block.label if block else text)] = True
        return found

    def _check_aliases(self, owners: Indices, needs: Mask, live: Mask, kept: Mask) -> None:
        """A column may be aliased only if it would be so in every model that has its term."""
        basis, wanted = self.fit._estimate.basis, np.asarray(needs[live | kept].any(axis=0))
        for column, combination in zip(
            np.flatnonzero(basis.aliased), basis.null_space.T, strict=True
        ):
            term = owners[column]
            within = np.append(needs[term] | needs[kept].any(axis=0), True)
            if wanted[term] and not within[owners[combination != 0]].all():
                raise DataError(
                    f"{self.design.names[column]!r} is aliased in the full fit, but would not be "
                    "in every smaller one. Take one of the collinear terms out of the formula."
                )


def _needs(frame: Frame) -> Mask:
    blocks = frame.design.blocks
    needs, parts = np.eye(len(blocks), dtype=bool), [block.parts for block in blocks]
    if not frame.design.levels and max(map(len, parts), default=1) == 1:
        return needs
    written = {frozenset(product) for product in frame.terms.products}
    for t, block in enumerate(blocks):
        if len(parts[t]) > 1:
            needs[t] = needs[[other <= parts[t] for other in parts]].any(axis=0)
        # A factor has contrasts because some earlier term spans the rest. Where that is no margin,
        # its loss would change this term's columns.
        for node, coding in zip(block.variables, block.codings, strict=True):
            if len(coding.suffixes) >= len(frame.design.levels.get(node, ())):
                continue
            if (rest := parts[t] - {node}) and rest not in written:
                needs[t] |= needs[next((u for u in range(t) if rest <= parts[u]), t)]
            elif not (rest or frame.terms.intercept):
                needs[t] |= needs[next((u for u in range(t) if _has_all_levels(frame, u)), t)]
    return needs


def _has_all_levels(frame: Frame, term: int) -> bool:
    block = frame.design.blocks[term]
    coded = zip(block.variables, block.codings, strict=True)
    return any(len(c.suffixes) == len(frame.design.levels.get(node, ())) for node, c in coded)
