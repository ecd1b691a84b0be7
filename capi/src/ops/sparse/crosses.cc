// Feature crosses: in each row, every choice of one value from each feature, joined or hashed.

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/tstring.h"
#include "ops/ragged/row_splits.h"
#include "ops/sparse/sparse_tensor.h"
#include "ops/string/hashes.h"

namespace capstan {
namespace {

constexpr std::string_view kCrossSeparator = "_X_";

enum class FeatureKind : char { kRagged = 'R', kSparse = 'S', kDense = 'D' };

// Where a feature is among the inputs. A ragged one's `indices` are its row splits.
struct FeatureInputs {
  FeatureKind kind;
  SparseInputs at;
};

// In the order in which they are crossed.
std::vector<FeatureInputs> FeaturesOf(const ShapeContext& c) {
  const bool has_ragged = c.op().name() == "RaggedCross";
  // The lengths of the lists of ragged values and splits, of the sparse parts, and of dense ones.
  int lengths[6] = {};
  for (int list = has_ragged ? 0 : 2, i = 0; list < 6; ++list) {
    lengths[list] = c.op().LengthOf(c.op().def().inputs[i++], c.num_inputs());
  }
  const int ragged = lengths[0];
  const int sparse = lengths[2];
  const int dense = lengths[5];
  Check(ragged == lengths[1], "there are {} ragged values but {} row splits", ragged, lengths[1]);
  Check(sparse == lengths[3], "there are {} sparse indices but {} values", sparse, lengths[3]);
  const std::string order = has_ragged ? c.attr<std::string>("input_order")
                                       : std::string(sparse, 'S') + std::string(dense, 'D');
  Check(std::ssize(order) == ragged + sparse + dense && std::ranges::count(order, 'R') == ragged &&
            std::ranges::count(order, 'S') == sparse && std::ranges::count(order, 'D') == dense,
        "input_order is '{}', but the inputs call for {} of R, {} of S and {} of D", order, ragged,
        sparse, dense);
  std::vector<FeatureInputs> features;
  int r = 0;
  int s = 2 * ragged;
  int d = s + 3 * sparse;
  for (const char letter : order) {
    const auto kind = static_cast<FeatureKind>(letter);
    if (kind == FeatureKind::kDense) {
      features.push_back({kind, {-1, d++, -1}});
    } else if (kind == FeatureKind::kSparse) {
      features.push_back({kind, {s, s + sparse, s + 2 * sparse}});
      ++s;
    } else {
      features.push_back({kind, {r + ragged, r, -1}});
      ++r;
    }
  }
  return features;
}

int64_t HeightOfFeature(const ShapeContext& c, const FeatureInputs& feature) {
  if (feature.kind == FeatureKind::kDense) return c.WithRank(feature.at.values, 2)[0];
  if (feature.kind == FeatureKind::kRagged) {
    c.WithRank(feature.at.values, 1);
    const int64_t splits = c.WithRank(feature.at.indices, 1)[0];
    Check(splits != 0, "ragged_row_splits is empty");
    return splits < 0 ? kUnknownDim : splits - 1;
  }
  const Shape dense = CheckSparse(c, feature.at).dense;
  Check(DimsAgree(dense.rank(), 2), "a sparse feature must have rank 2, got shape {}", dense);
  return dense[0];
}

// Checks the features, and gives the number of rows that they share.
int64_t BatchOfFeatures(const ShapeContext& c) {
  const std::vector<FeatureInputs> features = FeaturesOf(c);
  int64_t batch = features.empty() ? 0 : kUnknownDim;
  for (const FeatureInputs& feature : features) {
    const int64_t rows = HeightOfFeature(c, feature);
    Check(DimsAgree(rows, batch), "one feature has {} rows and another {}", batch, rows);
    batch = MergeDims(batch, rows);
  }
  return batch;
}

struct Feature {
  bool is_dense;
  Tensor values;
  Positions rows;  // Of the values, which are sorted by it.
};

Feature ReadFeature(const KernelContext& c, const FeatureInputs& feature, int64_t batch) {
  const Tensor& values = c.input(feature.at.values);
  if (feature.kind == FeatureKind::kDense) {
    return {true, values, RowsOfValues(values.size(), values.dim(1))};
  }
  const Tensor& indices = c.input(feature.at.indices);
  const std::string& name = c.input_name(feature.at.indices);
  if (feature.kind == FeatureKind::kRagged) {
    return {false, values, RowsOfValues(CheckedRowSplits(indices, values.size(), name))};
  }
  const Coordinates entries(indices);
  CheckRows(entries, batch, name);
  Positions rows = SortedOrder(entries, {0});
  const Tensor sorted = std::ranges::is_sorted(rows) ? values : Picked(values, rows);
  for (int64_t& row : rows) row = entries[row][0];
  return {false, sorted, std::move(rows)};
}

using ValueHash = std::function<uint64_t(const Feature& feature, int64_t i)>;

// It lists only rows that have values, since a sparse tensor can claim any number for free.
class Crosses {
 public:
  explicit Crosses(const KernelContext& c) : batch_(BatchOfFeatures(c)) {
    for (const FeatureInputs& inputs : FeaturesOf(c)) {
      features_.push_back(ReadFeature(c, inputs, batch_));
    }
    if (features_.empty()) return;
    Positions next(features_.size(), 0);
    while (next[0] < std::ssize(features_[0].rows)) {
      const int64_t row = rows_.emplace_back(features_[0].rows[next[0]]);
      int64_t count = 1;
      for (size_t f = 0; f < features_.size(); ++f) {
        const Positions& rows = features_[f].rows;
        while (next[f] < std::ssize(rows) && rows[next[f]] < row) ++next[f];
        const int64_t first = next[f];
        while (next[f] < std::ssize(rows) && rows[next[f]] == row) ++next[f];
        count =
            CheckedMultiply(count, choices_.emplace_back(Choices{first, next[f] - first}).count);
      }
      starts_.push_back(CheckedAdd(starts_.back(), count));
    }
  }

