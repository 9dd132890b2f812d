"""A case-cohort design: who was sampled, and for how many members of the cohort each stands.

The design is read from all rows of the data. The rows that `subset` or missing values then leave
out were still drawn, so they change no sampling fraction and count as scores of zero.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc

from medmodels.errors import DataError, ModelWarning, listing, positive
from medmodels.formula import Factor, Frame, Grammar, as_factor, as_labels, model_frame, numeric
from medmodels.formula.call import Memory
from medmodels.formula.mask import RowMask
from medmodels.formula.scope import Scope
from medmodels.formula.table import Table, name_rows
from medmodels.formula.terms import read_formula
from medmodels.formula.values import label_of
from medmodels.numerics._products import cross_product
from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.survival.follow_up import as_surv

_GRAMMAR = Grammar(
    "cch", frozenset(["offset", "strata"]), roles=("subcoh", "id", "stratum"), baseline=True
)
_IMPLAUSIBLE = 1e-6  # a tail probability, small enough that sound studies never meet it


@dataclass(frozen=True)
class Draw:
    """A random sample of `drawn` out of `sizes` subjects in each stratum.

    Each row of the frame has one of the `strata`, and is one of the `members` or a certain case.
    """

    members: Mask
    strata: Indices
    drawn: Floats
    sizes: Floats

    def weights(self, others: float) -> Floats:
        """For each row, the inverse of its sampling fraction if it was drawn, or else `others`."""
        inverses = self.sizes / np.maximum(self.drawn, 1)
        return np.where(self.members, inverses[self.strata], others)

    def variance(self, scores: Floats, rows: Indices, counts: Floats | None, ddof: int) -> Floats:
        """The variance, over draws without replacement, of the sum of the members' `scores`.

        Those are weighted, and belong to the frame's `rows`, which occur `counts` times. The other
        rows' scores are overwritten.
        """
        members, strata, n = self.members[rows], self.strata[rows], np.maximum(self.drawn, 1)
        factors = (1 - n / np.maximum(self.sizes, 1)) * n / np.maximum(n - ddof, 1)
        scores *= members[:, None]
        totals = group_sums(scores, strata, len(n))
        by_row = factors[strata] if counts is None else factors[strata] / counts
        of_means: Floats = (totals.T * (factors / n)) @ totals
        return cross_product(scores, by_row) - of_means


@dataclass(frozen=True)
class Sample:
    """The `subcohort` as drawn from the cohort, and its `non_cases` as drawn from the cohort's.

    The strata have `labels`, unless there is only the one, and numbers of `cases`.
    """

    subcohort: Draw
    non_cases: Draw
    labels: list[str] | None
    cases: Floats

    def warnings(self) -> list[ModelWarning]:
        """A random subcohort holds about its share of the cases, which checks the cohort's size."""
        subcohort, total = self.subcohort, int(self.cases.sum())
        found = int((subcohort.drawn - self.non_cases.drawn).sum())
        share = float(np.average(subcohort.drawn / subcohort.sizes, weights=self.cases))
        if min(bdtr(found, total, share), bdtrc(found - 1, total, share)) > _IMPLAUSIBLE:
            return []
        return [
            ModelWarning(
                f"The subcohort holds {found} of the {total} cases, where a random "
                f"{subcohort.drawn.sum():.0f} of {subcohort.sizes.sum():.0f} would hold about "
                f"{share * total:.0f}. Check that subcoh marks all who were drawn, cases or not, "
                "and that cohort_size is that of the cohort behind all rows of the data."
            )
        ]


def read_sample(formula: str, data: Any, options: Mapping[str, Any]) -> tuple[Frame, Sample]:
    """The frame of the cases and subcohort members, and the design that chose them."""
    mask = RowMask(Scope(Table(data), options["env"], Memory()))
    node = read_formula(formula).response
    status = as_surv(node and mask.read(node), node.label if node else "empty").status
    flags = numeric(mask.read_option(options["subcoh"], "subcoh"), "subcoh", "subcoh=")
    listed = ~(np.isnan(flags) & np.isnan(status))  # an empty row is nobody
    died, drawn = status == 1, flags == 1
    _refuse(mask, listed & ~drawn & (flags != 0), "subcoh must be true or false, or 1 or 0")
    counts = _read_counts(mask, options["freq_weights"], listed)
    strata, labels = _read_strata(mask, options["stratum"], listed)
    if options["id"] is not None:
        _check_ids(as_labels(mask.read_option(options["id"], "id"), "id="))

    def tally(rows: Mask) -> Floats:
        return np.bincount(strata, counts * rows).astype(np.float64)

    sampled = died | drawn
    if not drawn.any():
        raise DataError("subcoh marks no row as a member of the subcohort.")
    frame = _sample_frame(formula, data, options, mask, sampled)
    if options["cohort_size"] is None and not counts[~sampled].any():
        raise DataError(
            "The data hold only cases and members of the subcohort, so cohort_size is needed: the "
            "number in the whole cohort or, with stratum=, in each stratum."
        )
    sizes = _read_sizes(options["cohort_size"], labels, tally(listed))
    used = slice(None) if frame.rows.positions is None else frame.rows.positions
    cases, spared = tally(died), drawn & ~died
    subcohort = Draw(drawn[used], strata[used], tally(drawn), sizes)
    non_cases = Draw(spared[used], subcohort.strata, tally(spared), sizes - cases)
    # One member cannot show how much the others, for whom it stands, vary.
    if (few := (non_cases.drawn < np.minimum(non_cases.sizes, 2)) | (subcohort.drawn == 0)).any():
        raise DataError(
            f"There are too few subcohort members{_within(labels, few)}: it takes two without an "
            "event to stand for the rest of the cohort." + " Merge sparse strata." * bool(labels)
        )
    if non_cases.sizes.any() and not non_cases.members.any():
        raise DataError(f"Only cases are left to fit ({frame.rows}).")
    return frame, Sample(subcohort, non_cases, labels, cases)


