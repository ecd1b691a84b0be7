#include "formats/tensorflow/checkpoint/checkpoint.h"

#include "abi/name_lists.h"
#include "abi/tensors.h"
#include "capstan/saving.h"
#include "formats/tensorflow/checkpoint/bundle.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace capstan;
using namespace capstan::abi;

struct TF_CheckpointReader {
  explicit TF_CheckpointReader(const std::string& prefix) : bundle(prefix), keys(bundle.Keys()) {}

  BundleReader bundle;
  std::vector<std::string> keys;
};

namespace {

const proto::BundleEntryProto& EntryOf(TF_CheckpointReader* reader, const char* name) {
  return Require(reader, "reader").bundle.EntryOf(RequireText(name, "name"));
}

}  // namespace

void Capstan_SaveCheckpoint(const char* prefix, TFE_TensorHandle* keys, TFE_TensorHandle** values,
                            int num_values, TF_Status* status) {
  Guard(status, [&] {
    SaveCheckpoint(&Require(prefix, "prefix"), RequireNames(keys, "keys"),
                   RequireTensors(values, num_values, "values"));
  });
}

void Capstan_RestoreCheckpoint(const char* prefix, TFE_TensorHandle* keys,
                               TFE_TensorHandle** variables, int num_variables, TF_Status* status) {
  Guard(status, [&] {
    RestoreCheckpoint(&Require(prefix, "prefix"), RequireNames(keys, "keys"),
                      RequireTensors(variables, num_variables, "variables"));
  });
}

TFE_TensorHandle* Capstan_CheckpointKeys(const char* prefix, TF_Status* status) {
  return Guard(status,
               [&] { return NamesToHandle(BundleReader(&Require(prefix, "prefix")).Keys()); });
}

TFE_TensorHandle* Capstan_ReadCheckpoint(const char* prefix, const char* key, TF_Status* status) {
  return Guard(status, [&] {
    return ToHandle(ReadCheckpoint(&Require(prefix, "prefix"), &Require(key, "key")));
  });
}

TF_CheckpointReader* TF_NewCheckpointReader(const char* filename, TF_Status* status) {
  return Guard(status, [&] { return new TF_CheckpointReader(&Require(filename, "filename")); });
}

void TF_DeleteCheckpointReader(TF_CheckpointReader* reader) { delete reader; }

int TF_CheckpointReaderHasTensor(TF_CheckpointReader* reader, const char* name) {
  return reader != nullptr && name != nullptr && reader->bundle.Has(name) ? 1 : 0;
}

int TF_CheckpointReaderSize(TF_CheckpointReader* reader) {
  return reader != nullptr ? static_cast<int>(reader->keys.size()) : 0;
}

const char* TF_CheckpointReaderGetVariable(TF_CheckpointReader* reader, int index) {
  const bool exists = index >= 0 && index < TF_CheckpointReaderSize(reader);
  return exists ? reader->keys[index].c_str() : nullptr;
}

TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader* reader, const char* name) {
  return Guard(nullptr, [&] {
    const proto::DataType dtype = EntryOf(reader, name).dtype();
    return static_cast<TF_DataType>(dtype >= 0 && dtype <= proto::DT_UINT4 ? dtype : 0);
  });
}

int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader* reader, const char* name) {
  if (TF_CheckpointReaderHasTensor(reader, name) == 0) return -1;
  return EntryOf(reader, name).shape().dim_size();
}

void TF_CheckpointReaderGetVariableShape(TF_CheckpointReader* reader, const char* name,
                                         int64_t* dims, int num_dims, TF_Status* status) {
  Guard(status, [&] {
    const proto::TensorShapeProto& shape = EntryOf(reader, name).shape();
    Check(num_dims == shape.dim_size(), "'{}' has rank {}, not {}", name, shape.dim_size(),
          num_dims);
    const std::span<int64_t> out = RequireArray(dims, num_dims, "dims");
    for (int i = 0; i < num_dims; ++i) out[i] = shape.dim(i).size();
  });
}

TF_Tensor* TF_CheckpointReaderGetTensor(TF_CheckpointReader* reader, const char* name,
                                        TF_Status* status) {
  return Guard(status, [&] {
    return ToTfTensor(Require(reader, "reader").bundle.Read(RequireText(name, "name")));
  });
}
