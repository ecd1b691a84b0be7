#include "cpu/elementwise/convert.h"
#include "ops/nn/sequences/ctc.h"
#include "runtime/table/image_layout.h"

namespace capstan {

Shape CtcLogitsShape(const ShapeContext& c, int lengths) {
  const Shape logits = c.WithRank(0, 3);
  ExpectShape(c, lengths, {logits[1]});
  Check(logits[0] != 0 && logits[2] != 0, "inputs must have a step and a class, got {}",
        c.input(0));
  for (const int64_t length : c.KnownInts(lengths).value_or(Dims())) {
    Check(length >= 0 && (logits[0] < 0 || length <= logits[0]),
          "sequence_length holds {}, but inputs is {}", length, c.input(0));
  }
  return {logits[0], MergeDims(logits[1], c.shape(lengths)[0]), logits[2]};
}

void ReadCtcStep(const Tensor& logits, int64_t time, int64_t sequence, std::vector<double>& row) {
  const int64_t classes = logits.dim(2);
  const int64_t start = (time * logits.dim(1) + sequence) * classes;
  row.resize(classes);
  cpu::Convert(logits.dtype(), logits.data<char>() + start * SizeOf(logits.dtype()),
               DType::kFloat64, row.data(), classes);
}

void NormalizeInLogs(std::vector<double>& row) {
  const double largest = *std::ranges::max_element(row);
  double sum = 0;
  for (const double logit : row) sum += std::exp(logit - largest);
  const double log_sum = std::log(sum);
  for (double& logit : row) logit = logit - largest - log_sum;
}

namespace {

using Labels = std::vector<int32_t>;

std::vector<Labels> LabelsBySequence(const KernelContext& c) {
  std::vector<Labels> labels(c.shape(0)[1]);
  std::pair<int64_t, int64_t> previous = {-1, -1};
  for (int64_t i = 0; i < c.input(2).size(); ++i) {
    const std::pair at = {c.input(1).data<int64_t>()[2 * i], c.input(1).data<int64_t>()[2 * i + 1]};
    Check(at.first >= 0 && at.first < std::ssize(labels) && at.second >= 0 && at > previous,
          "row {} of labels_indices, [{},{}], is out of order or not in a batch of {}", i, at.first,
          at.second, labels.size());
    labels[at.first].push_back(c.input(2).data<int32_t>()[i]);
    previous = at;
  }
  return labels;
}

// The states that an alignment passes through: the labels, with a blank around each.
Labels StatesOf(const Labels& labels, int64_t classes, bool blank_is_last, bool collapses) {
  const auto blank = static_cast<int32_t>(blank_is_last ? classes - 1 : 0);
  Labels states = {blank};
  bool has_ended = false;
  for (size_t i = 0; i < labels.size(); ++i) {
    const int32_t label = labels[i];
    if (collapses && i > 0 && label == labels[i - 1]) continue;
    if (blank_is_last && label >= blank) {
      has_ended = true;  // The rest is padding.
      continue;
    }
    Check(label >= 0 && label < classes && label != blank,
          "label {} is the blank, or not one of {} classes", label, classes);
    Check(!has_ended, "label {} follows one of {} or more, which ends a sequence", label, blank);
    states.insert(states.end(), {label, blank});
  }
  return states;
}

// The forward-backward algorithm for one sequence. Probabilities are kept as their logarithms.
class Alignments {
 public:
  Alignments(const Labels& states, int64_t steps, bool merges_repeats)
      : states_(states),
        count_(std::ssize(states)),
        steps_(steps),
        merges_(merges_repeats),
        table_(Tensor::Allocate(DType::kFloat64, {steps, count_})) {}

  // Returns the loss, and writes this sequence's part of `gradient`.
  double Run(const Tensor& logits, int64_t sequence, const Tensor& gradient) {
    std::vector<double> row;
    std::vector<double> through(count_);  // Up to and with a step, or from it on.
    for (int64_t t = 0; t < steps_; ++t) {
      ReadCtcStep(logits, t, sequence, row);
      NormalizeInLogs(row);
      double* const arriving = table_.data<double>() + t * count_;
      for (int64_t u = 0; u < count_; ++u) {
        arriving[u] = t > 0 ? FromNeighbours(through, u, -1) : (u < 2 ? 0 : kLogOfZero);
      }
      for (int64_t u = 0; u < count_; ++u) through[u] = arriving[u] + row[states_[u]];
    }
    const double total = AddInLogs(through.back(), count_ > 1 ? through[count_ - 2] : kLogOfZero);

    std::vector<double> onward(count_);
    for (int64_t t = steps_ - 1; t >= 0; --t) {
      ReadCtcStep(logits, t, sequence, row);
      NormalizeInLogs(row);
      for (int64_t u = 0; u < count_; ++u) {
        const double at_end = u >= count_ - 2 ? 0 : kLogOfZero;
        onward[u] = row[states_[u]] + (t + 1 < steps_ ? FromNeighbours(through, u, 1) : at_end);
      }
      through.swap(onward);
      for (double& value : row) value = std::exp(value);
      for (int64_t u = 0; u < count_ && total != kLogOfZero; ++u) {
        row[states_[u]] -= std::exp(table_.data<double>()[t * count_ + u] + through[u] - total);
      }
      const int64_t start = (t * logits.dim(1) + sequence) * logits.dim(2);
      cpu::Convert(DType::kFloat64, row.data(), gradient.dtype(),
                   gradient.data<char>() + start * SizeOf(gradient.dtype()), logits.dim(2));
    }
    return -total;
  }

