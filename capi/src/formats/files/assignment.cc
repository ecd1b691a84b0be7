#include "formats/files/assignment.h"

#include <algorithm>
#include <set>

#include "formats/files/file.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

// Nothing is gained if a snapshot of the value is alive, since a write would copy it anyway.
bool CanOverwrite(const Tensor& handle, const TensorType& saved) {
  if (saved.dtype == DType::kString || !Variable::Of(handle).IsInitialized()) return false;
  const VariableUpdate update({&handle, 1});
  return update.Peek(0).IsSoleHolder() && update.Peek(0).shape() == saved.shape;
}

// The old values of variables that are about to be overwritten.
class Backup {
 public:
  void Add(const Tensor& handle) {
    const Tensor value = Variable::Of(handle).Read();
    file_.Append({value.data<char>(), value.bytes()});
    entries_.push_back({handle, value.shape(), size_});
    size_ += static_cast<int64_t>(value.bytes());
  }

  // Returns whether all of the first `count` have their old values again.
  bool PutBack(size_t count) const noexcept {
    bool is_whole = true;
    for (const Entry& entry : std::span(entries_).first(count)) {
      is_whole &= Attempt([&] {
        VariableUpdate update({&entry.handle, 1});
        if (update.Peek(0).shape() != entry.shape) return;
        const Tensor& value = update.Writable(0);
        file_.ReadAt(entry.offset, value.data<char>(), value.bytes());
      });
    }
    return is_whole;
  }

 private:
  struct Entry {
    Tensor handle;
    Shape shape;
    int64_t offset;
  };

  File file_ = File::Temporary();
  int64_t size_ = 0;
  std::vector<Entry> entries_;
};

}  // namespace

Tensor ValueSource::Read(size_t i) const {
  const TensorType type = TypeOf(i);
  Tensor value = Tensor::Allocate(type.dtype, type.shape);
  ReadInto(i, value);
  return value;
}

void AssignAllOrNone(const ValueSource& source, TensorSpan variables, int64_t staging_bytes) {
  double bytes = 0;
  std::set<uint64_t> distinct;
  std::vector<size_t> in_place;
  for (size_t i = 0; i < variables.size(); ++i) {
    const TensorType saved = source.TypeOf(i);
    bytes +=
        static_cast<double>(saved.shape.NumElements()) * static_cast<double>(SizeOf(saved.dtype));
    if (distinct.insert(variables[i].id()).second && CanOverwrite(variables[i], saved)) {
      in_place.push_back(i);
    }
  }

  std::optional<Backup> backup;
  if (bytes > static_cast<double>(staging_bytes)) {
    // So that other threads do not see the values of a damaged file, even for a moment.
    for (const size_t i : in_place) source.Verify(i);
    // With no room on the disk, memory has to do.
    const bool is_backed_up = Attempt([&] {
      backup.emplace();
      for (const size_t i : in_place) backup->Add(variables[i]);
    });
    if (!is_backed_up) backup.reset();
  }
  if (!backup) in_place.clear();

  Tensors staged(variables.size());
  for (size_t i = 0; i < variables.size(); ++i) {
    if (!std::ranges::binary_search(in_place, i)) staged[i] = source.Read(i);
  }
  size_t touched = 0;
  try {
    for (const size_t i : in_place) {
      VariableUpdate update(variables.subspan(i, 1));
      ++touched;
      source.ReadInto(i, update.Writable(0));
    }
  } catch (const std::exception& error) {
    if (backup->PutBack(touched)) throw;
    // A mixture must not pass for a model.
    for (const size_t i : in_place) Variable::Of(variables[i]).Reset();
    Fail(Code::kDataLoss,
         "{}. The old values could not be read back either, so the variables have none until a "
         "restore succeeds",
         error.what());
  }
  for (size_t i = 0; i < variables.size(); ++i) {
    if (staged[i]) Variable::Of(variables[i]).Assign(staged[i]);
  }
}

}  // namespace capstan
