from medmodels.numerics.arrays import Floats, Indices

def screen_columns(
    gram: Floats, centres: Floats, bounds: Indices
) -> tuple[bool, Floats, Floats]: ...
