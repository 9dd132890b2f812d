"""Drawing an outcome-dependent sample from a cohort."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, listing, whole
from medmodels.formula import Factor, Grammar, model_frame, numeric
from medmodels.formula.table import Table
from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Indices, Mask, random_stream
from medmodels.sampling.law import interval_labels, read_categories, read_cutpoints
from medmodels.sampling.strata import read_levels

_GRAMMAR = Grammar("ods_sample", frozenset(), lists=("auxiliary",))


@checked_options
def ods_sample(
    cohort: Any,
    outcome: str,
    *,
    n_srs: int,
    n_supplement: Sequence[int],
    cutpoints: Any = None,
    auxiliary: Any = None,
    phase2: str | list[str] | None = None,
    seed: Any = None,
) -> pd.DataFrame:
    """Draw a simple random sample from a cohort, then supplements from intervals of the outcome.

    Parameters
    ----------
    cohort : DataFrame, dict of arrays, or Polars or Arrow table
        It is never changed. A row that lacks the outcome or an auxiliary is never drawn.
    outcome : str
        A column name or an expression.
    n_srs : int
        The size of the random sample.
    n_supplement : sequence of int
        How many more to draw from each interval or, without `cutpoints`, each value of the
        outcome, from the lowest. ``math.inf`` takes all that are left.
    cutpoints : array_like, optional
        The upper ends of all intervals but the last.
    auxiliary : str or list of str, optional
        Discrete variables. Each of their levels then has its own samples, of these sizes.
    phase2 : str or list of str, optional
        Columns to blank in the rows that are not drawn, as when rehearsing on complete data.
    seed : int or numpy.random.Generator, optional
        For the draw.

    Returns
    -------
    DataFrame
        The whole cohort in pandas, with two more columns. ``sampled`` marks the rows drawn. ``srs``
        is true for the random sample, false for the supplements and missing elsewhere, so the frame
        suits both `ods` and `twophase`.

    Examples
    --------
    >>> import medmodels as mm
    >>> wilms = mm.datasets.load("nwtco")
    >>> study = mm.ods_sample(wilms, "rel", n_srs=400, n_supplement=[0, 200], seed=1)
    >>> study["srs"].value_counts(dropna=False).tolist()
    [3428, 400, 200]
    """
    options = {"subset": None, "offset": None, "missing": "drop", "env": None}
    if not isinstance(outcome, str):
        raise DataError("outcome must be the name of a column, or an expression.")
    text = f"`{outcome}`" if outcome in Table(cohort) else outcome
    frame = model_frame(_GRAMMAR, f"{text} ~ 1", cohort, options | {"auxiliary": auxiliary})
    study = pd.DataFrame(
        cohort if isinstance(cohort, pd.DataFrame | Mapping) else cohort.to_pandas()
    )
    hidden = [phase2] if isinstance(phase2, str) else list(phase2 or ())
    if unknown := [name for name in hidden if name not in study]:
        raise DataError(f"The cohort has no column {listing(unknown)}, which phase2 names.")
    if taken := [name for name in ("sampled", "srs") if name in study]:
        raise DataError(f"The cohort already has a column {listing(taken)}. Rename or drop it.")

    assert frame.response is not None
    if cutpoints is None:
        values = read_categories(frame)
    else:
        y = numeric(frame.response, outcome, "cutpoints=")
        cuts = read_cutpoints(cutpoints, y, outcome)
        values = Factor(cuts.searchsorted(y), interval_labels(cuts))
    size, sizes = read_sizes(n_srs, n_supplement, values.labels)
    levels, width = read_levels(frame), len(sizes)
    rng, where = (
        random_stream(seed),
        [f" where {label}" * bool(label) for label in levels.labels],
    )
    is_random = _draw(levels.codes, np.full(len(where), size), where, rng)
    strata = np.where(is_random, -1, levels.codes * width + values.codes)
    names = [f" left with {outcome} at {label}{at}" for at in where for label in values.labels]
    is_drawn = is_random | _draw(strata, np.tile(sizes, len(where)), names, rng)

    marks = np.zeros((2, len(study)), dtype=bool)
    marks[:, slice(None) if frame.rows.positions is None else frame.rows.positions] = (
        is_random,
        is_drawn,
    )
    blanked = {name: study[name].where(marks[1]) for name in hidden}
    return study.assign(
        **blanked, sampled=marks[1], srs=pd.arrays.BooleanArray(marks[0], ~marks[1])
    )


def read_sizes(n_srs: Any, n_supplement: Any, labels: Sequence[str]) -> tuple[int, Floats]:
    """The sizes of the random sample, and of the supplement for each of `labels`."""
    sizes = np.asarray(n_supplement)
    if sizes.shape != (len(labels),) or sizes.dtype.kind not in "iuf":
        raise DataError(
            f"n_supplement must be {len(labels)} numbers, one for each of {listing(labels, 12)}."
        )
    if not ((sizes >= 0) & (sizes == np.floor(sizes))).all():
        raise DataError(f"n_supplement must be whole numbers, 0 or more, not {n_supplement!r}.")
    return whole("n_srs", n_srs, 0), sizes.astype(np.float64)


def _draw(groups: Indices, sizes: Floats, names: list[str], rng: np.random.Generator) -> Mask:
    """So many rows from each group, without replacement. A row in no group has the code -1."""
    shuffled = rng.permutation(len(groups))
    order, bounds = group_order(groups[shuffled], len(sizes))
    available = np.diff(bounds)
    for short in np.flatnonzero(np.isfinite(sizes) & (sizes > available)):
        raise DataError(
            f"{sizes[short]:.0f} cannot be drawn from the {available[short]} "
            f"subjects{names[short]}."
        )
    places = np.arange(len(order)) - np.repeat(bounds[:-1], available)
    drawn = np.zeros(len(groups), dtype=bool)
    drawn[shuffled[order[places < np.repeat(sizes, available)]]] = True
    return drawn
