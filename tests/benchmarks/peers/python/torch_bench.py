"""Times the model rows in PyTorch: eagerly, with its fused Adam."""

from functools import partial

import torch
import torch._dynamo  # An optimizer would import it, and that is no part of a model's memory.

import method
from model_rows import ROWS, Row
from torch_models import build


def load(row: Row, layout: torch.memory_format) -> method.Step:
    model = build(row)
    x = torch.from_numpy(method.floats(row.channels_first))
    if x.dim() == 4:
        model, x = model.to(memory_format=layout), x.contiguous(memory_format=layout)
    if not row.labels:
        return partial(torch.inference_mode()(model), x)
    labels = torch.from_numpy(method.labels(row.labels))
    adam = torch.optim.Adam(model.parameters(), 1e-3, fused=True)

    def step() -> None:
        torch.nn.functional.cross_entropy(model(x), labels).backward()
        adam.step()
        adam.zero_grad()

    return step


def run(name: str, threads: int, layout: torch.memory_format) -> None:
    torch.set_num_threads(threads)
    method.measure(name, partial(load, ROWS[name], layout))


def main() -> None:
    parser = method.parser_for(__doc__)
    parser.add_argument("--channels-first", action="store_true")
    args = parser.parse_args()
    layout = torch.contiguous_format if args.channels_first else torch.channels_last
    for name in args.rows:
        method.in_a_fresh_process(partial(run, name, args.threads, layout))


if __name__ == "__main__":
    main()
