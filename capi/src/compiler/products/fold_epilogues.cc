#include <algorithm>

#include "compiler/compile.h"
#include "compiler/outline.h"
#include "compiler/products/product.h"
#include "compiler/products/tail.h"
#include "cpu/gemm/bfloat16/rounding.h"
#include "graph/plan.h"

namespace capstan {
namespace {

void RunJob(Product::Job& job, const cpu::Epilogue& epilogue, const Tensor& output) {
  if (auto* const product = std::get_if<cpu::MatrixProduct>(&job.work)) {
    product->c = output.raw();
    product->epilogue = epilogue;
    cpu::MatMul(*product);
    return;
  }
  auto& convolution = std::get<cpu::Convolution>(job.work);
  if (convolution.pass == cpu::ConvolutionPass::kFilterGradient) {
    convolution.filter = output.raw();
    cpu::Convolve(convolution);
    return epilogue.ApplyInParallel(output.raw(), output.size() / job.columns, job.columns);
  }
  const bool is_forwards = convolution.pass == cpu::ConvolutionPass::kOutput;
  (is_forwards ? convolution.output : convolution.input) = output.raw();
  convolution.epilogue = epilogue;
  cpu::Convolve(convolution);
}

// Whether a sum has the same bits either way, so that it cannot matter who else holds the addend.
bool TryToAddInPlace(const Product::Job& job, const Tensor& addend) {
  const auto* const product = std::get_if<cpu::MatrixProduct>(&job.work);
  if (product == nullptr || !addend.IsUnique() || addend.shape() != job.shape ||
      product->depth * static_cast<int64_t>(SizeOf(product->dtype)) > cpu::kBlockDepthBytes) {
    return false;
  }
  cpu::MatrixProduct sum = *product;
  sum.c = addend.raw();
  sum.accumulate = true;
  cpu::MatMul(sum);
  return true;
}

// A product and its tail. Inputs that do not suit either take its instructions one by one, which
// also reports their errors.
class FoldedProduct final : public Program::Compound {
 public:
  // The tail's program takes the product and then the tail's operands.
  FoldedProduct(std::unique_ptr<const Product> product, Program of_product, Tail tail,
                Program of_tail)
      : product_(std::move(product)),
        tail_(std::move(tail)),
        num_factors_(of_product.num_arguments),
        plain_product_(std::move(of_product)),
        plain_tail_(std::move(of_tail)) {}

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override {
    const cpu::FactorRounding rounding(frame.bfloat16_products);
    const TensorSpan factors = TensorSpan(inputs).first(num_factors_);
    const TensorSpan operands = TensorSpan(inputs).subspan(num_factors_);
    std::optional<Product::Job> job;
    if (AreUsual(factors)) job = product_->JobFor(factors);
    Tensors rest;
    if (job) {
      const bool may_fit = AreUsual(operands);
      if (may_fit && tail_.IsOnlyResidual() && TryToAddInPlace(*job, operands[0])) {
        return {operands[0].Alias()};
      }
      const DType dtype = factors.back().dtype();
      Tensor output = Tensor::Allocate(dtype, job->shape);
      cpu::ColumnAffine affine(dtype, job->columns);
      cpu::Epilogue epilogue;
      Tensor result =
          may_fit ? tail_.Fit(output, job->columns, operands, affine, epilogue) : Tensor();
      RunJob(*job, result ? epilogue : cpu::Epilogue(), output);
      if (result) return {std::move(result)};
      rest.push_back(std::move(output));
    } else {
      rest = plain_product_.Run(frame, context, {factors.begin(), factors.end()});
    }
    std::move(inputs.begin() + num_factors_, inputs.end(), std::back_inserter(rest));
    inputs.clear();
    return plain_tail_.Run(frame, context, std::move(rest));
  }

 private:
  static bool AreUsual(TensorSpan tensors) {
    return std::ranges::all_of(tensors,
                               [](const Tensor& x) { return x.has_data() && x.size() > 0; });
  }

  std::unique_ptr<const Product> product_;
  Tail tail_;
  size_t num_factors_;
  Plan plain_product_;
  Plan plain_tail_;
};

// The folded instruction takes the place of its last member, where all its inputs are ready.
void FoldProduct(Program& program, const Wiring& wiring, int s) {
  std::vector<Program::Instruction>& instructions = program.instructions;
  if (!instructions[s].op || instructions[s].required || instructions[s].outputs.size() != 1)
    return;
  const int value = instructions[s].outputs[0];
  const DType dtype = program.values[value].dtype;
  if (dtype != DType::kFloat32 && dtype != DType::kFloat64) return;
  std::optional<FoundProduct> found = FindMatrixProduct(program, wiring, instructions[s]);
  if (!found) found = FindConvolution(program, wiring, instructions[s]);
  if (!found) return;
  Tail tail = Tail::After(program, wiring, value, found->column_axes);
  if (tail.members.empty() && !found->pays_alone) return;

  const int last = tail.members.empty() ? s : tail.members.back();
  Program::Instruction folded;
  folded.inputs = found->inputs;
  folded.inputs.append(tail.operands);
  folded.outputs = {instructions[last].outputs[0]};

  instructions[s] = {};
  std::vector<Program::Instruction> members;
  members.reserve(tail.members.size());
  for (const int member : tail.members) members.push_back(std::exchange(instructions[member], {}));
  SmallVector<int, 4> arguments = {value};
  arguments.append(tail.operands);
  Program of_tail = Excerpt(program, std::move(members), arguments, folded.outputs);
  FuseElementwise(of_tail);
  folded.compound = New<FoldedProduct>(
      std::move(found->product),
      Excerpt(program, std::move(found->instructions), found->inputs, {&value, 1}), std::move(tail),
      std::move(of_tail));
  instructions[last] = std::move(folded);
}

}  // namespace

void FoldEpilogues(Program& program) {
  const Wiring wiring(program);
  // Of two products that are added, the later one takes the sum, so that neither is put off.
  for (int s = static_cast<int>(program.instructions.size()); s-- > 0;) {
    FoldProduct(program, wiring, s);
  }
  EraseEmptied(program);
  Prune(program);
}

}  // namespace capstan
