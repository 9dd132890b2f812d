from enum import IntEnum

from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, Indices

class Shape(IntEnum):
    POWER = 0
    SCAD = 1
    MCP = 2

class Path:
    def __init__(
        self,
        objective: Objective,
        start: Floats,
        bounds: Indices,
        weights: Floats,
        curvatures: Floats,
        total: float,
        unit: float,
        ridge: float,
        is_quadratic: bool,
    ) -> None: ...
    def follow(
        self, lambdas: Floats, shape: Shape, a: float, with_df: bool
    ) -> tuple[Floats, Floats]: ...

def slopes(shape: Shape, a: float, levels: Floats, curvatures: Floats, sizes: Floats) -> Floats: ...
