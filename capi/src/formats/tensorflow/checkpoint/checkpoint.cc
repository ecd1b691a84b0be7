#include "formats/tensorflow/checkpoint/checkpoint.h"

#include "formats/tensorflow/checkpoint/bundle.h"
#include "runtime/execute.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

std::string FullKey(const BundleReader& reader, const std::string& key) {
  const std::string object_key = key + std::string(kVariableKeySuffix);
  return !reader.Has(key) && reader.Has(object_key) ? object_key : key;
}

class KeyedValues final : public ValueSource {
 public:
  KeyedValues(const BundleReader& reader, std::vector<std::string> keys)
      : reader_(reader), keys_(std::move(keys)) {}

  TensorType TypeOf(size_t i) const override { return reader_.TypeOf(keys_[i]); }
  void ReadInto(size_t i, const Tensor& target) const override {
    reader_.ReadInto(keys_[i], target);
  }
  Tensor Read(size_t i) const override { return reader_.Read(keys_[i]); }
  void Verify(size_t i) const override { reader_.Verify(keys_[i]); }

 private:
  const BundleReader& reader_;
  std::vector<std::string> keys_;
};

}  // namespace

void SaveCheckpoint(const std::string& prefix, const std::vector<std::string>& keys,
                    TensorSpan values) {
  Check(keys.size() == values.size(), "there are {} keys for {} values", keys.size(),
        values.size());
  const BundlePlace place(prefix);
  Check(!place.name.empty(), "the prefix '{}' must end in a file name", prefix);
  Transaction transaction(place.directory);
  BundleWriter writer(transaction, place.name);
  for (size_t i = 0; i < keys.size(); ++i) {
    const Tensor& value = values[i];
    RequireData(value);
    writer.Add(keys[i], value.dtype() == DType::kResource ? Variable::Of(value).Read() : value);
  }
  writer.Finish();
  transaction.Commit();
}

void RestoreCheckpoint(const BundleReader& reader, const std::vector<std::string>& keys,
                       TensorSpan variables, int64_t staging_bytes) {
  Check(keys.size() == variables.size(), "there are {} keys for {} variables", keys.size(),
        variables.size());
  std::vector<std::string> full_keys;
  for (size_t i = 0; i < keys.size(); ++i) {
    const TensorType saved = reader.TypeOf(full_keys.emplace_back(FullKey(reader, keys[i])));
    const TensorType wanted = Variable::Of(variables[i]).Describe()->types[0];
    Check(saved.dtype == wanted.dtype && wanted.shape.Covers(saved.shape),
          "'{}' is {} in the checkpoint '{}', but the variable is {}", keys[i], saved,
          reader.prefix(), wanted);
  }
  AssignAllOrNone(KeyedValues(reader, std::move(full_keys)), variables, staging_bytes);
}

void RestoreCheckpoint(const std::string& prefix, const std::vector<std::string>& keys,
                       TensorSpan variables, int64_t staging_bytes) {
  RestoreCheckpoint(BundleReader(prefix), keys, variables, staging_bytes);
}

Tensor ReadCheckpoint(const std::string& prefix, const std::string& key) {
  const BundleReader reader(prefix);
  return reader.Read(FullKey(reader, key));
}

}  // namespace capstan
