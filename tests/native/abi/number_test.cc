#include <bit>
#include <cmath>

#include "abi/client.h"

namespace capstan::testing {
namespace {

struct Range {
  TF_DataType dtype;
  int64_t lowest;
  int64_t highest;  // As far as an int64 reaches.
};

constexpr Range kRanges[] = {
    {TF_BOOL, 0, 1},
    {TF_INT8, INT8_MIN, INT8_MAX},
    {TF_INT16, INT16_MIN, INT16_MAX},
    {TF_INT32, INT32_MIN, INT32_MAX},
    {TF_INT64, INT64_MIN, INT64_MAX},
    {TF_UINT8, 0, UINT8_MAX},
    {TF_UINT16, 0, UINT16_MAX},
    {TF_UINT32, 0, UINT32_MAX},
    {TF_UINT64, 0, INT64_MAX},
};

// The tensor in a result, or null if it failed.
Handle Take(Capstan_Result result) {
  if ((result & 1) == 0) return std::bit_cast<TFE_TensorHandle*>(result);
  TF_DeleteStatus(std::bit_cast<TF_Status*>(result - 1));
  return {};
}

bool CanRead(TFE_TensorHandle* scalar, TF_DataType dtype) {
  int64_t room = 0;
  const Capstan_Result result = Capstan_ReadTensor(scalar, dtype, &room, TF_DataTypeSize(dtype));
  Take(result);
  return result == 0;
}

TEST_CASE("An integer goes in and out as exactly the dtypes whose range holds it") {
  std::vector<int64_t> edges;
  for (const Range& range : kRanges) {
    edges.insert(edges.end(), {range.lowest, range.highest});
    if (range.highest < INT64_MAX) edges.insert(edges.end(), {range.lowest - 1, range.highest + 1});
  }
  for (const int64_t number : edges) {
    const auto holds = [&](const Range& r) { return number >= r.lowest && number <= r.highest; };
    for (const Range& from : kRanges) {
      CAPTURE(number, from.dtype);
      const Handle scalar = Take(Capstan_NewIntegerScalar(nullptr, from.dtype, number));
      REQUIRE((scalar != nullptr) == holds(from));
      if (!holds(from)) continue;
      for (const Range& to : kRanges) CHECK(CanRead(scalar, to.dtype) == holds(to));
    }
  }
}

TEST_CASE("No integer dtype reads a fraction, an infinity, a NaN or 2^64") {
  for (const double number : {0.5, -HUGE_VAL, HUGE_VAL, std::nan(""), 0x1p64}) {
    for (const TF_DataType from : {TF_BFLOAT16, TF_FLOAT, TF_DOUBLE, TF_COMPLEX64}) {
      CAPTURE(number, from);
      const Handle scalar = Take(Capstan_NewFloatScalar(nullptr, from, number));
      REQUIRE(CanRead(scalar, TF_DOUBLE));
      for (const Range& to : kRanges) CHECK_FALSE(CanRead(scalar, to.dtype));
    }
  }
}

TEST_CASE("A whole double becomes an integer only if it was not written as floating-point") {
  CHECK(Take(Capstan_NewScalar(nullptr, TF_INT32, 2)) != nullptr);
  CHECK(Take(Capstan_NewScalar(nullptr, TF_INT32, 2.5)) == nullptr);
  CHECK(Take(Capstan_NewFloatScalar(nullptr, TF_INT32, 2)) == nullptr);
}

}  // namespace
}  // namespace capstan::testing
