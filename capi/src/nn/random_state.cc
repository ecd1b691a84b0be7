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
  const uint64_t ranks_apart = ThisLaunch().rank - words[3];
  cpu::Philox place = {words[0], words[1], words[2] + ranks_apart};
  if (ranks_apart != 0 && IsRandomSeedSet()) {
    const cpu::Philox own = RandomStreamPosition();
    place = {own.key, place.low, own.high};
  }
  SetRandomStreamPosition(place);
}

}  // namespace capstan::nn
