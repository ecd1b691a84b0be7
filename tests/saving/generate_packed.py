"""Writes onnx/ and vocabulary.zip. It needs the onnx package, and Info-ZIP's zip."""

import importlib
import shutil
import subprocess
from pathlib import Path
from typing import Any

np: Any = importlib.import_module("numpy")
onnx: Any = importlib.import_module("onnx")
helper: Any = importlib.import_module("onnx.helper")
numpy_helper: Any = importlib.import_module("onnx.numpy_helper")

HERE = Path(__file__).resolve().parent


def model(nodes: list[Any], weights: dict[str, Any], given: list[int], made: list[int]) -> Any:
    def info(name: str, shape: list[int]) -> Any:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    graph = helper.make_graph(
        nodes, "tiny", [info(nodes[0].input[0], given)], [info(nodes[-1].output[0], made)],
        [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()])
    result = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(result, full_check=True)
    return result


def two_layers() -> Any:
    return model([helper.make_node("MatMul", ["x", "first"], ["sums"]),
                  helper.make_node("Relu", ["sums"], ["hidden"]),
                  helper.make_node("MatMul", ["hidden", "second"], ["y"])],
                 {"first": [[1, -2], [3, -4]], "second": [[2], [5]]}, [1, 2], [1, 1])


def resnet_stand_in() -> Any:
    random = np.random.default_rng(1)
    return model([helper.make_node("Conv", ["Input247", "early"], ["a"], strides=[4, 4]),
                  helper.make_node("Relu", ["a"], ["ReLU347_Output_0"]),
                  helper.make_node("Conv", ["ReLU347_Output_0", "late"], ["b"]),
                  helper.make_node("Relu", ["b"], ["ReLU393_Output_0"])],
                 {"early": random.normal(0, 0.003, [4, 3, 4, 4]),
                  "late": random.normal(0, 0.5, [4, 4, 1, 1])}, [1, 3, 224, 224], [1, 4, 56, 56])


def main() -> None:
    folder = HERE / "onnx"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "external").mkdir(parents=True)
    onnx.save(two_layers(), folder / "two_layers.onnx")
    onnx.save(two_layers(), folder / "external/model.onnx", save_as_external_data=True,
              location="weights.bin", size_threshold=0)
    onnx.save(resnet_stand_in(), folder / "resnet_stand_in.onnx")

    for archive, source, form in (("vocabulary.zip", "tf1_in_module", "-fz-"),
                                  ("onnx/zip64.zip", "onnx/external", "-fz")):
        (HERE / archive).unlink(missing_ok=True)
        subprocess.run(["zip", "-qrX", form, archive, source], cwd=HERE, check=True)


if __name__ == "__main__":
    main()
