"""Writes image and sound files of random content, in the variants that TensorFlow cannot write."""

import math
import struct
import zlib
from collections.abc import Sequence

import numpy as np

from .draft import Array

Rng = np.random.Generator

PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
PNG_KINDS = [(0, 1), (0, 2), (0, 4), (3, 1), (3, 2), (3, 4), (3, 8)] + [(t, b) for t in (0, 2, 4, 6) for b in (8, 16)]
# Each pass's first row and column, and its steps down and across.
ADAM7 = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))


def _packed(bits: str, filler: str = "0") -> bytes:
    return bytes(int(bits[i : i + 8].ljust(8, filler), 2) for i in range(0, len(bits), 8))


def png_chunk(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(
    rng: Rng, size: tuple[int, int], kind: tuple[int, int], interlaced: bool, clear: bool, extra: bytes = b""
) -> bytes:
    """`kind` is a colour type and a depth. With `clear`, some colours are transparent."""
    color, depth = kind
    samples = rng.integers(0, 2**depth, (*size, PNG_CHANNELS[color]))
    rows = [
        b"\0" + _packed("".join(f"{sample:0{depth}b}" for sample in row.flat))
        for top, left, down, across in (ADAM7 if interlaced else ((0, 0, 1, 1),))
        for row in samples[top::down, left::across]
        if row.size
    ]
    chunks = [png_chunk(b"IHDR", struct.pack(">IIBBBBB", size[1], size[0], depth, color, 0, 0, interlaced)), extra]
    if color == 3:
        chunks.append(png_chunk(b"PLTE", rng.bytes(3 * 2**depth)))
    if clear and color in (0, 2, 3):
        key = rng.bytes(2 ** (depth - 1)) if color == 3 else samples[0, 0].astype(">u2").tobytes()
        chunks.append(png_chunk(b"tRNS", key))
    data = zlib.compress(b"".join(rows))
    chunks += [png_chunk(b"IDAT", data[:5]), png_chunk(b"IDAT", data[5:]), png_chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def _jpeg_segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _jpeg_block(rng: Rng) -> str:
    """A few coefficients, each as a 4-bit code for its length and then its bits. Length 0 ends them."""
    lengths = [int(length) for length in rng.integers(1, 5, rng.integers(1, 7))]
    return "".join(f"{n:04b}{rng.integers(0, 2**n):0{n}b}" for n in lengths) + "0000"


def jpeg(rng: Rng, size: tuple[int, int], sampling: Sequence[tuple[int, int]], adobe: int | None = None) -> bytes:
    """A baseline file with a component for each pair of sampling factors. `adobe` is a colour transform."""
    components = [(i + 1, 16 * across + down) for i, (across, down) in enumerate(sampling)]
    frame = struct.pack(">BHHB", 8, *size, len(sampling)) + b"".join(bytes([*pair, 0]) for pair in components)
    codes = bytes([0, 0, 0, 8, *[0] * 12, *range(8)])
    scan = bytes([len(sampling), *(n for number, _ in components for n in (number, 0)), 0, 63, 0])
    units = math.ceil(size[1] / 8 / sampling[0][0]) * math.ceil(size[0] / 8 / sampling[0][1])
    bits = "".join(_jpeg_block(rng) for _ in range(units * sum(map(math.prod, sampling))))
    return b"".join(
        [
            b"\xff\xd8",
            b"" if adobe is None else _jpeg_segment(0xEE, b"Adobe" + struct.pack(">HHHB", 100, 0, 0, adobe)),
            _jpeg_segment(0xDB, bytes([0, *[12] * 64])),
            _jpeg_segment(0xC0, frame),
            _jpeg_segment(0xC4, b"\x00" + codes + b"\x10" + codes),
            _jpeg_segment(0xDA, scan),
            _packed(bits, "1").replace(b"\xff", b"\xff\0"),
            b"\xff\xd9",
        ]
    )


def _gif_pixels(indices: Array) -> bytes:
    """With 7 bits an index, a code is a byte so long as the table is cleared often enough."""
    runs = [b"\x80" + bytes(indices.flat[i : i + 100].tolist()) for i in range(0, indices.size, 100)]
    return b"\x07" + b"".join(bytes([len(run)]) + run for run in [*runs, b"\x81"]) + b"\0"


def gif(rng: Rng, size: tuple[int, int], frames: int) -> bytes:
    """Frames differ in place, palette, disposal, transparency and interlacing. Some overhang the canvas."""
    parts = [b"GIF89a" + struct.pack("<HHBBB", size[1], size[0], 0x82, 1, 0) + rng.bytes(24)]
    parts.append(b"\x21\xff\x0bNETSCAPE2.0\x03\x01\0\0\0")
    for frame in range(frames):
        is_whole = frame == 0 and rng.random() < 0.7
        height, width = size if is_whole else (rng.integers(1, n + 1) for n in size)
        top, left = (0, 0) if is_whole else (rng.integers(0, size[0] - height + 1), rng.integers(0, size[1]))
        disposal, is_clear, has_palette, interlaced = rng.integers(0, (4, 2, 2, 2))
        if rng.random() < 0.8:
            parts.append(b"\x21\xf9\x04" + struct.pack("<BHBB", 4 * disposal + is_clear, 5, rng.integers(0, 8), 0))
        parts.append(b"," + struct.pack("<HHHHB", left, top, width, height, 0x82 * has_palette + 0x40 * interlaced))
        parts.append(rng.bytes(24 * int(has_palette)) + _gif_pixels(rng.integers(0, 8, (height, width))))
    return b"".join(parts) + b";"


def bmp(rng: Rng, size: tuple[int, int], bits: int, top_down: bool) -> bytes:
    palette = rng.bytes(1024 if bits == 8 else 0)
    pixels = rng.bytes(size[0] * 4 * math.ceil(size[1] * bits / 32))
    start = 54 + len(palette)
    height = -size[0] if top_down else size[0]
    header = struct.pack("<2sIIIIiiHH24x", b"BM", start + len(pixels), 0, start, 40, size[1], height, 1, bits)
    return header + palette + pixels


def wav(rng: Rng, samples: int, channels: int, decorated: bool) -> bytes:
    """With `decorated`, it has a longer header and other chunks."""

    def chunk(name: bytes, body: bytes) -> bytes:
        return name + struct.pack("<I", len(body)) + body

    header = struct.pack("<HHIIHH", 1, channels, 8000, 16000 * channels, 2 * channels, 16)
    data = chunk(b"data", rng.bytes(2 * samples * channels))
    if not decorated:
        return chunk(b"RIFF", b"WAVE" + chunk(b"fmt ", header) + data)
    before = chunk(b"JUNK", bytes(6)) + chunk(b"fmt ", header + bytes(2)) + chunk(b"LIST", b"INFO")
    return chunk(b"RIFF", b"WAVE" + before + data + chunk(b"id3 ", bytes(10)))
