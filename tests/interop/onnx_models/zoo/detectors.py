"""Detectors, with their anchors, box decoding and suppression."""

from typing import Any

from ..recipe import Built, Input, call, recipe

IMAGE = [Input("image", (3, "height", "width"))]
SIZES: dict[str, Any] = {"height": [48, 56, 40], "width": [64, 44, 40]}


@recipe([Input("images", ("batch", 3, "height", "width"))], "script dynamo", batch=[2, 3, 1],
        height=[32, 48, 16], width=[48, 32, 64])
def yolo() -> Built:
    from .blocks import GridDetector

    return GridDetector(), call


@recipe([Input("images", ("batch", 3, 32, 32))], "script dynamo", batch=[2, 3, 1])
def yolo_of_one_size() -> Built:
    from .blocks import GridDetector

    return GridDetector(), call


@recipe(IMAGE, "script", opset=11, **SIZES)
def retinanet() -> Built:
    from torchvision.models.detection import RetinaNet

    from .blocks import Pyramid, anchors, detect

    return RetinaNet(Pyramid(), 3, 48, 64, anchor_generator=anchors(), topk_candidates=20,
                     detections_per_img=8), detect


@recipe(IMAGE, "script", stops_gradients=True, **SIZES)
def mask_rcnn() -> Built:
    from torchvision.models.detection import MaskRCNN, faster_rcnn, mask_rcnn
    from torchvision.ops import MultiScaleRoIAlign

    from .blocks import Pyramid, anchors, detect

    return MaskRCNN(
        Pyramid(), None, 48, 64, rpn_anchor_generator=anchors(), rpn_pre_nms_top_n_test=20,
        rpn_post_nms_top_n_test=10, box_roi_pool=MultiScaleRoIAlign(["0", "1"], 3, 2),
        box_head=faster_rcnn.TwoMLPHead(72, 16),
        box_predictor=faster_rcnn.FastRCNNPredictor(16, 3), box_detections_per_img=4,
        mask_roi_pool=MultiScaleRoIAlign(["0", "1"], 4, 2),
        mask_head=mask_rcnn.MaskRCNNHeads(8, [8], 1),
        mask_predictor=mask_rcnn.MaskRCNNPredictor(8, 8, 3)), detect


@recipe([Input("images", ("batch", 3, "height", "width"))], "script", batch=[2, 3, 1], **SIZES)
def detr() -> Built:
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    def run(net: Any, images: Any) -> Any:
        found = net(images)
        return found.logits, found.pred_boxes

    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1],
                            layer_type="basic", out_features=["stage2"])
    config = DetrConfig(backbone_config=backbone, num_queries=5, d_model=16, encoder_layers=1,
                        decoder_layers=2, encoder_ffn_dim=24, decoder_ffn_dim=24,
                        encoder_attention_heads=2, decoder_attention_heads=2)
    return DetrForObjectDetection(config), run
