#include "compiler/bands/row_wise.h"

#include <algorithm>

#include "compiler/fused_loops.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

using Kind = RowWise::Kind;
using Need = RowWise::Need;

// With more rows, each op by itself gives the threads enough to do.
constexpr int64_t kMostRows = 256;
// Every thread reads all of a product's second factor, so it has to fit a core's own cache.
constexpr int64_t kLargestFactorBytes = 512 << 10;
constexpr int64_t kLongestRow = 1 << 24;

// -1 if unknown, or too large to matter.
int64_t SizeOrUnknown(const Shape& shape) {
  int64_t size = shape.has_rank() ? 1 : -1;
  for (const int64_t dim : shape.dims()) {
    if (dim < 0 || dim > kLongestRow || size > kLongestRow) return -1;
    size *= dim;
  }
  return size <= kLongestRow ? size : -1;
}

bool HasRows(const Program::Value& value) {
  constexpr DTypeSet kDTypes = {DType::kFloat32, DType::kFloat64, DType::kBool};
  const Shape& shape = value.shape;
  return kDTypes.Contains(value.dtype) && shape.rank() >= 2 && SizeOrUnknown(shape.Slice(1)) > 0 &&
         (shape[0] == kUnknownDim || (shape[0] >= 2 && shape[0] <= kMostRows));
}

class Classifier {
 public:
  Classifier(const Program& program, const Program::Instruction& instruction)
      : program_(program), instruction_(instruction) {}

  std::optional<RowWise> Classify() const {
    const Op& op = *instruction_.op;
    const size_t count = instruction_.inputs.size();
    if (op.name() == "MatMul") return AsProduct();
    if (op.name() == "Unpack") return Along(op.attr<int64_t>("axis"), Kind::kCut, 0, 1);
    if (op.name() == "Pack") return Along(op.attr<int64_t>("axis"), Kind::kJoin, 0, count);
    if (op.name() == "Split") return Along(AxisAt(0), Kind::kCut, 1, 2);
    if (op.name() == "SplitV") return Along(AxisAt(2), Kind::kCut, 0, 1);
    if (op.name() == "ConcatV2") return Along(AxisAt(count - 1), Kind::kJoin, 0, count - 1);
    return AsLoop();
  }

  bool ShapesFollowRule() const try {
    Tensors inputs;
    for (const int index : instruction_.inputs) {
      const Program::Value& value = program_.values[index];
      inputs.push_back(value.constant
                           ? value.constant
                           : Tensor::Symbolic({value.dtype, value.shape}, New<Symbol>()));
    }
    return std::ranges::equal(InferTypes(*instruction_.op, inputs), instruction_.outputs,
                              [&](const TensorType& type, int index) {
                                const Program::Value& value = program_.values[index];
                                return type.dtype == value.dtype && type.shape == value.shape;
                              });
  } catch (const Error&) {
    return false;
  }

 private:
  const Program::Value& input(size_t i) const { return program_.values[instruction_.inputs[i]]; }
  const Shape& output_shape() const { return program_.values[instruction_.outputs[0]].shape; }

  int64_t AxisAt(size_t i) const {
    const Tensor& axis = input(i).constant;
    return axis && axis.size() == 1 && kInteger.Contains(axis.dtype()) ? axis.ToInt() : 0;
  }

  // Inputs [begin, end) are the data.
  std::optional<RowWise> Along(int64_t axis, Kind kind, size_t begin, size_t end) const {
    const int rank = (kind == Kind::kCut ? input(begin).shape : output_shape()).rank();
    if (axis != 1 && axis != 1 - rank) return {};
    RowWise how{kind};
    for (size_t i = 0; i < instruction_.inputs.size(); ++i) {
      const bool is_data = i >= begin && i < end;
      if (!is_data && !input(i).constant) return {};
      how.needs.push_back(is_data ? Need::kRow : Need::kNothing);
    }
    return how;
  }

  // A single column is summed in another order, and gains nothing.
  std::optional<RowWise> AsProduct() const {
    const Program::Value& factor = input(1);
    const int64_t bytes = SizeOrUnknown(factor.shape) * static_cast<int64_t>(SizeOf(factor.dtype));
    if (instruction_.op->attr<bool>("transpose_a") || output_shape()[1] < 2) return {};
    if (bytes <= 0 || bytes > kLargestFactorBytes) return {};
    return RowWise{Kind::kProduct, {Need::kRow, Need::kWhole}};
  }

  std::optional<RowWise> AsLoop() const {
    const std::optional<Fusible> fusible = Fusible::Of(program_, instruction_);
    if (!fusible || fusible->rule == Fusible::Rule::kBroadcastTo) return {};
    const Shape& whole = output_shape();
    const Shape row = whole.Slice(1);
    RowWise how{Kind::kLoop, {}, fusible->loop};
    for (size_t i = 0; i < instruction_.inputs.size(); ++i) {
      const Shape& shape = input(i).shape;
      if (shape == whole) {
        how.needs.push_back(Need::kRow);
      } else if (fusible->rule == Fusible::Rule::kSameShapes) {
        return {};
      } else if (SizeOrUnknown(shape) == 1) {
        how.needs.push_back(Need::kScalar);
      } else if (shape == row || shape == Shape{1}.Concat(row)) {
        how.needs.push_back(Need::kWhole);
      } else if (shape.rank() == whole.rank() && SizeOrUnknown(shape.Slice(1)) == 1) {
        how.needs.push_back(Need::kElement);
      } else {
        return {};
      }
    }
    if (std::ranges::count(how.needs, Need::kRow) == 0) return {};
    return how;
  }

  const Program& program_;
  const Program::Instruction& instruction_;
};

}  // namespace

std::optional<RowWise> RowWise::Of(const Program& program,
                                   const Program::Instruction& instruction) {
  if (!instruction.op || instruction.required || instruction.inputs.empty() ||
      instruction.outputs.empty())
    return {};
  const auto has_rows = [&](int value) { return HasRows(program.values[value]); };
  if (!std::ranges::all_of(instruction.outputs, has_rows)) return {};
  const Classifier classifier(program, instruction);
  std::optional<RowWise> how = classifier.Classify();
  if (!how) return {};
  const int64_t rows = program.values[instruction.outputs[0]].shape[0];
  for (size_t i = 0; i < instruction.inputs.size(); ++i) {
    const int input = instruction.inputs[i];
    if (how->FollowsRows(i) && (!has_rows(input) || program.values[input].shape[0] != rows)) {
      return {};
    }
  }
  return classifier.ShapesFollowRule() ? how : std::nullopt;
}

}  // namespace capstan
