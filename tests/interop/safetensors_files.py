"""Usage: safetensors_files.py LIBRARY

Exchanges safetensors files with the real package and transformers, and holds adapters to PyTorch.
"""

import json
import sys
import tempfile
from ctypes import c_int64
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from capstan_library import DTYPE_NAMES, DTYPES, Capstan, Handle, array
from safetensors import safe_open
from safetensors.torch import load_file, save_file

TYPES = ("bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64 "
         "complex64").split()
NOTES = {"format": "pt", "naïve \"note\"": "a\nb"}

Tensors = dict[str, torch.Tensor]


def bytes_in(value: torch.Tensor) -> bytes:
    return bytes(value.reshape(-1).view(torch.uint8).numpy())


def assert_same(got: Tensors, wanted: Tensors) -> None:
    assert got.keys() == wanted.keys(), got.keys() ^ wanted.keys()
    for name, value in wanted.items():
        assert (got[name].dtype, got[name].shape) == (value.dtype, value.shape), name
        assert bytes_in(got[name]) == bytes_in(value), name


class Files(Capstan):
    def texts(self, texts: Any) -> Any:
        return self.tensor(np.array(list(texts), object))

    def from_torch(self, value: torch.Tensor) -> Any:
        data = bytes_in(value)
        return self.checked("Capstan_NewTensor", self.frame(),
                            DTYPES[str(value.dtype).removeprefix("torch.")].code,
                            array(c_int64, value.shape), value.ndim, data, len(data))

    def to_torch(self, tensor: Handle) -> torch.Tensor:
        dims = array(c_int64, [0] * 8)
        code = self.TFE_TensorHandleDataType(tensor)
        value = torch.empty(dims[:self.Capstan_TensorShape(tensor, dims, len(dims))],
                            dtype=getattr(torch, DTYPE_NAMES[code]))
        self.checked("Capstan_ReadTensor", tensor, code, value.data_ptr(), value.nbytes)
        return value

    def load(self, path: Path) -> tuple[Tensors, dict[str, str]]:
        names, notes, *values = self.items(self.checked("Capstan_ReadSafetensors", path, None))
        texts = [text.decode() for text in self.numpy(notes)]
        return ({name.decode(): self.to_torch(value)
                 for name, value in zip(self.numpy(names), values)},
                dict(zip(texts[::2], texts[1::2])))

    def save(self, path: Path, tensors: Tensors, max_shard_bytes: int = 0) -> None:
        self.checked("Capstan_WriteSafetensors", path, self.texts(tensors),
                     [self.from_torch(value) for value in tensors.values()], len(tensors),
                     self.texts(text for note in NOTES.items() for text in note), max_shard_bytes)


def check_every_type(c: Files, folder: Path) -> None:
    tensors = {f"{name}/é.{len(shape)}": (torch.rand(shape) * 100).to(getattr(torch, name))
               for name in TYPES for shape in [(), (3,), (0, 2), (2, 1, 3)]}
    save_file(tensors, folder / "theirs.safetensors", NOTES)
    got, notes = c.load(folder / "theirs.safetensors")
    assert_same(got, tensors)
    assert notes == NOTES
    c.save(folder / "ours.safetensors", tensors)
    assert_same(load_file(folder / "ours.safetensors"), tensors)
    with safe_open(folder / "ours.safetensors", "pt") as file:
        assert file.metadata() == NOTES


def check_shards(c: Files, folder: Path) -> None:
    model = transformers.BertModel(transformers.BertConfig(
        vocab_size=50, hidden_size=8, num_hidden_layers=2, num_attention_heads=2,
        intermediate_size=16, max_position_embeddings=10))
    model.save_pretrained(folder, max_shard_size=2000)
    index = folder / "model.safetensors.index.json"
    theirs = set(json.loads(index.read_text())["weight_map"].values())
    assert_same(c.load(folder)[0], model.state_dict())

    changed = {name: value + 1 for name, value in model.state_dict().items()}
    c.save(folder / "model.safetensors", changed, 3000)
    ours = set(json.loads(index.read_text())["weight_map"].values())
    assert 1 < len(ours) < len(theirs)
    assert {path.name for path in folder.glob("*.safetensors")} == ours
    assert_same(transformers.BertModel.from_pretrained(folder).state_dict(), changed)


def check_adapters(c: Files, folder: Path) -> None:
    """An exported model, whose adapters come from a file."""
    class Block(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embed = torch.nn.Embedding(9, 6)
            self.inner = torch.nn.Linear(6, 5)
            self.outer = torch.nn.Linear(5, 4)

        def forward(self, ids: torch.Tensor) -> Any:
            return self.outer(torch.tanh(self.inner(self.embed(ids))))

    model, ids, rank, alpha = Block(), torch.tensor([3, 0, 8, 3]), 2, 5.0
    torch.onnx.export(model, (ids,), folder / "block.onnx", dynamo=False)
    weights = {name: value for name, value in model.named_parameters() if value.ndim == 2}
    factors = {}
    for name, value in weights.items():
        factors[f"{name}.lora_a"] = (torch.randn(value.shape[0], rank) / 4).requires_grad_()
        factors[f"{name}.lora_b"] = (torch.randn(rank, value.shape[1]) / 4).requires_grad_()
    save_file(factors, folder / "adapters.safetensors")
    merged = {name: value + alpha / rank * factors[f"{name}.lora_a"] @ factors[f"{name}.lora_b"]
              for name, value in weights.items()}
    wanted = torch.func.functional_call(model, merged, (ids,))
    wanted.square().sum().backward()

    layer = c.checked("Capstan_ModelAsLayer",
                      c.checked("Capstan_LoadModel", folder / "block.onnx", None))
    c.checked("Capstan_LayerAttachAdapters", layer, c.texts(["*.weight"]), rank, alpha)
    adapters = c.checked("Capstan_LayerAdapters", layer)
    c.checked("Capstan_LayerLoadWeights", adapters, folder / "adapters.safetensors", None)
    paths, *variables = c.items(c.checked("Capstan_LayerNamedVariables", adapters))

    def forward() -> Any:
        return c.items(c.checked("Capstan_LayerCallAll", c.frame(), layer, [c.from_torch(ids)],
                                 1, 0))[0]

    torch.testing.assert_close(c.to_torch(forward()), wanted)
    gradients = c.gradients(lambda: c.op("Square", forward()), variables)
    for path, gradient in zip(c.numpy(paths), gradients, strict=True):
        torch.testing.assert_close(torch.from_numpy(gradient), factors[path.decode()].grad)
    c.checked("Capstan_LayerDetachAdapters", layer, 1)
    c.checked("Capstan_LayerSaveWeights", layer, folder / "merged.safetensors", None, 0)
    torch.testing.assert_close(load_file(folder / "merged.safetensors"),
                               {**model.state_dict(), **merged})


def main(library: str) -> None:
    torch.manual_seed(1)
    c = Files(library)
    for check in (check_every_type, check_shards, check_adapters):
        with tempfile.TemporaryDirectory() as folder:
            check(c, Path(folder))
        print(f"{check.__name__}: ok")


if __name__ == "__main__":
    main(sys.argv[1])
