"""Writes answers.txt: what PyTorch and NumPy give for cases of tests/native/metrics and numpy.

Run it with a Python that has both. Its lines have the form of those in tests/keras/answers.txt.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

Answer = tuple[str, str, Any]
torch.manual_seed(1)


def draw(*shape: int) -> Any:
    return torch.randn(shape, dtype=torch.float64).round(decimals=2)


def cross_entropy() -> Iterator[Answer]:
    logits = draw(2, 3, 4).requires_grad_()
    labels = torch.tensor([[3, -100, 0], [1, 1, -100]])
    loss = torch.nn.functional.cross_entropy(logits.transpose(1, 2), labels, label_smoothing=0.2)
    loss.backward()
    yield from (("cross_entropy", "input", each) for each in (labels, logits.detach()))
    yield from (("cross_entropy", "output", each) for each in (loss.detach(), logits.grad))


def sparse_steps() -> Iterator[Answer]:
    """Rows repeat within a step, rest for some steps, and one is never used."""
    initial = draw(5, 2)
    steps = [(torch.tensor(rows), draw(3, 2)) for rows in ([0, 3, 0], [1, 1, 1], [3, 2, 0])]
    yield "sparse_steps", "weight", initial
    yield from (("sparse_steps", "gradient", part) for step in steps for part in step)
    for case in ("lazy_adam", "adagrad"):
        weight = initial.clone().requires_grad_()
        optimizer = (torch.optim.SparseAdam([weight], 0.1, (0.8, 0.9), 1e-3) if case == "lazy_adam"
                     else torch.optim.Adagrad([weight], 0.1, initial_accumulator_value=0.5, eps=0))
        for rows, values in steps:
            weight.grad = torch.sparse_coo_tensor(rows[None], values, initial.shape)
            optimizer.step()
        yield case, "after", weight.detach()


def picks() -> Iterator[Answer]:
    x = np.arange(24.0).reshape(2, 3, 4)
    pair, column, mask = np.array([1, -2]), np.array([[0], [2]]), np.array([True, False, True])
    for subscripts in (
            np.s_[pair], np.s_[:, mask], np.s_[x % 5 == 0], np.s_[x[..., 0] > 5], np.s_[..., pair],
            np.s_[pair, pair], np.s_[:, column, pair], np.s_[pair, :, pair], np.s_[1, 1:, pair],
            np.s_[None, ::-1, mask, -1], np.s_[1, ::2]):
        yield "picks", "output", x[subscripts]
        changed = x.copy()
        changed[subscripts] = -1 - x[subscripts]
        yield "picks", "after", changed


def line(case: str, role: str, tensor: Any) -> str:
    array = np.asarray(tensor, "float64")
    return " ".join([case, role, *map("{:.7g}".format, [array.ndim, *array.shape, *array.flat])])


if __name__ == "__main__":
    answers = [line(*answer) for answer in (*cross_entropy(), *sparse_steps(), *picks())]
    Path(__file__).with_name("answers.txt").write_text("\n".join(answers) + "\n")
