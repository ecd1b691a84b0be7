"""Usage: make_data.py DIRECTORY

Makes the samples' data from Debian's packages: DIRECTORY/images, with a folder of PNG files for
each of five classes of dataset-fashion-mnist, and DIRECTORY/texts.csv, with sayings from fortunes.
"""

import csv
import gzip
import struct
import sys
import zlib
from pathlib import Path

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
CLOTHES = {1: "trousers", 3: "dresses", 4: "coats", 7: "sneakers", 8: "bags"}
IMAGES_OF_EACH = 50
SIDE = 28
FORTUNES = Path("/usr/share/games/fortunes")
SUBJECTS = ["food", "law", "linux", "startrek"]


def grey_png(pixels: bytes) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + pixels[start:start + SIDE] for start in range(0, len(pixels), SIDE))
    return (b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIB4x", SIDE, SIDE, 8))
            + chunk(b"IDAT" + zlib.compress(rows)) + chunk(b"IEND"))


def write_images(folder: Path) -> None:
    pixels = gzip.decompress((FASHION_MNIST / "t10k-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((FASHION_MNIST / "t10k-labels-idx1-ubyte.gz").read_bytes())[8:]
    for label, name in CLOTHES.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for i in [i for i, other in enumerate(labels) if other == label][:IMAGES_OF_EACH]:
            image = pixels[i * SIDE * SIDE:(i + 1) * SIDE * SIDE]
            (folder / name / f"{i}.png").write_bytes(grey_png(image))


def write_texts(path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["label", "text"])
        for subject in SUBJECTS:
            sayings = (FORTUNES / subject).read_text(encoding="utf-8").split("\n%\n")
            rows.writerows([subject, text] for text in sayings if text.strip())


if len(sys.argv) != 2:
    sys.exit(__doc__)
write_images(Path(sys.argv[1], "images"))
write_texts(Path(sys.argv[1], "texts.csv"))
