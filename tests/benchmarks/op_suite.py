"""The rows of single ops, small training steps, servers and growth."""

from programs import HERE, Places, Program
from tables import Results, print_mean, print_ratio, print_ratio_heading, shown

KERNELS = ("add add_row tanh exp sum_axis0 sum_axis1 softmax transpose matmul matmul_32 "
           "batch_matmul gather conv max_pool").split()
OTHER_KERNELS = ("mul_outer mul_narrow strided_slice concat pad scatter_add batch_norm "
                 "depthwise_conv einsum matmul_odd matmul_f64 tanh_f64 add_f16 sum_f16").split()
FACTORISATIONS = "solve triangular_solve inverse cholesky lu determinant qr".split()
MATH = ["erfinv", "erfinv_f64", "lgamma",
        *(f"{name}_{size}" for name in FACTORISATIONS for size in (500, 32, 8))]
EAGER_STEPS = ["small_step", "mlp_step", "cnn_step"]
TRACED_STEPS = ["lstm_step", "transformer_step"]
FIT = ["small_fit", "small_traced_loop", "fit", "traced_loop"]
SINGLE_OPS = ["scalar_add", *KERNELS, *OTHER_KERNELS, *MATH]
SERVER = ["server_1_host", "server_8_hosts", "server_busy_core", "server_idle"]
GROWTH = [("sparse_sgd_10000", "sparse_sgd_1000000"), ("tape_100000", "tape_1000000"),
          ("loop_gradient_10000", "loop_gradient_100000"), ("graph_10000", "graph_100000"),
          ("sparse_sgd_1000000", "lazy_adam_1000000"),
          ("sparse_sgd_1000000", "sparse_adagrad_1000000")]

# The least ratio of the best peer's figure to ours that each row aims at.
TARGETS = {
    "scalar_add": 3, "tape_chain": 6, **dict.fromkeys(KERNELS, 0.95),
    **dict.fromkeys(OTHER_KERNELS, 0.67), "small_step": 3, "mlp_step": 2, "cnn_step": 1.7,
    **dict.fromkeys(TRACED_STEPS, 1.5), "chain_compiled": 1, "startup": 8, "startup.peak": 5,
    "cnn_step.peak": 1, "jpeg_pipeline": 1, **dict.fromkeys(SERVER, 1), **dict.fromkeys(MATH, 0.8)}
TORCHSHARP_TARGET = 5
KERNEL_MEAN_TARGET = 1.5
# A row of ours, another of ours to compare it with, and the least ratio of that one's time to its.
OWN_TARGETS = [("chain_compiled", "chain_eager", 3), ("server_8_hosts", "server_1_host", 1),
               ("server_busy_core", "server_1_thread", 0.9),
               ("small_fit", "small_traced_loop", 0.95), ("fit", "traced_loop", 0.95)]
# A product, the row that does its work at the machine's limit, and the share of that to reach.
LIMIT_TARGETS = [("product_large", "peak_fma", 0.85), ("product_prepared", "peak_fma", 0.9),
                 ("product_row", "peak_bandwidth", 0.9),
                 ("product_row_transposed", "peak_bandwidth", 0.9)]
LIMITS = list(dict.fromkeys(name for row, limit, _ in LIMIT_TARGETS for name in (row, limit)))

OURS = ("C", "C#", "Java")
GROUPS = {"kernels": [*KERNELS, *OTHER_KERNELS], "math": MATH, "limits": LIMITS,
          "steps": [*EAGER_STEPS, *TRACED_STEPS, *FIT], "server": [*SERVER, "server_1_thread"],
          "growth": [row for pair in GROWTH for row in pair]}


