from medmodels.numerics.arrays import Floats, Indices

class Descent:
    def __init__(
        self, start: Floats, bounds: Indices, weights: Floats, curvatures: Floats, ridge: float
    ) -> None: ...
