"""Random draws where their result is certain, signals, strings and image files."""

import io

import numpy as np
from onnx import TensorProto
from PIL import Image

from ..case import Stored, floats, integers, node

f32 = np.float32


def texts(values):
    return np.array(values, object)


def draws():
    x = floats(2, 3, 4)
    yield node("dropout 7", "Dropout", [x], 7, {"ratio": 0.3})
    yield node("dropout 10 with a mask", "Dropout", [x], 10, outputs=2)
    yield node("dropout not training", "Dropout", [x, Stored(0.9, f32), Stored(False)], 13,
               outputs=2)
    yield node("dropout told not to train", "Dropout", [x, Stored(0.9, f32), np.bool_(False)], 22,
               outputs=2)
    yield node("dropout of none", "Dropout", [x, Stored(0, f32), Stored(True)], 13, {"seed": 3},
               outputs=2)
    for name, ratio in ("stored", Stored(1, f32)), ("given", f32(-0.5)):
        yield node(f"dropout with a bad {name} ratio", "Dropout", [x, ratio, Stored(True)], 13,
                   error="ratio must be in [0, 1)")
    yield node("uniform at a point", "RandomUniformLike", [integers(2, 3, 4)], 22,
               {"low": 2.0, "high": 2.0, "dtype": TensorProto.DOUBLE},
               expected=[np.full((2, 3, 4), 2.0)])
    yield node("normal at a point", "RandomNormal", [], 22,
               {"mean": 3.0, "scale": 0.0, "shape": [2, 3]}, expected=[np.full((2, 3), 3, f32)])
    yield node("uniform of a negative shape", "RandomUniform", [], 22, {"shape": [-1]},
               error="negative length")
    yield node("certain Bernoulli", "Bernoulli", [np.float64([[0, 1, 1]])], 15,
               {"dtype": TensorProto.INT8}, expected=[np.int8([[0, 1, 1]])])
    yield node("certain multinomial", "Multinomial", [f32([[0, 90, 0], [0, 0, 90]])], 7,
               {"sample_size": 2}, expected=[np.int32([[1, 1], [2, 2]])])


def transforms():
    real, both = floats(2, 6, 5, 1), floats(2, 6, 5, 2)
    yield node("DFT 17", "DFT", [real], 17)
    yield node("DFT onesided and padded", "DFT", [real, np.int64(8)], 20, {"onesided": 1})
    yield node("DFT inverse and cut", "DFT", [both, Stored(4), Stored(1)], 20, {"inverse": 1})
    yield node("DFT of float64", "DFT", [both.astype(np.float64)], 17, {"axis": -2})
    for name, length in ("even", None), ("odd", Stored(9)):
        yield node(f"DFT to an {name} real signal", "DFT", [both, length], 20,
                   {"inverse": 1, "onesided": 1}, use_reference=True)
    yield node("DFT of the parts", "DFT", [both], 17, {"axis": -1}, error="imaginary parts")
    yield node("DFT of three parts", "DFT", [floats(2, 4, 3)], 20, error="last axis of 1 or 2")
    yield node("DFT of no length", "DFT", [real, Stored(0)], 20, error="must be positive")
    signal = floats(2, 21, 1)
    yield node("STFT with a window", "STFT", [signal, Stored(3), floats(8)], 17)
    yield node("STFT of a matrix", "STFT", [signal[..., 0], Stored(4), None, Stored(6)], 17)
    yield node("STFT of complex numbers", "STFT", [floats(1, 12, 2), Stored(2), None, Stored(5)],
               17, {"onesided": 0}, use_reference=True)
    yield node("STFT with no step", "STFT", [signal, Stored(0), floats(8)], 17,
               error="frame_step must be positive")
    yield node("STFT with a long frame", "STFT", [signal, Stored(1), floats(22)], 17,
               error="does not fit")
    for window in "Hann", "Hamming", "Blackman":
        yield node(f"{window} periodic", f"{window}Window", [np.int32(10)], 17)
        yield node(f"{window} symmetric", f"{window}Window", [Stored(7)], 17,
                   {"periodic": 0, "output_datatype": TensorProto.DOUBLE}, tolerance=1e-6)

    def mel(name, bands, length, upper, **traits):
        inputs = [np.int64(bands), np.int64(length), Stored(16000), *map(Stored, f32([60, upper]))]
        return node(f"mel {name}", "MelWeightMatrix", inputs, 17, **traits)

    yield mel("with narrow bands", 8, 16, 8000)
    yield mel("with wide bands", 5, 128, 7600)
    yield mel("beyond the spectrum", 5, 128, 9000, error="half of sample_rate")


def strings():
    words = texts([["a b  c", "", "née"], ["  x y ", "a,b,,c,", " "]])
    yield node("concat", "StringConcat", [words, texts(["1", "", "é"])], 20)
    yield node("match", "RegexFullMatch", [words], 20, {"pattern": r"a.*c|n\pLe"})
    yield node("match a bad pattern", "RegexFullMatch", [words], 20, {"pattern": "("}, error="(")
    for name, attrs in (("at whitespace", {}), ("once", {"maxsplit": 1}),
                        ("at commas", {"delimiter": ","}),
                        ("twice at commas", {"delimiter": ",", "maxsplit": 2})):
        yield node(f"split {name}", "StringSplit", [words], 20, attrs, outputs=2)
    yield node("split nothing", "StringSplit", [texts([])], 20, outputs=2)
    days = texts(["Monday", "monday", "Zoé", "Zoé"])
    for name, x, sensitive in ("a row", days[None], 1), ("any case", days, 0), ("all", days[:2], 0):
        yield node(f"normalize {name}", "StringNormalizer", [x], 10,
                   {"stopwords": ["monday"], "is_case_sensitive": sensitive,
                    "case_change_action": "UPPER", "locale": "C.UTF-8"})


def images():
    picture = Image.fromarray(integers(5, 6, 3, low=0, high=256, dtype=np.uint8))
    for kind, pixels in ("JPEG", "RGB"), ("PNG", "BGR"), ("PNG", "Grayscale"), ("BMP", "RGB"):
        file = io.BytesIO()
        picture.save(file, kind)
        stream = np.frombuffer(file.getvalue(), np.uint8)
        yield node(f"{kind} as {pixels}", "ImageDecoder", [stream], 20, {"pixel_format": pixels},
                   use_reference=True,
                   untraceable="the decoder goes by the first bytes" if kind == "BMP" else "")
    yield node("no image", "ImageDecoder", [np.uint8([1, 2, 3])], 20, error="JPEG")


def cases():
    for group in draws, transforms, strings, images:
        yield from group()
