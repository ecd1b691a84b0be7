#include <algorithm>
#include <numeric>

#include "model/onnx/translator.h"
#include "model/onnx/translators/control/repeat.h"
#include "model/onnx/translators/text/operands.h"
#include "ops/fused/recurrent/recurrence.h"

namespace capstan::onnx {
namespace {

// Takes the states and a row of each sequence. Gives the next states and a row of each output.
using RowFunction = std::function<Values(Values)>;

Values ScanRows(const Values& states, const Tensors& sequences, const RowFunction& function,
                std::span<const ValueInfo> outputs) {
  std::vector<RowList> rows;
  int64_t known = kUnknownDim;
  Tensor length;
  for (const Tensor& sequence : sequences) {
    Check(Value(sequence).rank() > 0, "a scalar cannot be scanned");
    Check(DimsAgree(known, sequence.dim(0)), "the scanned inputs have the lengths {} and {}", known,
          sequence.dim(0));
    known = MergeDims(known, sequence.dim(0));
    rows.emplace_back(sequence);
    // If they turn out to differ, the loop fails at the end of the shortest.
    const Tensor own = DimOf(sequence, 0, DType::kInt64);
    length = length ? Call<"Maximum">({length, own}) : own;
  }
  const auto trip = [&](const Tensor& index, const Values& carried) {
    Values arguments = carried;
    const Tensor position = Cast(index, DType::kInt32);
    for (const RowList& all : rows) arguments.emplace_back(all[position]);
    const Values results = function(std::move(arguments));
    const auto scanned = results.begin() + std::ssize(carried);
    return Trip{Scalar(1, DType::kBool), Values(results.begin(), scanned),
                Values(scanned, results.end())};
  };
  return Repetition{length, Scalar(1, DType::kBool), trip, outputs}.Run(states);
}

// Zeros if there is no such attribute.
Dims OneForEach(const NodeCall& n, std::string_view name, size_t count) {
  Dims given = n.ints_attr(name);
  Check(given.empty() || given.size() == count, "{} must have {} items, got {}", name, count,
        given);
  return given.empty() ? Dims(count, 0) : given;
}

Tensor InDirection(const Tensor& rows, int64_t direction) {
  Check(direction == 0 || direction == 1, "a direction must be 0 or 1, got {}", direction);
  return direction == 0 ? rows : Call<"ReverseV2">({rows, Ints({0})});
}

Value WithAxisMoved(const Value& x, int64_t from, int64_t to) {
  std::vector<int64_t> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  const int moved = NormalizeAxis(from, x.rank());
  axes.erase(axes.begin() + moved);
  axes.insert(axes.begin() + NormalizeAxis(to, x.rank()), moved);
  return x.Transposed(Dims(axes.begin(), axes.end()));
}

class ScanNode {
 public:
  explicit ScanNode(const NodeCall& n) : n_(n), body_(n.graph_attr("body")) {
    const size_t first = n.opset() < 9 ? 1 : 0;
    for (size_t i = first; i < n.values().size(); ++i) inputs_.push_back(n.value(i));
    const int64_t scanned = n.int_attr("num_scan_inputs");
    Check(scanned > 0 && scanned <= std::ssize(inputs_),
          "num_scan_inputs must be from 1 to {}, got {}", inputs_.size(), scanned);
    sequences_ = scanned;
    states_ = inputs_.size() - sequences_;
    Check(body_.outputs.size() >= states_, "the body gives {} values, too few for {} states",
          body_.outputs.size(), states_);
  }

  Values AlongAxes() const {
    const Dims axes = OneForEach(n_, "scan_input_axes", sequences_);
    const Dims directions = OneForEach(n_, "scan_input_directions", sequences_);
    Tensors sequences;
    for (size_t i = 0; i < sequences_; ++i) {
      const Tensor rows = WithAxisMoved(inputs_[states_ + i], axes[i], 0).tensor();
      sequences.push_back(InDirection(rows, directions[i]));
    }
    Values results = RunBody(inputs_, sequences);
    const size_t count = results.size() - states_;
    const Dims output_axes = OneForEach(n_, "scan_output_axes", count);
    const Dims output_directions = OneForEach(n_, "scan_output_directions", count);
    for (size_t i = 0; i < count; ++i) {
      Value& y = results[states_ + i];
      y = WithAxisMoved(InDirection(y.tensor(), output_directions[i]), 0, output_axes[i]);
    }
    return results;
  }

  // In opset 8, all inputs have a batch axis, and each of its items is scanned alone.
  Values OverBatch() const {
    Tensors batches;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Check(i < states_ || inputs_[i].rank() >= 2, "a scanned input needs a batch and a length");
      batches.push_back(inputs_[i].tensor());
    }
    if (n_.has(0)) {
      batches.push_back(CheckedLengths(ShapedInput(n_, 0, "sequence_lens", Shape::OfRank(1)),
                                       DimOf(batches.back(), 1), "sequence_lens"));
    }
    return ScanRows({}, batches, [&](const Values& item) { return ScanItem(item); }, body_.outputs);
  }

 private:
  // The states are the first of `values`.
  Values RunBody(Values values, const Tensors& sequences) const {
    values.resize(states_);
    const auto run = [&](Values arguments) { return n_.RunGraph("body", std::move(arguments)); };
    return ScanRows(values, sequences, run, std::span(body_.outputs).subspan(states_));
  }

  Values ScanItem(const Values& item) const {
    const Dims directions = OneForEach(n_, "directions", sequences_);
    const Tensor length = n_.has(0) ? item.back().tensor() : Tensor();
    Tensors sequences;
    for (size_t i = 0; i < sequences_; ++i) {
      Tensor rows = item[states_ + i].tensor();
      if (length) rows = Call<"GatherV2">({rows, PositionsBelow(length), Int(0)});
      sequences.push_back(InDirection(rows, directions[i]));
    }
    Values results = RunBody(item, sequences);
    for (size_t i = states_; length && i < results.size(); ++i) {
      const int rank = results[i].rank();
      Tensors margins(2 * static_cast<size_t>(rank), Int(0));
      margins[1] = DimOf(item[states_].tensor(), 0) - length;
      results[i] = Call<"Pad">({results[i].tensor(), Reshape(Call<"Pack">(margins), {rank, 2})});
    }
    return results;
  }

  const NodeCall& n_;
  const Graph& body_;
  Values inputs_;
  size_t states_ = 0;
  size_t sequences_ = 0;
};

}  // namespace

CAPSTAN_ONNX_FAMILY(ScanningLoops) {
  ops.Add(
      "Scan(inputs...) body directions num_scan_inputs scan_input_axes scan_input_directions "
      "scan_output_axes scan_output_directions",
      [](const NodeCall& n) {
        Check(n.opset() < 9 || !n.has_attr("directions"), "'directions' is only for opset 8");
        return n.opset() < 9 ? ScanNode(n).OverBatch() : ScanNode(n).AlongAxes();
      });
}

}  // namespace capstan::onnx