def programs(places: Places) -> list[Program]:
    build = places.build
    run = str(HERE.parent.parent / "run")
    tensorflow = places.script("tensorflow", "tensorflow_bench.py")
    functions = [*EAGER_STEPS, *TRACED_STEPS, "chain_compiled"]
    library = [str(build / "bin/library_bench")]
    libtorch = [str(build / "peers/libtorch_bench")]
    hosted = ["scalar_add", *EAGER_STEPS]
    everyone = [
        Program("C", [str(build / "bin/ops_bench")], SINGLE_OPS),
        Program("libtorch", libtorch, SINGLE_OPS),
        Program("libtensorflow", [str(build / "peers/libtensorflow_bench")], SINGLE_OPS),
        Program("C", [str(build / "bin/peak_bench")], LIMITS),
        Program("C", library, ["tape_chain", *functions, "chain_eager"], True),
        Program("C#", [run, "bench", "--csharp"], [*hosted, *FIT]),
        Program("Java", [run, "bench", "--java"], hosted),
        Program("libtorch", libtorch, ["tape_chain", *EAGER_STEPS, *TRACED_STEPS], True),
        Program("tf.function", tensorflow, functions),
        Program("XLA", [*tensorflow, "--xla"], functions),
        Program("C", [str(build / "bin/data_bench")], ["jpeg_pipeline"]),
        Program("tf.data", places.script("tensorflow", "tf_data_bench.py"), ["jpeg_pipeline"]),
        Program("C", [str(build / "bin/startup_bench")], ["startup"]),
        Program("libtensorflow", [str(build / "peers/libtensorflow_startup")], ["startup"]),
        Program("C", library, [*SERVER, "server_1_thread"]),
        Program("libtorch", libtorch, SERVER),
        Program("C", library, [row for pair in GROWTH for row in pair], True),
    ]
    if places.torchsharp:
        everyone.append(Program("TorchSharp", [run, "bench", "--torchsharp"], ["scalar_add"]))
    return everyone


def peer_for(row: str, label: str, values: dict[str, float]) -> tuple[str, float] | None:
    """The peer that one of our figures is held against, and the target."""
    if label != "C" and "TorchSharp" in values:
        return "TorchSharp", TORCHSHARP_TARGET
    peers = [peer for peer in values if peer not in (*OURS, "TorchSharp")]
    return (min(peers, key=lambda peer: values[peer]), TARGETS[row]) if peers else None


def print_ratios(results: Results) -> None:
    print_ratio_heading()
    kernel_ratios = []
    for row in TARGETS:
        values = results.get(row, {})
        for label in OURS:
            if label in values and (against := peer_for(row, label, values)):
                peer, target = against
                print_ratio(row, label, values[label], peer, values[peer], target)
                if row in KERNELS:
                    kernel_ratios.append(values[peer] / values[label])
        if row == KERNELS[-1] and len(kernel_ratios) == len(KERNELS):
            print_mean(f"{KERNELS[0]} to {row}", "C", kernel_ratios, KERNEL_MEAN_TARGET)
    for row, other, target in (*OWN_TARGETS, *LIMIT_TARGETS):
        for label in OURS:
            if label in results.get(row, {}) and label in results.get(other, {}):
                title = other if other in LIMITS else f"our {other}"
                print_ratio(row, label, results[row][label], title, results[other][label], target)


def print_growth(results: Results) -> None:
    print("\n| From | To | Time | | Ratio | Added memory | |\n|---|---|--:|--:|--:|--:|--:|")
    for pair in GROWTH:
        if all("C" in results.get(row, {}) for row in pair):
            times = [results[row]["C"] for row in pair]
            cells = [*pair, *(shown("", value) for value in times), f"{times[1] / times[0]:.2f}",
                     *(shown(".bytes", results[f"{row}.bytes"]["C"]) for row in pair)]
            print(f"| {' | '.join(cells)} |")


def print_tables(results: Results) -> None:
    if any(row in results for row in (*TARGETS, *LIMITS, *FIT)):
        print_ratios(results)
    if any(row in results for row in GROUPS["growth"]):
        print_growth(results)
