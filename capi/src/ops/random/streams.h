#pragma once

#include <functional>
#include <map>
#include <string>

#include "cpu/random/random.h"
#include "runtime/table/op_context.h"

namespace capstan {

// A stream from the system's entropy.
cpu::Philox UnpredictableStream();

// Restarts the process-wide stream, which ops draw from when both of their seeds are 0. Until
// then that stream starts from the system's entropy. It restarts every seeded op's stream too.
void SetRandomSeed(uint64_t seed);
bool IsRandomSeedSet();

// Where the process-wide stream will draw next, for a checkpoint to keep.
cpu::Philox RandomStreamPosition();
void SetRandomStreamPosition(const cpu::Philox& position);

// While it lives, this thread's ops draw from `start` on, in place of the process-wide stream. An
// op with seeds draws from a part of its own stream that `start` chooses, whatever it drew before.
class OwnRandomStream {
 public:
  explicit OwnRandomStream(const cpu::Philox& start);
  OwnRandomStream(const OwnRandomStream&) = delete;
  OwnRandomStream& operator=(const OwnRandomStream&) = delete;
  ~OwnRandomStream();

 private:
  friend cpu::Philox ReserveRandomBlocks(const KernelContext& c, uint64_t blocks);

  cpu::Philox next_;
  std::map<std::pair<uint64_t, std::string>, uint64_t> seeded_blocks_;  // By path and kernel.
  OwnRandomStream* outer_;
};

// Takes `blocks` from this op's own copy of the stream that its seed and seed2 attrs name.
cpu::Philox ReserveRandomBlocks(const KernelContext& c, uint64_t blocks);

// What this op keeps between calls, which `make` gives at first. Eager ops share one if their
// integer and bool attrs are the same.
Ref<Object> StateOfRandomOp(const KernelContext& c, const std::function<Ref<Object>()>& make);

}  // namespace capstan
