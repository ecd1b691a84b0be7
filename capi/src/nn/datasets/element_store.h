#pragma once

#include <mutex>
#include <unordered_map>

#include "core/tensor.h"
#include "formats/files/file.h"

namespace capstan::nn {

// Elements by number. All stores together hold a quarter of the memory that the process may use,
// and put the rest in temporary files. Safe on any thread.
class ElementStore {
 public:
  ElementStore() = default;
  ElementStore(const ElementStore&) = delete;
  ElementStore& operator=(const ElementStore&) = delete;
  ~ElementStore();

  int64_t size() const;
  bool Has(int64_t index) const;
  // It must have it.
  Tensors Get(int64_t index) const;
  // An element that it has already stays as it is.
  void Keep(int64_t index, const Tensors& element);

 private:
  void Write(int64_t index, const Tensors& element);

  mutable std::mutex mutex_;
  std::unordered_map<int64_t, Tensors> held_;
  size_t held_bytes_ = 0;
  std::unordered_map<int64_t, int64_t> offsets_;  // Of those in the file.
  File file_;
  int64_t file_size_ = 0;
};

}  // namespace capstan::nn