  Tensor Join(std::string_view separator) const {
    Tensors texts;
    for (const Feature& feature : features_) texts.push_back(AsText(feature.values));
    Tensor out = Tensor::Allocate(DType::kString, {starts_.back()});
    ForEach([&](int64_t i, const Dims& picks) {
      std::string text;
      for (size_t f = 0; f < picks.size(); ++f) {
        if (f > 0) text += separator;
        text += texts[f].data<TString>()[picks[f]].view();
      }
      out.data<TString>()[i] = text;
    });
    return out;
  }

  // Without a `seed`, the first value's hash is the start.
  Tensor Hash(const ValueHash& hash_of, std::optional<uint64_t> seed, int64_t buckets) const {
    Tensor out = Tensor::Allocate(DType::kInt64, {starts_.back()});
    std::vector<std::vector<uint64_t>> hashes;
    for (const Feature& feature : features_) {
      std::vector<uint64_t>& own = hashes.emplace_back(feature.values.size());
      cpu::ParallelFor(feature.values.size(), 32, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) own[i] = hash_of(feature, i);
      });
    }
    const uint64_t modulus = buckets > 0 ? buckets : INT64_MAX;
    ForEach([&](int64_t i, const Dims& picks) {
      uint64_t hash = seed ? FingerprintCat64(*seed, hashes[0][picks[0]]) : hashes[0][picks[0]];
      for (size_t f = 1; f < picks.size(); ++f) hash = FingerprintCat64(hash, hashes[f][picks[f]]);
      out.data<int64_t>()[i] = static_cast<int64_t>(hash % modulus);
    });
    return out;
  }

