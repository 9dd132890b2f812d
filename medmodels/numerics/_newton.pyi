from medmodels.numerics.arrays import Floats
from medmodels.numerics.solution import Solution

class Objective:
    value: float
    def __init__(self, p: int, is_hessian: bool) -> None: ...
    @property
    def noise(self) -> float: ...
    @property
    def gradient(self) -> Floats: ...
    @property
    def information(self) -> Floats: ...
    def evaluate(self, coef: Floats) -> int: ...

def maximize(
    objective: Objective,
    start: Floats,
    tolerance: float,
    max_iterations: int,
    drift_tolerance: float = 0,
) -> Solution: ...
