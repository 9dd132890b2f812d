"""The penalties, for Python."""


def derivatives(Shape shape, double a, double level, double curvature, double size):
    cdef Cost cost = cost_at(shape, a, level, curvature, size)
    return cost.slope, cost.bend
