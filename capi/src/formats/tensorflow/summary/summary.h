#pragma once

#include <string>

#include "runtime/frame.h"

namespace capstan {

// The SummaryWriter op with this shared name stands for the default writer of whichever frame the
// write runs under, and this step for the writer's own. So a trace fixes neither.
inline constexpr char kDefaultWriterName[] = "capstan/default_writer";
inline constexpr int64_t kDefaultStep = INT64_MIN;

struct SummarySpec {
  Tensor writer;  // A handle, or absent for the default.
  std::string tag;
  Tensor value;  // It and the step may be variables.
  Tensor step;   // Absent for the writer's.
  std::string description;
};

// These run or trace ops that no tape sees and no gradient passes.
void WriteScalar(const Frame& frame, const SummarySpec& spec);
void WriteHistogram(const Frame& frame, const SummarySpec& spec, int num_buckets);
void WriteText(const Frame& frame, const SummarySpec& spec);

}  // namespace capstan
