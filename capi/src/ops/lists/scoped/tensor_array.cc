#include "ops/lists/scoped/tensor_array.h"

#include "ops/lists/elements.h"
#include "ops/lists/scoped/scoped_resources.h"

namespace capstan {

TensorArray::TensorArray(Options options, int64_t size, const Shape& element_shape)
    : options_(std::move(options)), role_(Role::kValues), layout_(New<Layout>()) {
  Check(size >= 0, "size is negative: {}", size);
  layout_->size = size;
  layout_->element_shape = element_shape;
}

TensorArray::TensorArray(const TensorArray& primal, Role role)
    : options_{primal.options_.dtype, primal.options_.name + "/gradient"},
      role_(role),
      layout_(primal.layout_) {}

void TensorArray::RequireOpen(DType dtype) const {
  if (ended_) FailEnded(kKind, options_.name);
  Check(dtype == options_.dtype, "the array holds {}, not {}", options_.dtype, dtype);
}

int64_t TensorArray::Size() const {
  const std::lock_guard lock(layout_->mutex);
  RequireOpen(options_.dtype);
  return layout_->size;
}

Shape TensorArray::ElementShape(DType dtype) const {
  const std::lock_guard lock(layout_->mutex);
  RequireOpen(dtype);
  return layout_->element_shape;
}

void TensorArray::Write(int64_t index, const Tensor& value) {
  Tensor replaced;  // Freed after the lock, since that may call the host.
  const std::lock_guard lock(layout_->mutex);
  RequireOpen(value.dtype());
  Check(index >= 0 && index < (options_.dynamic_size ? INT32_MAX : layout_->size),
        "index {} is outside an array of {} elements", index, layout_->size);
  Check(layout_->element_shape.Covers(value.shape()), "the array's elements have shape {}, got {}",
        layout_->element_shape, value);
  if (const auto found = elements_.find(index); found != elements_.end()) {
    Check(role_ != Role::kValues, "element {} was already written or read", index);
    replaced = std::exchange(found->second, AddElements(found->second, value));
    return;
  }
  elements_[index] = value;
  if (role_ != Role::kValues) return;
  layout_->size = std::max(layout_->size, index + 1);
  if (options_.identical_element_shapes) layout_->element_shape = value.shape();
  if (!layout_->element_shape.IsFullyKnown()) layout_->shapes[index] = value.shape();
}

Tensor TensorArray::Read(int64_t index, DType dtype, const Shape& hint) {
  const std::lock_guard lock(layout_->mutex);
  RequireOpen(dtype);
  Check(index >= 0 && index < layout_->size, "index {} is outside an array of {} elements", index,
        layout_->size);
  const auto found = elements_.find(index);
  if (found != elements_.end() && found->second) {
    Tensor value = found->second;
    if (options_.clear_after_read) found->second = {};
    if (role_ == Role::kSumsReadOnce) elements_.erase(found);
    return value;
  }
  Check(found == elements_.end() || !options_.clear_after_read,
        "element {} was cleared by an earlier read; clear_after_read = false would keep it", index);
  const auto written = layout_->shapes.find(index);
  Tensor zeros = ZeroElement(dtype, written != layout_->shapes.end()
                                        ? written->second
                                        : MergeElementShapes(layout_->element_shape, hint));
  if (role_ == Role::kValues) elements_[index] = {};
  return zeros;
}

Ref<TensorArray> TensorArray::GradientArray(const std::string& source, bool& is_new) {
  const std::lock_guard lock(layout_->mutex);
  const auto found = gradients_.find(source);
  is_new = found == gradients_.end() || found->second->ended_;
  if (!is_new) return found->second;
  // One that is empty and out of use is no different from a new one.
  std::erase_if(gradients_, [](const auto& entry) {
    const TensorArray& array = *entry.second;
    return array.IsUnique() && array.elements_.empty() && array.gradients_.empty();
  });
  const bool read_once = role_ == Role::kValues && source.starts_with(kSweepPrefix);
  return gradients_[source] = new TensorArray(*this, read_once ? Role::kSumsReadOnce : Role::kSums);
}

void TensorArray::EndScope() noexcept {
  decltype(elements_) freed;
  const std::lock_guard lock(layout_->mutex);
  ended_ = true;
  freed.swap(elements_);
}

Ref<const HandleData> TensorArray::Describe() const {
  const std::lock_guard lock(layout_->mutex);
  return HandleType(DType::kResource, {options_.dtype, layout_->element_shape}).handle;
}

}  // namespace capstan
