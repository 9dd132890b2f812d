from typing import Any

from medmodels.numerics.arrays import Floats, Indices

BINARY: dict[str, int]
UNARY: dict[str, int]

class Curve:
    values: Floats
    slopes: Floats
    def __init__(self, tape: Any, inputs: Floats) -> None: ...
    def evaluate(self, parameters: Floats) -> Floats: ...

class Modes:
    def __init__(
        self, curve: Curve, z: Floats, owners: Indices, weights: Floats, bounds: Indices
    ) -> None: ...
    def solve(self, fixed: Floats, root: Floats, y: Floats, modes: Floats) -> float: ...
