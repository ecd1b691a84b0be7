"""Random ops whose every number follows from their seeds, and so must be TensorFlow's."""

from typing import Any

import numpy as np

from ..draft import Array, Draft, Ref
from ..table import FLOAT, INT, Table

table = Table("sampling")

BITS = (*INT, "uint32", "uint64")
WITH_HALF = (*FLOAT, "float16")


def seed(c: Draft) -> Array:
    return c.indices((2,), 2**31, -(2**31))


def key_counter_alg(c: Draft) -> list[Ref]:
    return list(c.step("StatelessRandomGetKeyCounterAlg", seed(c)))


def stream(c: Draft) -> list[Any]:
    return key_counter_alg(c) if c.op.endswith(("IntV2", "V3")) else [seed(c)]


def seed_attrs(c: Draft) -> dict[str, int]:
    """New ones each time, since TensorFlow continues the stream of a pair that it has met."""
    return {"seed": c.between(1, 2**30), "seed2": c.between(0, 2**30)}


def alphas(c: Draft) -> Array:
    return c.of([0.3, 1, c.tensor((), 1.1, 30)])


def rates(c: Draft) -> Array:
    return c.of([0, c.tensor((), 0.1, 0.9), 9, 10, 700])


def trials(c: Draft) -> tuple[Array, Array]:
    return c.of([[0], [7], [50], [900]]), c.of([0, 0.2, c.tensor((), 0.01, 0.99), 0.9, 1])


def bounds(c: Draft) -> list[Array]:
    """A pair for each proposal, and for each side of the mean."""
    low, high = [-3, -0.2, 2, -np.inf, -4], [3, 0.4, np.inf, -2, -3.5]
    return [c.tensor((5,), -0.1, 0.1), c.tensor((), 0.9, 1.1), c.of(low), c.of(high)]


def truncated_normal(c: Draft) -> Any:
    mean, deviation, low, high = bounds(c)
    if not c.forward:
        low, high = c.tensor((5,), -2, 0.5), c.tensor((1,), 1, 2)
    return c.run(c.index([c.dim(), 5]), seed(c), mean, deviation, low, high)


def rows_of_truncated_normals(c: Draft) -> Any:
    parameters = bounds(c) if c.flag() else [c.of(x) for x in (0, 1, -1, 2)]
    return c.run([5, 3], *parameters, **seed_attrs(c))


def on_generator(c: Draft) -> Any:
    """Twice, and then the state."""
    state = c.variable(c.of([c.pick(-300, 5), c.between(0, 9), c.between(0, 2**40)], "int64"))
    algorithm, shape = c.of(1, "int64"), c.index([c.dim(), 3])
    arguments: dict[str, list[Any]] = {
        "RngReadAndSkip": [1, c.of(c.between(0, 9), "uint64")],
        "RngSkip": [algorithm, c.of(c.between(0, 9), "int64")],
        "StatefulUniformInt": [algorithm, shape, c.of(c.between(0, 3)), c.of(90)],
        "StatefulRandomBinomial": [algorithm, [2, 3], c.of([3, 30, 300], "float64"), c.of(0.4, "float64")],
    }
    # Until the variable has memory of its own, TensorFlow's binomial loses its update of it.
    c.step("RngSkip", state, algorithm, c.of(0, "int64"))
    attrs = {} if c.op.startswith("Rng") else {"dtype": c.dtype}
    return [c.run(state, *arguments.get(c.op, [algorithm, shape]), **attrs) for _ in range(2)], c.read(state)


def index_shuffle(c: Draft) -> Any:
    last = c.cycle(9, 70000, 2**31 - 1, 5000, 2**20 + 5) * (2**20 if c.dtype.endswith("64") and c.flag() else 1)
    index = c.of(c.rng.integers(0, last, c.pick((), (4,))))
    seeds = c.indices(c.pick((3,), (4, 3)), 2**31, -(2**31))
    return c.run(index, seeds, c.of(np.full(c.pick((), (4,)), last)), **c.some(rounds=c.pick(4, 6, 20)))


def candidates(c: Draft) -> Any:
    count, size = c.dim() + 1, c.cycle(8, 13, 100)
    attrs: dict[str, Any] = {"num_true": c.dim(), "num_sampled": count, "unique": c.flag(), **seed_attrs(c)}
    if c.op != "AllCandidateSampler":
        attrs["range_max"] = size
    if c.op == "FixedUnigramCandidateSampler":
        shards, reserved = c.pick(1, 2), c.pick(0, 2)
        weights = [float(c.between(1, 30)) for _ in range(size * shards - reserved)]
        attrs |= {"unigrams": weights, "distortion": c.pick(1.0, 0.75), "num_shards": shards}
        attrs |= {"shard": c.between(0, shards - 1), "num_reserved_ids": reserved}
    classes = c.of(c.rng.integers(0, count, (2, attrs["num_true"])), "int64")
    return c.run(classes, **attrs)


def sampler_with(classes: list[list[int]], count: int) -> Any:
    return lambda c: c.run(c.of(classes, "int64"), num_true=1, num_sampled=count, unique=True, range_max=3)


table.sweep("StatelessRandomGetKeyCounterAlg", INT, key_counter_alg, n=2)
table.sweep(
    "StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2",
    BITS,
    lambda c: c.run(c.index(c.shape(max_rank=2)), *stream(c), dtype=c.dtype),
    n=7,
)
table.sweep(
    "StatelessRandomGammaV2 StatelessRandomGammaV3",
    WITH_HALF,
    lambda c: c.run(c.index([c.dim() + 3, 3]), *stream(c), alphas(c)),
    n=5,
    exact=True,
)
table.sweep(
    "StatelessRandomPoisson",
    (*WITH_HALF, *INT),
    lambda c: c.run(c.index([12, 5]), seed(c), rates(c), dtype=c.pick("int64", "float32", c.dtype)),
    grad=False,
    exact=True,
)
table.point("StatelessRandomBinomial", WITH_HALF * 2, "", lambda c: c.run([6, 4, 5], seed(c), *trials(c)))
table.reject("StatelessRandomBinomial", "another shape", lambda c: c.run([4, 6], seed(c), *trials(c)))
table.sweep("StatelessParameterizedTruncatedNormal", WITH_HALF, truncated_normal, n=8, exact=True)
table.point("ParameterizedTruncatedNormal", ("float64",) * 4, "", rows_of_truncated_normals)
table.point("RandomGamma", ("float64", "float16"), "", lambda c: c.run([4], alphas(c), **seed_attrs(c)))
table.point("RandomPoissonV2", ("float64", *INT), "", lambda c: c.run([4], rates(c), **seed_attrs(c)))
table.point("StatefulUniform StatefulStandardNormalV2 StatefulTruncatedNormal", WITH_HALF, "", on_generator)
table.point("StatefulUniformInt StatefulRandomBinomial RngReadAndSkip RngSkip", INT, "", on_generator)
table.point("StatefulUniformFullInt", BITS, "", on_generator)
table.reject("RngReadAndSkip", "short state", lambda c: c.run(c.variable(c.of([1, 2])), 1, c.of(1, "uint64")), "int64")
table.sweep("RandomIndexShuffle", BITS, index_shuffle, n=15)
for kind in ("All", "Uniform", "LogUniform", "LearnedUnigram", "ThreadUnsafeUnigram", "FixedUnigram"):
    table.point(f"{kind}CandidateSampler", ("int64",) * 6, "", candidates)
table.reject("UniformCandidateSampler", "too few classes", sampler_with([[0]], 4))
table.reject("LogUniformCandidateSampler", "class out of range", sampler_with([[3]], 2))
