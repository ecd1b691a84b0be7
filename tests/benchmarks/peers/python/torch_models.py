"""keras_models.py's models in PyTorch. Run with a folder, it exports the missing ONNX files."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import Tensor, nn

from method import floats
from model_rows import INFERENCE, QUANTIZED, Row


def resnet50() -> nn.Module:
    model = torchvision.models.resnet50()
    for stage in (model.layer2, model.layer3, model.layer4):  # Keras strides a convolution earlier.
        stage[0].conv1.stride, stage[0].conv2.stride = (2, 2), (1, 1)
    return model


class UNet(nn.Module):
    def __init__(self) -> None:
        def twice(before: int, width: int) -> nn.Module:
            return nn.Sequential(nn.Conv2d(before, width, 3, padding=1), nn.ReLU(inplace=True),
                                 nn.Conv2d(width, width, 3, padding=1), nn.ReLU(inplace=True))

        super().__init__()
        self.top = twice(3, 16)
        self.middle = nn.Sequential(nn.MaxPool2d(2), twice(16, 32))
        self.bottom = nn.Sequential(nn.MaxPool2d(2), twice(32, 64),
                                    nn.ConvTranspose2d(64, 32, 2, 2))
        self.rise = nn.Sequential(twice(64, 32), nn.ConvTranspose2d(32, 16, 2, 2))
        self.head = nn.Sequential(twice(32, 16), nn.Conv2d(16, 3, 1))

    def forward(self, x: Tensor) -> Tensor:
        top = self.top(x)
        middle = self.middle(top)
        risen = self.rise(torch.cat([middle, self.bottom(middle)], 1))
        return self.head(torch.cat([top, risen], 1))


class EncoderBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // 64
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(),
                                  nn.Linear(4 * width, width))
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        heads = (project(x).view(batch, length, self.heads, 64).transpose(1, 2)
                 for project in (self.query, self.key, self.value))
        attended = nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2)
        x = self.first_norm(x + self.out(attended.reshape(batch, length, width)))
        return self.second_norm(x + self.feed(x))


def encoder(width: int, depth: int) -> nn.Module:
    return nn.Sequential(*(EncoderBlock(width) for _ in range(depth)))


class Classifier(nn.Module):
    def __init__(self, body: nn.Module, summarise: Callable[[Any], Tensor]) -> None:
        super().__init__()
        self.body, self.summarise, self.head = body, summarise, nn.Linear(256, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.summarise(self.body(x)))


def recurrent(kind: Callable[..., nn.Module]) -> nn.Module:
    return Classifier(kind(128, 256, batch_first=True), lambda results: results[0][:, -1])


MODELS: dict[str, Callable[[], nn.Module]] = {
    "resnet50": resnet50,
    "mobilenet": lambda: torchvision.models.mobilenet_v2(dropout=0),
    "encoder768": lambda: encoder(768, 6),
    "lstm": lambda: recurrent(nn.LSTM),
    "resnet18_training": lambda: torchvision.models.resnet18(num_classes=10),
    "mobilenet_training": lambda: torchvision.models.mobilenet_v2(num_classes=10, dropout=0),
    "unet_training": UNet,
    "encoder256_training": lambda: Classifier(encoder(256, 4), lambda y: y.mean(1)),
    "gru_training": lambda: recurrent(nn.GRU),
}


def build(row: Row) -> nn.Module:
    torch.manual_seed(0)
    model = MODELS[row.model]()
    if row.labels:
        return model
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() == 1:  # The exporter would merge those that are alike.
                weight += torch.empty_like(weight).uniform_(-0.1, 0.1)
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1.0
        model(torch.from_numpy(floats(row.channels_first)))
    return model.eval()


def export(row: Row, path: Path) -> None:
    free_axes = {0: "batch", 1: "length"} if row.model == "encoder768" else {0: "batch"}
    torch.onnx.export(build(row), (torch.from_numpy(floats(row.channels_first)),), path,
                      input_names=["x"], output_names=["y"], dynamic_axes={"x": free_axes},
                      opset_version=17, dynamo=False)


def main() -> None:
    from onnxruntime.quantization import quantize_dynamic

    folder = Path(sys.argv[1])
    for name, row in {**INFERENCE, **QUANTIZED}.items():
        path = row.onnx(folder)
        if path.exists():
            continue
        print(f"Exporting {path}", flush=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".unfinished.onnx")
        if name in QUANTIZED:
            # With the whole range, ONNX Runtime's sums saturate on processors without VNNI.
            quantize_dynamic(INFERENCE["encoder_128"].onnx(folder), unfinished, reduce_range=True)
        else:
            export(row, unfinished)
        unfinished.rename(path)


if __name__ == "__main__":
    main()
