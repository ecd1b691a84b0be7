"""The modules that no library has ready."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import FeaturePyramidNetwork, FrozenBatchNorm2d


def stage(inputs: int, outputs: int, stride: int = 1, norm: Any = nn.BatchNorm2d,
          activation: Any = nn.SiLU) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), norm(outputs),
                         activation())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("center", torch.tensor([0.48, 0.45, 0.4]).view(1, 3, 1, 1))
        self.register_buffer("spread", torch.tensor([0.9, 1.1, 1.2]).view(1, 3, 1, 1))
        self.top = stage(3, 8, norm=lambda width: nn.GroupNorm(2, width))
        self.middle = stage(8, 12, activation=lambda: nn.PReLU(12))
        self.bottom = stage(12, 12, 2, lambda width: nn.InstanceNorm2d(width, affine=True))
        self.rise = nn.ConvTranspose2d(12, 6, 2, 2)
        self.merge = stage(18, 8, activation=nn.PReLU)
        self.head = nn.Conv2d(16, 2, 3, padding=1, padding_mode="reflect")

    def forward(self, images: Tensor) -> Tensor:
        top = self.top((images - self.center) / self.spread)
        middle = self.middle(functional.max_pool2d(top, 2))
        risen = functional.interpolate(self.rise(self.bottom(middle)), middle.shape[2:])
        merged = self.merge(torch.cat([middle, risen], 1))
        merged = functional.interpolate(merged, top.shape[2:], mode="bilinear")
        return self.head(torch.cat([top, merged], 1))


class TextReader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(stage(1, 6, activation=nn.ReLU), nn.MaxPool2d(2),
                                      stage(6, 8, activation=nn.LeakyReLU),
                                      nn.AvgPool2d((4, 2), (4, 1), (0, 1)))
        self.reader = nn.LSTM(16, 8, bidirectional=True)
        self.letters = nn.Linear(16, 11)

    def forward(self, lines: Tensor) -> Tensor:
        columns = self.features(lines).flatten(1, 2).permute(2, 0, 1)
        return self.letters(self.reader(columns)[0]).log_softmax(2)


class GridDetector(nn.Module):
    """Each cell of two grids gives boxes, as offsets from itself and multiples of anchors."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(stage(3, 8, 2), stage(8, 8, 2))
        self.coarse = stage(8, 8, 2)
        self.heads = nn.ModuleList([nn.Conv2d(16, 12, 1), nn.Conv2d(16, 12, 1)])
        sizes = torch.tensor([1.3, 2.1, 3.7, 2.9, 5.3, 4.1, 6.7, 9.1])
        self.register_buffer("anchors", sizes.view(2, 1, 2, 1, 1, 2))

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(images)
        coarse = self.coarse(fine)
        levels = [torch.cat([fine, functional.interpolate(coarse, scale_factor=2.0)], 1),
                  torch.cat([coarse, functional.max_pool2d(coarse, 5, 1, 2)], 1)]
        found = []
        for i, (level, head) in enumerate(zip(levels, self.heads)):
            batch, _, height, width = level.shape
            cells = head(level).view(batch, 2, 6, height, width).permute(0, 1, 3, 4, 2).sigmoid()
            offsets, sizes, scores = cells.split(2, 4)
            rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
            centers = (offsets * 2 + (torch.stack([columns, rows], 2) - 0.5)) * (4 << i)
            sizes = (sizes * 2) ** 2 * self.get_buffer("anchors")[i]
            found.append(torch.cat([centers, sizes, scores], 4).reshape(batch, -1, 6))
        return torch.cat(found, 1)


class Pyramid(nn.Module):
    out_channels = 8

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(stage(3, 6, 2, FrozenBatchNorm2d), stage(6, 8, 2))
        self.coarse = stage(8, 12, 2, FrozenBatchNorm2d)
        self.pyramid = FeaturePyramidNetwork([8, 12], self.out_channels)

    def forward(self, images: Tensor) -> Any:
        fine = self.fine(images)
        return self.pyramid({"0": fine, "1": self.coarse(fine)})


def anchors() -> Any:
    return AnchorGenerator(((8,), (20,)), ((0.5, 1.0),) * 2)


def detect(net: nn.Module, image: Tensor) -> Any:
    return list(net([image])[0].values())
