#include "capstan/weights.h"

#include "abi/capstan/nn/handles.h"
#include "abi/name_lists.h"
#include "formats/safetensors/reader.h"
#include "formats/safetensors/writer.h"
#include "nn/adapters/adapters.h"
#include "nn/weight_files.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

safetensors::Metadata MetadataFrom(TFE_TensorHandle* handle) {
  const std::vector<std::string> texts = NamesOrNone(handle, "metadata");
  Check(texts.size() % 2 == 0, "metadata must be keys and values in turn, got {} strings",
        texts.size());
  safetensors::Metadata metadata;
  for (size_t i = 0; i < texts.size(); i += 2) {
    Check(metadata.emplace(texts[i], texts[i + 1]).second, "metadata has the key '{}' twice",
          texts[i]);
  }
  return metadata;
}

Tensor MetadataToTensor(const safetensors::Metadata& metadata) {
  std::vector<std::string> texts;
  for (const auto& [key, value] : metadata) texts.insert(texts.end(), {key, value});
  return NamesToTensor(texts);
}

}  // namespace

void Capstan_LayerAttachAdapters(Capstan_Layer* layer, TFE_TensorHandle* patterns, int rank,
                                 double alpha, TF_Status* status) {
  Guard(status, [&] {
    nn::AttachAdapters(*HeldLayer(layer), RequireNames(patterns, "patterns"), rank, alpha);
  });
}

Capstan_Layer* Capstan_LayerAdapters(Capstan_Layer* layer, TF_Status* status) {
  return Guard(status, [&] { return new Capstan_Layer{nn::AdaptersIn(*HeldLayer(layer))}; });
}

void Capstan_LayerDetachAdapters(Capstan_Layer* layer, unsigned char merge, TF_Status* status) {
  Guard(status, [&] {
    nn::DetachAdapters(*HeldLayer(layer),
                       merge != 0 ? nn::Detachment::kMerge : nn::Detachment::kDiscard);
  });
}

Capstan_TensorList* Capstan_ReadSafetensors(const char* path, TFE_TensorHandle* names,
                                            TF_Status* status) {
  return Guard(status, [&] {
    const safetensors::Reader reader(&Require(path, "path"));
    const std::vector<std::string> all = reader.Names();
    Tensors items = {NamesToTensor(all), MetadataToTensor(reader.metadata())};
    for (const std::string& name : names != nullptr ? RequireNames(names, "names") : all) {
      items.push_back(reader.Read(name));
    }
    return new Capstan_TensorList{std::move(items)};
  });
}

void Capstan_WriteSafetensors(const char* path, TFE_TensorHandle* names, TFE_TensorHandle** values,
                              int num_values, TFE_TensorHandle* metadata, int64_t max_shard_bytes,
                              TF_Status* status) {
  Guard(status, [&] {
    safetensors::Write(&Require(path, "path"), RequireNames(names, "names"),
                       RequireTensors(values, num_values, "values"), MetadataFrom(metadata),
                       max_shard_bytes);
  });
}

void Capstan_LayerSaveWeights(Capstan_Layer* layer, const char* path, TFE_TensorHandle* metadata,
                              int64_t max_shard_bytes, TF_Status* status) {
  Guard(status, [&] {
    nn::SaveWeights(*HeldLayer(layer), &Require(path, "path"), MetadataFrom(metadata),
                    max_shard_bytes);
  });
}

void Capstan_LayerLoadWeights(Capstan_Layer* layer, const char* path, TFE_TensorHandle* skipped,
                              TF_Status* status) {
  Guard(status, [&] {
    nn::LoadWeights(*HeldLayer(layer), &Require(path, "path"), NamesOrNone(skipped, "skipped"));
  });
}
