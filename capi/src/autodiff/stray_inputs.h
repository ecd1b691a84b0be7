#pragma once

#include <unordered_set>

#include "autodiff/recording.h"
#include "runtime/strays.h"

namespace capstan {

// Puts on a recording the values that were computed behind its back. Each becomes the output of a
// call on what it was made from, whose gradient is an error. So the error comes only if a target
// really depends on a requested source in that way.
class StrayInputs {
 public:
  StrayInputs(const TapeWatch& watch, bool watches_accessed_variables)
      : watch_(watch), watches_accessed_(watches_accessed_variables) {}

  // Whether Admit would add it.
  bool Concerns(const Recording& recording, const Tensor& tensor) const;
  void Admit(Recording& recording, const Tensor& tensor);

  // Whether the tape would have watched this variable, had it seen it read.
  bool ReadUnseen(const Tensor& variable) const { return variables_.contains(variable.id()); }
  // Fails if there is such a variable that the recording does not track.
  void RequireAllVariablesKnown(const Recording& recording) const;

 private:
  bool IsSource(const Recording& recording, const Origin& origin) const;

  const TapeWatch& watch_;
  const bool watches_accessed_;
  std::unordered_set<uint64_t> variables_;
};

}  // namespace capstan
