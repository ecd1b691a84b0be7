#pragma once

#include "formats/tensorflow/tensor_proto.h"
#include "proto/graph.pb.h"
#include "runtime/table/attr.h"

namespace capstan {

// An empty list does not say what it lists, and takes `expected` if that is a list kind, or else is
// a list of ints. A function comes back as its name alone. A placeholder fails with kUnimplemented.
AttrValue FromProto(const proto::AttrValue& attr, FillBudget& budget,
                    AttrKind expected = AttrKind::kNone);
void ToProto(const AttrValue& value, proto::AttrValue* out);

}  // namespace capstan
