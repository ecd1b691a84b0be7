"""Convolutions and products that ONNX Runtime's optimiser has joined with an activation."""

from ..case import Stored, floats, node

MICROSOFT = "com.microsoft"


def convolution(name, attrs, more=(), **traits):
    inputs = [floats(2, 2, 4, 3), Stored(floats(3, 2, 3, 1)), Stored(floats(3)), *more]
    return node(name, "FusedConv", inputs, 17, attrs, domain=MICROSOFT, **traits)


def product(name, attrs, **traits):
    inputs = [floats(2, 3), Stored(floats(4, 3)), Stored(floats(4))]
    return node(name, "FusedGemm", inputs, 17, {"transB": 1} | attrs, domain=MICROSOFT, **traits)


def cases():
    yield convolution("conv_relu", {"activation": "Relu", "pads": [1, 0, 1, 0]})
    yield convolution("conv_clip", {"activation": "Clip", "activation_params": [-0.3, 0.6]})
    yield convolution("conv_hard_sigmoid",
                      {"activation": "HardSigmoid", "activation_params": [0.4, 0.3]})
    yield convolution("conv_residual", {"activation": "Tanh"}, [floats(2, 3, 2, 3)])
    yield convolution("conv_clip_without_bounds", {"activation": "Clip"}, error="2 parameters")
    yield product("gemm_tanh", {"activation": "Tanh"})
    yield product("gemm_leaky", {"activation": "LeakyRelu", "activation_alpha": 0.2})
    yield product("gemm_unknown", {"activation": "Wobble"}, error="'Wobble' is no activation")
