#include "runtime/subscript.h"

#include "runtime/call.h"

namespace capstan {

std::pair<Tensors, Attrs> SliceFor(const Tensor& tensor, std::span<const Subscript> subscripts) {
  constexpr size_t kMaskBits = 31;
  Check(subscripts.size() <= kMaskBits, "{} subscripts are more than the limit of {}",
        subscripts.size(), kMaskBits);
  Dims begin(subscripts.size(), 0);
  Dims end(subscripts.size(), 0);
  Dims strides(subscripts.size(), 1);
  int64_t begin_mask = 0;
  int64_t end_mask = 0;
  int64_t ellipsis_mask = 0;
  int64_t new_axis_mask = 0;
  int64_t shrink_axis_mask = 0;
  for (size_t i = 0; i < subscripts.size(); ++i) {
    const Subscript& item = subscripts[i];
    const int64_t bit = int64_t{1} << i;
    const auto bound = [&](int64_t value, int64_t& open_mask) {
      if (value == Subscript::kOpen) open_mask |= bit;
      return value == Subscript::kOpen ? 0 : value;
    };
    switch (item.kind) {
      case Subscript::Kind::kIndex:
        begin[i] = item.begin;
        end[i] = CheckedAdd(item.begin, 1);
        shrink_axis_mask |= bit;
        break;
      case Subscript::Kind::kRange:
        begin[i] = bound(item.begin, begin_mask);
        end[i] = bound(item.end, end_mask);
        strides[i] = item.stride;
        break;
      case Subscript::Kind::kNewAxis:
        new_axis_mask |= bit;
        break;
      case Subscript::Kind::kEllipsis:
        Check(ellipsis_mask == 0, "only one subscript may be an ellipsis");
        ellipsis_mask |= bit;
        break;
      default:
        Fail(Code::kInvalidArgument, "{} is not a kind of basic subscript",
             static_cast<int64_t>(item.kind));
    }
  }
  return std::pair<Tensors, Attrs>(Tensors{tensor, Ints(begin, DType::kInt64),
                                           Ints(end, DType::kInt64), Ints(strides, DType::kInt64)},
                                   Attrs{{"begin_mask", begin_mask},
                                         {"end_mask", end_mask},
                                         {"ellipsis_mask", ellipsis_mask},
                                         {"new_axis_mask", new_axis_mask},
                                         {"shrink_axis_mask", shrink_axis_mask}});
}

Tensor ApplySubscripts(const Tensor& tensor, std::span<const Subscript> subscripts) {
  if (subscripts.empty()) return Call<"Identity">({tensor});
  const auto [inputs, masks] = SliceFor(tensor, subscripts);
  return Call<"StridedSlice">(inputs, masks);
}

}  // namespace capstan
