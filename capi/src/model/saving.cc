#include "formats/files/path.h"
#include "formats/onnx/model_file.h"
#include "formats/onnx/writer.h"
#include "model/onnx/onnx_model.h"
#include "model/storage.h"

namespace capstan {

void SaveModel(const Model& model, const std::string& path) {
  if (!onnx::HasOnnxName(path)) return model.Save(path);
  const auto* loaded = dynamic_cast<const onnx::OnnxModel*>(&model);
  if (loaded == nullptr) Fail(Code::kUnimplemented, "only a loaded ONNX model can be saved as one");
  onnx::WriteDocument(loaded->DocumentToSave(), LocalPath(path));
}

}  // namespace capstan
