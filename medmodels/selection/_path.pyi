from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats
from medmodels.selection._descent import Descent
from medmodels.selection._penalties import Shape

class Path:
    def __init__(
        self,
        objective: Objective,
        descent: Descent,
        total: float,
        unit: float,
        n_rows: float,
        is_quadratic: bool,
    ) -> None: ...
    def follow(
        self, lambdas: Floats, shape: Shape, a: float, slack: float, df: str | None
    ) -> tuple[Floats, Floats, Floats]: ...
