#include "formats/files/path.h"
#include "formats/onnx/model_file.h"
#include "formats/onnx/writer.h"
#include "model/onnx/export/export.h"
#include "model/onnx/onnx_model.h"
#include "model/storage.h"
#include "model/unsaved_adapters.h"

namespace capstan {

void SaveModel(const Model& model, const std::string& path) {
  RequireAdaptersSaved(model);
  if (!onnx::HasOnnxName(path)) return model.Save(path);
  try {
    if (const auto* loaded = dynamic_cast<const onnx::OnnxModel*>(&model)) {
      return onnx::WriteDocument(loaded->DocumentToSave(), LocalPath(path));
    }
    onnx::WriteDocument(onnx::Export(model), LocalPath(path));
  } catch (Error& error) {
    error.Prefix(fmt::format("saving '{}'", path));
    throw;
  }
}

}  // namespace capstan
