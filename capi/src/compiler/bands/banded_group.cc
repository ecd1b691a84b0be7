#include "compiler/bands/banded_group.h"

#include "compiler/bands/band_layout.h"
#include "cpu/gemm/bfloat16/rounding.h"

namespace capstan {

BandedGroup::BandedGroup(const Program& program, Program one_by_one)
    : layout_(LayOutBands(program)), one_by_one_(std::move(one_by_one)) {
  const auto type_of = [&](int value) {
    return TensorType{program.values[value].dtype, program.values[value].shape};
  };
  for (int i = 0; i < program.num_arguments; ++i) arguments_.push_back(type_of(i));
  for (const int result : program.results) results_.push_back(type_of(result));
}

int64_t BandedGroup::CountRows(TensorSpan inputs) const {
  int64_t rows = kUnknownDim;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (!input.has_data() || input.dtype() != arguments_[i].dtype ||
        !arguments_[i].shape.Covers(input.shape())) {
      return 0;
    }
    if (!layout_.has_rows[i]) continue;
    if (!DimsAgree(rows, input.dim(0))) return 0;
    rows = input.dim(0);
  }
  return rows;
}

Tensors BandedGroup::Run(const Frame& frame, Context& context, Tensors inputs) const {
  const int64_t rows = CountRows(inputs);
  // A product of one row is summed in another order. A profile must tell the layers apart.
  if (rows < 2 || frame.monitor) return one_by_one_.Run(frame, context, std::move(inputs));
  Tensors tensors = std::move(inputs);
  for (const TensorType& result : results_) {
    Dims dims = result.shape.dims();
    dims[0] = rows;
    tensors.push_back(Tensor::Allocate(result.dtype, dims));
  }

  const cpu::FactorRounding rounding(frame.bfloat16_products);
  cpu::RunBands(layout_, tensors, rows);
  return {std::make_move_iterator(tensors.begin() + arguments_.size()),
          std::make_move_iterator(tensors.end())};
}

}  // namespace capstan
