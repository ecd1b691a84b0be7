"""Writes a recipe's ONNX file, and PyTorch's parameters and gradients."""

import contextlib
import io
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import nn

from .recipe import Recipe
from .reference import Reference, cotangent


class Wrapper(nn.Module):
    def __init__(self, net: nn.Module, run: Callable[..., Any]) -> None:
        super().__init__()
        self.net = net
        self.run = run

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.run(self.net, *inputs)
        return (outputs,) if isinstance(outputs, torch.Tensor) else tuple(outputs)


@torch.no_grad()
def randomize(model: nn.Module) -> None:
    """As if trained. No two elements of the parameters are equal, so each is known by its value."""
    parameters = list(model.parameters())
    for parameter in parameters:
        if parameter.squeeze().ndim > 1:
            parameter.normal_(0, (parameter.numel() / max(len(parameter), 2)) ** -0.5)
        else:
            parameter.copy_(parameter.clamp(-1, 1) + 0.2 * torch.randn_like(parameter))
    for name, buffer in model.named_buffers():
        if name.endswith("running_mean"):
            buffer.normal_(0, 0.2)
        elif name.endswith("running_var"):
            buffer.uniform_(0.3, 1)
    values = torch.cat([parameter.flatten() for parameter in parameters]).numpy()
    while True:
        repeats = np.ones(len(values), bool)
        repeats[np.unique(values, return_index=True)[1]] = False
        if not repeats.any():
            break
        values[repeats] *= np.random.default_rng(repeats.sum()).uniform(0.99, 1.01, repeats.sum())
    pieces = torch.from_numpy(values).split([parameter.numel() for parameter in parameters])
    for parameter, piece in zip(parameters, pieces):
        parameter.copy_(piece.view_as(parameter))


def tensors_of(recipe: Recipe, index: int) -> tuple[torch.Tensor, ...]:
    return tuple(torch.from_numpy(value) for value in recipe.feeds(index).values())


def write_onnx(recipe: Recipe, model: nn.Module, path: Path) -> None:
    axes = {item.name: {axis: length for axis, length in enumerate(item.shape)
                        if isinstance(length, str)} for item in recipe.inputs}
    options: dict[str, Any]
    if recipe.exporter == "dynamo":
        shapes = tuple(dict.fromkeys(named, torch.export.Dim.AUTO) for named in axes.values())
        options = {"dynamo": True, "dynamic_shapes": (shapes,), "external_data": False}
    else:
        modes = torch.onnx.TrainingMode
        mode = modes.EVAL if recipe.exporter == "fused" else modes.PRESERVE
        options = {"dynamo": False, "dynamic_axes": axes, "training": mode}
    torch.onnx.export(model, tensors_of(recipe, 0), path, input_names=list(axes),
                      opset_version=recipe.opset, **options)


def reference_of(recipe: Recipe, model: nn.Module) -> Reference:
    inputs = dict(zip((item.name for item in recipe.inputs), tensors_of(recipe, 1)))
    floats = {name: x.requires_grad_() for name, x in inputs.items() if x.is_floating_point()}
    # ONNX has no way to say that a value is detached, as a detector's proposals are.
    with mock.patch.object(torch.Tensor, "detach", lambda x: x):
        outputs = model(*inputs.values())
    terms = [(y * torch.from_numpy(cotangent(i, y.shape))).sum()
             for i, y in enumerate(outputs) if y.is_floating_point()]
    torch.stack(terms).sum().backward()
    parameters = dict(model.named_parameters())
    layers = (nn.modules.conv._ConvNd, nn.modules.batchnorm._BatchNorm)
    foldable = [name for name in parameters
                if isinstance(model.get_submodule(name.rpartition(".")[0]), layers)]
    return Reference(
        parameters={name: p.detach().numpy() for name, p in parameters.items()},
        gradients={name: x.grad.numpy() for name, x in (parameters | floats).items()
                   if x.grad is not None},
        foldable=[] if recipe.exporter == "script" else foldable)


def export(recipe: Recipe, path: Path) -> Reference:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        model = Wrapper(*recipe.build()).eval().requires_grad_()
        randomize(model)
        write_onnx(recipe, model, path)
        return reference_of(recipe, model)
