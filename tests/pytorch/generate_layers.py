"""Writes layer_answers.txt: PyTorch's answers for tests/native/layers, where Keras has none.

Run it with a Python that has PyTorch and Hugging Face's transformers. Its lines are those of
tests/keras/generate_layers.py. The weights are drawn in our layouts, and turned into PyTorch's.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.func import functional_call
from transformers import LlamaConfig, LlamaModel
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

FEATURES, HIDDEN, BASE = 8, 3, 50.0


def draw(*shape: int) -> Any:
    return (torch.rand(shape, dtype=torch.float64) * 2 - 1).round(decimals=2)


def case(name: str, ours: Sequence[str], x: Any, shapes: Sequence[Sequence[int]],
         forward: Callable[..., Any]) -> Iterator[str]:
    sources = [tensor.requires_grad_() for tensor in (x.clone(), *(draw(*s) for s in shapes))]
    y = forward(*sources)
    gradients = torch.autograd.grad(y.square().sum(), sources)
    yield from (f"{name} layer {layer}" for layer in ours)
    roles = {"input": sources[:1], "weight": sources[1:], "output": [y], "gradient": gradients}
    for role, tensors in roles.items():
        for tensor in tensors:
            numbers = [tensor.dim(), *tensor.shape, *tensor.flatten().tolist()]
            yield f"{name} {role} " + " ".join(f"{number:.7g}" for number in numbers)


def encoder(activation: str, norm_first: bool, causal: bool) -> Callable[..., Any]:
    """Without `causal`, steps of zeros are padding, and the real ones are averaged."""
    layer = torch.nn.TransformerEncoderLayer(
        FEATURES, 2, HIDDEN, 0, activation, batch_first=True, norm_first=norm_first).double()

    def forward(x: Any, *w: Any) -> Any:
        parameters = {
            "self_attn.in_proj_weight": torch.cat([kernel.flatten(1).T for kernel in w[0:6:2]]),
            "self_attn.in_proj_bias": torch.cat([bias.flatten() for bias in w[1:6:2]]),
            "self_attn.out_proj.weight": w[6].flatten(0, 1).T, "self_attn.out_proj.bias": w[7],
            "norm1.weight": w[8], "norm1.bias": w[9],
            "linear1.weight": w[10].T, "linear1.bias": w[11],
            "linear2.weight": w[12].T, "linear2.bias": w[13],
            "norm2.weight": w[14], "norm2.bias": w[15]}
        if causal:
            later = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
            return functional_call(layer, parameters, (x, later))
        real = (x != 0).any(-1, keepdim=True)
        y = functional_call(layer, parameters, (x, None, ~real[..., 0]))
        return (y * real).sum(1) / real.sum(1)

    return forward


def llama() -> Any:
    return LlamaModel(LlamaConfig(
        vocab_size=3, hidden_size=FEATURES * 2, intermediate_size=HIDDEN, num_hidden_layers=1,
        num_attention_heads=4, num_key_value_heads=2, rms_norm_eps=1e-5, rope_theta=BASE)).double()


def run_llama(x: Any, *w: Any) -> Any:
    block = {"self_attn.q_proj": w[0].flatten(1).T, "self_attn.k_proj": w[1].flatten(1).T,
             "self_attn.v_proj": w[2].flatten(1).T, "self_attn.o_proj": w[3].flatten(0, 1).T,
             "input_layernorm": w[4], "mlp.gate_proj": w[5].T, "mlp.up_proj": w[6].T,
             "mlp.down_proj": w[7].T, "post_attention_layernorm": w[8]}
    parameters = {f"layers.0.{name}.weight": value for name, value in block.items()}
    outputs = functional_call(llama(), parameters | {"norm.weight": w[9]}, (), {"inputs_embeds": x})
    return outputs.last_hidden_state


def rotate(x: Any) -> Any:
    cosines, sines = llama().rotary_emb(x, torch.arange(x.shape[1])[None])
    return apply_rotary_pos_emb(x, x, cosines, sines, unsqueeze_dim=2)[0]


def convolutions() -> Iterator[str]:
    """Keras refuses a stride with a dilation, and a depthwise kernel's unequal strides."""
    def channels_last(convolve: Any, **options: Any) -> Callable[..., Any]:
        def forward(x: Any, kernel: Any, bias: Any) -> Any:
            if "groups" in options:
                kernel = kernel.flatten(-2).unsqueeze(-2)
            filters = kernel.movedim((-1, -2), (0, 1)).contiguous()
            return convolve(x.movedim(-1, 1), filters, bias, **options).movedim(1, -1)
        return forward

    ops, both = torch.nn.functional, "size=2, strides=2, dilation=3"
    for rank in (1, 2, 3):
        for suffix, op, channels, length in (("", f"conv{rank}d", (1, 2), 6),
                                             ("Transpose", f"conv_transpose{rank}d", (2, 1), 2)):
            kind = f"Conv{rank}D{suffix}"
            yield from case(f"sparse_{kind}", [f"{kind}(filters=2, {both})"],
                            draw(1, *[length] * rank, 1), [(*[2] * rank, *channels), (2,)],
                            channels_last(getattr(ops, op), stride=2, dilation=3))
    yield from case("uneven_depthwise",
                    ["DepthwiseConv2D(size=2, strides=[1,2], depth_multiplier=2)"],
                    draw(1, 3, 4, 2), [(2, 2, 2, 2), (4,)],
                    channels_last(ops.conv2d, stride=(1, 2), groups=2))


def transformers() -> Iterator[str]:
    f, wide = FEATURES, FEATURES * 2
    shapes = [*[(f, 2, 4), (2, 4)] * 3, (2, 4, f), (f,), (f,), (f,),
              (f, HIDDEN), (HIDDEN,), (HIDDEN, f), (f,), (f,), (f,)]
    block = f"TransformerBlock(head_count=2, hidden_units={HIDDEN}, "
    yield from case("causal_block", [block + "causal=true)"], draw(2, 3, f), shapes,
                    encoder("gelu", True, True))
    padded = draw(2, 3, f) * torch.tensor([[1, 1, 0], [0, 1, 1]])[..., None]
    yield from case(
        "masked_block",
        ["Masking()", block + "activation=relu, norm_first=false)", "GlobalAveragePool()"],
        padded, shapes, encoder("relu", False, False))
    yield from case(
        "llama",
        [f"TransformerBlock(head_count=4, key_head_count=2, hidden_units={HIDDEN}, causal=true, "
         f"rotary_base={BASE}, activation=silu, rms_norm=true, gated=true, use_bias=false)",
         "RmsNormalization(epsilon=1e-5)"],
        draw(1, 4, wide),
        [(wide, 4, 4), (wide, 2, 4), (wide, 2, 4), (4, 4, wide), (wide,),
         (wide, HIDDEN), (wide, HIDDEN), (HIDDEN, wide), (wide,), (wide,)], run_llama)
    yield from case("rotary", [f"RotaryEmbedding(base_wavelength={BASE})"], draw(2, 3, 2, 4), [],
                    rotate)


if __name__ == "__main__":
    torch.manual_seed(1)
    answers = [*transformers(), *convolutions()]
    Path(__file__).with_name("layer_answers.txt").write_text("\n".join(answers) + "\n")