def _sample_frame(
    formula: str, data: Any, options: Mapping[str, Any], mask: RowMask, sampled: Mask
) -> Frame:
    """Rows that were not sampled are neither outside the subset nor missing."""
    if options["subset"] is not None:
        mask.select(options["subset"])
    chosen = sampled if mask.selected is None else sampled & mask.selected
    changes = {"subset": None if chosen.all() else chosen}
    frame = model_frame(_GRAMMAR, formula, data, {**options, **changes})
    rows = replace(frame.rows, n_outside_subset=int(np.count_nonzero(sampled & ~chosen)))
    return replace(frame, rows=rows, options={**options, "env": frame.options["env"]})


def _refuse(mask: RowMask, rows: Mask, rule: str) -> None:
    if rows.any():
        raise DataError(f"{rule}, but is not in {name_rows(mask.table.index, rows)}.")


def _read_counts(mask: RowMask, option: Any, listed: Mask) -> Floats:
    if option is None:
        return listed.astype(np.float64)
    counts = numeric(mask.read_option(option, "freq_weights"), "freq_weights", "freq_weights=")
    is_count = np.isfinite(counts) & (counts == np.abs(np.rint(counts)))
    _refuse(mask, listed & ~is_count, "freq_weights must be a whole number, 0 or more")
    return np.where(listed, counts, 0)


def _read_strata(mask: RowMask, option: Any, listed: Mask) -> tuple[Indices, list[str] | None]:
    if option is None:
        return np.zeros(len(listed), dtype=np.intp), None
    factor = as_factor(mask.read_option(option, "stratum"), "stratum=")
    _refuse(mask, listed & (factor.codes < 0), "stratum must be known for everyone")
    factor = replace(factor, codes=np.where(listed, factor.codes, -1)).without_empty()
    return np.maximum(factor.codes, 0), factor.labels


def _check_ids(ids: Factor) -> None:
    if repeated := np.flatnonzero(np.bincount(ids.codes + 1)[1:] > 1).tolist():
        raise DataError(
            f"id repeats ({listing([label_of(ids.levels[code]) for code in repeated])}). Give "
            "each subject one row, even a case who is also in the subcohort."
        )


def _read_sizes(given: Any, labels: list[str] | None, n_rows: Floats) -> Floats:
    """The cohort's size in each stratum, of which the data hold `n_rows`."""
    if given is None:
        return n_rows
    if labels is None:
        given = [given]
    elif isinstance(given, Mapping | pd.Series):
        named = {label_of(label): size for label, size in given.items()}
        if lacking := [label for label in labels if label not in named]:
            raise DataError(
                f"cohort_size lacks stratum {listing(lacking)}. It has {listing(list(named))}."
            )
        given = [named.pop(label) for label in labels]
        if unsampled := [label for label, size in named.items() if size != 0]:
            raise DataError(
                f"There are no subcohort members in stratum {listing(unsampled)} of cohort_size."
            )
    elif np.shape(given) != (len(labels),):
        raise DataError(
            f"cohort_size needs a size for each stratum ({listing(labels)}): a dict or Series by "
            "label, or a list in that order."
        )
    sizes = np.array([positive("cohort_size", size) for size in given])
    if (small := sizes < n_rows).any():
        raise DataError(
            f"cohort_size is {sizes[small][0]:.15g}, but the data hold {n_rows[small][0]:.0f} "
            f"subjects{_within(labels, np.arange(len(small)) == small.argmax())}. It counts the "
            "whole cohort behind all rows of the data, before any subset."
        )
    return sizes


def _within(labels: list[str] | None, which: Mask) -> str:
    return f" in stratum {listing([labels[h] for h in np.flatnonzero(which)])}" if labels else ""
