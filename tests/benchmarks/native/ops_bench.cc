// Single ops through TensorFlow's C API. The same source is built against libtensorflow.

#include <cstring>

#include "eager.h"
#include "matrix_sizes.h"
#include "measure.h"

namespace bench {
namespace {

void SetInts(TFE_Op* op, const char* name, const Dims& values) {
  TFE_OpSetAttrIntList(op, name, values.data(), static_cast<int>(values.size()));
}

void SetText(TFE_Op* op, const char* name, const char* text) {
  TFE_OpSetAttrString(op, name, text, std::strlen(text));
}

void SameConvolution(TFE_Op* op) {
  SetInts(op, "strides", {1, 1, 1, 1});
  SetText(op, "padding", "SAME");
}

void HalvingPool(TFE_Op* op) {
  SetInts(op, "ksize", {1, 2, 2, 1});
  SetInts(op, "strides", {1, 2, 2, 1});
  SetText(op, "padding", "VALID");
}

std::vector<Row> Rows(Eager& e) {
  std::vector<Row> rows;
  const auto add = [&](const char* row, const char* op,
                       const std::function<std::vector<Handle>()>& make_inputs,
                       const SetAttrs& attrs = nullptr, size_t list_length = 0) {
    rows.push_back({row, [=, &e]() -> Step {
                      return [=, &e, inputs = make_inputs()] {
                        TFE_DeleteTensorHandle(e.Execute(op, inputs, attrs, list_length));
                      };
                    }});
  };
  const auto floats = [&e](const std::vector<Dims>& shapes, TF_DataType dtype = TF_FLOAT) {
    return [=, &e] {
      std::vector<Handle> inputs(shapes.size());
      for (size_t i = 0; i < shapes.size(); ++i) inputs[i] = e.Floats(shapes[i], dtype);
      return inputs;
    };
  };
  const auto with_ints = [&e](const Dims& shape, const Dims& dims, const std::vector<int>& values) {
    return [=, &e] { return std::vector{e.Floats(shape), e.Ints(dims, values)}; };
  };
  const Dims square = {1024, 1024};
  const Dims images = {16, 28, 28, 128};

  add("scalar_add", "AddV2", floats({{}, {}}));
  add("add", "AddV2", floats({square, square}));
  add("add_row", "AddV2", floats({square, {1024}}));
  add("tanh", "Tanh", floats({square}));
  add("exp", "Exp", floats({square}));
  add("sum_axis0", "Sum", with_ints(square, {}, {0}));
  add("sum_axis1", "Sum", with_ints(square, {}, {1}));
  add("softmax", "Softmax", floats({square}));
  add("transpose", "Transpose", with_ints(square, {2}, {1, 0}));
  add("matmul", "MatMul", floats({square, square}));
  add("matmul_32", "MatMul", floats({{32, 32}, {32, 32}}));
  add("batch_matmul", "BatchMatMulV2", floats({{64, 64, 32}, {64, 32, 64}}));
  add("gather", "GatherV2", [&e] {
    return std::vector{e.Floats({50000, 128}), e.Indices({4096}, 50000), e.Ints({}, {0})};
  });
  add("conv", "Conv2D", floats({images, {3, 3, 128, 128}}), SameConvolution);
  add("max_pool", "MaxPool", floats({images}), HalvingPool);

  add("mul_outer", "Mul", floats({{999, 1}, {1, 1001}}));
  add("mul_narrow", "Mul", floats({{100003, 5}, {5}}));
  add("strided_slice", "StridedSlice", [=, &e] {
    return std::vector{e.Floats(square), e.Ints({2}, {1, 1}), e.Ints({2}, {1023, 1023}),
                       e.Ints({2}, {1, 2})};
  });
  add(
      "concat", "ConcatV2",
      [&e] { return std::vector{e.Floats({1024, 500}), e.Floats({1024, 300}), e.Ints({}, {1})}; },
      nullptr, 2);
  add("pad", "Pad", with_ints(images, {4, 2}, {0, 0, 1, 1, 1, 1, 0, 0}));
  add("scatter_add", "TensorScatterAdd", [&e] {
    return std::vector{e.Floats({8192, 128}), e.Indices({4096, 1}, 8192), e.Floats({4096, 128})};
  });
  add("batch_norm", "FusedBatchNormV3", floats({images, {128}, {128}, {128}, {128}}));
  add("depthwise_conv", "DepthwiseConv2dNative", floats({images, {3, 3, 128, 1}}), SameConvolution);
  add(
      "einsum", "Einsum", floats({{16, 64, 4, 32}, {16, 64, 4, 32}}),
      [](TFE_Op* op) { SetText(op, "equation", "bqhd,bkhd->bhqk"); }, 2);
  add("matmul_odd", "MatMul", floats({{301, 517}, {517, 129}}));
  add("matmul_f64", "MatMul", floats({{512, 512}, {512, 512}}, TF_DOUBLE));
  add("tanh_f64", "Tanh", floats({{1000, 1000}}, TF_DOUBLE));
  const auto halves = [=, &e] {
    const auto to_half = [](TFE_Op* op) { TFE_OpSetAttrType(op, "DstT", TF_HALF); };
    return Own(e.Execute("Cast", {e.Floats(square)}, to_half));
  };
  add("add_f16", "AddV2", [=] { return std::vector{halves(), halves()}; });
  add("sum_f16", "Sum", [=, &e] { return std::vector{halves(), e.Ints({}, {1})}; });

  add("erfinv", "Erfinv", floats({{512, 512}}));
  add("erfinv_f64", "Erfinv", floats({{512, 512}}, TF_DOUBLE));
  add("lgamma", "Lgamma", [&e] {
    const Handle ten = e.Generate<float>(TF_FLOAT, {}, [] { return 10; });
    return std::vector{
        Own(e.Execute("AddV2", {Own(e.Execute("Mul", {e.Floats({512, 512}), ten})), ten}))};
  });
  for (const MatrixSize& m : kMatrixSizes) {
    const auto add_matrices = [&](const std::string& row, const char* op, int64_t diagonal,
                                  int64_t columns) {
      add((row + m.suffix).c_str(), op, [=, &e] {
        const Handle weight = e.Generate<float>(TF_FLOAT, {m.size, m.size}, [=, i = 0]() mutable {
          return i++ % (m.size + 1) == 0 ? diagonal : 0;
        });
        std::vector inputs = {
            Own(e.Execute("AddV2", {e.Floats({m.count, m.size, m.size}), weight}))};
        if (columns > 0) inputs.push_back(e.Floats({m.count, m.size, columns}));
        return inputs;
      });
    };
    add_matrices("solve", "MatrixSolve", 0, kSolvedColumns);
    add_matrices("triangular_solve", "MatrixTriangularSolve", m.size, m.size);
    add_matrices("inverse", "MatrixInverse", 0, 0);
    add_matrices("cholesky", "Cholesky", m.size, 0);
    add_matrices("lu", "Lu", 0, 0);
    add_matrices("determinant", "MatrixDeterminant", 0, 0);
    add_matrices("qr", "Qr", 0, 0);
  }
  return rows;
}

}  // namespace
}  // namespace bench

// Weak, since libtensorflow has no such function and takes the count from the context's options.
extern "C" [[gnu::weak]] void Capstan_SetThreadCount(int count, TF_Status* status);

int main(int argc, char** argv) {
  const bench::Options options(argc, argv);
  bench::Eager eager(options.threads);
  if (Capstan_SetThreadCount != nullptr) Capstan_SetThreadCount(options.threads, eager.status);
  bench::Run(options, bench::Rows(eager));
}
