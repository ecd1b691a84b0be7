#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/debug/layer_label.h"
#include "runtime/debug/origin.h"

// The kinds of origins, and what they say. An origin in a function tells only of what is inside
// that function, since its callers may differ.

namespace capstan::debug {

using Origin = Ref<const OpOrigin>;

struct LayerCall {
  Ref<const LayerLabel> label;
  int position = 0;  // How many calls of layers the enclosing one had made before it.
  Types inputs;
};

// Each origin that these take may be null.
Origin InLayerCall(Origin outer, LayerCall call);
Origin InGradient(Origin forward, std::string op);
Origin AtLine(std::string line);
// For a node of a loaded model, by the scope in its name: "dense" for "dense/MatMul". Null if the
// name has none.
Origin InScopeOfNode(std::string_view name);
// For an op from `inner` in a function that is called from `outer`.
Origin Inside(Origin outer, Origin inner);

// What some origins say together. It refers to them, so they must outlive it.
struct Place {
  // From the outermost to the innermost.
  void Add(const Origin& origin);

  // Of the innermost layer, as in "Sequential/1 (Dense)". Empty if there is none.
  std::string LayerName() const;

  std::vector<const LayerCall*> calls;
  // Each is empty if there is none.
  std::string_view scope;        // In a loaded model.
  std::string_view gradient_of;  // The forward op.
  std::string_view line;
};

}  // namespace capstan::debug
