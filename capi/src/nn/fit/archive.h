#pragma once

#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "core/error.h"
#include "core/tensor_type.h"

namespace capstan::nn::fit {

// Turns values into bytes and back, for checkpoints and for other ranks. A struct takes part by
// `void Visit(Archive& archive) { archive(a, b); }`, which serves both directions.
class Archive {
 public:
  Archive() = default;  // To write.
  // To read. The bytes must outlive it.
  explicit Archive(std::string_view bytes) : unread_(bytes), reads_(true) {}

  void operator()(auto&... values) { (Move(values), ...); }

  const std::string& bytes() const { return bytes_; }

 private:
  void MoveBytes(void* data, size_t size) {
    if (!reads_) {
      bytes_.append(static_cast<const char*>(data), size);
      return;
    }
    Require(size <= unread_.size());
    std::memcpy(data, unread_.data(), size);
    unread_.remove_prefix(size);
  }

  template <typename T>
  void Move(T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      MoveBytes(&value, sizeof(value));
    } else if constexpr (requires { value.Visit(*this); }) {
      value.Visit(*this);
    } else {
      uint64_t size = value.size();
      Move(size);
      Require(!reads_ || size <= unread_.size());
      value.resize(size);
      for (auto& item : value) Move(item);
    }
  }

  void Move(bool& flag) {
    uint8_t byte = flag ? 1 : 0;
    Move(byte);
    flag = byte != 0;
  }

  void Move(TensorType& type) {
    auto dtype = static_cast<int64_t>(type.dtype);
    bool has_rank = type.shape.has_rank();
    Dims dims = type.shape.dims();
    (*this)(dtype, has_rank, dims);
    type = {static_cast<DType>(dtype), has_rank ? Shape(dims) : Shape::Unknown()};
  }

  static void Require(bool fits) {
    if (!fits) Fail(Code::kDataLoss, "the state of the run is cut short");
  }

  std::string bytes_;
  std::string_view unread_;
  bool reads_ = false;
};

template <typename T>
std::string Packed(T value) {
  Archive archive;
  archive(value);
  return archive.bytes();
}

template <typename T>
T Unpacked(std::string_view bytes) {
  T value{};
  Archive archive(bytes);
  archive(value);
  return value;
}

}  // namespace capstan::nn::fit
