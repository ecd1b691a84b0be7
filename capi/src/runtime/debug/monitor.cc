#include "runtime/debug/monitor.h"

#include <algorithm>

#include "core/allocator.h"
#include "runtime/debug/nan_check.h"
#include "runtime/debug/profile.h"
#include "runtime/debug/scopes.h"

namespace capstan::debug {
namespace {

struct Monitor final : Object {
  Monitor(bool checks, std::vector<Ref<Profile>> all)
      : checks_for_nans(checks), profiles(std::move(all)) {}

  const bool checks_for_nans;
  const std::vector<Ref<Profile>> profiles;
};

const Monitor* MonitorOf(const Frame& frame) {
  return static_cast<const Monitor*>(frame.monitor.get());
}

std::vector<Ref<Profile>> ProfilesOf(const Frame& frame) {
  return frame.monitor ? MonitorOf(frame)->profiles : std::vector<Ref<Profile>>();
}

Frame WithMonitor(Frame frame, bool checks_for_nans, std::vector<Ref<Profile>> profiles) {
  frame.monitor = nullptr;
  if (checks_for_nans || !profiles.empty()) {
    frame.monitor = New<Monitor>(checks_for_nans, std::move(profiles));
  }
  return frame;
}

// Times one op, apart from the ops that it runs and from the work of recording those.
class Stopwatch {
 public:
  Stopwatch() : outer_(std::exchange(innermost_, this)) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() {
    innermost_ = outer_;
    if (outer_ == nullptr) return;
    outer_->inside_ += Profile::Clock::now() - start_;
    outer_->encloses_ = true;
  }

  Profile::Event Read() const {
    const std::chrono::nanoseconds duration = Profile::Clock::now() - start_;
    return {.encloses = encloses_,
            .start = start_,
            .duration = duration,
            .own_time = duration - inside_};
  }

 private:
  static inline thread_local Stopwatch* innermost_ = nullptr;

  Stopwatch* const outer_;
  bool encloses_ = false;
  std::chrono::nanoseconds inside_{};
  const Profile::Clock::time_point start_ = Profile::Clock::now();
};

std::string RowNameOf(const Place& place) {
  const std::string layer = place.LayerName();
  if (layer.empty()) return place.scope.empty() ? "(no layer)" : std::string(place.scope);
  return place.scope.empty() ? layer : fmt::format("{}: {}", layer, place.scope);
}

}  // namespace

Frame WithNanCheck(Frame frame, bool enabled) {
  std::vector<Ref<Profile>> profiles = ProfilesOf(frame);
  return WithMonitor(std::move(frame), enabled, std::move(profiles));
}

Frame WithProfile(Frame frame, Profile& profile) {
  std::vector<Ref<Profile>> profiles = ProfilesOf(frame);
  if (std::ranges::count(profiles, &profile, &Ref<Profile>::get) == 0) {
    profiles.emplace_back(&profile);
  }
  const bool checks_for_nans = ChecksForNans(frame);
  return WithMonitor(std::move(frame), checks_for_nans, std::move(profiles));
}

bool ChecksForNans(const Frame& frame) {
  return frame.monitor && MonitorOf(frame)->checks_for_nans;
}

Tensors RunMonitored(const Frame& frame, const Op& op, TensorSpan inputs, const KernelRun& run) {
  if (op.def().records_itself) return RunTimed(frame, op.name(), [&] { return run(frame, false); });
  // The ops that any other kernel runs are its own affair, and it may well discard their NaNs.
  Frame unmonitored = frame;
  unmonitored.monitor = nullptr;
  if (!ChecksForNans(frame)) {
    return RunTimed(frame, op.name(), [&] { return run(unmonitored, false); });
  }
  const NanCheck check(op, inputs);
  Tensors outputs = RunTimed(frame, op.name(), [&] { return run(unmonitored, true); });
  check.After(outputs);
  return outputs;
}

Tensors RunTimed(const Frame& frame, std::string_view name, const std::function<Tensors()>& run) {
  const std::vector<Ref<Profile>>& profiles = MonitorOf(frame)->profiles;
  if (profiles.empty()) return run();
  const Stopwatch stopwatch;
  Tensors outputs = run();
  Profile::Event event = stopwatch.Read();

  const Place place = Here();
  const std::string layer = RowNameOf(place);
  event.op = name.starts_with('_') ? name.substr(1) : name;
  event.layer = layer;
  event.is_backward = !place.gradient_of.empty();
  event.live_bytes = GetMemoryStats().live_bytes;
  for (const Tensor& output : outputs) {
    // Any other is a view, a weight, or an input that was overwritten.
    if (!event.encloses && output.IsUnique()) event.allocated_bytes += output.bytes();
  }
  for (const Ref<Profile>& profile : profiles) profile->Record(event);
  return outputs;
}

}  // namespace capstan::debug
