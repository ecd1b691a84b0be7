#pragma once

#include "graph/traced_function.h"

struct Capstan_Function {
  capstan::Ref<capstan::TracedFunction> function;
};
