#include <algorithm>

#include "compiler/products/product.h"
#include "cpu/gemm/integer/code_operands.h"

namespace capstan {
namespace {

using cpu::CodeOperands;

// A _CodeProduct that gives floats. If it takes in the _Quantize before it, its first input is what
// that quantizes, and the scale and the zero point come after the others.
class ProductOfCodes final : public Product {
 public:
  ProductOfCodes(const Op& op, const Op* quantize)
      : is_signed_(op.attr<bool>("is_signed")), is_transposed_(op.attr<bool>("transpose_b")) {
    if (quantize == nullptr) return;
    coding_ = {0, static_cast<float>(quantize->attr<int64_t>("least")),
               static_cast<float>(quantize->attr<int64_t>("most"))};
  }

  std::optional<Job> JobFor(TensorSpan inputs) const override {
    const Tensor& a = inputs[CodeOperands::kCodes];
    const Tensor& b = inputs[CodeOperands::kWeights];
    if (a.rank() < 2 || b.rank() != 2 || a.dim(-1) != b.dim(is_transposed_ ? 1 : 0)) return {};
    const int64_t depth = a.dim(-1);
    const int64_t columns = b.dim(is_transposed_ ? 0 : 1);
    for (int i = CodeOperands::kCodeZero; i < std::ssize(inputs); ++i) {
      const bool goes_by_column = i >= CodeOperands::kWeightZeros && i <= CodeOperands::kUnits &&
                                  inputs[i].rank() == 1 &&
                                  (inputs[i].size() == 1 || inputs[i].size() == columns);
      if (inputs[i].rank() != 0 && !goes_by_column) return {};
    }
    const CodeOperands operands(inputs);
    if (!operands.SumsFit(depth)) return {};
    cpu::CodeProduct product = {operands.FirstFactor(is_signed_), a.size() / depth,
                                operands.SecondFactor(depth, columns, is_transposed_),
                                operands.Result(nullptr)};
    if (coding_) {
      product.a.quantization = {*inputs.last(2)[0].data<float>(), *coding_};
      product.a.quantization->coding.zero = *inputs.back().data<float>();
    }
    return Job{a.shape().Slice(0, -1).Concat({columns}), columns, product};
  }

 private:
  bool is_signed_;
  bool is_transposed_;
  std::optional<cpu::Coding> coding_;
};

}  // namespace

std::optional<FoundProduct> FindCodeProduct(const Wiring& wiring,
                                            const Program::Instruction& instruction) {
  const Op& op = *instruction.op;
  if (op.name() != "_CodeProduct" || op.attr<DType>("Tout") != DType::kFloat32 ||
      op.attr<int64_t>("least") < op.attr<int64_t>("most")) {
    return {};
  }
  FoundProduct found{nullptr, {}, instruction.inputs};
  const Program::Instruction* const quantize = wiring.Producer(found.inputs[0], "_Quantize");
  if (quantize != nullptr) {
    found.inputs[0] = quantize->inputs[0];
    found.inputs.append(std::span<const int>(quantize->inputs).subspan(1));
    found.instructions.push_back(*quantize);
    found.pays_alone = true;
  }
  found.instructions.push_back(instruction);
  found.product =
      std::make_unique<ProductOfCodes>(op, quantize != nullptr ? quantize->op.get() : nullptr);
  return found;
}

}  // namespace capstan
