#include "compiler/products/folded_product.h"

#include <algorithm>

#include "cpu/gemm/bfloat16/rounding.h"

namespace capstan {
namespace {

bool AreUsual(TensorSpan tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& x) { return x.has_data() && x.size() > 0; });
}

void RunJob(Product::Job& job, const cpu::Epilogue& epilogue, const Tensor& output) {
  if (auto* const product = std::get_if<cpu::MatrixProduct>(&job.work)) {
    product->c = output.raw();
    product->epilogue = epilogue;
    cpu::MatMul(*product);
    return;
  }
  if (auto* const product = std::get_if<cpu::CodeProduct>(&job.work)) {
    product->result.data = output.raw();
    product->result.epilogue = epilogue;
    return cpu::MultiplyCodes(*product);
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

}  // namespace

FoldedProduct::FoldedProduct(std::unique_ptr<const Product> product, Program of_product, Tail tail,
                             Program of_tail)
    : product_(std::move(product)),
      tail_(std::move(tail)),
      num_factors_(of_product.num_arguments),
      plain_product_(std::move(of_product)),
      plain_tail_(std::move(of_tail)) {}

std::optional<Product::Job> FoldedProduct::JobFor(TensorSpan inputs) const {
  const TensorSpan factors = inputs.first(num_factors_);
  return AreUsual(factors) ? product_->JobFor(factors) : std::nullopt;
}

Tensor FoldedProduct::FitTail(const Tensor& output, int64_t columns, TensorSpan inputs,
                              cpu::ColumnAffine& affine, cpu::Epilogue& epilogue) const {
  const TensorSpan operands = inputs.subspan(num_factors_);
  return AreUsual(operands) ? tail_.Fit(output, columns, operands, affine, epilogue) : Tensor();
}

Tensors FoldedProduct::Run(const Frame& frame, Context& context, Tensors inputs) const {
  const cpu::FactorRounding rounding(frame.bfloat16_products);
  Tensors rest;
  if (std::optional<Product::Job> job = JobFor(inputs)) {
    if (tail_.IsOnlyResidual() && AreUsual(inputs) && TryToAddInPlace(*job, inputs.back())) {
      return {inputs.back().Alias()};
    }
    const DType dtype = inputs[num_factors_ - 1].dtype();
    Tensor output = Tensor::Allocate(dtype, job->shape);
    cpu::ColumnAffine affine(dtype, job->columns);
    cpu::Epilogue epilogue;
    Tensor result = FitTail(output, job->columns, inputs, affine, epilogue);
    RunJob(*job, result ? epilogue : cpu::Epilogue(), output);
    if (result) return {std::move(result)};
    rest.push_back(std::move(output));
  } else {
    rest = plain_product_.Run(frame, context, {inputs.begin(), inputs.begin() + num_factors_});
  }
  std::move(inputs.begin() + num_factors_, inputs.end(), std::back_inserter(rest));
  inputs.clear();
  return plain_tail_.Run(frame, context, std::move(rest));
}

}  // namespace capstan
