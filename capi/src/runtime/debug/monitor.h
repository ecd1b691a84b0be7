#pragma once

#include <functional>
#include <string_view>

#include "runtime/frame.h"

// The NaN check and the profiles of a frame. While it has neither, its monitor is null, and the op
// entry and the plans come nowhere near here.

namespace capstan::debug {

class Profile;

Frame WithNanCheck(Frame frame, bool enabled);
Frame WithProfile(Frame frame, Profile& profile);

// If so, a function must run op by op: a fused loop would keep its intermediate values to itself.
bool ChecksForNans(const Frame& frame);

// Runs a kernel under the frame that it is given. It may overwrite no input if it `keeps_inputs`.
using KernelRun = std::function<Tensors(const Frame& frame, bool keeps_inputs)>;

// These two are for a frame that has a monitor.
Tensors RunMonitored(const Frame& frame, const Op& op, TensorSpan inputs, const KernelRun& run);
Tensors RunTimed(const Frame& frame, std::string_view name, const std::function<Tensors()>& run);

}  // namespace capstan::debug
