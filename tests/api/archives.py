"""Usage: archives.py LIBRARY. Loads models from zip archives as each tool makes them."""

import io
import random
import struct
import sys
import tempfile
import unittest
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path

from client.library import Library, StatusError

SAVING = Path(__file__).resolve().parents[1] / "saving"
INVALID, NOT_FOUND, DENIED, EXHAUSTED, UNIMPLEMENTED, DATA_LOSS = 3, 5, 7, 8, 12, 15
# Offsets in an entry of an archive's central directory.
FLAGS, METHOD, CRC, PACKED_SIZE, SIZE, ATTRIBUTES = 8, 10, 16, 20, 24, 38

Files = dict[str, bytes]


def files_in(folder: Path) -> Files:
    return {path.relative_to(folder).as_posix(): path.read_bytes()
            for path in sorted(folder.rglob("*")) if path.is_file()}


def under(prefix: str, files: Files) -> Files:
    return {prefix + name: data for name, data in files.items()}


class Pipe(io.BytesIO):
    """With no way back, sizes come after the data, as Finder and jar write them."""

    def seek(self, *ignored: int) -> int:
        raise OSError()


def zipped(files: Files | Iterable[tuple[str, bytes]], method: int = zipfile.ZIP_DEFLATED,
           streamed: bool = False) -> bytes:
    output = Pipe() if streamed else io.BytesIO()
    with zipfile.ZipFile(output, "w", method) as archive, warnings.catch_warnings(action="ignore"):
        for name, data in files.items() if isinstance(files, dict) else files:
            archive.writestr(name, data)
    return output.getvalue()


