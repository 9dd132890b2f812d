from typing import Any

from medmodels.numerics.arrays import Floats

BINARY: dict[str, int]
UNARY: dict[str, int]

class Curve:
    values: Floats
    slopes: Floats
    def __init__(self, tape: Any, inputs: Floats) -> None: ...
    def evaluate(self, parameters: Floats) -> Floats: ...
