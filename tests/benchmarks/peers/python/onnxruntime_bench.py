"""Times the inference rows in ONNX Runtime."""

from functools import partial
from pathlib import Path

import onnxruntime

import method
from model_rows import ROWS


def run(name: str, path: Path, threads: int, outputs: Path | None) -> None:
    feed = {"x": method.floats(ROWS[name].channels_first)}

    def load() -> method.Step:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return lambda: session.run(None, feed)[0]

    step = method.measure(name, load)
    if outputs:
        method.write([step()], outputs / name)


def main() -> None:
    parser = method.parser_for(__doc__)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--outputs", type=Path, help="a folder for each row's result")
    args = parser.parse_args()
    for name in args.rows:
        path = ROWS[name].onnx(args.models)
        method.in_a_fresh_process(partial(run, name, path, args.threads, args.outputs))


if __name__ == "__main__":
    main()
