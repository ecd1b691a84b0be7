#include "autodiff/stray_inputs.h"

#include <algorithm>

#include "runtime/call.h"

namespace capstan {
namespace {

[[noreturn]] void FailForStray(std::string_view problem) {
  Fail(Code::kFailedPrecondition,
       "{} while the tape was open, by ops that it did not record: they ran on another thread, or "
       "in a flow that the tape did not follow. Carry the tape to that work with {}; or, if the "
       "value is meant as a constant, pass it through StopGradient",
       problem, kHowToCarry);
}

class NeverRecorded final : public GradientOverride {
 public:
  Saves saves() const override { return Saves::Shapes(); }
  Gradients Apply(const Backward& b) const override {
    FailForStray(fmt::format(
        "the gradient would be incomplete: it reaches a {} that was computed from a source",
        b.output_like(0)));
  }
};

}  // namespace

bool StrayInputs::IsSource(const Recording& recording, const Origin& origin) const {
  return watch_.Missed(origin) &&
         ((watches_accessed_ && origin.is_trainable_variable) || recording.TracksId(origin.id));
}

bool StrayInputs::Concerns(const Recording& recording, const Tensor& tensor) const {
  const Strays* strays = StraysOf(tensor);
  return strays != nullptr && recording.slots.Find(tensor.id()) < 0 &&
         std::ranges::any_of(
             strays->origins(), [&](const Origin& origin) { return IsSource(recording, origin); });
}

void StrayInputs::Admit(Recording& recording, const Tensor& tensor) {
  if (!Concerns(recording, tensor)) return;
  std::vector<uint64_t> sources;
  for (const Origin& origin : StraysOf(tensor)->origins()) {
    if (!IsSource(recording, origin)) continue;
    sources.push_back(origin.id);
    if (!recording.TracksId(origin.id)) variables_.insert(origin.id);
  }
  recording.AddStandIn(*New<Op>(OpDefOf<"IdentityN">(), Attrs(), New<NeverRecorded>()), sources,
                       tensor);
}

void StrayInputs::RequireAllVariablesKnown(const Recording& recording) const {
  if (std::ranges::all_of(variables_, [&](uint64_t id) { return recording.TracksId(id); })) return;
  FailForStray(
      "the list of watched variables would be incomplete: the tape was given a value that was "
      "computed from a trainable variable");
}

}  // namespace capstan
