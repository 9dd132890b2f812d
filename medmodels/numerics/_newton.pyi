from medmodels.numerics.arrays import Floats
from medmodels.numerics.solution import Solution

class Objective:
    @property
    def value(self) -> float: ...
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
