#pragma once

#include "proto/graph.pb.h"
#include "runtime/table/op_def.h"

namespace capstan {

void ToProto(const OpDef& def, proto::OpDef* out);

// Whether TensorFlow has an op of that name. It tells an op that we lack from a mistake.
bool IsTensorFlowOp(std::string_view name);

}  // namespace capstan
