from medmodels.numerics.arrays import Indices, Mask

def number_events(
    stops: Indices, starts: Indices, died: Mask, n_keys: int
) -> tuple[Indices, Indices, Indices]: ...
