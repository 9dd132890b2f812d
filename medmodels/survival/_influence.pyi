from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival.influence import Flows

def walk(flows: Flows, start: Floats, added: Floats | None = None) -> Floats: ...

class Spread:
    def __init__(
        self, flows: Flows, shock_bounds: Indices, loads: Floats, pulls: Floats, moments: Floats
    ) -> None: ...
    def with_noise(self, sds: Floats) -> Floats: ...
    def with_units(
        self,
        states: Floats,
        counts: Floats,
        bounds: Indices,
        units: Indices,
        slots: Indices,
        amounts: Floats,
    ) -> Floats: ...