 private:
  // The sum over state `u` and those in `direction` that are one step from it.
  double FromNeighbours(const std::vector<double>& paths, int64_t u, int direction) const {
    const bool is_blank = u % 2 == 0;
    const int64_t near = u + direction;
    const int64_t far = near + direction;
    double sum = is_blank || merges_ ? paths[u] : kLogOfZero;
    if (near >= 0 && near < count_) sum = AddInLogs(sum, paths[near]);
    if (!is_blank && far >= 0 && far < count_ && !(merges_ && states_[far] == states_[u])) {
      sum = AddInLogs(sum, paths[far]);
    }
    return sum;
  }

  const Labels& states_;
  const int64_t count_;
  const int64_t steps_;
  const bool merges_;
  const Tensor table_;  // By step and state: the paths that arrive there.
};

void CtcLossShape(ShapeContext& c) {
  const Shape logits = CtcLogitsShape(c, 3);
  Check(logits[1] != 0 && logits[2] <= INT32_MAX, "inputs cannot be {}", c.input(0));
  ExpectShape(c, 1, {c.WithRank(2, 1)[0], 2});
  c.SetShape(0, {logits[1]});
  c.SetShape(1, logits);
}

void CtcLoss(KernelContext& c, bool blank_is_last) {
  const Tensor& logits = c.input(0);
  const int32_t* const lengths = c.input(3).data<int32_t>();
  std::vector<Labels> states = LabelsBySequence(c);
  for (int64_t i = 0; i < std::ssize(states); ++i) {
    const int64_t count = std::ssize(states[i]);
    Check(count > 0 || !blank_is_last, "sequence {} has no labels", i);
    Check(count <= lengths[i] || c.attr<bool>("ignore_longer_outputs_than_inputs"),
          "sequence {} has {} labels but only {} steps; ignore_longer_outputs_than_inputs would "
          "leave it out",
          i, count, lengths[i]);
    states[i] = StatesOf(states[i], logits.dim(2), blank_is_last,
                         c.attr<bool>("preprocess_collapse_repeated"));
    if (count > lengths[i] || lengths[i] == 0) states[i].clear();
  }
  const Tensor losses = Tensor::Zeros(DType::kFloat64, c.output_shape(0));
  const Tensor& gradient = c.AllocateZeros(1);
  const int64_t width = logits.dim(2) + 4 * c.input(2).size() / losses.size();
  cpu::ParallelFor(losses.size(), 64 * logits.dim(0) * width, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (states[i].empty()) continue;
      Alignments alignments(states[i], lengths[i], c.attr<bool>("ctc_merge_repeated"));
      losses.data<double>()[i] = alignments.Run(logits, i, gradient);
    }
  });
  c.SetOutput(0, Converted(losses, logits.dtype()));
}

Gradients CtcLossGradient(const Backward& b) {
  const Tensor slopes = Call<"PreventGradient">(
      {b.output(1)}, {{"message", "the CTC loss has no second derivative"}});
  return Call<"ExpandDims">({b.grad(0), Int(-1)}) * slopes;
}

}  // namespace

CAPSTAN_OP_FAMILY(CtcLoss) {
  // The blank is the last class in the first version, and class 0 in the second.
  for (const bool is_first : {true, false}) {
    ops.Add(fmt::format("CTCLoss{0}(inputs: {1}, labels_indices: int64, labels_values: int32,"
                        " sequence_length: int32) -> (loss: {1}, gradient: {1})"
                        " [preprocess_collapse_repeated: bool = false,"
                        " ctc_merge_repeated: bool = true,"
                        " ignore_longer_outputs_than_inputs: bool = false{2}]",
                        is_first ? "" : "V2", is_first ? "T" : "float32",
                        is_first ? ", T: floating = float32" : ""))
        .Shape(CtcLossShape)
        .Kernel([is_first](KernelContext& c) { CtcLoss(c, is_first); })
        .Gradient(Saves::Output(1), CtcLossGradient);
  }
}

}  // namespace capstan
