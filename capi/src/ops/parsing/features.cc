// It takes two passes, and holds no value anywhere but in its output. The first finds the wanted
// features in each example. The second counts each feature's values, and then reads them.

#include "ops/parsing/features.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "core/dispatch.h"
#include "formats/tensorflow/wire.h"
#include "ops/parsing/value_list.h"
#include "ops/string/string_op.h"

namespace capstan {
namespace {

using Layout = WantedFeature::Layout;
// A Feature or FeatureList message. Its data is null if the example lacks it.
using Found = std::string_view;

[[noreturn]] void RethrowFor(Error& error, const ExampleBatch& batch, int64_t example) {
  const bool is_named = batch.names && batch.names.size() > example;
  error.Prefix("example " + (is_named ? Quoted(batch.names.data<TString>()[example].view())
                                      : std::to_string(example)));
  throw;
}

// From a key to the first of the wanted features that has it.
class KeyIndex {
 public:
  explicit KeyIndex(std::span<const WantedFeature> wanted)
      : wanted_(wanted), slots_(std::bit_ceil(2 * wanted.size() + 1), -1) {
    for (int i = static_cast<int>(wanted.size()) - 1; i >= 0; --i) {
      slots_[SlotOf(wanted[i].key, wanted[i].is_list)] = i;
    }
  }

  // -1 if there is none.
  int Find(std::string_view key, bool is_list) const { return slots_[SlotOf(key, is_list)]; }

 private:
  size_t SlotOf(std::string_view key, bool is_list) const {
    for (size_t slot = std::hash<std::string_view>()(key);; ++slot) {
      slot &= slots_.size() - 1;
      const int i = slots_[slot];
      if (i < 0 || (wanted_[i].key == key && wanted_[i].is_list == is_list)) return slot;
    }
  }

  std::span<const WantedFeature> wanted_;
  std::vector<int> slots_;
};

// Removes a field of a message that has only fields of bytes, numbered up to `last`.
[[gnu::always_inline]] inline WireField TakePart(std::string_view& message, uint32_t last) {
  const WireField field = TakeField(message);
  if (field.number > last || field.type != WireType::kBytes) FailOnWire("a field is unknown");
  return field;
}

// Feature i goes to found[i * stride]. Of two with one key the last wins, as when messages merge.
void Locate(std::string_view example, bool is_sequence, const KeyIndex& index, Found* found,
            int64_t stride) {
  while (!example.empty()) {
    WireField features = TakeField(example);
    if (features.number > (is_sequence ? 2 : 1)) continue;
    if (features.type != WireType::kBytes) FailOnWire("the features are no message");
    while (!features.bytes.empty()) {
      std::string_view key_and_value[] = {"", ""};
      for (std::string_view entry = TakePart(features.bytes, 1).bytes; !entry.empty();) {
        const WireField field = TakePart(entry, 2);
        key_and_value[field.number - 1] = field.bytes;
      }
      const int i = index.Find(key_and_value[0], features.number == 2);
      if (i >= 0) found[i * stride] = key_and_value[1];
    }
  }
}

// One feature of every example. A row is an example's values, or in a feature list a step's.
class FeatureColumn {
 public:
  FeatureColumn(const ExampleBatch& batch, const WantedFeature& wanted,
                std::span<const Found> found)
      : batch_(batch), wanted_(wanted), is_batch_(batch.serialized.rank() > 0) {
    if (wanted.layout == Layout::kDense) {
      is_padded_ = wanted.shape->rank() > 0 && (*wanted.shape)[0] == kUnknownDim;
      item_shape_ = wanted.shape->Slice(is_padded_ ? 1 : 0);
      item_size_ = item_shape_.NumElements();
    }
    rows_.reserve(found.size());
    for (int64_t example = 0; example < std::ssize(found); ++example) {
      // Each example is elsewhere in memory.
      if (example + 8 < std::ssize(found)) __builtin_prefetch(found[example + 8].data());
      try {
        wanted.is_list ? AddSteps(found[example]) : AddRow(found[example]);
      } catch (Error& error) {
        error.Prefix((wanted.is_list ? "feature list " : "feature ") + Quoted(wanted.key));
        RethrowFor(error, batch, example);
      }
    }
  }

