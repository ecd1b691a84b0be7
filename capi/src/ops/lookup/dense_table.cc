// MutableDenseHashTable. A checkpoint holds its buckets as they lie, so it must hash, probe and
// grow just as TensorFlow's does.

#include <algorithm>
#include <bit>
#include <vector>

#include "ops/lookup/table.h"
#include "ops/string/hashes.h"

namespace capstan {
namespace {

class DenseTable final : public Table {
 public:
  explicit DenseTable(Recipe given)
      : Table(std::move(given)),
        key_width_(key_shape().NumElements()),
        value_width_(value_shape().NumElements()),
        max_load_(FindAttr(recipe().attrs, "max_load_factor")->get<float>()) {
    Check(key_shape().rank() <= 1 && key_width_ > 0 && value_shape().rank() <= 1,
          "keys and values must be scalars or vectors, got {} and {}", key_shape(), value_shape());
    if (!kIndex.Contains(key_dtype()) && key_dtype() != DType::kString) {
      Fail(Code::kUnimplemented, "the keys must be int32, int64 or string, not {}", key_dtype());
    }
    Check(max_load_ > 0 && max_load_ < 1, "max_load_factor must be between 0 and 1, got {}",
          max_load_);
    Check(!can_remove() || (recipe().inputs[1].shape() == key_shape() &&
                            StateOf(recipe().inputs[1], 0) != State::kEmpty),
          "deleted_key must have the shape of empty_key, and another value");
    const auto count = FindAttr(recipe().attrs, "initial_num_buckets")->get<int64_t>();
    Check(count >= 4 && std::has_single_bit(static_cast<uint64_t>(count)),
          "initial_num_buckets must be a power of 2, and at least 4, got {}", count);
    buckets_ = EmptyBuckets(count);
  }

  void CheckImport(const Entries& entries) const override {
    RequireDTypes(entries.keys.dtype(), entries.values.dtype());
    const int64_t count = entries.keys.rank() == 2 ? entries.keys.dim(0) : 0;
    Check(std::has_single_bit(static_cast<uint64_t>(count)) && entries.keys.dim(1) == key_width_ &&
              entries.values.shape() == Shape{count, value_width_},
          "a dense table takes the buckets that one exports: [N,{}] and [N,{}], with N a power of "
          "2, and not {} and {}",
          key_width_, value_width_, entries.keys, entries.values);
  }

 private:
  enum class State : uint8_t { kEmpty, kDeleted, kFull };

  struct Buckets : Entries {
    int64_t count() const { return std::ssize(states); }

    std::vector<State> states;
    int64_t num_full = 0;
    int64_t num_deleted = 0;
  };

  // The first version of the op has no deleted key.
  bool can_remove() const { return recipe().inputs.size() > 1; }

  bool AreEqual(const Tensor& a, int64_t i, const Tensor& b, int64_t j) const {
    for (int64_t k = 0; k < key_width_; ++k) {
      if (BytesOfElement(a, i * key_width_ + k) != BytesOfElement(b, j * key_width_ + k)) {
        return false;
      }
    }
    return true;
  }

  State StateOf(const Tensor& keys, int64_t i) const {
    if (AreEqual(keys, i, recipe().inputs[0], 0)) return State::kEmpty;
    return can_remove() && AreEqual(keys, i, recipe().inputs[1], 0) ? State::kDeleted
                                                                    : State::kFull;
  }

  void RequireOrdinary(const Tensor& keys, int64_t i) const {
    Check(StateOf(keys, i) == State::kFull,
          "key number {} is the table's empty_key or deleted_key, which cannot be used", i);
  }

  uint64_t HashOf(const Tensor& keys, int64_t i) const {
    uint64_t hash = 0;
    for (int64_t k = i * key_width_; k < (i + 1) * key_width_; ++k) {
      const uint64_t part = keys.dtype() == DType::kString  ? MurmurHash64(BytesOfElement(keys, k))
                            : keys.dtype() == DType::kInt32 ? uint64_t(keys.data<int32_t>()[k])
                                                            : keys.data<uint64_t>()[k];
      hash =
          key_width_ == 1 ? part : hash ^ (part + 0x9e3779b97f4a7800 + (hash << 10) + (hash >> 4));
    }
    return hash;
  }

  // The key's bucket, or else the first that it could take, or else -1.
  int64_t Probe(const Buckets& buckets, const Tensor& keys, int64_t i) const {
    int64_t vacant = -1;
    uint64_t place = HashOf(keys, i);
    for (int64_t probes = 0; probes < buckets.count(); place += ++probes) {
      const auto bucket = static_cast<int64_t>(place & (buckets.count() - 1));
      const State state = buckets.states[bucket];
      if (state == State::kFull && AreEqual(buckets.keys, bucket, keys, i)) return bucket;
      if (state != State::kFull && vacant < 0) vacant = bucket;
      if (state == State::kEmpty) break;
    }
    return vacant;
  }

