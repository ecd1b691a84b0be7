#include "model/onnx/export/builder.h"
#include "model/onnx/export/rule.h"

namespace capstan::onnx::exporter {
namespace {

Operand SwappedIf(bool swaps, const Operand& x) {
  if (!swaps) return x;
  Dims axes = AxesUpTo(x.rank());
  std::swap(axes[axes.size() - 1], axes[axes.size() - 2]);
  return x.Transposed(axes);
}

Operand BatchProduct(const OpCall& c) {
  const DType dtype = c.results[0].dtype;
  return MatrixProduct(CastTo(SwappedIf(c.attr<bool>("adj_x"), c[0]), dtype),
                       CastTo(SwappedIf(c.attr<bool>("adj_y"), c[1]), dtype));
}

// ONNX allows only lower-case letters.
Operand Einsum(const OpCall& c) {
  std::string equation;
  std::string letters;
  for (const char letter : c.attr<std::string>("equation")) {
    if (std::string_view(".,->").find(letter) != std::string_view::npos) {
      equation += letter;
    } else if (letter != ' ') {
      if (letters.find(letter) == letters.npos) letters += letter;
      equation += static_cast<char>('a' + letters.find(letter));
    }
  }
  if (letters.size() > 'z' - 'a' + 1) Refuse("with over 26 labels");
  return Emit("Einsum", c.inputs, {{"equation", equation}});
}

// The bias joins the product or convolution before it, if nothing else reads that.
Operand AddBias(const OpCall& c) {
  const bool is_last = c.attr_or<std::string>("data_format", "NHWC").ends_with("C");
  if (is_last && !c[0].shape.has_rank()) return c[0] + c[1];
  const Operand& x = c[0];
  Builder& builder = Builder::Current();
  const Node* producer = builder.ProducerOf(x.name);
  if (c.is_only_reader && producer != nullptr && producer->inputs.size() == 2 &&
      (producer->op == "Gemm" || producer->op.starts_with("Conv")) &&
      x.StoredAxis(is_last ? -1 : 1) == 1) {
    Node biased = *producer;
    biased.inputs.push_back(NameOf(c[1]));
    return {builder.Add(std::move(biased), 1)[0], x.dtype, x.shape, x.order};
  }
  return is_last ? x + c[1] : ChannelsSecond(ChannelsAtTheEnd(x) + c[1]);
}

}  // namespace

CAPSTAN_EXPORT_RULES(Product) {
  rules.Add("MatMul", [](const OpCall& c) {
    const auto matrix = [&](int i) {
      return c[i].shape.has_rank() ? c[i] : c[i].WithShape(Shape::OfRank(2));
    };
    return MatrixProduct(SwappedIf(c.attr<bool>("transpose_a"), matrix(0)),
                         SwappedIf(c.attr<bool>("transpose_b"), matrix(1)));
  });
  rules.Add("BatchMatMul BatchMatMulV2 BatchMatMulV3", BatchProduct);
  rules.Add("Einsum", Einsum);
  rules.Add("BiasAdd BiasAddV1", AddBias);
  rules.Add("MatrixDeterminant", [](const OpCall& c) { return Emit("Det", c.inputs); });
}

}  // namespace capstan::onnx::exporter
