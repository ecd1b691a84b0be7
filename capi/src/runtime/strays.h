#pragma once

#include <atomic>
#include <vector>

#include "runtime/frame.h"
#include "runtime/notes.h"

// An op strays if it runs outside a tape or trace that is open at the time: on another thread, say.
// That is usually unrelated work, so it is no error. But its outputs remember what they were made
// from, and the tape or trace refuses one that would make its result wrong.

namespace capstan {

// A variable or tracked tensor that a stray op used.
struct Origin {
  uint64_t id = 0;
  uint64_t tapes = 0;  // The bits of those that missed it.
  uint64_t time = 0;   // Of the latest use. The clock ticks when a tape or trace starts or stops.
  bool is_trainable_variable = false;
};

class Strays final : public Note {
 public:
  Strays(std::vector<Origin> origins, uint64_t state_time)
      : origins_(std::move(origins)), state_time_(state_time) {}

  // Those that a gradient could flow to, by rising id.
  const std::vector<Origin>& origins() const { return origins_; }
  // When a stray op last read state that the value depends on in any way, or 0.
  uint64_t state_time() const { return state_time_; }

  const Strays* strays() const override { return this; }
  Lifetime* lifetime() const override { return nullptr; }

 private:
  const std::vector<Origin> origins_;
  const uint64_t state_time_;
};

// Announces one tape to every thread. Its owner serialises the calls.
class TapeWatch {
 public:
  TapeWatch() = default;
  TapeWatch(const TapeWatch&) = delete;
  TapeWatch& operator=(const TapeWatch&) = delete;
  ~TapeWatch() { Release(); }

  // Returns the tape's bit, the same each time. Beyond 63 tapes, some share one.
  uint64_t Start();
  void Stop();
  // Stops, and lets another tape have the bit.
  void Release();

  // Whether this tape was recording when the origin was used without it.
  bool Missed(const Origin& origin) const {
    return (origin.tapes & bit_) != 0 && started_ <= origin.time &&
           (running_ || origin.time < stopped_);
  }

 private:
  uint64_t bit_ = 0;
  uint64_t started_ = 0;
  uint64_t stopped_ = 0;
  bool running_ = false;
  bool holds_bit_ = false;
};

// Announces a trace to every thread for as long as it lives.
class TraceWatch {
 public:
  TraceWatch();
  TraceWatch(const TraceWatch&) = delete;
  TraceWatch& operator=(const TraceWatch&) = delete;
  ~TraceWatch();

  // Fails if the trace would freeze state that a stray op has read since it began.
  void CheckCapture(const Tensor& tensor) const;

 private:
  uint64_t started_ = 0;
};

// How each language carries a tape or trace to other work, for error messages.
inline constexpr char kHowToCarry[] =
    "CapstanContext.capture() in Java, CapstanContext.Capture() in C#, or its frame in C";

// The bits of the tapes that are recording, and one for all traces.
inline std::atomic<uint64_t> open_watchers = 0;

// Those of them that will not see an op that runs under `frame`.
inline uint64_t AbsentWatchers(const Frame& frame) {
  uint64_t absent = open_watchers.load(std::memory_order_relaxed);
  if (absent == 0 || !frame.may_stray) return 0;
  for (const Ref<Recorder>& tape : frame.tapes) absent &= ~tape->bit();
  return absent;
}

// Notes on the outputs of a call that has just run what the `absent` watchers have missed.
void NoteStrays(uint64_t absent, const Op& op, TensorSpan inputs, Tensors& outputs);

}  // namespace capstan
