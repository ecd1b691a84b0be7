// Every kind of table but the dense one.

#include <bit>
#include <functional>
#include <vector>

#include "ops/lookup/table.h"
#include "runtime/format.h"

namespace capstan {
namespace {

// Keys and values in rows with no gaps, and an index of them by linear probing.
class KeyedRows {
 public:
  KeyedRows(DType key_dtype, DType value_dtype, int64_t width, int64_t capacity)
      : width_(width),
        keys_(Tensor::Allocate(key_dtype, {capacity})),
        values_(Tensor::Allocate(value_dtype, {capacity, width})),
        slots_(std::bit_ceil(2 * static_cast<size_t>(capacity) + 1)) {}

  int64_t size() const { return size_; }
  const Tensor& keys() const { return keys_; }
  const Tensor& values() const { return values_; }

  // -1 if there is none.
  int64_t RowOf(std::string_view key) const { return slots_[SlotOf(key, HashOf(key))].row; }

  void Put(const Tensor& keys, const Tensor& values, int64_t i) {
    const std::string_view key = BytesOfElement(keys, i);
    const size_t hash = HashOf(key);
    size_t slot = SlotOf(key, hash);
    if (slots_[slot].row >= 0) return CopyTableRow(values, i, values_, slots_[slot].row, width_);
    if (size_ == keys_.size()) {
      Grow();
      slot = SlotOf(key, hash);
    }
    CopyTableRow(keys, i, keys_, size_, 1);
    CopyTableRow(values, i, values_, size_, width_);
    slots_[slot] = {hash, size_++};
  }

  // The last row takes the place of the one that goes.
  void Erase(std::string_view key) {
    size_t hole = SlotOf(key, HashOf(key));
    const int64_t row = slots_[hole].row;
    if (row < 0) return;
    if (const int64_t last = size_ - 1; row != last) {
      const std::string_view moved = BytesOfElement(keys_, last);
      const size_t slot = SlotOf(moved, HashOf(moved));
      CopyTableRow(values_, last, values_, row, width_);
      CopyTableRow(keys_, last, keys_, row, 1);
      slots_[slot].row = row;
    }
    --size_;
    // Later slots move back, as far as their own first choices allow, so that no search ends early.
    const size_t mask = slots_.size() - 1;
    for (size_t slot = (hole + 1) & mask; slots_[slot].row >= 0; slot = (slot + 1) & mask) {
      if (((slot - slots_[slot].hash) & mask) < ((slot - hole) & mask)) continue;
      slots_[hole] = slots_[slot];
      hole = slot;
    }
    slots_[hole] = {};
  }

 private:
  struct Slot {
    size_t hash = 0;
    int64_t row = -1;
  };

  static size_t HashOf(std::string_view key) { return std::hash<std::string_view>()(key); }

  // The key's own, or the free one that it would take.
  size_t SlotOf(std::string_view key, size_t hash) const {
    for (size_t slot = hash;; ++slot) {
      slot &= slots_.size() - 1;
      const int64_t row = slots_[slot].row;
      if (row < 0 || (slots_[slot].hash == hash && BytesOfElement(keys_, row) == key)) return slot;
    }
  }

  void Grow() {
    KeyedRows larger(keys_.dtype(), values_.dtype(), width_, 2 * size_ + 1);
    for (int64_t row = 0; row < size_; ++row) larger.Put(keys_, values_, row);
    *this = std::move(larger);
  }

  int64_t width_;
  int64_t size_ = 0;
  Tensor keys_;
  Tensor values_;
  std::vector<Slot> slots_;
};

class RowTable final : public Table {
 public:
  explicit RowTable(Recipe recipe)
      : Table(std::move(recipe)), width_(value_shape().NumElements()), rows_(RoomFor(0)) {}

 private:
  KeyedRows RoomFor(int64_t count) const { return {key_dtype(), value_dtype(), width_, count}; }

  int64_t CountEntries() const override { return rows_.size(); }

  void RequireFilled() const override {
    if (!is_mutable() && rows_.size() == 0) {
      Fail(Code::kFailedPrecondition, "the table has not been initialised");
    }
  }

  const void* ValueOf(const Tensor& keys, int64_t i) const override {
    const int64_t row = rows_.RowOf(BytesOfElement(keys, i));
    const Tensor& values = rows_.values();
    return row < 0 ? nullptr : values.data<char>() + row * width_ * SizeOf(values.dtype());
  }

  void InsertEntries(const Entries& entries, int64_t count) override {
    for (int64_t i = 0; i < count; ++i) rows_.Put(entries.keys, entries.values, i);
  }

  void RemoveEntries(const Tensor& keys, int64_t count) override {
    for (int64_t i = 0; i < count; ++i) rows_.Erase(BytesOfElement(keys, i));
  }

  Entries CopyEntries() const override {
    const Shape batch = {rows_.size()};
    return {Tensor::Copy(key_dtype(), batch, rows_.keys().raw()),
            Tensor::Copy(value_dtype(), batch.Concat(value_shape()), rows_.values().raw())};
  }

  void ReplaceEntries(const Entries& entries) override {
    KeyedRows rows = RoomFor(entries.keys.size());
    for (int64_t i = 0; i < entries.keys.size(); ++i) rows.Put(entries.keys, entries.values, i);
    if (!is_mutable()) {
      Check(rows.size() > 0, "a table needs at least one entry");
      if (rows.size() < entries.keys.size()) RequireOneValueEach(entries, rows);
      if (rows_.size() > 0) {
        if (rows.size() == rows_.size() && FirstNotIn(entries, rows_) < 0) return;
        Fail(Code::kFailedPrecondition, "the table is already initialised, with other entries");
      }
    }
    rows_ = std::move(rows);
  }

  // For scalar values. -1 if all are there.
  static int64_t FirstNotIn(const Entries& entries, const KeyedRows& rows) {
    for (int64_t i = 0; i < entries.keys.size(); ++i) {
      const int64_t row = rows.RowOf(BytesOfElement(entries.keys, i));
      if (row < 0 || BytesOfElement(rows.values(), row) != BytesOfElement(entries.values, i)) {
        return i;
      }
    }
    return -1;
  }

  static void RequireOneValueEach(const Entries& entries, const KeyedRows& rows) {
    const int64_t i = FirstNotIn(entries, rows);
    if (i < 0) return;
    const DType dtype = entries.keys.dtype();
    Fail(Code::kFailedPrecondition, "the key {} has two values, at {} and later",
         Format(entries.keys.View(dtype, Shape(), i * SizeOf(dtype))), i);
  }

  const int64_t width_;
  KeyedRows rows_;
};

}  // namespace

Ref<Table> NewRowTable(Table::Recipe recipe) { return New<RowTable>(std::move(recipe)); }

}  // namespace capstan
