#pragma once

#include "core/ref.h"

namespace capstan {

// Where an op came from: the calls of layers around it, and the user's source line. Nodes,
// instructions and tapes only carry one, or null; runtime/debug/scopes.h makes and reads them.
class OpOrigin : public Object {};

}  // namespace capstan
