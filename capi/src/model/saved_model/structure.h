#pragma once

#include <vector>

#include "model/model.h"
#include "proto/saved_model.pb.h"

// Python's nested arguments and results, and the flat lists of tensors that functions really have.

namespace capstan {

// A dtype that we lack comes back as kInvalid, which no input fits.
TensorType TypeOrInvalid(proto::DataType dtype, const proto::TensorShapeProto& shape);

// Everything but `bind`. `keywords`, if they fit, name the inputs.
ModelFunction::Overload DescribeTrace(const proto::SavedConcreteFunction& trace,
                                      const proto::FunctionSpec& spec,
                                      const proto::OpDef& signature, const Names& keywords);

// Adds a signature's input or output to `overload`, and the names of its tensors in the graph to
// `tensors`.
void DescribeInput(const std::string& name, const proto::TensorInfo& info,
                   ModelFunction::Overload& overload, Names& tensors);
void DescribeOutput(const std::string& name, const proto::TensorInfo& info,
                    ModelFunction::Overload& overload, Names& tensors);

// A signature's trace takes plain tensors, and only the function that it calls knows which are
// parts of one value. `places` says which input of the signature each of that one's is, or -1.
void NamePartsAfter(const ModelFunction::Overload& callee, const std::vector<int>& places,
                    ModelFunction::Overload& signature);

// Where the tensors are among the flattened values.
std::vector<int> TensorPlaces(const proto::StructuredValue& value);

void WriteTensorSpec(const std::string& name, const TensorType& type, proto::StructuredValue* out);
// Sets `out` to a call with no keyword arguments, and returns the positional ones to add to.
proto::StructuredValue::Sequence& WritePositionalCall(proto::StructuredValue* out);
// That of a Python function with these parameters.
void WriteFunctionSpec(const Names& parameters, proto::FunctionSpec* out);

}  // namespace capstan
