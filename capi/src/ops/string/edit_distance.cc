// The Levenshtein distances between the sequences of two sparse tensors.

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "core/dispatch.h"
#include "ops/string/string_op.h"

namespace capstan {
namespace {

// Where each sparse tensor's indices, values and shape begin among the inputs.
constexpr int kHypothesis = 0;
constexpr int kTruth = 3;

void EditDistanceShape(ShapeContext& c) {
  for (const int first : {kHypothesis, kTruth}) {
    const Shape indices = c.WithRank(first, 2);
    Check(DimsAgree(indices[0], c.WithRank(first + 1, 1)[0]) &&
              DimsAgree(indices[1], c.WithRank(first + 2, 1)[0]),
          "{} is {}, which does not fit values of {} and a shape of {}", c.input_name(first),
          c.input(first), c.input(first + 1), c.input(first + 2));
  }
  const int64_t rank = c.SameShape(kHypothesis + 2, kTruth + 2)[0];
  if (rank == kUnknownDim) return;
  Check(rank >= 2, "the sparse tensors must have a rank of at least 2, got {}", rank);
  const Shape hypothesis = c.ShapeFrom(kHypothesis + 2);
  const Shape truth = c.ShapeFrom(kTruth + 2);
  Dims dims = Shape::OfRank(rank - 1).dims();
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (hypothesis[axis] >= 0 && truth[axis] >= 0) {
      dims[axis] = std::max(hypothesis[axis], truth[axis]);
    }
  }
  c.SetShape(0, dims);
}

// The entries of a sparse tensor, sorted by the element of the output that they belong to.
struct Sequences {
  Sequences(const KernelContext& c, int first) : starts(c.output(0).size() + 1) {
    const Tensor& indices = c.input(first);
    const Shape& shape = c.output(0).shape();
    std::vector<int64_t> owners(indices.dim(0));
    for (int64_t i = 0; i < indices.dim(0); ++i) {
      for (int axis = 0; axis < shape.rank(); ++axis) {
        const int64_t index = indices.data<int64_t>()[i * indices.dim(1) + axis];
        Check(index >= 0 && index < shape[axis], "{}[{},{}] is {}, which is outside the shape {}",
              c.input_name(first), i, axis, index, shape);
        owners[i] = owners[i] * shape[axis] + index;
      }
      ++starts[owners[i]];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    entries.resize(owners.size());
    for (int64_t i = indices.dim(0) - 1; i >= 0; --i) entries[--starts[owners[i]]] = i;
  }

  std::span<const int64_t> operator[](int64_t i) const {
    return std::span(entries).subspan(starts[i], starts[i + 1] - starts[i]);
  }

  std::vector<int64_t> starts;
  std::vector<int64_t> entries;
};

template <typename T>
int64_t Levenshtein(const T* a, std::span<const int64_t> a_entries, const T* b,
                    std::span<const int64_t> b_entries) {
  const auto differ = [](const T& x, const T& y) {
    if constexpr (std::is_same_v<T, TString>) {
      return x.view() != y.view();
    } else {
      return x != y;
    }
  };
  std::vector<int64_t> costs(b_entries.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const int64_t entry : a_entries) {
    int64_t diagonal = costs[0]++;
    for (size_t j = 0; j < b_entries.size(); ++j) {
      const int64_t replaced = diagonal + (differ(a[entry], b[b_entries[j]]) ? 1 : 0);
      diagonal = costs[j + 1];
      costs[j + 1] = std::min(replaced, std::min(diagonal, costs[j]) + 1);
    }
  }
  return costs.back();
}

void EditDistanceKernel(KernelContext& c) {
  const Tensor& output = c.Allocate(0);
  const Sequences hypotheses(c, kHypothesis);
  const Sequences truths(c, kTruth);
  DType dtype = c.input(kTruth + 1).dtype();
  if (dtype != DType::kString) {
    dtype = kInexact.Contains(dtype) ? DType::kComplex128 : DType::kInt64;
  }
  const Tensor guessed = Converted(c.input(kHypothesis + 1), dtype);
  const Tensor wanted = Converted(c.input(kTruth + 1), dtype);
  const bool normalize = c.attr<bool>("normalize");
  const int64_t count = std::max<int64_t>(output.size(), 1);
  const int64_t cost = 50 + 4 * (guessed.size() / count) * (wanted.size() / count);
  cpu::ParallelFor(output.size(), cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      float& distance = output.data<float>()[i];
      Dispatch<int64_t, Complex128, TString>(dtype, [&]<typename T>() {
        distance = static_cast<float>(
            Levenshtein(guessed.data<T>(), hypotheses[i], wanted.data<T>(), truths[i]));
      });
      if (!normalize || distance == 0) continue;
      distance = truths[i].empty() ? std::numeric_limits<float>::infinity()
                                   : distance / static_cast<float>(truths[i].size());
    }
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(EditDistance) {
  ops.Add(
         "EditDistance(hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64, "
         "truth_indices: int64, truth_values: T, truth_shape: int64) -> (output: float32) "
         "[normalize: bool = true, T: plain|string]")
      .Shape(EditDistanceShape)
      .Kernel(EditDistanceKernel)
      .NotDifferentiable();
}

}  // namespace capstan
