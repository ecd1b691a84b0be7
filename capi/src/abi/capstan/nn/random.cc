#include "capstan/random.h"

#include "abi/capstan/nn/training_arguments.h"
#include "nn/initializers.h"
#include "nn/random.h"
#include "ops/random/streams.h"

using namespace capstan;
using namespace capstan::abi;
using namespace capstan::nn;

namespace {

Dims DimsOf(const int64_t* dims, int num_dims) {
  const auto items = RequireArray(dims, num_dims, "dims");
  return {items.begin(), items.end()};
}

}  // namespace

void Capstan_SetRandomSeed(int64_t seed, TF_Status* status) {
  Guard(status, [&] { SetRandomSeed(seed); });
}

Capstan_Result Capstan_RandomUniform(Capstan_Frame* frame, TF_DataType dtype, const int64_t* dims,
                                     int num_dims, double low, double high) {
  return TensorResult(frame, [&] {
    return RandomUniform(DTypeFromCode(dtype), DimsOf(dims, num_dims), low, high);
  });
}

Capstan_Result Capstan_RandomNormal(Capstan_Frame* frame, TF_DataType dtype, const int64_t* dims,
                                    int num_dims, double mean, double stddev,
                                    unsigned char truncated) {
  return TensorResult(frame, [&] {
    return RandomNormal(DTypeFromCode(dtype), DimsOf(dims, num_dims), mean, stddev, truncated != 0);
  });
}

Capstan_Result Capstan_RandomIntegers(Capstan_Frame* frame, TF_DataType dtype, const int64_t* dims,
                                      int num_dims, int64_t low, int64_t high) {
  return TensorResult(frame, [&] {
    return RandomIntegers(DTypeFromCode(dtype), DimsOf(dims, num_dims), low, high);
  });
}

Capstan_Result Capstan_RandomPermutation(Capstan_Frame* frame, int count) {
  return TensorResult(frame, [&] { return RandomPermutation(count); });
}

Capstan_Result Capstan_InitialValue(Capstan_Frame* frame, const char* initializer,
                                    TF_DataType dtype, const int64_t* dims, int num_dims) {
  return TensorResult(frame, [&] {
    return InitialValue(RequireText(initializer, "initializer"), DTypeFromCode(dtype),
                        DimsOf(dims, num_dims));
  });
}
