#include "model/storage.h"

#include "formats/archive/packed_model.h"
#include "formats/onnx/model_file.h"
#include "formats/onnx/reader.h"
#include "formats/tensorflow/model_files.h"
#include "model/onnx/onnx_model.h"
#include "model/saved_model/object_loader.h"

namespace capstan {
namespace {

template <typename Load>
Ref<Model> NamingTheSource(const std::string& source, const Load& load) {
  try {
    return load();
  } catch (Error& error) {
    error.Prefix("loading " + source);
    throw;
  }
}

void RequireTagsOfOnnx(const std::optional<Names>& tags) {
  Check(!tags || tags->empty() || *tags == Names{"serve"}, "an ONNX model has no tags");
}

Ref<Model> LoadPackedModel(const PackedModel& packed, const std::optional<Names>& tags) {
  if (packed.format == PackedModel::Format::kOnnx) {
    RequireTagsOfOnnx(tags);
    const auto open = [&](const std::string& name) { return packed.Open(name); };
    return onnx::OnnxModel::From(onnx::ReadDocument(open(packed.main_name), open));
  }
  auto files = std::make_unique<ModelFiles>(packed, tags);
  try {
    return LoadSavedModel(std::move(files));
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
    Fail(Code::kNotFound, "{}. {}", error.what(), packed.advice);
  }
}

}  // namespace

Ref<Model> Model::Load(const std::string& path, const std::optional<Names>& tags) {
  const std::string local = LocalPath(path);
  const std::string source = fmt::format("'{}'", path);
  Ref<Model> model = NamingTheSource(source, [&]() -> Ref<Model> {
    if (const auto packed = FindZippedModel(local)) return LoadPackedModel(*packed, tags);
    if (!onnx::NamesOnnxFile(local)) return nullptr;
    RequireTagsOfOnnx(tags);
    return onnx::OnnxModel::From(onnx::ReadModelFile(local));
  });
  if (model) return model;
  // The errors of this step have the path already.
  auto files = std::make_unique<ModelFiles>(path, tags);
  return NamingTheSource(source, [&] { return LoadSavedModel(std::move(files)); });
}

Ref<Model> LoadModelFromBytes(std::string_view bytes, const std::optional<Names>& tags) {
  return NamingTheSource(fmt::format("a model from {} bytes", bytes.size()),
                         [&] { return LoadPackedModel(ModelInBytes(bytes), tags); });
}

}  // namespace capstan
