from collections.abc import Callable

from medmodels.numerics.arrays import Floats

class Accelerator:
    def __init__(self, size: int) -> None: ...
    def forget(self) -> None: ...
    def run(
        self,
        update: Callable[[Floats], tuple[float, Floats]],
        point: Floats,
        tolerance: float,
        limit: int = 1000,
    ) -> tuple[Floats, bool]: ...
