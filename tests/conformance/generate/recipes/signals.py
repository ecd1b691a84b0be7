"""Fourier transforms, and the features of sound."""

from typing import Any

from ..draft import Draft
from ..table import COMPLEX, F32, Table

table = Table("signals")


def lengths(c: Draft) -> list[int]:
    """For one axis: every radix, and large prime factors."""
    rank = {"2D": 2, "3D": 3}.get(c.op[-2:], 1)
    if rank == 1:
        return [c.cycle(8, 7, 12, 1, 22, 2, 45, 13, 32, 28)]
    return [c.between(1, 8 - rank) for _ in range(rank)]


def batch(c: Draft) -> tuple[int, ...]:
    return c.pick((), (2,), (1, 2)) if c.turn != 4 else (0,)


def transform(c: Draft) -> Any:
    return c.run(c.tensor((*batch(c), *lengths(c))))


def real_transform(c: Draft) -> Any:
    """TensorFlow has gradients only for an input of just the size that is read."""
    points = lengths(c)
    read = [*points[:-1], points[-1] // 2 + 1] if c.op.startswith("I") else points
    return c.run(c.tensor((*batch(c), *(n + c.between(0, c.forward) for n in read))), points)


def magnitudes(c: Draft) -> Any:
    points = lengths(c)
    return c.step("ComplexAbs", c.run(c.tensor((2, *points)), points))


def filtered(c: Draft) -> Any:
    points = lengths(c)
    half = (2, *points[:-1], points[-1] // 2 + 1)
    return c.run(c.step("Complex", c.tensor(half), c.tensor(half)), points)


def spectrogram(c: Draft) -> Any:
    audio = c.tensor((c.cycle(30, 17, 3, 24), c.between(1, 2)), -1, 1)
    return c.run(audio, window_size=c.pick(2, 5, 8, 11), stride=c.between(2, 9), **c.flags("magnitude_squared"))


def mfcc(c: Draft) -> Any:
    limits = c.some(upper_frequency_limit=c.pick(2500.0, 4000.0), lower_frequency_limit=c.pick(0.0, 300.0))
    counts = c.pick({}, {"filterbank_channel_count": c.between(5, 12), "dct_coefficient_count": c.between(1, 5)})
    return c.run(c.tensor((c.between(1, 2), 2, c.pick(17, 33)), 0, 9), c.pick(8000, 16000), **limits, **counts)


table.sweep("FFT IFFT", COMPLEX, transform)
table.sweep("FFT2D IFFT2D FFT3D IFFT3D", COMPLEX, transform, n=3)
table.sweep("RFFT RFFT2D RFFT3D", F32, real_transform, grad=False)
table.sweep("IRFFT IRFFT2D IRFFT3D", COMPLEX, real_transform)
table.extra("RFFT RFFT2D", F32, magnitudes, gradient=4, second=1)
table.extra("IRFFT IRFFT2D", F32, filtered, gradient=3, second=1)
table.reject("RFFT", "too short", lambda c: c.run(c.tensor((2, 3)), [4]))
table.reject("IRFFT", "too short", lambda c: c.run(c.tensor((2, 3)), [6]), "complex64")

table.sweep("AudioSpectrogram", F32, spectrogram, n=7)
table.sweep("Mfcc", F32, mfcc, n=7)
