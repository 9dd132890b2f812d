"""Arrays in, arrays out: families, solvers and linear algebra that every model shares."""