  Tensors ToTensors() const {
    if (wanted_.layout == Layout::kSparse) return Sparse();
    if (wanted_.layout == Layout::kRagged) return Ragged();
    return wanted_.is_list ? DenseSteps() : Tensors{Dense()};
  }

 private:
  int64_t num_examples() const { return batch_.serialized.size(); }

  void AddSteps(Found list) {
    Check(list.data() != nullptr || wanted_.layout != Layout::kDense || wanted_.may_be_missing,
          "it is required, but missing");
    while (!list.empty()) AddRow(TakePart(list, 1).bytes);
    most_steps_ = std::max(most_steps_, std::ssize(rows_) - first_rows_.back());
    first_rows_.push_back(std::ssize(rows_));
  }

  void AddRow(Found feature) {
    const ValueList& row = rows_.emplace_back(ValueList::Of(feature));
    Check(row.dtype == wanted_.dtype || row.dtype == DType::kInvalid, "it holds {}, not {}",
          row.dtype, wanted_.dtype);
    widest_ = std::max(widest_, row.count);
    num_bytes_ += std::ssize(row.bytes);
    if (wanted_.layout != Layout::kDense) return;
    if (is_padded_) {
      Check(item_size_ == 0 ? row.count == 0 : row.count % item_size_ == 0,
            "it has {} values, which do not fit the shape {}", row.count, *wanted_.shape);
    } else if (batch_.are_sequences ? feature.data() == nullptr : row.dtype == DType::kInvalid) {
      Check(wanted_.fallback->size() > 0, "it is required, but missing");
    } else {
      Check(row.count == item_size_, "it has {} values, but the shape {} takes {}", row.count,
            item_shape_, item_size_);
    }
  }

  Shape Batched(const Shape& shape) const { return batch_.serialized.shape().Concat(shape); }

  // Calls read(row) for each row.
  template <typename Read>
  void ForEachRow(const Read& read) const {
    const int64_t cost = 30 + num_bytes_ / std::max<int64_t>(std::ssize(rows_), 1);
    cpu::ParallelFor(std::ssize(rows_), cost, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) read(row);
    });
  }

  static char* At(const Tensor& values, int64_t i) {
    return values.data<char>() + i * SizeOf(values.dtype());
  }

  Dims ValueSplits() const {
    Dims splits(rows_.size() + 1, 0);
    for (size_t i = 0; i < rows_.size(); ++i) splits[i + 1] = splits[i] + rows_[i].count;
    return splits;
  }

  Tensor FlatValues(const Dims& splits) const {
    Tensor values = Tensor::Allocate(wanted_.dtype, {splits.back()});
    ForEachRow([&](int64_t row) { rows_[row].ReadInto(At(values, splits[row])); });
    return values;
  }

  Tensors Sparse() const {
    const Tensor values = FlatValues(ValueSplits());
    const Shape shape = Batched(wanted_.is_list ? Shape{most_steps_, widest_} : Shape{widest_});
    const Tensor indices = Tensor::Allocate(DType::kInt64, {values.size(), shape.rank()});
    auto* out = indices.data<int64_t>();
    for (int64_t example = 0; example < num_examples(); ++example) {
      const int64_t first = wanted_.is_list ? first_rows_[example] : example;
      const int64_t steps = wanted_.is_list ? first_rows_[example + 1] - first : 1;
      for (int64_t step = 0; step < steps; ++step) {
        for (int64_t i = 0; i < rows_[first + step].count; ++i) {
          if (is_batch_) *out++ = example;
          if (wanted_.is_list) *out++ = step;
          *out++ = i;
        }
      }
    }
    return {indices, values, Tensor::OfInts(shape.dims(), DType::kInt64)};
  }

