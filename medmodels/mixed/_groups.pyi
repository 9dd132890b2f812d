from typing import NamedTuple

from medmodels.numerics._curve import Curve
from medmodels.numerics.arrays import Floats, Indices

class Sums(NamedTuple):
    values: Floats
    by_precision: Floats
    by_root: Floats
    means: Floats
    squares: Floats
    by_parameter: Floats
    responses: Floats

class Groups:
    def __init__(
        self, curve: Curve, z: Floats, owners: Indices, weights: Floats, bounds: Indices
    ) -> None: ...
    def solve(
        self,
        fixed: Floats,
        root: Floats,
        low: Floats,
        high: Floats,
        precision: float,
        modes: Floats,
    ) -> float: ...
    def integrate(
        self, nodes: Floats, log_weights: Floats, spans: Indices, axes: Floats
    ) -> Sums: ...
