"""The rows that measure whole models, and where their files are kept."""

from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    model: str
    shape: tuple[int, ...]  # Of the input. Images are channels-last.
    labels: tuple[int, ...] = ()  # Their shape, in a row that trains.

    @property
    def channels_first(self) -> tuple[int, ...]:
        """The input's shape in PyTorch and ONNX."""
        if len(self.shape) != 4:
            return self.shape
        batch, height, width, channels = self.shape
        return batch, channels, height, width

    def saved_model(self, folder: Path) -> Path:
        return folder / "keras" / self.model

    def onnx(self, folder: Path) -> Path:
        return folder / "onnx" / f"{self.model}.onnx"


INFERENCE = {
    "resnet50": Row("resnet50", (1, 224, 224, 3)),
    "mobilenet": Row("mobilenet", (1, 224, 224, 3)),
    "encoder_128": Row("encoder768", (1, 128, 768)),
    "encoder_1": Row("encoder768", (1, 1, 768)),
    "lstm_100": Row("lstm", (1, 100, 128)),
}
TRAINING = {
    "resnet18_step": Row("resnet18_training", (16, 64, 64, 3), (16,)),
    "mobilenet_step": Row("mobilenet_training", (8, 128, 128, 3), (8,)),
    "unet_step": Row("unet_training", (4, 96, 96, 3), (4, 96, 96)),
    "encoder_step": Row("encoder256_training", (8, 128, 256), (8,)),
    "encoder_1024_step": Row("encoder256_training", (1, 1024, 256), (1,)),
    "gru_step": Row("gru_training", (32, 60, 128), (32,)),
}
QUANTIZED = {"encoder_int8": Row("encoder768_int8", (1, 128, 768))}
LONG = {"encoder_2048_step": Row("encoder256_training", (1, 2048, 256), (1,))}
ROWS = {**INFERENCE, **TRAINING, **QUANTIZED, **LONG}
