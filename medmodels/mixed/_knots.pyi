from typing import Any

from medmodels.numerics._nuts import Density
from medmodels.numerics.arrays import Floats

LINKS: dict[str | None, int]
MAX_EFFECTS: int

class Knots(Density):
    likelihood: float
    logs: Floats
    shares: Floats
    means: Floats
    squares: Floats
    def __init__(self, study: Any, grid: Any) -> None: ...
