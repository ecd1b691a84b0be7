"""Convolutional nets and vision transformers."""

from typing import Any

from ..recipe import Built, Input, call, recipe

IMAGES = [Input("images", ("batch", 3, "height", "width"))]
SQUARES = [Input("images", ("batch", 3, 32, 32))]
SIZES: dict[str, Any] = {"batch": [2, 3, 1], "height": [64, 48, 37], "width": [64, 72, 51]}


# After ten shapes, a model's traces are for unknown lengths.
@recipe(IMAGES, "script fused dynamo", batch=[2, 3] + [1, 2] * 6, height=list(range(64, 36, -2)),
        width=list(range(40, 54)))
def resnet() -> Built:
    from timm.models.resnet import BasicBlock, ResNet

    # Without avg_down, the newer exporter gives one bias to two convolutions of the same input.
    return ResNet(BasicBlock, (1, 1, 1, 1), 5, stem_type="deep", stem_width=4,
                  channels=(8, 8, 12, 16), avg_down=True, zero_init_last=False), call


@recipe(IMAGES, "script", **SIZES)
def mobilenet() -> Built:
    from torchvision.models.mobilenetv3 import InvertedResidualConfig as Block, MobileNetV3

    blocks = [Block(8, 3, 8, 8, True, "RE", 2, 1, 1), Block(8, 5, 24, 16, True, "HS", 2, 1, 1),
              Block(16, 3, 32, 16, False, "HS", 1, 2, 1)]
    return MobileNetV3(blocks, 16, 5), call


@recipe(IMAGES, "fused", opset=13, **SIZES)
def efficientnet() -> Built:
    from torchvision.models.efficientnet import EfficientNet, FusedMBConvConfig, MBConvConfig

    blocks = [FusedMBConvConfig(1, 3, 1, 8, 8, 1), MBConvConfig(4, 5, 2, 8, 16, 2)]
    return EfficientNet(blocks, 0.2, num_classes=5, last_channel=24), call


@recipe(IMAGES, "script dynamo", **SIZES)
def convnext() -> Built:
    from torchvision.models.convnext import CNBlockConfig, ConvNeXt

    return ConvNeXt([CNBlockConfig(8, 16, 1), CNBlockConfig(16, None, 1)], num_classes=5), call


@recipe(IMAGES, "script", opset=13, **SIZES)
def convnext_v2() -> Built:
    from timm.models.convnext import ConvNeXt

    return ConvNeXt(num_classes=5, depths=(1, 1, 1, 1), dims=(8, 8, 12, 16), use_grn=True,
                    conv_mlp=True), call


@recipe(IMAGES, "script", opset=11, **SIZES)
def shufflenet() -> Built:
    from torchvision.models import ShuffleNetV2

    return ShuffleNetV2([2, 2, 1], [8, 12, 16, 20, 24], 5), call


@recipe(IMAGES, "script dynamo", **SIZES)
def unet() -> Built:
    from .blocks import UNet

    return UNet(), call


@recipe(SQUARES, "script dynamo", batch=[2, 3, 1])
def vit() -> Built:
    from timm.models.vision_transformer import VisionTransformer

    return VisionTransformer(32, 8, num_classes=5, embed_dim=16, depth=2, num_heads=2,
                             init_values=0.5, reg_tokens=2), call


@recipe(SQUARES, "script dynamo", batch=[2, 3, 1])
def swin() -> Built:
    from timm.models.swin_transformer import SwinTransformer

    return SwinTransformer(32, 4, num_classes=5, embed_dim=8, depths=(2, 1), num_heads=(2, 2),
                           window_size=4), call
