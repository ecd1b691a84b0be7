#include "model/storage.h"

#include "formats/files/path.h"
#include "formats/onnx/model_file.h"
#include "model/onnx/onnx_model.h"
#include "model/saved_model/object_loader.h"

namespace capstan {

Ref<Model> Model::Load(const std::string& path, const std::optional<Names>& tags) {
  const std::string local = LocalPath(path);
  if (!onnx::NamesOnnxFile(local)) return LoadSavedModel(path, tags);
  try {
    Check(!tags || tags->empty() || *tags == Names{"serve"}, "an ONNX model has no tags");
    return onnx::OnnxModel::From(onnx::ReadModelFile(local));
  } catch (Error& error) {
    error.Prefix(fmt::format("loading '{}'", path));
    throw;
  }
}

}  // namespace capstan