  SparseTensor AsSparse(const Tensor& values) const {
    const Tensor indices = Tensor::Allocate(DType::kInt64, {starts_.back(), 2});
    int64_t* next = indices.data<int64_t>();
    int64_t longest = 0;
    for (size_t r = 0; r < rows_.size(); ++r) {
      const int64_t count = starts_[r + 1] - starts_[r];
      longest = std::max(longest, count);
      for (int64_t column = 0; column < count; ++column) {
        *next++ = rows_[r];
        *next++ = column;
      }
    }
    return {indices, values, {batch_, longest}};
  }

  Tensor RowSplits(DType dtype) const {
    CheckPositionsFit(starts_.back() + 1, dtype);
    const Tensor splits = Tensor::Zeros(DType::kInt64, {CheckedAdd(batch_, 1)});
    const std::span<int64_t> ends = splits.elements<int64_t>().subspan(1);
    for (size_t r = 0; r < rows_.size(); ++r) ends[rows_[r]] = starts_[r + 1] - starts_[r];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    return Converted(splits, dtype);
  }

 private:
  // The values that one feature has in one row.
  struct Choices {
    int64_t first;
    int64_t count;
  };

  static Tensor AsText(const Tensor& values) {
    if (values.dtype() == DType::kString) return values;
    Tensor texts = Tensor::Allocate(DType::kString, values.shape());
    for (int64_t i = 0; i < values.size(); ++i) {
      texts.data<TString>()[i] = std::to_string(values.data<int64_t>()[i]);
    }
    return texts;
  }

  // Gives each cross's number, and the value that it takes from each feature.
  void ForEach(const std::function<void(int64_t, const Dims&)>& body) const {
    const int64_t width = std::ssize(features_);
    cpu::ParallelFor(starts_.back(), 32 * width, [&](int64_t begin, int64_t end) {
      Dims picks(width, 0);
      int64_t r = std::ranges::upper_bound(starts_, begin) - starts_.begin() - 1;
      for (int64_t i = begin; i < end; ++i) {
        while (i == starts_[r + 1]) ++r;
        int64_t rest = i - starts_[r];
        for (int64_t f = width - 1; f >= 0; --f) {
          const auto [first, count] = choices_[r * width + f];
          picks[f] = first + rest % count;
          rest /= count;
        }
        body(i, picks);
      }
    });
  }

  int64_t batch_;
  std::vector<Feature> features_;
  Positions rows_;
  Positions starts_ = {0};        // Where the crosses of each of those rows begin.
  std::vector<Choices> choices_;  // For each of those rows, and each feature.
};

uint64_t PlainHash(const Feature& feature, int64_t i) {
  const Tensor& values = feature.values;
  return values.dtype() == DType::kString ? Fingerprint64(values.data<TString>()[i].view())
                                          : values.data<uint64_t>()[i];
}

// As in TensorFlow, the output's dtype decides, and not hashed_output.
Tensor CrossesByAttrs(const KernelContext& c, const Crosses& crosses, DType dtype) {
  if (dtype == DType::kString) return crosses.Join(kCrossSeparator);
  return crosses.Hash(PlainHash, c.attr<int64_t>("hash_key"), c.attr<int64_t>("num_buckets"));
}

void SparseCrossShape(ShapeContext& c) {
  BatchOfFeatures(c);
  SetSparse(c, kUnknownDim, 2);
}

void SparseCross(KernelContext& c) {
  const Crosses crosses(c);
  crosses.AsSparse(CrossesByAttrs(c, crosses, c.output_dtype(1))).SetOutputs(c);
}

void JoinedCrossShape(ShapeContext& c) {
  c.WithRank(c.num_inputs() - 1, 0);
  SparseCrossShape(c);
}

void JoinedCross(KernelContext& c) {
  const Crosses crosses(c);
  crosses.AsSparse(crosses.Join(c.inputs().back().ToStringView())).SetOutputs(c);
}

