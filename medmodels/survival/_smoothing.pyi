from medmodels.numerics.arrays import Floats

def kernel_sums(
    times: Floats,
    jumps: Floats,
    variances: Floats,
    points: Floats,
    widths: Floats,
    low: float,
    high: float,
) -> Floats: ...
