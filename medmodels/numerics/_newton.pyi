from medmodels.numerics.arrays import Floats
from medmodels.numerics.solution import Solution

class Objective:
    value: float
    noise: float
    skips_information: bool
    def __init__(self, p: int, is_hessian: bool) -> None: ...
    @property
    def gradient(self) -> Floats: ...
    @property
    def information(self) -> Floats: ...
    @property
    def is_hessian(self) -> bool: ...
    def evaluate(self, coef: Floats) -> int: ...

def maximize(
    objective: Objective,
    start: Floats,
    tolerance: float,
    max_iterations: int,
    drift_tolerance: float = 0,
) -> Solution: ...
