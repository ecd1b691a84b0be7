#include "ops/lookup/table.h"

#include <algorithm>
#include <unordered_map>

#include "core/allocator.h"
#include "core/tstring.h"
#include "ops/array/indexing/indexing.h"
#include "runtime/format.h"

namespace capstan {
namespace {

// So that one kind of map serves every dtype.
std::string_view BytesOf(const Tensor& tensor, int64_t i) {
  if (tensor.dtype() == DType::kString) return tensor.data<TString>()[i].view();
  const size_t size = SizeOf(tensor.dtype());
  return {tensor.data<char>() + i * size, size};
}

Tensor Picked(const Tensor& from, const Dims& places) {
  return GatherSlices(from.Reshaped({from.size()}), Tensor::OfInts(places, DType::kInt64), 0, 0);
}

}  // namespace

struct Table::Entries {
  Entries(const Tensor& given_keys, const Tensor& given_values) {
    Dims firsts;
    for (int64_t i = 0; i < given_keys.size(); ++i) {
      const auto [entry, is_new] = places.try_emplace(BytesOf(given_keys, i), i);
      if (is_new) firsts.push_back(i);
      if (BytesOf(given_values, i) != BytesOf(given_values, entry->second)) {
        Fail(Code::kFailedPrecondition, "the key {} has two values, at {} and {}",
             Format(Picked(given_keys, {i}).Reshaped(Shape())), entry->second, i);
      }
    }
    // The map must refer to our own copy, since the caller may write to the tensors that it gave.
    keys = Picked(given_keys, firsts);
    values = Picked(given_values, firsts);
    places.clear();
    for (int64_t i = 0; i < keys.size(); ++i) places.emplace(BytesOf(keys, i), i);
  }

  bool Equals(const Entries& other) const {
    return places.size() == other.places.size() &&
           std::ranges::all_of(places, [&](const auto& own) {
             const auto found = other.places.find(own.first);
             return found != other.places.end() &&
                    BytesOf(values, own.second) == BytesOf(other.values, found->second);
           });
  }

  Tensor keys;
  Tensor values;
  std::unordered_map<std::string_view, int64_t> places;
};

Table::Table(DType key_dtype, DType value_dtype, std::string shared_key)
    : id_(NewId()),
      key_dtype_(key_dtype),
      value_dtype_(value_dtype),
      shared_key_(std::move(shared_key)) {
  constexpr DTypeSet kText = {DType::kString};
  if (!(kInteger | kText).Contains(key_dtype) || !(kPlain | kText).Contains(value_dtype)) {
    Fail(Code::kUnimplemented,
         "a table maps integers or strings to numbers or strings, not {} to {}", key_dtype,
         value_dtype);
  }
}

Table& Table::Of(const Tensor& handle) {
  auto* table = handle.As<Table>();
  Check(table != nullptr, "expected the handle of a lookup table, got another {}", handle);
  return *table;
}

void Table::RequireDTypes(DType key_dtype, DType value_dtype) const {
  Check(key_dtype == key_dtype_ && value_dtype == value_dtype_,
        "the table maps {} to {}, not {} to {}", key_dtype_, value_dtype_, key_dtype, value_dtype);
}

void Table::Fill(const Tensor& keys, const Tensor& values) {
  RequireDTypes(keys.dtype(), values.dtype());
  Check(keys.size() > 0, "a table needs at least one entry");
  const auto entries = std::make_shared<const Entries>(keys, values);
  const std::lock_guard lock(mutex_);
  if (!entries_) {
    entries_ = entries;
  } else if (!entries_->Equals(*entries)) {
    Fail(Code::kFailedPrecondition, "the table is already initialised, with other entries");
  }
}

int64_t Table::size() const {
  const std::lock_guard lock(mutex_);
  return entries_ ? entries_->keys.size() : 0;
}

std::shared_ptr<const Table::Entries> Table::Filled() const {
  const std::lock_guard lock(mutex_);
  if (!entries_) Fail(Code::kFailedPrecondition, "the table has not been initialised");
  return entries_;
}

Tensor Table::Find(const Tensor& keys, const Tensor& default_value) const {
  RequireDTypes(keys.dtype(), value_dtype_);
  Check(default_value.dtype() == value_dtype_, "default_value is {}, but the table's values are {}",
        default_value, value_dtype_);
  const std::shared_ptr<const Entries> entries = Filled();
  Tensor found = Tensor::Allocate(value_dtype_, keys.shape());
  const size_t size = SizeOf(value_dtype_);
  cpu::ParallelFor(keys.size(), 100, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto entry = entries->places.find(BytesOf(keys, i));
      const void* value = entry == entries->places.end()
                              ? default_value.raw()
                              : entries->values.data<char>() + entry->second * size;
      CopyElements(value_dtype_, value, found.data<char>() + i * size, 1);
    }
  });
  return found;
}

// Copies, since a client may write through a result.
Tensor Table::keys() const { return Filled()->keys.Clone(); }
Tensor Table::values() const { return Filled()->values.Clone(); }

}  // namespace capstan
