"""The coding of a factor's levels as columns, by formulaic's contrasts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from formulaic.transforms.contrasts import HelmertContrasts, PolyContrasts, SumContrasts

from medmodels.numerics.arrays import Floats

_SCHEMES = {"sum": SumContrasts, "helmert": HelmertContrasts, "poly": PolyContrasts}


@dataclass(frozen=True)
class Contrast:
    """A scheme, and for treatment coding the label of the reference level if not the first."""

    scheme: str = "treatment"
    reference: str | None = None


NAMED = {
    **dict.fromkeys(["contr.treatment", "Treatment"], Contrast("treatment")),
    **dict.fromkeys(["contr.sum", "Sum"], Contrast("sum")),
    **dict.fromkeys(["contr.helmert", "Helmert"], Contrast("helmert")),
    **dict.fromkeys(["contr.poly", "Poly"], Contrast("poly")),
    "contr.SAS": Contrast("last"),
}


@dataclass(frozen=True)
class Coding:
    """A factor's columns: indicators of the levels in `indicated`, or the columns of `matrix`."""

    suffixes: list[str]
    indicated: Sequence[int] = ()
    matrix: Floats | None = None


def polynomial_contrasts(n_levels: int) -> Floats:
    matrix = code_levels(list(map(str, range(n_levels))), NAMED["Poly"], reduced=True).matrix
    return np.asarray(matrix)


def code_levels(labels: list[str], contrast: Contrast | None, reduced: bool) -> Coding:
    """One column for each level or, if `reduced`, one fewer."""
    if not reduced:
        return Coding([f"[{label}]" for label in labels], range(len(labels)))
    contrast = contrast or Contrast()
    if contrast.scheme in _SCHEMES:
        scheme = _SCHEMES[contrast.scheme]()
        pattern = scheme.get_factor_format(labels, reduced_rank=True)
        matrix = scheme.get_coding_matrix(labels, reduced_rank=True)
        suffixes = [pattern.format(name="", field=field) for field in matrix.columns]
        return Coding(suffixes, matrix=np.asarray(matrix, dtype=np.float64))
    # Indicators need no matrix, which for thousands of levels would be large.
    base = len(labels) - 1 if contrast.scheme == "last" else 0
    if contrast.reference is not None:
        base = labels.index(contrast.reference)
    indicated = [code for code in range(len(labels)) if code != base]
    return Coding([f"[T.{labels[code]}]" for code in indicated], indicated)
