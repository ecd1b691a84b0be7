#include "formats/tensorflow/checkpoint/checkpoint.h"

#include "formats/tensorflow/checkpoint/bundle.h"
#include "platform/launch.h"
#include "runtime/execute.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

std::string FullKey(const BundleReader& reader, const std::string& key) {
  const std::string object_key = key + std::string(kVariableKeySuffix);
  return !reader.Has(key) && reader.Has(object_key) ? object_key : key;
}

void Overwrite(const BundleReader& reader, const std::string& key, const Tensor& handle) {
  if (Variable::Of(handle).IsInitialized()) {
    VariableUpdate update({&handle, 1});
    if (update.Peek(0).IsUnique() && update.Peek(0).shape() == reader.TypeOf(key).shape) {
      return reader.ReadInto(key, update.Writable(0));
    }
  }
  Variable::Of(handle).Assign(reader.Read(key));
}

}  // namespace

void SaveCheckpoint(const std::string& prefix, const std::vector<std::string>& keys,
                    TensorSpan values) {
  Check(keys.size() == values.size(), "there are {} keys for {} values", keys.size(),
        values.size());
  Check(!BaseNameOf(prefix).empty(), "the prefix '{}' must end in a file name", prefix);
  if (!WritesFiles()) return;
  Transaction transaction(DirectoryOf(prefix));
  BundleWriter writer(transaction, BaseNameOf(prefix));
  for (size_t i = 0; i < keys.size(); ++i) {
    const Tensor& value = values[i];
    RequireData(value);
    writer.Add(keys[i], value.dtype() == DType::kResource ? Variable::Of(value).Read() : value);
  }
  writer.Finish();
  transaction.Commit();
}

void RestoreCheckpoint(const std::string& prefix, const std::vector<std::string>& keys,
                       TensorSpan variables, int64_t staging_bytes) {
  Check(keys.size() == variables.size(), "there are {} keys for {} variables", keys.size(),
        variables.size());
  const BundleReader reader(prefix);
  std::vector<std::string> full_keys;
  double bytes = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    const TensorType saved = reader.TypeOf(full_keys.emplace_back(FullKey(reader, keys[i])));
    const TensorType wanted = Variable::Of(variables[i]).Describe()->types[0];
    Check(saved.dtype == wanted.dtype && wanted.shape.Covers(saved.shape),
          "'{}' is {} in the checkpoint '{}', but the variable is {}", keys[i], saved, prefix,
          wanted);
    bytes +=
        static_cast<double>(saved.shape.NumElements()) * static_cast<double>(SizeOf(saved.dtype));
  }

  if (bytes <= static_cast<double>(staging_bytes)) {
    Tensors values;
    for (const std::string& key : full_keys) values.push_back(reader.Read(key));
    for (size_t i = 0; i < keys.size(); ++i) Variable::Of(variables[i]).Assign(values[i]);
  } else {
    for (const std::string& key : full_keys) reader.Verify(key);
    for (size_t i = 0; i < keys.size(); ++i) Overwrite(reader, full_keys[i], variables[i]);
  }
}

Tensor ReadCheckpoint(const std::string& prefix, const std::string& key) {
  const BundleReader reader(prefix);
  return reader.Read(FullKey(reader, key));
}

}  // namespace capstan
