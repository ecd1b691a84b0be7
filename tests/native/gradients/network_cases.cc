#include "gradients/cases.h"

namespace capstan::testing {
namespace {

// The outputs of `op` at `places`.
Program SomeOutputs(const char* op, const Attrs& attrs, const Dims& places) {
  return [=](const Tensors& in) {
    const Tensors all = CallAll(*Prepare(op, attrs), in);
    Tensors some;
    for (const int64_t place : places) some.push_back(all[place]);
    return some;
  };
}

std::vector<Input> LstmOperands(const Shape& x) {
  return {X(x), X({2, 2}), X({2, 2}), X({5, 8}), X({2}), X({2}), X({2}), X({8})};
}

}  // namespace

CAPSTAN_GRADIENT_CASES(Sequences) {
  const std::vector<Input> labelled = {X({5, 2, 4}),
                                       Ints({0, 0, 0, 1, 1, 0}, DType::kInt64).Reshaped({3, 2}),
                                       Ints({1, 1, 2}), Ints({5, 3})};
  for (const bool merges : {false, true}) {
    const Attrs attrs = {{"ctc_merge_repeated", merges}};
    cases.Chain("CTCLoss", labelled, SomeOutputs("CTCLoss", attrs, {0})).Order(1);
  }
  cases.Chain("CTCLossV2", labelled, SomeOutputs("CTCLossV2", {}, {0})).Float32().Order(1);

  for (const bool peeps : {false, true}) {
    const Attrs attrs = {{"use_peephole", peeps}};
    cases.Op("LSTMBlockCell", LstmOperands({2, 3}), attrs).Order(1);
    for (const char* op : {"BlockLSTM", "BlockLSTMV2"}) {
      std::vector<Input> inputs = LstmOperands({3, 2, 3});
      inputs.insert(inputs.begin(), Int(2, DType::kInt64));
      cases.Chain(op, inputs, SomeOutputs(op, attrs, {1, 6})).Order(1);
    }
  }
  cases.Op("GRUBlockCell", {X({2, 1}), X({2, 2}), X({3, 4}), X({3, 2}), X({4}), X({2})});
}

// With so many levels, the steps between them are lost in the differences.
CAPSTAN_GRADIENT_CASES(Quantization) {
  const Input x = At(Make({2, 2}, {-0.9, -0.1, 0.15, 0.8}));
  const Attrs fine = {{"num_bits", 16}, {"min", -0.25F}, {"max", 0.25F}};
  cases.Op("FakeQuantWithMinMaxArgs", {x}, fine).Float32().Order(1);
  cases.Op("FakeQuantWithMinMaxVars", {x, Make(-0.25), Make(0.25)}, fine).Float32().Order(1);
  cases
      .Op("FakeQuantWithMinMaxVarsPerChannel",
          {x, Make({2}, {-0.25, -0.2}), Make({2}, {0.2, 0.25})}, fine)
      .Float32()
      .Order(1);

  const Attrs finest = {{"num_bits", 60}, {"range_given", true}};
  const Tensor low = Make(-2, DType::kFloat64);
  const Tensor high = Make(2, DType::kFloat64);
  cases.Op("QuantizeAndDequantize", {X({3})}, {{"num_bits", 60}});
  cases.Op("QuantizeAndDequantizeV2", {X({3}), low, high}, finest);
  cases.Op("QuantizeAndDequantizeV3", {X({3}), low, high, Int(60)});
  cases.Op("QuantizeAndDequantizeV4", {X({6}, -4, 4), low, high}, finest);
  cases.Op("QuantizeAndDequantizeV4Grad", {X({3}), Vector({-3, 0, 1}, DType::kFloat64), low, high});
}

CAPSTAN_GRADIENT_CASES(Ranking) {
  for (const bool option : {false, true}) {
    cases.Op("NthElement", {X({2, 4}), Int(1)}, {{"reverse", option}});
    cases.Op("ApproxTopK", {X({4, 3})},
             {{"k", 2}, {"is_max_k", option}, {"reduction_dimension", option ? -1 : 0}});
  }
  cases.Op("IsotonicRegression", {X({2, 6})}, {{"output_dtype", DType::kFloat64}});
}

CAPSTAN_GRADIENT_CASES(OtherPooling) {
  const Tensor places = Ints({1, 3, 0, 0}, DType::kInt64).Reshaped({2, 1, 2, 1});
  const Dims window = {1, 2, 2, 1};
  for (const bool option : {false, true}) {
    for (const char* op : {"FractionalMaxPool", "FractionalAvgPool"}) {
      cases
          .Op(op, {X({2, 5, 4, 2})},
              {{"pooling_ratio", std::vector<float>{1, 1.5, 1.3, 1}},
               {"overlapping", option},
               {"deterministic", true},
               {"seed", 3}})
          .Order(1);
    }
    const Attrs attrs = {{"ksize", window},
                         {"strides", window},
                         {"padding", "VALID"},
                         {"include_batch_in_index", option}};
    cases.Op("MaxPoolGradWithArgmax", {X({2, 2, 4, 1}), X({2, 1, 2, 1}), places}, attrs);
    cases.Op("MaxPoolGradGradWithArgmax", {X({2, 2, 4, 1}), X({2, 2, 4, 1}), places}, attrs);
  }
}

CAPSTAN_GRADIENT_CASES(OtherConvolutions) {
  cases.Op("Conv", {X({2, 1, 2, 4}), X({2, 1, 2})},
           {{"strides", Dims{1, 1, 2}},
            {"padding", "EXPLICIT"},
            {"explicit_paddings", Dims{0, 0, 0, 0, 1, 2}},
            {"data_format", "CHANNELS_FIRST"},
            {"batch_dims", 2},
            {"groups", 2}});
  const Attrs planar = {{"strides", Dims(4, 1)}, {"padding", "VALID"}, {"mode", "REFLECT"}};
  for (const char* op : {"Conv2DBackpropInputV2", "Conv2DBackpropFilterV2"}) {
    cases.Op(op, {X({1, 3, 2, 1}), X({2, 2, 1, 2}), X({1, 2, 1, 2})}, planar);
  }
  for (const char* op : {"Conv3DBackpropInput", "Conv3DBackpropFilter"}) {
    cases.Op(op, {X({1, 1, 3, 2, 1}), X({1, 2, 2, 1, 2}), X({1, 1, 2, 1, 2})},
             {{"strides", Dims(5, 1)}, {"padding", "VALID"}});
  }
  const Tensor margins = Ints({0, 0, 1, 0, 0, 1, 0, 0}).Reshaped({4, 2});
  cases.Op("FusedPadConv2D", {X({1, 2, 2, 1}), margins, X({2, 2, 1, 1})}, planar);
  cases
      .Op("FusedResizeAndPadConv2D", {X({1, 2, 2, 1}), Ints({3, 2}), margins, X({2, 2, 1, 1})},
          planar)
      .Float32();
}

CAPSTAN_GRADIENT_CASES(OlderOps) {
  for (const std::string prefix : {"Matrix", "BatchMatrix"}) {
    cases.Op(prefix + "Diag", {X({2, 2})});
    cases.Op(prefix + "DiagPart", {X({2, 3})});
    cases.Op(prefix + "SetDiag", {X({2, 3}), X({2})});
  }
  cases.Op("MatrixDiagV2", {X({2, 2}), Ints({0, 1}), Int(2), Int(2), X({})});
  cases.Op("MatrixDiagPartV2", {X({2, 2}), Ints({-1, 0}), X({})});
  cases.Op("MatrixSetDiagV2", {X({2, 2}), X({2, 2}), Ints({0, 1})});
  cases.Op("BatchMatrixBandPart", {X({2, 3}), Int(0, DType::kInt64), Int(1, DType::kInt64)});
  const Tensor margins = Ints({1, 0, 0, 0}).Reshaped({2, 2});
  cases.Op("SpaceToBatch", {X({1, 1, 2, 1}), margins}, {{"block_size", 2}});
  cases.Op("BatchToSpace", {X({4, 1, 1, 1}), margins}, {{"block_size", 2}});
  for (const char* op : {"InplaceUpdate", "InplaceAdd", "InplaceSub"}) {
    cases.Op(op, {X({3, 2}), Ints({-1, 0}), X({2, 2})});
  }
  cases.Op("ScatterNdNonAliasingAdd", {X({3}), Ints({1, 1}).Reshaped({2, 1}), X({2})});
  cases.Op("ParallelConcat", {X({1, 2}), X({1, 2})}, {{"shape", Shape{2, 2}}});
  cases.Op("BiasAddV1", {X({2, 2}), X({2})});
  cases.Chain("one tensor as two inputs of a composite", {X({2, 2})}, [](const Tensors& x) {
    return CallAll<"XlaEinsum">({x[0], x[0]}, {{"equation", "ij,jk->ik"}});
  });
  for (const bool scales : {false, true}) {
    const Attrs attrs = {{"variance_epsilon", 0.1F}, {"scale_after_normalization", scales}};
    cases.Op("BatchNormWithGlobalNormalization",
             {X({1, 2, 1, 2}), X({2}), X({2}, 1, 2), X({2}), X({2})}, attrs);
    cases
        .Op("BatchNormWithGlobalNormalizationGrad",
            {X({1, 2, 1, 2}), X({2}), X({2}, 1, 2), X({2}), X({1, 2, 1, 2})}, attrs)
        .Order(1);
  }
  for (const char* op : {"GuaranteeConst", "DebugGradientIdentity", "XlaSharding",
                         "XlaOptimizationBarrier", "CheckNumericsV2", "Print"}) {
    cases.Op(op, {X({2})}, {{"message", ""}, {"first_n", 0}});
  }
  cases.Op("XlaDynamicSlice", {X({3, 4}), Ints({-1, 3}), Ints({2, 2})});
  cases.Op("XlaDynamicUpdateSlice", {X({3, 4}), X({2, 2}), Ints({5, 1})});
}

}  // namespace capstan::testing
