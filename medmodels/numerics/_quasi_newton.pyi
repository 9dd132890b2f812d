from collections.abc import Callable

from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats
from medmodels.numerics.solution import Solution

class Climber:
    def __init__(
        self,
        objective: Objective,
        tracked: Floats,
        near: float,
        guess: Callable[[Floats], Floats] | None = None,
        is_rough: bool = False,
    ) -> None: ...
    @property
    def slopes(self) -> Floats: ...
    def approach(self, start: Floats) -> Solution: ...
    def climb(self, start: Floats) -> Solution: ...
