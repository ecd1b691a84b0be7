#pragma once

#include <algorithm>

#include "formats/onnx/document.h"

namespace capstan::onnx {

// What an op does with one of its inputs. The values are the letters of the table in operands.cc.
enum class Slot : char {
  kMoved = 'm',  // Its elements come out as they are.
  kData = 'x',   // It is computed with, in no way below.
  kWeight = 'w',
  kFactor = 'f',  // Of a matrix product. It is a weight unless it is an activation.
  kStatistic = 's',
  kSetting = 'c',
  kIndex = 'i',  // It decides the result, which has no gradient for it.
  kTerm = '+',
  kMultiplier = '*',
  kReference = '/',
  kBound = 'b',
  kJoined = 'j',  // Its elements come out among those of other inputs.
  kStart = '0',
  kAngle = 'a',
  kScore = 'e',
  kRotation = 'r',
  kMeasured = '-',  // Only its shape or type counts.
};

class Slots {
 public:
  explicit Slots(const Node& node);

  Slot operator[](size_t input) const {
    return static_cast<Slot>(letters_[std::min(input, letters_.size() - 1)]);
  }

 private:
  std::string_view letters_;  // The last one stands for all further inputs.
};

}  // namespace capstan::onnx
