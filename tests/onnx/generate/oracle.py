"""Gets a case's answers, and encodes it."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as Lacking

from .case import value_info


def answers(case):
    if case.expected is not None:
        return case.expected
    stored = {tensor.name for tensor in case.model.graph.initializer}
    names = [value.name for value in case.model.graph.input if value.name not in stored]
    feeds = dict(zip(names, case.inputs, strict=True))
    if not case.use_reference:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            session = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
            return session.run(None, feeds)
        except Lacking:
            pass
    return ReferenceEvaluator(case.model).run(None, feeds)


def blocks_of(case):
    try:
        outputs = [] if case.error else [np.asarray(output) for output in answers(case)]
    except Exception as error:
        error.add_note(f"in the case {case.name}")
        raise
    for declared, output in zip(case.model.graph.output, outputs):
        if not declared.HasField("type"):
            declared.CopyFrom(value_info(declared.name, output))
    traits = [f"{trait}={getattr(case, trait)}"
              for trait in ("untraceable", "needs_shapes", "no_gradient", "error", "tolerance")
              if getattr(case, trait)]
    tensors = [numpy_helper.from_array(array, "input") for array in case.inputs]
    tensors += [numpy_helper.from_array(array, "output") for array in outputs]
    data = helper.make_model(helper.make_graph([], "data", [], [], tensors))
    return ["\n".join([case.name, *traits]).encode(), case.model.SerializeToString(),
            data.SerializeToString()]