void SaltedCrossShape(ShapeContext& c) {
  const int salt = c.num_inputs() - 1;
  c.WithRank(salt - 2, 0);
  c.WithRank(salt - 1, 0);
  Check(DimsAgree(c.input(salt).size(), 2), "salt must hold 2 numbers, got {}", c.input(salt));
  SparseCrossShape(c);
}

void SaltedCross(KernelContext& c) {
  const TensorSpan options = c.inputs().last(3);
  const bool is_strong = options[1].ToInt() != 0;
  const uint64_t* const salt = options[2].data<uint64_t>();
  const auto hash_of = [&](const Feature& feature, int64_t i) {
    const Tensor& values = feature.values;
    if (feature.is_dense && !is_strong) return PlainHash(feature, i);
    // Of an integer, TensorFlow hashes the four low bytes.
    const std::string_view bytes = values.dtype() == DType::kString
                                       ? values.data<TString>()[i].view()
                                       : std::string_view(values.data<char>() + 8 * i, 4);
    return is_strong ? StrongKeyedHash(salt[0], salt[1], bytes) : Fingerprint64(bytes);
  };
  const Crosses crosses(c);
  crosses.AsSparse(crosses.Hash(hash_of, std::nullopt, options[0].ToInt())).SetOutputs(c);
}

void RaggedCrossShape(ShapeContext& c) {
  c.SetShape(0, {kUnknownDim});
  c.SetShape(1, {AddDims(BatchOfFeatures(c), 1)});
}

void RaggedCross(KernelContext& c) {
  const Crosses crosses(c);
  c.SetOutput(1, crosses.RowSplits(c.output_dtype(1)));
  c.SetOutput(0, CrossesByAttrs(c, crosses, c.output_dtype(0)));
}

OpBuilder AddSparseCross(OpTable& ops, const char* suffix, const char* inputs, const char* dtype,
                         const char* first_attrs = "", const char* last_attrs = "") {
  return ops.Add(
      fmt::format("SparseCross{}(indices: N*int64, values: sparse_types, shapes: N*int64,"
                  " dense_inputs: dense_types{}) -> (output_indices: int64, output_values: {},"
                  " output_shape: int64) [N: int >= 0{}, sparse_types: list(int64|string) >= 0,"
                  " dense_types: list(int64|string) >= 0{}]",
                  suffix, inputs, dtype, first_attrs, last_attrs));
}

}  // namespace

CAPSTAN_OP_FAMILY(Crosses) {
  AddSparseCross(ops, "", "", "out_type",
                 ", hashed_output: bool, num_buckets: int >= 0, hash_key: int",
                 ", out_type: int64|string, internal_type: int64|string")
      .Shape(SparseCrossShape)
      .Kernel(SparseCross);
  AddSparseCross(ops, "V2", ", sep: string", "string").Shape(JoinedCrossShape).Kernel(JoinedCross);
  AddSparseCross(ops, "Hashed", ", num_buckets: int64, strong_hash: bool, salt: int64", "int64")
      .Shape(SaltedCrossShape)
      .Kernel(SaltedCross);

  ops.Add(
         "RaggedCross(ragged_values: ragged_values_types, ragged_row_splits: ragged_splits_types,"
         " sparse_indices: Nsparse*int64, sparse_values: sparse_values_types,"
         " sparse_shape: Nsparse*int64, dense_inputs: dense_types) ->"
         " (output_values: out_values_type, output_row_splits: out_row_splits_type)"
         " [Nsparse: int >= 0, input_order: string, hashed_output: bool, num_buckets: int >= 0,"
         " hash_key: int, ragged_values_types: list(int64|string) >= 0,"
         " ragged_splits_types: list(index) >= 0, sparse_values_types: list(int64|string) >= 0,"
         " dense_types: list(int64|string) >= 0, out_values_type: int64|string,"
         " out_row_splits_type: index]")
      .Shape(RaggedCrossShape)
      .Kernel(RaggedCross);
}

}  // namespace capstan
