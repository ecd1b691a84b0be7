#pragma once

// What a file of ops needs. docs/architecture.md shows how to add one.

#include "autodiff/backward.h"         // IWYU pragma: export
#include "cpu/threads/parallel.h"      // IWYU pragma: export
#include "runtime/call.h"              // IWYU pragma: export
#include "runtime/table/op_context.h"  // IWYU pragma: export