  Tensors Ragged() const {
    const Dims splits = ValueSplits();
    const DType dtype = wanted_.split_dtype;
    // With no batch there is nothing to split, and TensorFlow leaves a filler of these shapes.
    const Tensor outer = is_batch_
                             ? Tensor::OfInts(wanted_.is_list ? first_rows_ : splits, dtype)
                             : Tensor::Zeros(dtype, batch_.are_sequences ? Shape() : Shape{0});
    Tensors tensors = {FlatValues(splits), outer};
    if (wanted_.is_list) tensors.push_back(Tensor::OfInts(splits, dtype));
    return tensors;
  }

  Tensor Dense() const {
    const int64_t width = is_padded_ ? widest_ : item_size_;
    const Shape items = is_padded_ ? Shape{width / std::max<int64_t>(item_size_, 1)} : Shape();
    Tensor values = Tensor::Allocate(wanted_.dtype, Batched(items.Concat(item_shape_)));
    ForEachRow([&](int64_t row) {
      char* const out = At(values, row * width);
      rows_[row].ReadInto(out);
      if (rows_[row].count == width) return;
      if (!is_padded_) return CopyElements(wanted_.dtype, wanted_.fallback->raw(), out, width);
      Dispatch<float, int64_t, TString>(wanted_.dtype, [&]<typename T>() {
        T* const first = reinterpret_cast<T*>(out);
        std::fill(first + rows_[row].count, first + width, *wanted_.fallback->data<T>());
      });
    });
    return values;
  }

  Tensors DenseSteps() const {
    const Tensor values =
        Tensor::Zeros(wanted_.dtype, Batched(Shape{most_steps_}.Concat(item_shape_)));
    const Tensor lengths = Tensor::Allocate(DType::kInt64, Batched(Shape()));
    std::vector<int64_t> places;
    places.reserve(rows_.size());
    for (int64_t example = 0; example < num_examples(); ++example) {
      const int64_t steps = first_rows_[example + 1] - first_rows_[example];
      lengths.data<int64_t>()[example] = steps;
      for (int64_t step = 0; step < steps; ++step) places.push_back(example * most_steps_ + step);
    }
    ForEachRow([&](int64_t row) { rows_[row].ReadInto(At(values, places[row] * item_size_)); });
    return {values, lengths};
  }

  const ExampleBatch& batch_;
  const WantedFeature& wanted_;
  const bool is_batch_;
  bool is_padded_ = false;
  Shape item_shape_;  // A dense feature's, without its unknown dimension.
  int64_t item_size_ = 0;
  std::vector<ValueList> rows_;
  Dims first_rows_ = {0};  // Of each example in a feature list, and then the number of rows.
  int64_t most_steps_ = 0;
  int64_t widest_ = 0;
  int64_t num_bytes_ = 0;
};

}  // namespace

std::vector<Tensors> ParseFeatures(const ExampleBatch& batch,
                                   std::span<const WantedFeature> wanted) {
  const int64_t count = batch.serialized.size();
  const int64_t num_wanted = std::ssize(wanted);
  const KeyIndex index(wanted);
  std::vector<Found> found(CheckedMultiply(count, std::max<int64_t>(num_wanted, 1)));
  cpu::ParallelFor(count, 100 + 60 * num_wanted, [&](int64_t begin, int64_t end) {
    for (int64_t example = begin; example < end; ++example) {
      try {
        Locate(batch.serialized.data<TString>()[example].view(), batch.are_sequences, index,
               &found[example], count);
      } catch (Error& error) {
        RethrowFor(error, batch, example);
      }
    }
  });

  // Threads take whole features if there are enough to share, and otherwise rows.
  const bool shares_features = num_wanted >= 4 * cpu::ThreadCount();
  const int64_t cost = count * (60 + CostPerString(batch.serialized, 1) / (num_wanted + 1));
  std::vector<Tensors> tensors(wanted.size());
  cpu::ParallelFor(num_wanted, shares_features ? cost : 0, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = index.Find(wanted[i].key, wanted[i].is_list) * count;
      tensors[i] =
          FeatureColumn(batch, wanted[i], std::span(found).subspan(first, count)).ToTensors();
    }
  });
  return tensors;
}

}  // namespace capstan
