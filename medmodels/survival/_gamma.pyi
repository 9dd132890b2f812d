from medmodels.numerics.arrays import Floats, Indices

def integrate_gamma(
    variance: float, events: Floats, exposures: Floats, beyond: Indices
) -> tuple[float, float, Floats]: ...
