#pragma once

#include "ops/data/engine/dataset.h"

namespace capstan::data {

// How far a stage may work ahead of its consumer.
struct Lookahead {
  // For a buffer whose size the user has left to us.
  static int64_t AutomaticBytes();

  int threads = 1;            // With none, the consumer does the work.
  int64_t elements = 1;       // Finished or begun.
  int64_t bytes = INT64_MAX;  // None is begun while the finished ones hold this many.
};

// Reads `input` and applies `function`, if there is one. Elements and errors keep their order.
// Threads start as they are needed, and end with the input, the stage or the pipeline.
Ref<Stage> WorkAhead(const DatasetRef& input, ElementFn function, const Lookahead& limits);

// Works one element ahead, and does not even open `input` on the calling thread.
Ref<Stage> OpenOnOwnThread(const DatasetRef& input);

}  // namespace capstan::data
