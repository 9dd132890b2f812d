from collections.abc import Sequence

from medmodels.numerics.arrays import Floats, Indices

class BlockedSystem:
    def __init__(
        self, codes: Indices, z: Floats, sizes: Sequence[int], levels: Sequence[int], n_sparse: int
    ) -> None: ...
    def inverse_at(
        self, roots: Floats, weights: Floats | None, emphasis: Floats
    ) -> tuple[list[Floats], Floats]: ...