def with_field(archive: bytes, offset: int, form: str, value: int) -> bytes:
    """Changes the last entry."""
    changed = bytearray(archive)
    struct.pack_into(form, changed, archive.rindex(b"PK\x01\x02") + offset, value)
    return bytes(changed)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def onnx_initializer(size: int) -> bytes:
    """Fields that add a vector of uint8 to the graph of the model that they follow."""
    def field(number: int, value: bytes) -> bytes:
        return varint(number * 8 + 2) + varint(len(value)) + value

    data = random.Random(size).randbytes(size // 2).hex().encode()
    tensor = b"\x08" + varint(size) + b"\x10\x02" + field(8, str(size).encode()) + field(9, data)
    return field(7, field(5, tensor))


VOCABULARY = files_in(SAVING / "tf1_in_module")
EXTERNAL = files_in(SAVING / "onnx/external")
ONNX = (SAVING / "onnx/two_layers.onnx").read_bytes()


class Archives(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def load(self, source: bytes | Path) -> int:
        model: int = (c.checked("Capstan_LoadModel", source, None) if isinstance(source, Path) else
                      c.checked("Capstan_LoadModelFromBytes", source, len(source), None))
        self.addCleanup(c.Capstan_DeleteModel, model)
        return model

    def on_disk(self, archive: bytes) -> Path:
        path = self.folder / "archive.zip"
        path.write_bytes(archive)
        return path

    def saved(self, model: int, is_onnx: bool) -> Files:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        c.checked("Capstan_SaveModel", model, folder / "saved.onnx" if is_onnx else folder)
        return files_in(folder)

    def assert_loads_as(self, original: str, archive: bytes, inner: str = "") -> None:
        """A save after the archive is gone must have the same bytes as one of the original."""
        is_onnx = original.endswith(".onnx")
        path = self.on_disk(archive)
        models = [self.load(path / inner), *([] if inner else [self.load(archive)])]
        path.unlink()
        expected = self.saved(self.load(SAVING / original), is_onnx)
        for model in models:
            self.assertEqual(self.saved(model, is_onnx), expected)

    def assert_fails(self, source: bytes | Path, code: int, *parts: str) -> None:
        with self.assertRaises(StatusError) as caught:
            self.load(source)
        self.assertEqual(caught.exception.code, code, caught.exception.message)
        for part in parts:
            self.assertIn(part, caught.exception.message)

    def test_each_tools_layout_loads(self) -> None:
        for original, files in (("tf1_in_module", VOCABULARY),
                                ("tf1_two_graphs", files_in(SAVING / "tf1_two_graphs")),
                                ("onnx/external/model.onnx", EXTERNAL)):
            finders = {f"__MACOSX/m/._{name}": b"\0" for name in files} | {
                "m/": b"", "m/assets/.DS_Store": b"\0", "m/._model.onnx": b"\0"}
            layouts = {
                "root": zipped(files),
                "stored": zipped(under("./", files), zipfile.ZIP_STORED),
                "explorer": zipped(under("mödel_模型/", files)),
                "powershell": zipped({f"m/{name}".replace("/", "\\"): data
                                      for name, data in files.items()}),
                "finder": zipped(finders | under("m/", files), streamed=True),
                "jar": zipped({"META-INF/MANIFEST.MF": b"\n", "A.class": b"\xca"}
                              | under("com/example/m/", files), streamed=True),
            }
            for layout, archive in layouts.items():
                with self.subTest(original=original, layout=layout):
                    self.assert_loads_as(original, archive)

    def test_an_onnx_model_of_many_blocks_loads(self) -> None:
        large = ONNX + b"".join(map(onnx_initializer, (2_500_000, 30_000, 700_000, 1 << 20)))
        original = self.folder / "large.onnx"
        original.write_bytes(large)
        for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            self.assert_loads_as(str(original), zipped({"m.onnx": large}, method))

    def test_info_zips_archives_load(self) -> None:
        self.assert_loads_as("tf1_in_module", (SAVING / "vocabulary.zip").read_bytes())
        self.assert_loads_as("onnx/external/model.onnx", (SAVING / "onnx/zip64.zip").read_bytes())

    def test_a_path_chooses_among_several_models(self) -> None:
        archive = zipped(under("a/", VOCABULARY) | under("ab/", EXTERNAL)
                         | {"c.zip": zipped(VOCABULARY), "d.bin": ONNX})
        self.assert_fails(archive, INVALID, "2 models", "a/saved_model.pb", "ab/model.onnx")
        for inner in ("a", "a/saved_model.pb", "c.zip"):
            self.assert_loads_as("tf1_in_module", archive, inner)
        for inner in ("ab", "ab/model.onnx"):
            self.assert_loads_as("onnx/external/model.onnx", archive, inner)
        self.assert_loads_as("onnx/two_layers.onnx", archive, "d.bin")
        self.assert_fails(self.on_disk(archive) / "e", NOT_FOUND, "no model at 'e'")

    def test_a_model_among_the_assets_is_one_of_them(self) -> None:
        model = self.load(zipped(VOCABULARY | {"assets.extra/twin.onnx": ONNX}))
        self.assertEqual(self.saved(model, False)["assets.extra/twin.onnx"], ONNX)

    def test_a_missing_file_is_named(self) -> None:
        self.assert_fails(EXTERNAL["model.onnx"], NOT_FOUND, "weights.bin", "zip it with")
        self.assert_fails(VOCABULARY["saved_model.pb"], NOT_FOUND, "variables.index", "zip it with")
        (self.folder / "weights.bin").write_bytes(EXTERNAL["weights.bin"])
        alone = self.on_disk(zipped({"model.onnx": EXTERNAL["model.onnx"]}))
        self.assert_fails(alone, NOT_FOUND, "archive.zip", "weights.bin")
        for archive in (zipped({}), zipped({"notes.txt": b"x"})):
            self.assert_fails(archive, NOT_FOUND, "no model")

    def test_other_formats_are_named(self) -> None:
        self.assert_fails((SAVING / "foreign/model.keras").read_bytes(), INVALID, "model.export")
        self.assert_fails((SAVING / "foreign/model.h5").read_bytes(), INVALID, "HDF5")
        self.assert_fails(zipped({"net/data.pkl": b"\x80"}), INVALID, "PyTorch")
        self.assert_fails(zipped({"m.onnx": b"version https://git-lfs"}), 9, "git lfs pull")
        self.assert_fails(b"", INVALID, "no bytes")

    def test_bad_names_are_refused(self) -> None:
        for name in ("../x", "a/../../x", "a\\..\\x", "/x", "C:\\x"):
            self.assert_fails(zipped({"m.onnx": ONNX, name: b""}), DENIED, "outside")
        for twin in ("m.onnx", "./m.onnx"):
            self.assert_fails(zipped([("m.onnx", ONNX), (twin, ONNX)]), INVALID, "two files")
        self.assert_fails(zipped({"m.onnx": ONNX, "x" * 5000: b""}), INVALID, "5000 bytes")

    def test_what_cannot_be_unpacked_is_refused(self) -> None:
        archive = zipped({"m.onnx": ONNX}, streamed=True)
        for offset, form, value, code, part in (
                (FLAGS, "<H", 9, UNIMPLEMENTED, "encrypted"),
                (METHOD, "<H", 9, UNIMPLEMENTED, "method 9"),
                (ATTRIBUTES, "<I", 0o120777 << 16, INVALID, "symbolic link"),
                (CRC, "<I", 1, DATA_LOSS, "checksum"),
                (SIZE, "<I", len(ONNX) - 1, DATA_LOSS, "checksum"),
                (SIZE, "<I", len(ONNX) + 1, DATA_LOSS, "stated size"),
                (SIZE, "<I", 2**32 - 2, DATA_LOSS, "false"),
                (PACKED_SIZE, "<I", 2**31, DATA_LOSS, "overlaps")):
            self.assert_fails(with_field(archive, offset, form, value), code, "m.onnx", part)
        for length in range(4, len(archive), 7):
            self.assert_fails(archive[:length], DATA_LOSS, "truncated")

    def test_a_bomb_is_refused_before_it_is_unpacked(self) -> None:
        # Its data is no Deflate stream, so unpacking it would give another error.
        archive = with_field(zipped({"m.onnx": bytes(2**20)}, zipfile.ZIP_STORED), METHOD, "<H", 8)
        self.assert_fails(with_field(archive, SIZE, "<I", 2**30), EXHAUSTED, "expands more than")


if __name__ == "__main__":
    c = Library(sys.argv.pop(1))
    unittest.main()
