"""Decompositions, least squares, functions of matrices, and banded systems."""

from typing import Any

import numpy as np

from ..draft import Array, Draft
from ..profile import Shape
from ..table import COMPLEX, FLOAT, SIGNED, Table
from .linalg import SINGULAR, dominant, invertible, square_shape

table = Table("factorisations")
INEXACT = (*FLOAT, *COMPLEX)


def any_shape(c: Draft) -> Shape:
    if c.forward and c.turn == 7:
        return c.pick((2, 0), (0, 3), (0, 2, 2))
    return (*c.dims(c.between(0, 1), limit=2), c.dim() + c.pick(0, 1), c.dim() + c.pick(0, 1))


def with_vectors(c: Draft, flag: str, matrices: Array, **attrs: Any) -> Any:
    """Without them, TensorFlow leaves their outputs uninitialised."""
    return c.run(matrices, **attrs) if c.turn % 3 else c.run(matrices, **attrs, **{flag: False})[0]


def svd(c: Draft) -> Any:
    shape = any_shape(c)
    full = c.flag() and (c.forward or abs(shape[-2] - shape[-1]) < 2)
    if c.dtype in FLOAT:
        return with_vectors(c, "compute_uv", c.tensor(shape), full_matrices=full)
    # The phases depend on rounding.
    return [c.step("ComplexAbs", output) for output in c.run(c.tensor(shape))]


def qr(c: Draft) -> Any:
    shape = any_shape(c)
    return c.run(c.tensor(shape), full_matrices=c.flag() and (c.forward or shape[-2] <= shape[-1]))


def eig(c: Draft) -> Any:
    """In float32, a vector's sign or phase depends on rounding."""
    values, vectors = c.run(c.tensor(square_shape(c)), Tout="complex64")
    return c.step("Real", values), c.step("Imag", values), c.step("ComplexAbs", vectors)


def least_squares(c: Draft) -> Any:
    shape = (*c.dims(c.between(0, 1), limit=2), c.dim(), c.dim())
    l2 = c.const(c.of(c.pick(0, 0.5), "float64"), "l2")
    return c.run(c.tensor(shape), c.tensor((*shape[:-1], c.dim())), l2, fast=c.flag() or not c.forward)


def deficient(c: Draft) -> Any:
    matrix = c.of(c.cycle([[1, 2], [2, 4], [4, 8]], [[1, 0, 2], [2, 0, 4]], [[0, 0], [0, 0]]))
    return c.run(matrix, c.tensor((len(matrix), 2)), c.const(c.of(0, "float64")), fast=False)


def off_the_cut(c: Draft) -> Any:
    """No eigenvalue is near the negative real axis."""
    shape = square_shape(c)
    return c.run(c.of(c.tensor(shape, -1, 1) + 4 * np.eye(shape[-1])))


def tridiagonal_solve(c: Draft) -> Any:
    batch, size = c.dims(c.between(0, 2), limit=3), c.cycle(4, 1, 2, 7)
    pivoting = c.flag(0.7)
    diagonals = c.of(c.tensor((*batch, 3, size)) + np.array([[0], [0 if pivoting else 5], [0]]))
    attrs = {"partial_pivoting": pivoting, "perturb_singular": pivoting and c.flag()}
    return c.run(diagonals, c.tensor((*batch, size, c.dim())), **attrs)


def tridiagonal_product(c: Draft) -> Any:
    batch, size = c.dims(c.between(0, 2), limit=3), c.cycle(4, 1, 2, 7)
    return c.run(*(c.tensor((*batch, 1, size)) for _ in range(3)), c.tensor((*batch, size, c.dim())))


def banded_solve(c: Draft) -> Any:
    batch, size = c.dims(c.between(0, 2), limit=3), c.cycle(4, 2, 6)
    bands = c.nonzero((*c.shrunk(batch), c.between(1 if c.forward else 2, size), size), 1, 2)
    return c.run(bands, c.tensor((*c.shrunk(batch), size, c.dim())), lower=c.flag(), **c.flags("adjoint"))


def cross(c: Draft) -> Any:
    shape = (*c.dims(c.between(0, 2), limit=6), 3)
    return c.run(c.tensor(shape), c.tensor(shape))


table.sweep("Qr", INEXACT, qr, n=14)
table.sweep("Svd", INEXACT, svd, n=17)
table.extra("Svd", ("float64",), lambda c: c.run(c.tensor(c.cycle((17, 16), (3, 18), (16, 17), (4, 21)))), forward=4)
table.extra("Svd", COMPLEX, lambda c: c.run(c.tensor(c.cycle((3, 17), (2, 16)))), forward=2)
table.sweep("SelfAdjointEigV2", INEXACT, lambda c: with_vectors(c, "compute_v", c.tensor(square_shape(c))), n=14)
table.sweep("Eig", ("float32", *COMPLEX), eig, n=11)
table.sweep("Lu", INEXACT, lambda c: c.run(invertible(c, square_shape(c)), output_idx_type=c.index_type), n=9)
table.reject("Lu", "singular", lambda c: c.run(c.of(SINGULAR)))
table.sweep("MatrixSolveLs", INEXACT, least_squares, n=14)
table.point("MatrixSolveLs", INEXACT, "rank deficient", deficient)
table.reject("MatrixSolveLs", "singular", lambda c: c.run(c.of(SINGULAR).T * 0, c.tensor((2, 1)), c.of(0, "float64")))
table.sweep("MatrixSquareRoot", INEXACT, off_the_cut, n=6)
table.sweep("MatrixLogarithm", COMPLEX, off_the_cut, n=4)
table.extra("MatrixLogarithm", COMPLEX, lambda c: c.run(dominant(c, (3, 3))), forward=3)
table.sweep("TridiagonalSolve", INEXACT, tridiagonal_solve, n=14)
table.sweep("TridiagonalMatMul", INEXACT, tridiagonal_product, n=8)
table.sweep("BandedTriangularSolve", INEXACT, banded_solve, n=14)
table.reject("BandedTriangularSolve", "singular", lambda c: c.run(c.of([[1, 0]]), c.tensor((2, 1))))
table.sweep("Cross", (*SIGNED, "uint8"), cross, n=6)
