#include "compiler/loops/gate_sums.h"

#include <algorithm>

namespace capstan::loops {
namespace {

// No exporter comes near it, and it bounds the work on sums that share their parts.
constexpr int kMostVisits = 32;

int64_t WidthOf(const Shape& hint) { return hint.rank() > 0 ? hint[hint.rank() - 1] : kUnknownDim; }

// A value that is some columns of a matrix.
struct Cut {
  int matrix;
  int64_t first_column;
};

std::optional<Cut> CutBySplit(const CountedLoop& loop, const Program::Instruction& split,
                              int value) {
  const bool is_even = split.op->name() == "Split";
  const std::optional<Dims> axis = ConstantInts(loop.body(), split.inputs[is_even ? 0 : 2], 0);
  if (axis != Dims{1} && axis != Dims{-1}) return {};
  Cut cut = {split.inputs[is_even ? 1 : 0], 0};
  for (const int part : split.outputs) {
    if (part == value) break;
    if (WidthOf(loop.hint(part)) < 0) return {};
    cut.first_column += WidthOf(loop.hint(part));
  }
  return cut;
}

// As in matrix[:, first:last].
std::optional<Cut> CutBySlice(const CountedLoop& loop, const Program::Instruction& slice) {
  const Op& op = *slice.op;
  const std::optional<Dims> begin = ConstantInts(loop.body(), slice.inputs[1], 1);
  if (!begin || begin->size() != 2 || ConstantInts(loop.body(), slice.inputs[3], 1) != Dims{1, 1})
    return {};
  const int64_t begin_mask = op.attr<int64_t>("begin_mask");
  const std::optional<Dims> end = ConstantInts(loop.body(), slice.inputs[2], 1);
  const bool has_all_rows =
      ((begin_mask & 1) != 0 || (*begin)[0] == 0) &&
      ((op.attr<int64_t>("end_mask") & 1) != 0 || (end && !end->empty() && (*end)[0] >= INT32_MAX));
  const int64_t reshapes = op.attr<int64_t>("ellipsis_mask") | op.attr<int64_t>("new_axis_mask") |
                           op.attr<int64_t>("shrink_axis_mask");
  const int64_t first = (begin_mask & 2) != 0 ? 0 : (*begin)[1];
  if (!has_all_rows || reshapes != 0 || first < 0) return {};
  return Cut{slice.inputs[0], first};
}

std::optional<Cut> CutOf(const CountedLoop& loop, int value) {
  std::optional<Cut> cut;
  if (const auto* split = ProducerAmong(loop.matcher(), value, {"Split", "SplitV"})) {
    cut = CutBySplit(loop, *split, value);
  } else if (const auto* slice = ProducerAmong(loop.matcher(), value, {"StridedSlice"})) {
    cut = CutBySlice(loop, *slice);
  }
  return cut && loop.hint(cut->matrix).rank() == 2 ? cut : std::nullopt;
}

class SumReader {
 public:
  SumReader(const CountedLoop& loop, int64_t gates, GateSum& sum)
      : loop_(loop), gates_(gates), sum_(sum) {}

  // Adds the gate's columns of `value`, which start at `column`.
  bool Add(int value, int64_t column) {
    if (++visits_ > kMostVisits) return false;
    if (loop_.variation(value) != CountedLoop::Variation::kCarried) {
      const Shape& hint = loop_.hint(value);
      const bool is_own = WidthOf(hint) == sum_.units;
      (is_own ? sum_.own_addends : sum_.addends).push_back(value);
      return hint.rank() <= 2 && (is_own || Place(WidthOf(hint), column));
    }
    if (const std::optional<Cut> cut = CutOf(loop_, value)) {
      return Add(cut->matrix, column + cut->first_column);
    }
    if (const auto* addition = ProducerAmong(loop_.matcher(), value, {"Add", "AddV2", "BiasAdd"})) {
      // An operand that is broadcast along the columns has no such ones.
      return std::ranges::all_of(addition->inputs, [&](int operand) {
        return WidthOf(loop_.hint(operand)) == WidthOf(loop_.hint(value)) && Add(operand, column);
      });
    }
    const auto* product = ProducerAmong(loop_.matcher(), value, {"MatMul"});
    return product != nullptr && AddProduct(*product, column);
  }

 private:
  bool AddProduct(const Program::Instruction& product, int64_t column) {
    if (sum_.factor >= 0 || product.op->attr<bool>("transpose_a")) return false;
    sum_.factor = product.inputs[0];
    sum_.kernel = product.inputs[1];
    sum_.transposes_kernel = product.op->attr<bool>("transpose_b");
    if (loop_.variation(sum_.kernel) != CountedLoop::Variation::kFixed) return false;
    const int64_t width = gates_ * sum_.units;
    const Shape whole =
        sum_.transposes_kernel ? Shape{width, sum_.units} : Shape{sum_.units, width};
    if (loop_.hint(sum_.kernel) != whole && !sum_.transposes_kernel) {
      const std::optional<Cut> cut = CutOf(loop_, sum_.kernel);
      if (!cut) return false;
      sum_.kernel = cut->matrix;
      column += cut->first_column;
    }
    return loop_.hint(sum_.kernel) == whole && Place(width, column);
  }

  bool Place(int64_t width, int64_t column) {
    if (width != gates_ * sum_.units || column % sum_.units != 0) return false;
    if (sum_.place < 0) sum_.place = column / sum_.units;
    return sum_.place == column / sum_.units;
  }

  const CountedLoop& loop_;
  const int64_t gates_;
  GateSum& sum_;
  int visits_ = 0;
};

}  // namespace

std::optional<GateSum> GateSum::Of(const CountedLoop& loop, int value, int64_t gates) {
  GateSum sum;
  sum.units = WidthOf(loop.hint(value));
  if (sum.units <= 0 || sum.units > INT32_MAX || !SumReader(loop, gates, sum).Add(value, 0))
    return {};
  std::ranges::sort(sum.addends);
  return sum;
}

}  // namespace capstan::loops
