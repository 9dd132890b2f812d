from enum import IntEnum

class Shape(IntEnum):
    POWER = 0
    SCAD = 1
    MCP = 2

def derivatives(
    shape: Shape, a: float, level: float, curvature: float, size: float
) -> tuple[float, float]: ...
