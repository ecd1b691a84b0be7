#pragma once

#include "abi/boundary.h"
#include "autodiff/callback.h"

struct Capstan_Invocation {
  capstan::Invocation& call;
  TF_Status misuse;  // Return and Save have no status, so the outer call reports their errors.
};

struct Capstan_Callback {
  capstan::Ref<const capstan::Callback> callback;
};
