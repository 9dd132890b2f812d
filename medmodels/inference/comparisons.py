"""The weights of contrasts among some means, with their labels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from medmodels.errors import DataError, choose, listing, spelled
from medmodels.formula import Factor, polynomial_contrasts
from medmodels.numerics.arrays import Floats, as_numbers

MAX_CONTRASTS = 20_000
_ADJUSTMENTS = {
    "pairwise": "tukey",
    "revpairwise": "tukey",
    "trt.vs.ctrl": "dunnett",
    "consec": "mvt",
    "eff": "fdr",
    "poly": "none",
}
_SPELLINGS = {name.replace(".", ""): name for name in _ADJUSTMENTS}
_SPELLINGS |= dict.fromkeys(["control", "dunnett"], "trt.vs.ctrl")
_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")


class Comparisons(NamedTuple):
    """A row of `weights` for each label, and R's default adjustment for them."""

    labels: list[str]
    weights: Floats
    adjust: str

    @classmethod
    def read(cls, method: Any, names: Sequence[str], ref: Any, as_ratios: bool) -> Comparisons:
        if not isinstance(method, Mapping):
            method = spelled("method", method, _SPELLINGS)
        if ref is not None and method != "trt.vs.ctrl":
            raise DataError("ref= names the control, so it goes with method='trt.vs.ctrl'.")
        if isinstance(method, Mapping):
            return cls(list(map(str, method)), _custom(method, names), "none")
        if (k := len(names)) < 2:
            raise DataError("There is only one mean in each group, so nothing to compare it with.")
        if "pairwise" in method and k * (k - 1) // 2 > MAX_CONTRASTS:
            raise DataError(f"{k:,} means make more pairs than the limit of {MAX_CONTRASTS:,}.")
        each, adjust = np.eye(k), _ADJUSTMENTS[method]
        if method == "eff":
            return cls([f"{name} effect" for name in names], each - 1 / k, adjust)
        if method == "poly":
            return cls(list(_DEGREES[: k - 1]), _whole_polynomials(k), adjust)
        first, second = _pairs(method, names, ref)
        sign = " / " if as_ratios else " - "
        shown = [f"({name})" if set(name) & set("-+*/") else name for name in names]
        labels = [shown[i] + sign + shown[j] for i, j in zip(first, second, strict=True)]
        return cls(labels, each[first] - each[second], adjust)


def _pairs(method: str, names: Sequence[str], ref: Any) -> tuple[list[int], list[int]]:
    k = len(names)
    if method == "consec":
        return list(range(1, k)), list(range(k - 1))
    if method == "trt.vs.ctrl":
        control = 0 if ref is None else _place("ref", ref, names)
        return [i for i in range(k) if i != control], [control] * (k - 1)
    first, second = np.triu_indices(k, 1) if method == "pairwise" else np.tril_indices(k, -1)
    return first.tolist(), second.tolist()


def _place(what: str, label: Any, names: Sequence[str]) -> int:
    known = Factor(np.zeros(0, dtype=np.intp), names)
    parts = label if isinstance(label, tuple) else (label,)
    return names.index(choose(what, ", ".join(map(known.spelling, parts)), names))


def _custom(given: Mapping[Any, Any], names: Sequence[str]) -> Floats:
    if not given:
        raise DataError("Give at least one contrast, as in {'high v low': [-1, 0, 1]}.")
    weights = np.zeros((len(given), len(names)))
    for row, (label, own) in zip(weights, given.items(), strict=True):
        places: Any = slice(None)
        if hasattr(own, "items"):
            places = [_place(f"A mean in {label!r}", name, names) for name, _ in own.items()]
            own = [value for _, value in own.items()]
        values = as_numbers(f"The weights of {label!r}", own)
        if values.shape != row[places].shape or not (np.isfinite(values).all() and values.any()):
            raise DataError(
                f"{label!r} needs a finite weight for each of {listing(names, 12)}, not all zero."
            )
        row[places] = values
    return weights


def _whole_polynomials(k: int) -> Floats:
    """For equally spaced levels, and scaled to the smallest whole numbers, as in the tables."""
    if k > 20:
        raise DataError(f"Polynomial contrasts take 20 means at most, not {k}.")
    rows = polynomial_contrasts(k).T[: len(_DEGREES)]
    rows = rows / np.abs(rows).min(axis=1, where=np.abs(rows) > 1e-9, initial=1)[:, None]
    multiples = rows[:, None] * np.arange(1, 2000)[:, None]
    is_whole = np.abs(multiples - np.rint(multiples)).max(axis=2) < 1e-6
    return np.asarray(np.rint(multiples[np.arange(len(rows)), is_whole.argmax(axis=1)]))
