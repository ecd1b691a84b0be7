#include "abi/capstan/type_lists.h"

#include <algorithm>

#include "abi/boundary.h"

namespace capstan::abi {
namespace {

// Takes one shape's dimensions off the front of `dims`.
Shape TakeShape(int rank, std::span<const int64_t>& dims) {
  Check(rank >= -1 && rank <= kMaxRank, "{} is not a rank", rank);
  if (rank < 0) return Shape::Unknown();
  Check(rank <= std::ssize(dims), "the ranks need more dimensions than were given");
  Dims taken(dims.begin(), dims.begin() + rank);
  dims = dims.subspan(rank);
  Check(std::ranges::all_of(taken, [](int64_t dim) { return dim >= kUnknownDim; }),
        "{} is not a shape", taken);
  return taken;
}

}  // namespace

std::vector<TensorType> RequireTypes(const int* dtypes, const int* ranks, int count,
                                     const int64_t* dims, int num_dims) {
  RequireArray(dtypes, count, "dtypes");
  RequireArray(ranks, count, "ranks");
  std::span<const int64_t> left = RequireArray(dims, num_dims, "dims");
  std::vector<TensorType> types(count);
  for (int i = 0; i < count; ++i) types[i] = {DTypeFromCode(dtypes[i]), TakeShape(ranks[i], left)};
  Check(left.empty(), "{} more dimensions were given than the ranks need", left.size());
  return types;
}

}  // namespace capstan::abi
