#pragma once

#include "cpu/linalg/matrix.h"

// The inner loops of the factorisations: what is too thin for a matrix product.

namespace capstan::cpu {

template <typename T>
struct RowLoops {
  // Those of the best target that the machine runs.
  static RowLoops Best();

  // Takes factors[k * factor_stride] times row k of `rows` from `out`, for each k in turn.
  void (*subtract)(T* out, const T* factors, int64_t factor_stride, const Block<T>& rows);
  void (*divide)(T* row, int64_t count, T divisor);
  // It conjugates x.
  T (*dot)(const T* x, const T* y, int64_t count);
  // Takes tau dot(v, row) v from each row.
  void (*reflect)(const T* v, T tau, const Block<T>& rows);
  // (x, y) becomes (c x + s y, c y - s x).
  void (*rotate)(T* x, T* y, int64_t count, RealOf<T> c, RealOf<T> s);
};

}  // namespace capstan::cpu
