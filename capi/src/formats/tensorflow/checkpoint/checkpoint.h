#pragma once

#include <string>
#include <vector>

#include "core/tensor.h"
#include "formats/files/assignment.h"

// Named variables, to and from a checkpoint.

namespace capstan {

class BundleReader;

// In an object-based checkpoint: what follows a variable's path in its key, and the key of the
// serialized TrackableObjectGraph.
inline constexpr std::string_view kVariableKeySuffix = "/.ATTRIBUTES/VARIABLE_VALUE";
inline constexpr char kObjectGraphKey[] = "_CHECKPOINTABLE_OBJECT_GRAPH";

// A value is a variable's handle or a tensor with data.
void SaveCheckpoint(const std::string& prefix, const std::vector<std::string>& keys,
                    TensorSpan values);

// Assigns every variable or none. Up to `staging_bytes` in all, the values are read and then
// assigned. Above that the files are verified and then read straight into the variables.
void RestoreCheckpoint(const BundleReader& reader, const std::vector<std::string>& keys,
                       TensorSpan variables, int64_t staging_bytes = kStagingBytes);
void RestoreCheckpoint(const std::string& prefix, const std::vector<std::string>& keys,
                       TensorSpan variables, int64_t staging_bytes = kStagingBytes);

// Here and above, a key may leave out kVariableKeySuffix.
Tensor ReadCheckpoint(const std::string& prefix, const std::string& key);

}  // namespace capstan
