from numpy.random import Generator

from medmodels.numerics.arrays import Floats, Indices

def simulate_epidemic(
    susceptible: int,
    infective: int,
    infection: Floats,
    onset: Floats,
    death_susceptible: float,
    death_infective: Floats,
    recruitment: float,
    n_paths: int,
    rng: Generator,
) -> Indices: ...
def simulate_cells(
    mutation: Floats, birth: Floats, death: Floats, stops: Indices, n_people: int, rng: Generator
) -> Indices: ...
