#pragma once

#include <cstdint>
#include <unordered_map>

#include "formats/onnx/document.h"

// What a graph does with its stored tensors. An activation is a value that depends on the elements
// of the model's inputs.

namespace capstan::onnx {

enum Use : uint16_t {
  kAsWeight = 1 << 0,       // A kernel, a factor of a matrix product, or a norm's scale or offset.
  kAsStatistic = 1 << 1,    // A batch norm's mean or variance.
  kAsSetting = 1 << 2,      // A bound, an exponent, a resize or quantization scale, and the like.
  kAsTable = 1 << 3,        // An activation picks its rows.
  kAsShift = 1 << 4,        // It is added to an activation,
  kAsBias = 1 << 5,         // which a product or convolution has just made.
  kAsScale = 1 << 6,        // It multiplies an activation.
  kAsReference = 1 << 7,    // An activation is divided by it, or it is taken from one.
  kOnInput = 1 << 8,        // The activation that it meets has been through no layer.
  kAsStart = 1 << 9,        // The first state of a loop or a recurrence.
  kAsAngle = 1 << 10,       // It is a factor of the argument of a sine or cosine.
  kAsScore = 1 << 11,       // It is a term of the argument of a softmax.
  kAsRotation = 1 << 12,    // The sines or cosines of a rotary embedding.
  kAsOther = 1 << 13,       // It reaches the results in some other way.
  kAsFoldedNorm = 1 << 14,  // It is a or b in convolution * a + b.
  kAfterLayers = 1 << 15,   // Nothing that is computed from it reaches an op that takes weights.
};
using Uses = uint16_t;

// For each initializer and each Constant node's tensor, at any depth. A use counts through the ops
// that only move a tensor, and in part through arithmetic on stored tensors. All calls of a local
// function count as one. It takes linear time, whether or not the graph is valid.
std::unordered_map<const StoredTensor*, Uses> FindUses(const Document& document);

// Whether it is a Constant node that holds a tensor of its own, as attributes[0].tensors[0].
bool HoldsTensor(const Node& node);

}  // namespace capstan::onnx
