#pragma once

#include <memory>
#include <optional>

#include "compiler/products/product.h"
#include "compiler/products/tail.h"
#include "graph/plan.h"

namespace capstan {

// A product and its tail. Its inputs are the factors and then the tail's operands. Those that do
// not suit either take its instructions one by one, which also reports their errors.
class FoldedProduct final : public Program::Compound {
 public:
  // The tail's program takes the product and then the tail's operands.
  FoldedProduct(std::unique_ptr<const Product> product, Program of_product, Tail tail,
                Program of_tail);

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override;

  bool Convolves() const { return product_->Convolves(); }
  // What Run does before it computes, as Product::JobFor and Tail::Fit do it.
  std::optional<Product::Job> JobFor(TensorSpan inputs) const;
  Tensor FitTail(const Tensor& output, int64_t columns, TensorSpan inputs,
                 cpu::ColumnAffine& affine, cpu::Epilogue& epilogue) const;

 private:
  std::unique_ptr<const Product> product_;
  Tail tail_;
  size_t num_factors_;
  Plan plain_product_;
  Plan plain_tail_;
};

}  // namespace capstan
