#pragma once

#include <memory>

#include "runtime/table/op.h"

// Each seeded random node has its own copy of its stream, and so has each call of a function that
// holds one. This is how they are told apart, whether a call runs or is inlined.

namespace capstan {

struct DrawSite {
  // Lives as long as the outermost node on the way. Null for an op that is in no graph.
  std::shared_ptr<const void> owner;
  uint64_t path = 0;  // The sum of a random number for each node on the way.

  DrawSite Inside(const DrawSite& call) const {
    return {call.owner ? call.owner : owner, call.path + path};
  }
};

// Whether it is a random op with seeds of its own, or runs functions that may have one.
bool MayDrawWithSeeds(const Op& op);

// The op for a new node: with a new site if it needs one and has none.
Ref<const Op> WithOwnSite(const Ref<const Op>& op);
// For an op that is inlined in `call`'s place, or has no site yet and takes over from `call`.
Ref<const Op> WithSiteInside(const Ref<const Op>& op, const DrawSite& call);
DrawSite SiteOf(const Op& op);

// The op's site, inside the calls that this thread is running.
DrawSite RunningSiteOf(const Op& op);

// Says that this thread is running the functions of `call`.
class RunningCall {
 public:
  explicit RunningCall(const Op& call);
  RunningCall(const RunningCall&) = delete;
  RunningCall& operator=(const RunningCall&) = delete;
  ~RunningCall();

 private:
  DrawSite site_;
  const DrawSite* outer_ = nullptr;
};

}  // namespace capstan
