"""Usage: generate.py files|records

Writes the files here. `files` needs NumPy and Pillow, and `records` needs TensorFlow.

images/       one picture, saved in many ways
pixels.npz    what Pillow shows of each, upright and on white; and some of them resized
dtypes.npz    the numbers below 24 as [2, 3, 4], in each dtype and order; and strings
refused.npz   arrays that no tensor can hold
pairs.npz     compressed rows x and y
examples.*    four Examples, plain and compressed
"""

import importlib
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
np: Any = importlib.import_module("numpy")


def write_images() -> None:
    image, ops = (importlib.import_module(f"PIL.{name}") for name in ("Image", "ImageOps"))
    folder = HERE / "images"
    folder.mkdir(exist_ok=True)
    y, x = np.mgrid[:8, :12]
    colors = image.fromarray(np.stack([x * 20, y * 30, 250 - x * y * 3], -1).astype(np.uint8))
    clear = colors.copy()
    clear.putalpha(image.fromarray((x * 23).astype(np.uint8)))
    palette = colors.quantize(32)
    ways: dict[str, tuple[Any, dict[str, Any]]] = {
        "plain.png": (colors, {}), "plain.bmp": (colors, {}), "plain.jpg": (colors, {}),
        "progressive.jpg": (colors, {"progressive": True}),
        "grey.jpg": (colors.convert("L"), {}), "cmyk.jpg": (colors.convert("CMYK"), {}),
        "grey.png": (colors.convert("L"), {}), "bits.png": (colors.convert("1"), {}),
        "deep.png": (image.fromarray((x * 5000 + y * 7).astype(np.uint16)), {}),
        "alpha.png": (clear, {}), "grey_alpha.png": (clear.convert("LA"), {}),
        "palette.png": (palette, {"transparency": 3}), "palette.bmp": (palette, {}),
        "palette.gif": (palette, {"transparency": 3}), "padded.bmp": (colors.convert("RGBA"), {}),
    }
    for tag in range(2, 9):
        exif = image.Exif()
        exif[0x112] = tag
        exif.endian = "<>"[tag % 2]
        ways[f"turned{tag}.jpg"] = (colors, {"exif": exif.tobytes()})
    ways["turned.png"] = (colors, {"exif": exif.tobytes()})
    pixels = {}
    for name, (picture, options) in ways.items():
        picture.save(folder / name, **options)
        shown = ops.exif_transpose(image.open(folder / name))
        if name == "deep.png":
            shown = image.fromarray(np.round(np.array(shown) / 257).astype(np.uint8))
        white = image.new("RGBA", shown.size, "white")
        pixels[name] = np.array(image.alpha_composite(white, shown.convert("RGBA")).convert("RGB"))
    turned = image.fromarray(pixels["turned6.jpg"])
    pixels["stretched"] = np.array(turned.resize((3, 5), image.BILINEAR))
    pixels["cropped"] = np.array(ops.fit(turned, (4, 4), image.BILINEAR))
    pixels["luma"] = np.array(colors.convert("L"))[..., None]
    np.savez_compressed(HERE / "pixels.npz", **pixels)


def write_arrays() -> None:
    numbers = np.arange(24).reshape(2, 3, 4)
    arrays = {"bool": numbers % 2 == 1, "scalar": np.float32(7), "empty": np.zeros((0, 3)),
              "bytes": np.array([b"a", b"", b"b\0c"]),
              "text": np.array(["é", "", "\U0001f600x"], ">U2")}
    for code in "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split():
        arrays[f"numbers_{code}"] = numbers.astype(f"<{code}")
        arrays[f"numbers_{code}_swapped"] = np.asfortranarray(numbers.astype(f">{code}"))
    np.savez(HERE / "dtypes.npz", **arrays)
    np.savez(HERE / "refused.npz", objects=np.array([[1], [2, 3]], object),
             fields=np.zeros(2, "i4,f4"), dates=np.zeros(2, "datetime64[s]"))
    np.savez_compressed(HERE / "pairs.npz", x=np.arange(20, dtype="f4").reshape(10, 2),
                        y=np.arange(10))


def write_records() -> None:
    tf = importlib.import_module("tensorflow")
    for name, compression in (("tfrecord", ""), ("gz", "GZIP"), ("zlib", "ZLIB")):
        with tf.io.TFRecordWriter(str(HERE / f"examples.{name}"), compression) as writer:
            for i in range(4):
                example = tf.train.Example()
                features = example.features.feature
                features["label"].int64_list.value.append(i)
                features["point"].float_list.value.extend([i, i / 2])
                features["tokens"].int64_list.value.extend(range(1, i + 1))
                features["image"].bytes_list.value.append((HERE / "images/plain.png").read_bytes())
                if i % 2:
                    features["note"].bytes_list.value.append(b"odd")
                writer.write(example.SerializeToString(deterministic=True))


if sys.argv[1] == "files":
    write_images()
    write_arrays()
else:
    write_records()
