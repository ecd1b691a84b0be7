#pragma once

#include <string>
#include <vector>

#include "nn/tree/layer.h"

// Programs keep a layer's list of trainable variables and reuse it. If the layer then gains some,
// as by unfreezing, they would silently go untrained. So each layer's last list is remembered, by a
// hash, for an optimizer to recognise.

namespace capstan::nn {

// Grows whenever a list of trainable variables may have changed.
uint64_t TreeGeneration();
void NoteTreeChange();

// `generation` is from before the list was made.
void RememberListing(const Layer& layer, TensorSpan trainable, uint64_t generation);
// Under TreeMutex.
void ForgetListing(const Layer& layer);

// Fails with kFailedPrecondition if these are a layer's last list, and it has more by now.
void RequireCurrentListing(TensorSpan variables);

// A name for each in messages: its path if these are a layer's last list, and otherwise its own.
std::vector<std::string> NamesOfListed(TensorSpan variables);

}  // namespace capstan::nn
