/* Everything that Capstan adds to TensorFlow's C API.
 *
 * One ownership rule holds throughout: arguments are borrowed, and whatever is returned is the
 * caller's unless its comment says otherwise. Every delete accepts NULL and may come on any thread,
 * in any order. Text is UTF-8. */
#ifndef CAPSTAN_CAPSTAN_H_
#define CAPSTAN_CAPSTAN_H_

#include "capstan/arrays.h"
#include "capstan/batches.h"
#include "capstan/call.h"
#include "capstan/callback.h"
#include "capstan/cancellation.h"
#include "capstan/checkpoint.h"
#include "capstan/data_files.h"
#include "capstan/dataset.h"
#include "capstan/debugging.h"
#include "capstan/distributed.h"
#include "capstan/fit.h"
#include "capstan/frame.h"
#include "capstan/function.h"
#include "capstan/gradient.h"
#include "capstan/graph.h"
#include "capstan/layer.h"
#include "capstan/loss.h"
#include "capstan/mask.h"
#include "capstan/metric.h"
#include "capstan/optimizer.h"
#include "capstan/parts.h"
#include "capstan/precision.h"
#include "capstan/random.h"
#include "capstan/runtime.h"
#include "capstan/saving.h"
#include "capstan/summary.h"
#include "capstan/tape.h"
#include "capstan/tensor.h"
#include "capstan/weights.h"

#endif /* CAPSTAN_CAPSTAN_H_ */
