"""Pointwise confidence limits for a curve, on each of R's scales."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from medmodels.errors import DataError, choose, positive
from medmodels.numerics.arrays import Floats
from medmodels.results import Reference

_SCALES = ("log", "log-log", "plain", "logit", "arcsin")


class Interval(NamedTuple):
    """`top` is the highest that the curve can be."""

    scale: str
    level: float
    top: float = 1

    @classmethod
    def read(cls, conf_type: str, conf_int: float, top: float = 1) -> Interval:
        if not 0.5 <= positive("conf_int", conf_int) < 1:
            raise DataError(f"conf_int is a level, from 0.5 to under 1 (as 0.95), not {conf_int}.")
        scales = (*(_SCALES if top == 1 else ("log", "plain")), "none")
        return cls(choose("conf_type", conf_type, scales), float(conf_int), top)

    def limit(self, values: Floats, errors: Floats, way: int) -> Floats:
        """The lower limit if `way` is -1, and the upper one if it is 1."""
        margins = errors * (way * Reference().critical(1 - self.level))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            match self.scale:
                case "log":
                    found = values * np.exp(margins / values)
                case "log-log":
                    found = values ** np.exp(margins / (values * np.log(values)))
                case "logit":
                    found = expit(logit(values) + margins / (values * (1 - values)))
                case "arcsin":
                    angles = np.arcsin(np.sqrt(values))
                    found = np.sin((angles + margins / np.sin(2 * angles)).clip(0, np.pi / 2)) ** 2
                case "plain":
                    found = np.maximum(values + margins, 0)
                case _:
                    return np.full(values.shape, np.nan)
        np.copyto(found, values, where=errors == 0)
        return np.asarray(np.minimum(found, self.top, out=found))
