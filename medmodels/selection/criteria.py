"""The criteria by which a search compares models. Smaller is better."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from medmodels.errors import ConvergenceWarning, DataError, ModelWarning, choose, listing
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.replicates import Failure, replicate, replicate_all, run_here
from medmodels.results import Facts
from medmodels.results.likelihood import information_criteria
from medmodels.selection.folds import Folds
from medmodels.selection.space import Space

NAMES = {
    "aic": "AIC",
    "bic": "BIC",
    "ric": "RIC",
    "cp": "Cp",
    "qic": "QIC",
    "qicu": "QICu",
    "gcp": "GCp",
    "press": "PRESS",
    "caic": "cAIC",
    "cv": "CV",
    "score": "Score",
}
BY_SIZE = ("aic", "bic", "ric", "cp")  # those that the deviance and the size decide


def read_criterion(given: Any, names: dict[str, str], valid: tuple[str, ...]) -> str:
    if given is None:
        return valid[0]
    name = choose("criterion", given.lower() if isinstance(given, str) else given, names)
    if name not in valid:
        raise DataError(f"criterion={name!r} does not apply to this fit. Use {listing(valid, 20)}.")
    return name


def has_variance(space: Space) -> bool:
    """Whether the full fit leaves more than rounding."""
    candidates = space.candidates
    if not (loss := candidates.least_squares):
        return True
    return bool(
        candidates.scale > 1e-24 * loss.deviances(0 * loss.centre[None])[0] / candidates.n_rows
    )


def check_has_variance(space: Space) -> None:
    if not has_variance(space):
        raise DataError("The full fit is exact, which leaves no variance to judge terms by.")


class Judge:
    """It remembers what it has fitted, and which fits failed."""

    def __init__(self, space: Space, criterion: Any, folds: Any = None, seed: Any = None) -> None:
        self.space, self.candidates = space, space.candidates
        self.name = read_criterion(criterion, NAMES, self.candidates.criteria)
        self.label = NAMES[self.name]
        if folds is not None and self.name != "cv":
            raise DataError("folds= is for criterion='cv'.")
        self.folds = Folds(space, folds, seed) if self.name == "cv" else None
        self.known: dict[bytes, float] = {}
        self.failures: dict[str, str] = {}
        check_has_variance(space)

    def __call__(self, models: Mask) -> Floats:
        """A value for each row of `models`; NaN for one that cannot be fitted."""
        new = {key: model for model in models if (key := model.tobytes()) not in self.known}
        values, fresh = np.zeros(len(new)), list(new.values())
        if folds := self.folds:  # one fold's rows at a time
            parts = replicate_all(partial(self._held_out, folds, fresh), range(len(folds)), "Folds")
        else:
            parts = [replicate(self._measure, fresh, "Subsets")]
        for part in parts:
            for j, own in enumerate(part):
                if isinstance(own, Failure):
                    self.failures[self.space.text(fresh[j])] = own.cause
                values[j] += np.nan if isinstance(own, Failure) else own
        self.known.update(zip(new, values.tolist(), strict=True))
        return np.array([self.known[model.tobytes()] for model in models])

    def by_size(self, misfit: Any, llf: Any, size: Any) -> Any:
        """From the scaled deviance, the log-likelihood and the number of coefficients."""
        if self.name == "cp":
            return misfit + 2 * size - self.candidates.n_rows
        if self.name == "ric":
            always = self.space.columns(self.space.kept)
            return misfit + 2 * np.log((~always).sum()) * (size - always.sum())
        others, n = self._likelihood_sizes
        return information_criteria(llf, size + others, n)[self.name]

    @property
    def facts(self) -> Facts:
        detail = ""
        if self.folds:
            detail = f", the held-out deviance of {self.folds}"
        elif self.name in ("cp", "qic", "qicu", "gcp") and self.candidates.scale != 1:
            detail = f", on the full fit's scale of {self.candidates.scale:.5g}"
        return {"Criterion": self.label + detail}

    @property
    def warnings(self) -> list[ModelWarning]:
        if not self.failures:
            return []
        model, cause = next(iter(self.failures.items()))
        return [
            ConvergenceWarning(
                f"{len(self.failures)} of the models were passed over, such as {model}. {cause}"
            )
        ]

    def _measure(self, model: Mask) -> float:
        candidates, free = self.candidates, self.space.span(model)
        with candidates.lock:
            if self.name in BY_SIZE:
                return float(self.by_size(*candidates.likelihood(free), free.shape[1]))
            return candidates.measure(self.name, free)

    def _held_out(self, folds: Folds, models: list[Mask], fold: int) -> list[float | Failure]:
        rest, held = folds.split(fold)

        def deviance(model: Mask) -> float:
            return float(held(self.candidates.solve(self.space.span(model), rest).coef[None])[0])

        with self.candidates.lock:
            return run_here(deviance, models)

    @cached_property
    def _likelihood_sizes(self) -> tuple[float, int]:
        """The parameters that are not coefficients, and the sample size."""
        part = self.space.fit._comparable()
        return part.n_params - len(self.space.owners), part.size
