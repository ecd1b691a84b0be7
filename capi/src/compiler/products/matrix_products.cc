#include <algorithm>
#include <cctype>

#include "compiler/products/product.h"

namespace capstan {
namespace {

// a is [rows..., depth...] and b is [depth..., columns...], or the other way round if flipped.
struct FactorAxes {
  int least_row_axes = 1;
  int most_row_axes = 1;
  int depth_axes = 1;
  int column_axes = 1;
  bool flips_a = false;  // Only a matrix.
  bool flips_b = false;
};

int64_t CountOf(std::span<const int64_t> dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) count *= dim;
  return count;
}

class ProductOfMatrices final : public Product {
 public:
  explicit ProductOfMatrices(const FactorAxes& axes) : axes_(axes) {}

  std::optional<Job> JobFor(TensorSpan inputs) const override {
    const Tensor& a = inputs[0];
    const Tensor& b = inputs[1];
    const int row_axes = a.rank() - axes_.depth_axes;
    if (row_axes < axes_.least_row_axes || row_axes > axes_.most_row_axes ||
        b.rank() != axes_.depth_axes + axes_.column_axes) {
      return {};
    }
    const auto [rows, a_depth] = Split(a, row_axes, axes_.flips_a);
    const auto [b_depth, columns] = Split(b, axes_.depth_axes, axes_.flips_b);
    if (!std::ranges::equal(a_depth, b_depth)) return {};
    Dims dims(rows.begin(), rows.end());
    dims.append(columns);
    const int64_t m = CountOf(rows);
    const int64_t n = CountOf(columns);
    const int64_t k = CountOf(a_depth);
    return Job{std::move(dims), n,
               cpu::MatrixProduct{a.dtype(), m, n, k, ViewOf(a, m, k, axes_.flips_a),
                                  ViewOf(b, k, n, axes_.flips_b), nullptr, n}};
  }

 private:
  using Part = std::span<const int64_t>;

  // The dimensions of its rows, of which there are `count`, and of its columns.
  static std::pair<Part, Part> Split(const Tensor& x, int count, bool is_flipped) {
    const Part dims = x.shape().dims();
    if (is_flipped) return {dims.last(count), dims.first(dims.size() - count)};
    return {dims.first(count), dims.subspan(count)};
  }

  static cpu::MatrixView ViewOf(const Tensor& x, int64_t rows, int64_t columns, bool is_flipped) {
    const cpu::MatrixView stored = {x.raw(), is_flipped ? rows : columns, 1, false, x.derived()};
    return is_flipped ? stored.Transposed() : stored;
  }

  FactorAxes axes_;
};

std::optional<FactorAxes> AxesOfEquation(std::string_view equation) {
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  if (arrow == equation.npos || comma > arrow) return {};
  std::string_view a = equation.substr(0, comma);
  const std::string_view b = equation.substr(comma + 1, arrow - comma - 1);
  std::string_view output = equation.substr(arrow + 2);
  const bool has_ellipsis = a.starts_with("...") && output.starts_with("...");
  if (has_ellipsis) {
    a.remove_prefix(3);
    output.remove_prefix(3);
  }
  const size_t row_axes = std::ranges::mismatch(a, output).in1 - a.begin();
  const std::string depth(a.substr(row_axes));
  const std::string columns(output.substr(row_axes));
  const std::string labels = std::string(a) + columns;
  const auto is_distinct_letter = [&](char label) {
    return std::isalpha(static_cast<unsigned char>(label)) != 0 &&
           std::ranges::count(labels, label) == 1;
  };
  if (depth.empty() || columns.empty() || !std::ranges::all_of(labels, is_distinct_letter) ||
      (b != depth + columns && b != columns + depth)) {
    return {};
  }
  return FactorAxes{.least_row_axes = static_cast<int>(row_axes),
                    .most_row_axes = has_ellipsis ? kMaxRank : static_cast<int>(row_axes),
                    .depth_axes = static_cast<int>(depth.size()),
                    .column_axes = static_cast<int>(columns.size()),
                    .flips_b = b != depth + columns};
}

std::optional<FactorAxes> AxesOf(const Program& program, const Program::Instruction& instruction) {
  const Op& op = *instruction.op;
  if (op.name() == "MatMul") {
    return FactorAxes{.flips_a = op.attr<bool>("transpose_a"),
                      .flips_b = op.attr<bool>("transpose_b")};
  }
  if (op.name() == "Einsum" && instruction.inputs.size() == 2) {
    return AxesOfEquation(op.attr<std::string>("equation"));
  }
  const bool broadcasts = op.name() == "BatchMatMulV2" || op.name() == "BatchMatMulV3";
  if (!broadcasts || op.attr<bool>("adj_x") ||
      program.values[instruction.inputs[1]].shape.rank() != 2) {
    return {};
  }
  return FactorAxes{.most_row_axes = kMaxRank, .flips_b = op.attr<bool>("adj_y")};
}

}  // namespace

std::optional<FoundProduct> FindMatrixProduct(const Program& program, const Wiring& wiring,
                                              const Program::Instruction& instruction) {
  std::optional<FactorAxes> axes = AxesOf(program, instruction);
  const auto has_own_dtype = [&](int input) {
    return program.values[input].dtype == program.values[instruction.outputs[0]].dtype;
  };
  if (!axes || !std::ranges::all_of(instruction.inputs, has_own_dtype)) return {};
  FoundProduct found{nullptr, {}, instruction.inputs, Is(instruction, "Einsum"), axes->column_axes};
  const Program::Instruction* const transpose = wiring.Producer(found.inputs[1], "Transpose");
  // One that is left before a MatMul is there on purpose, from ShareTransposes.
  if (transpose != nullptr && !Is(instruction, "MatMul") && axes->depth_axes == 1 &&
      axes->column_axes == 1 && ConstantInts(program, transpose->inputs[1], 1) == Dims{1, 0}) {
    axes->flips_b = !axes->flips_b;
    found.inputs[1] = transpose->inputs[0];
    found.instructions.push_back(*transpose);
    found.pays_alone = true;
  }
  found.instructions.push_back(instruction);
  found.product = std::make_unique<ProductOfMatrices>(*axes);
  return found;
}

}  // namespace capstan
