#pragma once

#include "formats/tensorflow/functions/function_library.h"

// The gradients that files give to nodes in place of their ops' own.

namespace capstan {

inline constexpr char kGradientTypeAttr[] = "_gradient_op_type";
// On a node whose last inputs were added for its SavedGradient: the captures that have no value.
inline constexpr char kHasCapturesAttr[] = "_capstan_has_captures";

// A GradientDef's: `function` takes the call's inputs and then its outputs' gradients.
Ref<const GradientOverride> NewFunctionGradient(FunctionRef function);
Ref<const GradientOverride> NewSavedGradient(SavedGradient gradient, FunctionRef function,
                                             bool node_has_captures);
// For an op type that the file does not define. It fails when a gradient reaches it, unless it
// names the op itself or Identity.
Ref<const GradientOverride> NewNamedGradient(const OpDef& def, const std::string& op_type);
bool IsUnsavedGradient(const GradientOverride& gradient);

}  // namespace capstan
