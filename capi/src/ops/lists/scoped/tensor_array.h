#pragma once

#include <map>
#include <mutex>
#include <string>
#include <unordered_map>

#include "runtime/resource_scope.h"

namespace capstan {

// An array whose elements are each written once. Its values go when its step ends. Its size and its
// elements' shapes stay, since they are all that a gradient array needs of it.
class TensorArray final : public ScopedResource {
 public:
  static constexpr std::string_view kKind = "TensorArray";
  // The gradient sources of our own rules start with this.
  static constexpr std::string_view kSweepPrefix = "reverse_sweep_";

  struct Options {
    DType dtype;
    std::string name;
    bool dynamic_size = false;
    bool clear_after_read = false;
    bool identical_element_shapes = false;
  };

  TensorArray(Options options, int64_t size, const Shape& element_shape);

  int64_t Size() const;
  // What is known of every element. Fails unless the array is open and holds `dtype`.
  Shape ElementShape(DType dtype) const;
  void Write(int64_t index, const Tensor& value);
  // An unwritten element is zeros, of a shape that `hint` may help to tell.
  Tensor Read(int64_t index, DType dtype, const Shape& hint);

  // The array that sums the elements' gradients in the computation called `source`.
  Ref<TensorArray> GradientArray(const std::string& source, bool& is_new);

  void EndScope() noexcept override;
  Ref<const HandleData> Describe() const override;

 private:
  // What an array shares with its gradient arrays of every order.
  struct Layout : Object {
    std::mutex mutex;  // Guards those arrays too.
    int64_t size = 0;
    Shape element_shape;
    std::unordered_map<int64_t, Shape> shapes;  // Empty if `element_shape` says it all.
  };
  enum class Role : uint8_t {
    kValues,
    kSums,
    // The sweep reads each sum once, for the one write of that element, and it can then be freed.
    kSumsReadOnce,
  };

  TensorArray(const TensorArray& primal, Role role);
  void RequireOpen(DType dtype) const;

  const Options options_;
  const Role role_;
  const Ref<Layout> layout_;
  bool ended_ = false;
  // An absent tensor marks an element that was read and cleared, or read before any write.
  std::unordered_map<int64_t, Tensor> elements_;
  std::map<std::string, Ref<TensorArray>> gradients_;
};

}  // namespace capstan
