"""The rows of whole models: their time, their memory, and whether they agree with the peers."""

from array import array
from pathlib import Path

from peers.python.model_rows import INFERENCE, LONG, QUANTIZED, ROWS, TRAINING
from programs import Places, Program
from tables import Results, print_mean, print_ratio, print_ratio_heading, shown

SAVED_MODEL, ONNX, BFLOAT16 = OURS = ("SavedModel", "ONNX", "bfloat16")
ONNX_RUNTIME, PYTORCH, TF_FUNCTION = "ONNX Runtime", "PyTorch", "tf.function"
GROUPS = {"models": list(ROWS), "inference": [*INFERENCE, *QUANTIZED],
          "training": [*TRAINING, *LONG]}
# The least ratio of the fastest peer's time to ours.
TARGETS = {**dict.fromkeys(INFERENCE, 1.0), **dict.fromkeys(TRAINING, 1.3),
           **dict.fromkeys(QUANTIZED, 0.9)}
INFERENCE_MEAN_TARGET, TRAINING_MEAN_TARGET, MEAN_TARGET = 1.1, 1.8, 1.4
BFLOAT16_TARGET = 1.5
TWICE_THE_LENGTH = ("encoder_1024_step", "encoder_2048_step")


def outputs(places: Places, label: str) -> Path:
    return places.models / "outputs" / label


def make_folders(places: Places) -> None:
    for label in (*OURS, ONNX_RUNTIME, TF_FUNCTION):
        outputs(places, label).mkdir(parents=True, exist_ok=True)


def our_program(places: Places, label: str, name: str) -> Program:
    row = ROWS[name]
    path, shape = ((row.onnx(places.models), row.channels_first) if label == ONNX
                   else (row.saved_model(places.models), row.shape))
    command = [str(places.build / "bin/model_bench"), str(path), ",".join(map(str, shape)),
               "--name", name, "--labels", ",".join(map(str, row.labels)),
               "--output", str(outputs(places, label) / name),
               "--products", "bfloat16" if label == BFLOAT16 else "float32"]
    return Program(label, command, [name], takes_rows=False)


def programs(places: Places) -> list[Program]:
    keras = places.script("tensorflow", "keras_bench.py")
    torch = places.script("onnx", "torch_bench.py")
    onnxruntime = [*places.script("onnx", "onnxruntime_bench.py"), "--models", str(places.models),
                   "--outputs", str(outputs(places, ONNX_RUNTIME))]
    eleven = [*INFERENCE, *TRAINING]
    # The two sides of a row run close together, since the machine's speed may drift.
    return [
        Program(PYTORCH, torch, list(INFERENCE), dispensable=True),
        *(our_program(places, SAVED_MODEL, name) for name in INFERENCE),
        Program(ONNX_RUNTIME, onnxruntime, GROUPS["inference"]),
        *(our_program(places, ONNX, name) for name in GROUPS["inference"]),
        Program(TF_FUNCTION, [*keras, "--outputs", str(outputs(places, TF_FUNCTION))], eleven,
                dispensable=True),
        *(our_program(places, SAVED_MODEL, name) for name in GROUPS["training"]),
        *(our_program(places, BFLOAT16, name) for name in TRAINING),
        Program(PYTORCH, torch, list(TRAINING)),
        Program(f"{PYTORCH}, channels-first", [*torch, "--channels-first"],
                [name for name in eleven if len(ROWS[name].shape) == 4], dispensable=True),
        Program("XLA", [*keras, "--xla"], eleven, dispensable=True),
    ]


def disagreements(places: Places, results: Results) -> list[str]:
    """Of each output, or of a training step's first two losses, with the same weights."""
    found = []
    for name in TARGETS:
        for label in (label for label in OURS if label in results.get(name, {})):
            peer = ONNX_RUNTIME if label == ONNX else TF_FUNCTION
            ours, theirs = (array("f", (outputs(places, who) / name).read_bytes())
                            for who in (label, peer))
            # Adam's first step goes by the gradients' signs, which rounding turns where they are
            # near zero. Quantizing magnifies rounding in the same way.
            share = 1e-3 if name in INFERENCE else 0.1 if label == BFLOAT16 else 0.05
            tolerance = share * max(abs(value) for value in theirs)
            if len(ours) != len(theirs) or not all(
                    abs(a - b) <= tolerance for a, b in zip(ours, theirs)):
                found.append(f"{name} from {label} disagrees with {peer}")
    return found


def fastest_peer(values: dict[str, float]) -> str:
    return min((who for who in values if who not in OURS), key=lambda who: values[who])


def print_times(results: Results) -> None:
    ratios: dict[tuple[str, str], float] = {}
    for name, target in TARGETS.items():
        values = results.get(name, {})
        for label in (label for label in (SAVED_MODEL, ONNX) if label in values):
            peer = fastest_peer(values)
            print_ratio(name, label, values[label], peer, values[peer], target)
            ratios[name, label] = values[peer] / values[label]

    def mean(title: str, label: str, names: list[str], target: float) -> None:
        keys = [(name, label if name in INFERENCE else SAVED_MODEL) for name in names]
        if all(key in ratios for key in keys):
            print_mean(title, label, [ratios[key] for key in keys], target)

    for label in (SAVED_MODEL, ONNX):
        mean("inference", label, list(INFERENCE), INFERENCE_MEAN_TARGET)
    mean("training", SAVED_MODEL, list(TRAINING), TRAINING_MEAN_TARGET)
    for label in (SAVED_MODEL, ONNX):
        mean("all eleven", label, [*INFERENCE, *TRAINING], MEAN_TARGET)
    for name in TRAINING:
        if BFLOAT16 in (values := results.get(name, {})):
            print_ratio(name, BFLOAT16, values[BFLOAT16], "our float32", values[SAVED_MODEL],
                        BFLOAT16_TARGET)


def print_against(results: Results, rows: list[str], peer: str) -> None:
    for row in rows:
        values = results.get(row, {})
        for label in (label for label in (SAVED_MODEL, ONNX) if label in values):
            print_ratio(row, label, values[label], peer, values[peer], 1)


def print_attention_memory(results: Results) -> None:
    if all(name in results for name in TWICE_THE_LENGTH):
        short, long = (results[f"{name}.bytes"][SAVED_MODEL] for name in TWICE_THE_LENGTH)
        print(f"\nFrom {' to '.join(TWICE_THE_LENGTH)}, memory goes from {shown('.bytes', short)} "
              f"to {shown('.bytes', long)}: {long / short:.2f} times, and linear is at most 2.")


def print_tables(results: Results) -> None:
    if not any(name in results for name in ROWS):
        return
    print_ratio_heading()
    print_times(results)
    print_ratio_heading()
    for figure in ("first", "bytes"):
        print_against(results, [f"{name}.{figure}" for name in GROUPS["inference"]], ONNX_RUNTIME)
    print_against(results, [f"{name}.bytes" for name in TRAINING], PYTORCH)
    print_attention_memory(results)
