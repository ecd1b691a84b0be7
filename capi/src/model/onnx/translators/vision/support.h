#pragma once

#include <string_view>

#include "model/onnx/translators/arrays/extent.h"

namespace capstan::onnx::vision {

// The number of axes after the batch and the channels. Fails unless there is one.
int SpatialRank(const Value& x);
// The stored axes of the graph's axes from `first` on.
Tensor StoredAxesFrom(const Value& x, int first);

// Fails unless `x`, called `name`, can have that shape.
void RequireShape(std::string_view name, const Value& x, const Shape& shape);
// The same, and `x` gets that rank if a trace does not know its own.
Value Shaped(std::string_view name, const Value& x, const Shape& shape);
// The length of a vector with an entry or two for each of some axes.
int ListLength(std::string_view name, const Value& list);
void RequireFloating(std::string_view name, const Value& x);

// What sums and coordinates are computed in: float64 for itself, and float32 for any other.
DType WorkingType(DType dtype);
// Fails unless `x` is floating.
Tensor InWorkingType(const Tensor& x);

// [1, ..., length, ..., 1], to broadcast along one axis of `rank`.
Tensor AlongAxis(const Tensor& vector, int axis, int rank);
Tensor Take(const Tensor& x, const Tensor& indices, int axis = 0, int batch_dims = 0);
Tensor Clamped(const Tensor& x, const Tensor& least, const Tensor& most);
// Whether 0 <= x < end.
Tensor IsWithin(const Tensor& x, const Extent& end);

// {first, middle..., last}
Extents Between(const Extent& first, Extents middle, const Extent& last);
// The elements of an input that must have `count`. A trace need not know that it does.
Extents ListedIn(const NodeCall& n, size_t input, int count);
// ReshapedTo, where a negative length is a mistake and not one to infer.
Tensor Reshaped(const Tensor& x, const Extents& lengths);
// 0, 1, ..., count - 1
Tensor CountUp(const Extent& count, DType dtype = DType::kInt64);

// From channels-last to [batch, pixels + 1, channels]. The last pixel stands for all outside.
Tensor PixelsAndFill(const Tensor& x, const Tensor& fill);

// Keys' cubic convolution kernel, for a distance that is not negative.
Tensor CubicWeight(const Tensor& distance, double a);

// |x| to the power p, and the p-th root of a sum of such, whose gradient at 0 is 0.
Tensor AbsolutePower(const Tensor& x, int64_t p);
Tensor Root(const Tensor& sum, int64_t p);

}  // namespace capstan::onnx::vision