  // -1 if the table lacks the key.
  int64_t BucketOf(const Tensor& keys, int64_t i) const {
    const int64_t bucket = Probe(buckets_, keys, i);
    return bucket >= 0 && buckets_.states[bucket] == State::kFull ? bucket : -1;
  }

  Buckets EmptyBuckets(int64_t count) const {
    Buckets buckets;
    buckets.keys = Tensor::Allocate(key_dtype(), {count, key_width_});
    buckets.values = Tensor::Zeros(value_dtype(), {count, value_width_});
    buckets.states.resize(count, State::kEmpty);
    for (int64_t i = 0; i < count; ++i) {
      CopyTableRow(recipe().inputs[0], 0, buckets.keys, i, key_width_);
    }
    return buckets;
  }

  // There is room.
  void Put(Buckets& buckets, const Entries& entries, int64_t i) const {
    const int64_t bucket = Probe(buckets, entries.keys, i);
    CopyTableRow(entries.values, i, buckets.values, bucket, value_width_);
    State& state = buckets.states[bucket];
    if (state == State::kFull) return;
    CopyTableRow(entries.keys, i, buckets.keys, bucket, key_width_);
    if (state == State::kDeleted) --buckets.num_deleted;
    ++buckets.num_full;
    state = State::kFull;
  }

  void MakeRoom(int64_t more) {
    const int64_t needed = buckets_.num_full + more;
    int64_t count = buckets_.count();
    while (needed > count || static_cast<float>(needed) > static_cast<float>(count) * max_load_) {
      count = CheckedMultiply(count, 2);
    }
    // TensorFlow lets deleted keys pile up until every search goes through the whole table.
    const bool is_clogged = buckets_.num_deleted > std::max<int64_t>(64, (count - needed) / 2);
    if (count == buckets_.count() && !is_clogged) return;
    Buckets fresh = EmptyBuckets(count);
    for (int64_t i = 0; i < buckets_.count(); ++i) {
      // TensorFlow can leave a key in two buckets, of which searches find only one.
      if (buckets_.states[i] != State::kFull) continue;
      const int64_t found = BucketOf(buckets_.keys, i);
      if (found < 0 || found == i) Put(fresh, buckets_, i);
    }
    buckets_ = std::move(fresh);
  }

  int64_t CountEntries() const override { return buckets_.num_full; }

  const void* ValueOf(const Tensor& keys, int64_t i) const override {
    RequireOrdinary(keys, i);
    const int64_t bucket = BucketOf(keys, i);
    if (bucket < 0) return nullptr;
    return buckets_.values.data<char>() + bucket * value_width_ * SizeOf(value_dtype());
  }

  void InsertEntries(const Entries& entries, int64_t count) override {
    for (int64_t i = 0; i < count; ++i) RequireOrdinary(entries.keys, i);
    MakeRoom(count);
    for (int64_t i = 0; i < count; ++i) Put(buckets_, entries, i);
  }

  void RemoveEntries(const Tensor& keys, int64_t count) override {
    if (!can_remove()) Fail(Code::kUnimplemented, "the table has no deleted_key");
    for (int64_t i = 0; i < count; ++i) RequireOrdinary(keys, i);
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t bucket = 0; (bucket = BucketOf(keys, i)) >= 0;) {
        CopyTableRow(recipe().inputs[1], 0, buckets_.keys, bucket, key_width_);
        buckets_.states[bucket] = State::kDeleted;
        --buckets_.num_full;
        ++buckets_.num_deleted;
      }
    }
  }

  Entries CopyEntries() const override { return {buckets_.keys.Clone(), buckets_.values.Clone()}; }

  void ReplaceEntries(const Entries& entries) override {
    Buckets given = {{entries.keys.Clone(), entries.values.Clone()}, {}};
    given.states.reserve(given.keys.dim(0));
    for (int64_t i = 0; i < given.keys.dim(0); ++i) {
      const State state = given.states.emplace_back(StateOf(given.keys, i));
      given.num_full += state == State::kFull ? 1 : 0;
      given.num_deleted += state == State::kDeleted ? 1 : 0;
    }
    buckets_ = std::move(given);
  }

  const int64_t key_width_;
  const int64_t value_width_;
  const float max_load_;
  Buckets buckets_;
};

}  // namespace

Ref<Table> NewDenseTable(Table::Recipe recipe) { return New<DenseTable>(std::move(recipe)); }

}  // namespace capstan
