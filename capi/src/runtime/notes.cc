#include "runtime/notes.h"

#include "runtime/strays.h"

namespace capstan {
namespace {

class Followed final : public Note {
 public:
  explicit Followed(const Strays* strays) : strays_(strays) {}
  ~Followed() override { lifetime_->End(); }

  const Strays* strays() const override { return strays_.get(); }
  Lifetime* lifetime() const override { return lifetime_.get(); }

 private:
  const Ref<const Strays> strays_;
  const Ref<Lifetime> lifetime_ = New<Lifetime>();
};

}  // namespace

void FollowLifetimes(const Frame& frame, TensorSpan inputs, Tensors& outputs) {
  // A tape that misses this call, being paused, may yet record its gradient, which uses twins.
  uint64_t present = 0;
  for (const Ref<Recorder>& tape : frame.tapes) present |= tape->bit();
  for (const Tensor& input : inputs) {
    const uint64_t absent = input.watchers() & ~present;
    if (absent != 0 && LifetimeOf(input) != nullptr) LifetimeOf(input)->MakeEndlessFor(absent);
  }
  for (Tensor& output : outputs) {
    if (!output.has_data() || output.dtype() == DType::kResource) continue;
    if (LifetimeOf(output) != nullptr) continue;
    output = output.Twin().WithNote(New<Followed>(StraysOf(output)));
  }
}

}  // namespace capstan
