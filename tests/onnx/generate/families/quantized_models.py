"""Small models, in floats and in each form that onnxruntime.quantization writes."""

import tempfile
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from ..case import Case, floats, integers
from .quantized import STEPS

CONVOLUTIONAL = """
(float[N,3,8,8] x) => (float[N,5] y) {
    c1 = Conv<pads=[1,1,1,1]>(x, w1, b1)
    r1 = Relu(c1)
    p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r1)
    c2 = Conv<pads=[1,1,1,1], group=4>(p, w2)
    s = Sigmoid(c2)
    m = Mul(c2, s)
    a = Add(m, p)
    l = LeakyRelu<alpha=0.1>(a)
    j = Concat<axis=1>(l, p)
    v = AveragePool<kernel_shape=[3,3]>(j)
    g = GlobalAveragePool(v)
    f = Flatten(g)
    y = Gemm<transB=1>(f, w3, b3)
}"""

TRANSFORMER = """
(float[N,4,16] x, int64[N,4] tokens) => (float[N,4,16] y)
<int64[4] heads = {0,4,2,8}, int64[3] joined = {0,4,16}> {
    e = Gather(table, tokens)
    h = Add(e, x)
    q = MatMul(h, wq)
    v = MatMul(h, wv)
    qh = Reshape(q, heads)
    vh = Reshape(v, heads)
    qt = Transpose<perm=[0,2,1,3]>(qh)
    kt = Transpose<perm=[0,2,3,1]>(vh)
    vt = Transpose<perm=[0,2,1,3]>(vh)
    scores = MatMul(qt, kt)
    p = Softmax(scores)
    mixed = MatMul(p, vt)
    back = Transpose<perm=[0,2,1,3]>(mixed)
    o = Reshape(back, joined)
    r = Add(o, h)
    n = LayerNormalization(r, gain, shift)
    u = MatMul(n, wo)
    y = Add(u, shift)
}"""

RECURRENT = """
(float[T,N,6] x) => (float[T,2,N,3] y) {
    states = LSTM<hidden_size=4, direction="bidirectional">(x, w, r, b)
    y = MatMul(states, head)
}"""


def model_of(body, **shapes):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> model' + body)
    for index, each in enumerate(model.graph.node):
        each.name = f"n{index}"
    model.graph.initializer.extend(onnx.numpy_helper.from_array(floats(*shape) / 2, name)
                                   for name, shape in shapes.items())
    return model


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, model, inputs):
        # With room to spare, since a value that rounding pushes out of range has no gradient.
        self.feeds = [{info.name: x * gain if x.dtype.kind == "f" else x
                       for info, x in zip(model.graph.input, inputs)} for gain in (0.5, 1, 1.3)]

    def get_next(self):
        return self.feeds.pop() if self.feeds else None


def written_by(quantize, model, *arguments, **options):
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "quantized.onnx")
        onnx.save(model, source)
        quantize(source, result, *arguments, **options)
        return onnx.load(result)


def in_four_bits(model, form):
    copy = onnx.load_from_string(model.SerializeToString())
    ops = ("MatMul", "Gather") if form == QuantFormat.QOperator else ("MatMul",)
    quantizer = MatMulNBitsQuantizer(copy, block_size=16, quant_format=form,
                                     op_types_to_quantize=ops)
    quantizer.process()
    return quantizer.model.model


def forms_of(model, inputs):
    def static(**options):
        reader = Calibration(model, inputs)
        return written_by(quantization.quantize_static, model, reader, **options)

    yield "QOperator", static(quant_format=QuantFormat.QOperator, per_channel=True,
                              activation_type=QuantType.QUInt8)
    yield "QDQ", static(per_channel=True)
    yield "QDQ with float weights", static(extra_options={"AddQDQPairToWeight": True})
    yield "dynamic", written_by(quantization.quantize_dynamic, model, weight_type=QuantType.QUInt8)


def cases():
    convolutional = model_of(CONVOLUTIONAL, w1=(4, 3, 3, 3), b1=[4], w2=(4, 1, 3, 3), w3=(5, 8),
                             b3=[5])
    transformer = model_of(TRANSFORMER, table=(7, 16), wq=(16, 16), wv=(16, 16), wo=(16, 16),
                           gain=[16], shift=[16])
    recurrent = model_of(RECURRENT, w=(2, 16, 6), r=(2, 16, 4), b=(2, 32), head=(4, 3))
    sentences = [floats(2, 4, 16), integers(2, 4, low=0, high=7)]
    for name, model, inputs in (("convolutional", convolutional, [floats(2, 3, 8, 8)]),
                                ("recurrent", recurrent, [floats(3, 2, 6)]),
                                ("transformer", transformer, sentences)):
        yield Case(f"{name}: float", model, inputs)
        for form, quantized in forms_of(model, inputs):
            yield Case(f"{name}: {form}", quantized, inputs, no_gradient=STEPS)
    for form in QuantFormat.QOperator, QuantFormat.QDQ:
        yield Case(f"transformer: 4-bit {form}", in_four_bits(transformer, form), sentences)
