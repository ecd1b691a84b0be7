"""tf.linalg, tf.math, tf.random and tf.bitwise."""

from typing import Any

from .tracing import SEED, Table, c64, f32, flags, i32, i64, once, tf

X, SQUARE, SIDES = f32(None, 4), f32(2, 4, 4), f32(2, 4, 3)

linalg = Table("tf.linalg", tf.linalg)
linalg.call("adjoint cholesky det diag diag_part eig eigh eigvals eigvalsh expm inv l2_normalize "
            "logdet lu matrix_rank matrix_transpose norm normalize pinv qr slogdet sqrtm svd "
            "tensor_diag trace", SQUARE)
linalg.call("logm", c64(4, 4))
linalg.call("norm", SQUARE, 2, (1, 2))
linalg.call("tensor_diag_part", f32(4, 4))
linalg.call("band_part", SQUARE, 1, 0)
linalg.call("cholesky_solve lstsq matmul solve triangular_solve", SQUARE, SIDES)
linalg.forward("lstsq", SQUARE, SIDES, fast=False)
linalg.call("matmul", f32(4, 4), f32(4, 4), a_is_sparse=True)
linalg.call("banded_triangular_solve tridiagonal_matmul tridiagonal_solve", f32(2, 3, 4), SIDES)
linalg.call("cross", SIDES, SIDES)
linalg.call("eigh_tridiagonal", f32(4), f32(3), eigvals_only=False)
linalg.call("einsum", "bij,bjk->bik", SQUARE, SIDES)
linalg.call("eye", i32())
linalg.call("global_norm", [X, X])
linalg.call("lu_matrix_inverse lu_reconstruct", SQUARE, i32(2, 4))
linalg.call("lu_solve", SQUARE, i32(2, 4), SIDES)
linalg.call("matvec set_diag", SQUARE, f32(2, 4))
linalg.call("tensordot", X, f32(4, 4), 1)


def operate(operator: Any) -> Any:
    sides = tf.ones([operator.domain_dimension, 2], operator.dtype)
    return (operator.matmul(sides), operator.solve(sides), operator.log_abs_determinant(),
            operator.to_dense())


def operators(names: str, arguments: Any, *inputs: Any) -> None:
    linalg.use(" ".join(f"LinearOperator{name}" for name in names.split()),
               lambda kind, *x: operate(kind(*arguments(*x))), *inputs)


full = tf.linalg.LinearOperatorFullMatrix
operators("Circulant Diag Householder", lambda x: [x], f32(4))
operators("Circulant2D Circulant3D FullMatrix LowerTriangular", lambda x: [x], f32(3, 3, 3))
operators("Adjoint Inversion", lambda x: [full(x)], f32(4, 4))
operators("BlockDiag Composition Kronecker", lambda x: [[full(x), full(x)]], f32(4, 4))
operators("BlockLowerTriangular", lambda x: [[[full(x)], [full(x), full(x)]]], f32(4, 4))
operators("LowRankUpdate", lambda x: [full(x), x], f32(4, 4))
operators("Identity", lambda: [4])
operators("ScaledIdentity", lambda x: [4, x], f32())
operators("Permutation", lambda x: [x], i32(4))
operators("Toeplitz", lambda x: [x, x], f32(4))
operators("Tridiag", lambda x: [x], f32(3, 4))
linalg.use("LinearOperatorZeros", lambda kind, x: kind(4).matmul(x), f32(4, 2))
linalg.use("experimental.conjugate_gradient", lambda solve, a, b: solve(
    full(a, is_self_adjoint=True, is_positive_definite=True), b), f32(4, 4), f32(4))
linalg.omit("LinearOperator", "abstract")

math = Table("tf.math", tf.math)
math.call("abs acos acosh argmax argmin asin asinh atan atanh bessel_i0 bessel_i0e bessel_i1 "
          "bessel_i1e ceil cos cosh count_nonzero cumprod cumsum cumulative_logsumexp digamma erf "
          "erfc erfcinv erfinv exp expm1 floor is_finite is_inf is_nan is_non_decreasing "
          "is_strictly_increasing lbeta lgamma log log1p log_sigmoid log_softmax ndtri negative "
          "reciprocal reciprocal_no_nan reduce_euclidean_norm reduce_logsumexp reduce_max "
          "reduce_mean reduce_min reduce_prod reduce_std reduce_sum reduce_variance rint round "
          "rsqrt sigmoid sign sin sinh softmax softplus softsign sqrt square tan tanh top_k "
          "zero_fraction", X)
