#include "formats/tensorflow/foreign_files.h"

#include <algorithm>

#include "formats/onnx/reader.h"
#include "formats/tensorflow/message.h"
#include "proto/graph.pb.h"

namespace capstan {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::string_view what;
  std::string_view cure;
};

constexpr std::string_view kExportFromKeras =
    "In Python, load it with keras.models.load_model, call model.export(\"DIRECTORY\"), and load "
    "that directory";
constexpr std::string_view kConvert =
    "Convert the model to ONNX, as with torch.onnx.export in Python, and load that";

constexpr Format kKeras = {"a Keras model (.keras)", kExportFromKeras};
constexpr Format kHdf5 = {"an HDF5 file, as of a Keras model or its weights (.h5)",
                          kExportFromKeras};
constexpr Format kTorch = {"a PyTorch file (.pt)", kConvert};
constexpr Format kSafetensors = {
    "a safetensors file",
    "It has weights and no graph: build or load the model, and call LoadWeights on it "
    "(Capstan_LayerLoadWeights in C)"};
constexpr Format kLite = {
    "a TensorFlow Lite model (.tflite)",
    "Load the SavedModel that it was converted from, or make one with model.export in Keras"};
constexpr Format kGraph = {
    "a frozen graph (a GraphDef)",
    "Import it into a Graph (TF_GraphImportGraphDef in C) and run that in a Session"};
constexpr std::string_view kUnpack = "Unpack it, and load the directory that has saved_model.pb";

struct Signature {
  size_t offset;
  std::string_view bytes;
  Format format;
};

constexpr Signature kSignatures[] = {
    {0, "\x89HDF\r\n\x1a\n", kHdf5},
    {4, "TFL3", kLite},
    {0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", kTorch},
    {0, "GGUF", {"a GGUF file", kConvert}},
    {8, "{\"", kSafetensors},
    {0, "\x1f\x8b", {"a gzip archive", kUnpack}},
    {0, "BZh", {"a bzip2 archive", kUnpack}},
    {1, "7zXZ\0"sv, {"an xz archive", kUnpack}},
    {0, "\x28\xb5\x2f\xfd", {"a Zstandard archive", kUnpack}},
    {0, "7z\xbc\xaf", {"a 7-Zip archive", kUnpack}},
    {257, "ustar", {"a tar archive", kUnpack}},
};

[[noreturn]] void FailAs(const std::string& path, const Format& format) {
  Fail(Code::kInvalidArgument, "'{}' is {}, and not a SavedModel or a checkpoint. {}", path,
       format.what, format.cure);
}

bool IsGraphDef(const File& file, std::string_view head) {
  const size_t start = head.find_first_not_of(" \r\n");
  if (start != head.npos && head.substr(start).starts_with("node {")) return true;
  // Its first field is a node, where a SavedModel's is a number.
  proto::GraphDef graph;
  return head.starts_with('\x0a') && file.Size() <= static_cast<int64_t>(kMaxMessageBytes) &&
         TryParseMessage(file.ReadAll(kMaxMessageBytes), graph) && !graph.node().empty() &&
         std::ranges::all_of(graph.node(), [](const proto::NodeDef& node) {
           return !node.name().empty() && !node.op().empty();
         });
}

}  // namespace

void RefusePointerFile(const File& file) {
  constexpr int64_t kLargestPointer = 1024;
  if (file.Size() > kLargestPointer) return;
  const std::string text = file.ReadUpTo(0, kLargestPointer);
  const bool is_lfs = text.starts_with("version https://git-lfs");
  if (!is_lfs && !text.starts_with("/annex/objects/")) return;
  Fail(Code::kFailedPrecondition,
       "'{}' is a {} pointer, and not the file that it stands for. Run '{}' in its repository",
       file.path(), is_lfs ? "Git LFS" : "git-annex", is_lfs ? "git lfs pull" : "git annex get");
}

void RefuseForeignZip(const File& file) {
  // A zip file names its first member at its start, and lists them all at its end.
  constexpr int64_t kTailBytes = 1 << 16;
  const std::string names =
      file.ReadUpTo(0, 512) +
      file.ReadUpTo(std::max<int64_t>(0, file.Size() - kTailBytes), kTailBytes);
  if (names.find("model.weights.") != names.npos) FailAs(file.path(), kKeras);
  if (names.find("data.pkl") != names.npos) FailAs(file.path(), kTorch);
}

void RefuseForeignFile(const File& file) {
  const std::string head = file.ReadUpTo(0, 512);
  if (StartsAsSavedModel(head)) return;
  RefusePointerFile(file);
  if (head.starts_with("PK\x03\x04")) {
    RefuseForeignZip(file);
    FailAs(file.path(),
           {"a zip archive", "Unpack it, or load it as a model, with Capstan_LoadModel in C"});
  }
  for (const auto& [offset, bytes, format] : kSignatures) {
    if (head.size() > offset && head.compare(offset, bytes.size(), bytes) == 0) {
      FailAs(file.path(), format);
    }
  }
  if (onnx::StartsAsDocument(file)) {
    FailAs(file.path(), {"an ONNX model", "Load it as a model, with Capstan_LoadModel in C"});
  }
  if (IsGraphDef(file, head)) FailAs(file.path(), kGraph);
}

void RefuseForeignDirectory(const std::string& directory) {
  std::vector<std::string> names = NamesIn(directory);
  std::ranges::sort(names);
  if (std::ranges::binary_search(names, "model.weights.h5") &&
      std::ranges::binary_search(names, "config.json")) {
    FailAs(directory, kKeras);
  }
}

}  // namespace capstan
