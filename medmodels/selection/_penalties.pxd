# The penalties, as functions of a group's size t. `a` is the power, or SCAD's and MCP's shape.
# Their knots are in units of the group's curvature h, which is 1 in least squares.

from libc.math cimport exp, log, pow


cpdef enum Shape:
    POWER  # t^a / a
    SCAD
    MCP


cdef struct Cost:  # a penalty, with its first two derivatives in the size
    double value, slope, bend


cdef inline Cost cost_at(Shape shape, double a, double level, double h, double t) noexcept nogil:
    cdef double slope
    if not level:
        return Cost(0, 0, 0)
    if shape == POWER:
        slope = level if a == 1 else level * pow(t, a - 1)
        return Cost(slope * t / a, slope, (a - 1) * slope / t) if t else Cost(0, slope, 0)
    if h * t >= a * level:
        return Cost(level * level * (a + (shape == SCAD)) / (2 * h), 0, 0)
    if shape == MCP:
        return Cost(level * t - h * t * t / (2 * a), level - h * t / a, -h / a)
    if h * t <= level:
        return Cost(level * t, level, 0)
    slope = (a * level - h * t) / (a - 1)
    return Cost((level * level * (a + 1) - slope * slope * (a - 1)) / (2 * h), slope, -h / (a - 1))


cdef inline double shrink_smoothly(double size, double weight, double q) noexcept nogil:
    """Solve t + weight t^(q - 1) = size. In log t the left side is convex, so Newton's descends."""
    cdef double v, first, second, step = 1
    if q == 2 or not size or not weight:
        return size / (1 + weight)
    v = min(log(size), log(size / weight) / (q - 1))
    while step > 1e-9 and v > -700:
        first, second = exp(v), weight * exp((q - 1) * v)
        step = (first + second - size) / (first + (q - 1) * second)
        v -= step
    return exp(v) if v > -700 else 0