math.call("abs angle conj imag real sign", c64(4))
math.call("add atan2 divide divide_no_nan equal floordiv floormod greater greater_equal igamma "
          "igammac less less_equal maximum minimum multiply multiply_no_nan nextafter not_equal "
          "polygamma pow squared_difference subtract truediv xdivy xlog1py xlogy zeta", X, X)
math.call("accumulate_n add_n", [f32(4), f32(4)])
math.call("approx_max_k approx_min_k", f32(2, 9), 2)
math.call("betainc", X, X, X)
math.call("bincount invert_permutation", i32(None))
math.call("bincount", i32(2, 3), f32(2, 3), axis=-1)
math.call("confusion_matrix", i32(None), i32(None))
math.call("in_top_k", i32(None), X, 2)
math.call("logical_not reduce_all reduce_any", flags(4))
math.call("logical_and logical_or logical_xor", flags(4), flags(4))
math.call("polyval", [X, X], X)
math.call("scalar_mul", f32(), X)
math.call("segment_max segment_mean segment_min segment_prod segment_sum", X, i32(None))
math.call("unsorted_segment_max unsorted_segment_mean unsorted_segment_min unsorted_segment_prod "
          "unsorted_segment_sqrt_n unsorted_segment_sum", X, i32(None), 3)
math.call("sobol_sample", 2, 8)

special = Table("tf.math.special", tf.math.special)
special.call("bessel_j0 bessel_j1 bessel_k0 bessel_k0e bessel_k1 bessel_k1e bessel_y0 bessel_y1 "
             "dawsn expint fresnel_cos fresnel_sin spence", X)

generator = once(lambda: tf.random.Generator.from_seed(1))
random = Table("tf.random", tf.random)
random.call("normal truncated_normal uniform", [3], f32(), f32())
random.call("uniform", [3], 0, 9, tf.int32)
random.call("stateless_normal stateless_truncated_normal stateless_uniform "
            "stateless_parameterized_truncated_normal", [3], SEED, f32(), f32())
random.call("stateless_uniform", [3], SEED, 0, 9, tf.int32)
random.call("stateless_uniform", [3], SEED, None, None, tf.uint32)
random.call("gamma poisson", [3], f32())
random.call("stateless_gamma stateless_poisson", [3], SEED, f32())
random.call("stateless_binomial", [3], SEED, f32(), f32())
random.call("categorical", X, 2)
random.call("stateless_categorical", X, 2, SEED)
random.call("shuffle", X)
random.call("split", SEED)
random.call("fold_in", SEED, i32())
random.call("all_candidate_sampler", i64(3, 1), 1, 4, True)
random.call("learned_unigram_candidate_sampler log_uniform_candidate_sampler "
            "uniform_candidate_sampler", i64(3, 1), 1, 2, True, 4)
random.call("fixed_unigram_candidate_sampler", i64(3, 1), 1, 2, True, 3, unigrams=[1, 2, 3])
random.call("experimental.index_shuffle", i32(3), SEED, 9)
random.call("experimental.stateless_shuffle", X, SEED)
random.use("Generator", lambda _, x: (
    generator().normal([3]), generator().truncated_normal([3]), generator().uniform([3]),
    generator().uniform([3], 0, 9, tf.int32), generator().uniform_full_int([3]),
    generator().binomial([3], x, x), generator().make_seeds(), generator().skip(1)), f32())
random.omit("Algorithm create_rng_state get_global_generator set_global_generator set_seed",
            "runs in Python")

bitwise = Table("tf.bitwise", tf.bitwise)
bitwise.call("bitwise_and bitwise_or bitwise_xor left_shift right_shift", i32(3), i32(3))
bitwise.call("invert", i32(3))

TABLES = [linalg, math, special, random, bitwise]
