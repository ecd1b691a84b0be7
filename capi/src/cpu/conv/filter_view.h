#pragma once

#include <cstdint>

#include "core/allocator.h"
#include "core/derived.h"
#include "cpu/conv/convolution.h"

namespace capstan::cpu {

// A filter of either layout, as a matrix for each place of each group. It has a row for each
// channel that the pass reads, and a column for each that it makes. Strides are in elements.
template <typename T>
struct FilterView {
  // For the input's gradient, the filter is turned round and its two axes of channels change roles.
  static FilterView Of(const Convolution& c) {
    const T* const first = static_cast<const T*>(c.filter);
    const bool is_plain = c.layout == FilterLayout::kPlacesFirst;
    const int64_t place = is_plain ? c.group_inputs * c.OutputChannels() : 1;
    const int64_t input = is_plain ? c.OutputChannels() : c.Places();
    const int64_t output = is_plain ? 1 : c.group_inputs * c.Places();
    const int64_t group = c.group_outputs * output;
    if (c.pass != ConvolutionPass::kInputGradient) return {first, group, place, input, output};
    return {first + (c.Places() - 1) * place, group, -place, output, input};
  }

  // The same, from another element on.
  FilterView From(int64_t group, int64_t place, int64_t row, int64_t column) const {
    FilterView rest = *this;
    rest.data +=
        group * group_stride + place * place_stride + row * row_stride + column * column_stride;
    return rest;
  }

  // Copies the start of the first matrix, as TileKernels::pack does. A single panel may have rows
  // of any whole number of vectors.
  void Pack(int64_t rows, int64_t columns, T* to, int64_t width, int64_t panel_stride = 0) const;

  const T* data;
  int64_t group_stride;
  int64_t place_stride;
  int64_t row_stride;
  int64_t column_stride;
};

extern template struct FilterView<float>;
extern template struct FilterView<double>;

// A filter in the order in which one way of convolving reads it.
template <typename T>
class PreparedFilter : public Object {
 public:
  explicit PreparedFilter(int64_t size) : elements_(size) {}

  // The copy that fill(T*) makes, kept with the weight. Null unless the filter is a weight that has
  // been used so before. `details` are what the copy depends on besides the filter's own shape.
  template <typename Fill>
  static Ref<const PreparedFilter> IfReused(const Convolution& c, std::string_view kind,
                                            Dims details, int64_t size, const Fill& fill) {
    if (c.derived == nullptr) return nullptr;
    details.append(Dims{static_cast<int64_t>(c.dtype), static_cast<int64_t>(c.pass),
                        static_cast<int64_t>(c.layout), c.Places(), c.groups, c.group_inputs,
                        c.group_outputs});
    const Ref<const Object> kept =
        c.derived->GetIfReused({c.filter, kind, details}, [&] { return Made(size, fill); });
    return static_cast<const PreparedFilter*>(kept.get());
  }

  // The same, or else a copy for this call alone.
  template <typename Fill>
  static Ref<const PreparedFilter> KeptOrNew(const Convolution& c, std::string_view kind,
                                             const Dims& details, int64_t size, const Fill& fill) {
    const Ref<const PreparedFilter> kept = IfReused(c, kind, details, size, fill);
    return kept ? kept : Made(size, fill);
  }

  T* data() const { return elements_.data(); }

 private:
  template <typename Fill>
  static Ref<const PreparedFilter> Made(int64_t size, const Fill& fill) {
    const auto made = New<const PreparedFilter>(size);
    fill(made->data());
    return made;
  }

  Scratch<T> elements_;
};

}  // namespace capstan::cpu
