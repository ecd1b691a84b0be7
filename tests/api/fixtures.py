"""A valid object of each of the C API's types."""

import ctypes
from collections.abc import Callable
from ctypes import c_int64
from pathlib import Path
from typing import Any

from client.library import Library, Output

MODELS = Path(__file__).resolve().parents[1] / "models"
FLOAT, INT32, STRING, BOOL = 1, 3, 7, 10
UNMADE = ["TF_Library", "TF_Server", "TF_FunctionOptions"]  # No function makes one.


def array(element: Any, value: Any) -> Any:
    return (element * 16)(*[value] * 16)


class Fixtures:
    """Makes each object when it is first asked for. None is ever released."""

    IGNORE = ctypes.CFUNCTYPE(None)(lambda: None)

    def __init__(self, library: Library) -> None:
        self.c = library
        self._made: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._made:
            self._made[name] = MAKERS[name](self.c, self)
        return self._made[name]

    def provide(self, name: str, value: Any) -> None:
        self._made[name] = value

    def tensor(self, dtype: int, *dims: int) -> Any:
        size = self.c.TF_DataTypeSize(dtype) or 24
        for dim in dims:
            size *= dim
        tensor = self.c.TF_AllocateTensor(dtype, (c_int64 * len(dims))(*dims), len(dims), size)
        ctypes.memset(self.c.TF_TensorData(tensor), 0, size)
        return tensor

    def handle(self, dtype: int, *dims: int) -> Any:
        return self.c.TFE_NewTensorHandle(self.tensor(dtype, *dims), None)

    def description(self, name: bytes) -> Any:
        made = self.c.TF_NewOperation(self["TF_Graph"], b"Placeholder", name)
        self.c.TF_SetAttrType(made, b"dtype", FLOAT)
        return made

    def output(self) -> Output:
        return Output(self["TF_Operation"], 0)

    def function(self) -> Any:
        ends = ctypes.byref(self.output())
        return self.c.TF_GraphToFunction(
            self["TF_Graph"], b"f", 0, -1, None, 1, ends, 1, ends, None, None, None, None)


MAKERS: dict[str, Callable[[Library, Fixtures], Any]] = {
    "TF_Status": lambda c, f: c.TF_NewStatus(),
    "TF_Buffer": lambda c, f: c.TF_NewBuffer(),
    "TF_TString": lambda c, f: array(c_int64, 0),
    "TF_Tensor": lambda c, f: f.tensor(FLOAT, 1),
    "TF_Graph": lambda c, f: c.TF_NewGraph(),
    "TF_OperationDescription": lambda c, f: f.description(b"unfinished"),
    "TF_Operation": lambda c, f: c.TF_FinishOperation(f.description(b"x"), None),
    "TF_Function": lambda c, f: f.function(),
    "TF_WhileParams": lambda c, f: ctypes.byref(
        c.TF_NewWhile(f["TF_Graph"], ctypes.byref(f.output()), 1, None)),
    "TF_ImportGraphDefOptions": lambda c, f: c.TF_NewImportGraphDefOptions(),
    "TF_ImportGraphDefResults": lambda c, f: c.TF_GraphImportGraphDefWithResults(
        f["TF_Graph"], c.TF_NewBuffer(), f["TF_ImportGraphDefOptions"], None),
    "TF_SessionOptions": lambda c, f: c.TF_NewSessionOptions(),
    "TF_Session": lambda c, f: c.TF_NewSession(f["TF_Graph"], f["TF_SessionOptions"], None),
    "TF_DeviceList": lambda c, f: c.TFE_ContextListDevices(f["TFE_Context"], None),
    "TF_CheckpointReader": lambda c, f: c.TF_NewCheckpointReader(
        bytes(MODELS / "checkpoints/sharded/model"), None),
    "TFE_ContextOptions": lambda c, f: c.TFE_NewContextOptions(),
    "TFE_Context": lambda c, f: c.TFE_NewContext(f["TFE_ContextOptions"], None),
    "TFE_Executor": lambda c, f: c.TFE_ContextGetExecutorForThread(f["TFE_Context"]),
    "TFE_Op": lambda c, f: c.TFE_NewOp(f["TFE_Context"], b"Identity", None),
    "TFE_Tape": lambda c, f: c.Capstan_NewTape(1, 1),
    "Capstan_Op": lambda c, f: c.Capstan_PrepareOp(f["TFE_Op"], None),
    "Capstan_Frame": lambda c, f: c.Capstan_FrameWithTape(None, f["TFE_Tape"]),
    "Capstan_Callback": lambda c, f: c.Capstan_NewCallback(f.IGNORE, None, None),
    "Capstan_Function": lambda c, f: c.Capstan_NewFunction(f["Capstan_Callback"], b"f", 0, None),
    "Capstan_TensorList": lambda c, f: c.Capstan_ModelVariables(f["Capstan_Model"], None),
    "Capstan_Layer": lambda c, f: c.Capstan_NewLayer(b"Dense", b"units=1", None),
    "Capstan_Dataset": lambda c, f: c.Capstan_DatasetFromTensors(
        array(ctypes.c_void_p, f.handle(FLOAT, 4)), 1, None),
    "Capstan_Pass": lambda c, f: c.Capstan_NewPass(f["Capstan_Dataset"], None),
    "Capstan_Features": lambda c, f: c.Capstan_NewFeatures(),
    "Capstan_Cancellation": lambda c, f: c.Capstan_NewCancellation(0),
    "Capstan_Profile": lambda c, f: c.Capstan_NewProfile(),
    "Capstan_Checkpoint": lambda c, f: c.Capstan_NewCheckpoint(None),
    "Capstan_Optimizer": lambda c, f: c.Capstan_NewOptimizer(b"Sgd", b"momentum=0.9", None),
    "Capstan_LossObject": lambda c, f: c.Capstan_NewLoss(b"Huber", None, None),
    "Capstan_Metric": lambda c, f: c.Capstan_NewMetric(b"F1", None, None, None),
    "Capstan_Fit": lambda c, f: c.Capstan_NewFit(f["Capstan_Layer"], None, None),
    "Capstan_SummaryWriter": lambda c, f: c.Capstan_NewSummaryWriter(b"logs", None),
    "Capstan_Model": lambda c, f: c.Capstan_LoadModel(
        bytes(MODELS / "saved/module_linear"), None, None),
    "Capstan_ModelFunction": lambda c, f: c.Capstan_ModelGetSignature(
        f["Capstan_Model"], b"serving_default", None),
    **dict.fromkeys(UNMADE, lambda c, f: None),
}
