"""Bessel functions, named integrals, and the rarer ops of tf.math."""

from typing import Any

import numpy as np

from ..draft import Draft
from ..table import COMPLEX, FLOAT, INT, SIGNED, Table

table = Table("special")

EVERYWHERE = "BesselI0 BesselI1 BesselJ0 BesselJ1 Dawsn FresnelCos FresnelSin"
ABOVE_ZERO = "BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Expint Spence"
# Either side of each change of method.
LADDER = [1e-9, 0.01, 0.49, 0.51, 1, 1.49, 1.51, 1.99, 2.01, 4, 6.3, 6.35, 7.9, 8.1, 20, 41.9, 42.1, 300.3]


def ladder(c: Draft) -> Any:
    """One by one, since the tolerance follows the largest element."""
    return [c.run(c.of(x)) for x in LADDER]


def nearby(c: Draft) -> Any:
    x = c.tensor(c.shape())
    y = c.of(x + c.tensor(x.shape, -0.5, 0.5))
    return c.run(x, y, tolerance=0.255)


def next_after(c: Draft) -> Any:
    x, y = (c.tensor(shape) for shape in c.broadcastable())
    result = c.run(x, y)
    return c.step("Bitcast", result, type="int32" if c.dtype == "float32" else "int64") if c.forward else result


def histogram(c: Draft) -> Any:
    limits = c.of(c.pick((-1, 1), (0, 2), (-7, 13)))
    return c.run(c.tensor(c.shape()), limits, c.pick(1, 4, 10), dtype=c.index_type)


def sobol(c: Draft) -> Any:
    return c.run(c.cycle(1, 3, 40, 7), c.dim(), c.pick(0, 5, 1000, 2**29), dtype=c.dtype)


def last_sobol_dimensions(c: Draft) -> Any:
    return c.step("Slice", c.run(3667, 2, 987654321, dtype=c.dtype), [0, 3660], [2, 7])


table.sweep(EVERYWHERE, FLOAT, lambda c: c.run(c.nonzero(c.dims(c.between(0, 2)), 0.1, 4)), n=3)
table.sweep(ABOVE_ZERO, FLOAT, lambda c: c.run(c.tensor(c.dims(c.between(0, 2)), 0.2, 9)), n=3)
table.point(f"{EVERYWHERE} {ABOVE_ZERO}", ("float64",), "every method", ladder)
table.point(f"{EVERYWHERE} {ABOVE_ZERO}", FLOAT, "edges", lambda c: c.run(c.of([0, -1, np.nan])))
table.sweep("NextAfter", FLOAT, next_after, n=6, exact=True)
table.sweep("Inv", (*FLOAT, *COMPLEX), lambda c: c.run(c.nonzero(c.shape())), n=3)
table.sweep("InvGrad", FLOAT, lambda c: c.run(c.tensor((3,)), c.tensor((3,))), n=2)
table.sweep("ApproximateEqual", FLOAT, nearby, n=5, grad=False)
table.point("ApproximateEqual", FLOAT, "at the tolerance", lambda c: c.run(1.0, 1.5, tolerance=0.5))
table.sweep("PopulationCount", (*INT, "uint8", "int8", "int16"), lambda c: c.run(c.tensor(c.shape(), -9, 9)))
table.sweep("HistogramFixedWidth", SIGNED, histogram, n=12, exact=True)
table.point("HistogramFixedWidth", FLOAT, "edges", lambda c: c.run(c.of(np.arange(11) / 10), c.of([0, 1]), 10))
table.reject("HistogramFixedWidth", "NaN", lambda c: c.run(c.of([np.nan]), c.of([0, 1]), 2))
table.reject("HistogramFixedWidth", "empty range", lambda c: c.run(c.tensor((2,)), c.of([1, 1]), 2))
table.sweep("SobolSample", FLOAT, sobol, n=7)
table.point("SobolSample", ("float64",), "last dimensions", last_sobol_dimensions)
table.sweep("RandomGammaGrad", FLOAT, lambda c: c.run(*(c.tensor(s, 0.2, 6) for s in c.broadcastable())), n=4)
