#include "nn/random_state.h"

#include "ops/random/streams.h"
#include "platform/launch.h"

namespace capstan::nn {

Tensor RandomState() {
  const cpu::Philox place = RandomStreamPosition();
  const uint64_t words[] = {place.key, place.low, place.high,
                            static_cast<uint64_t>(ThisLaunch().rank)};
  return Tensor::Copy(DType::kUInt64, {std::ssize(words)}, words);
}

void SetRandomState(const Tensor& state) {
  const uint64_t* words = state.data<uint64_t>();
  const cpu::Philox own = RandomStreamPosition();
  SetRandomStreamPosition(std::cmp_equal(words[3], ThisLaunch().rank)
                              ? cpu::Philox{words[0], words[1], words[2]}
                              : cpu::Philox{own.key, words[1], own.high});
}

}  // namespace capstan::nn
