// One pass over 256 JPEG files of 500 by 375: read, decode, resize to 224 by 224, and batch by 32.

#include <filesystem>

#include "library.h"
#include "measure.h"

namespace bench {
namespace {

constexpr int kFiles = 256;
constexpr int kBatch = 32;
constexpr int kHeight = 375;
constexpr int kWidth = 500;

Handle Strings(Library& lib, const Dims& dims, const std::vector<std::string>& texts) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_STRING, dims.data(), static_cast<int>(dims.size()),
                                        texts.size() * sizeof(TF_TString));
  auto* element = static_cast<TF_TString*>(TF_TensorData(tensor));
  for (const std::string& text : texts) TF_StringCopy(element++, text.data(), text.size());
  Handle handle = Own(TFE_NewTensorHandle(tensor, lib.status));
  TF_DeleteTensor(tensor);
  return handle;
}

// A slope with noise on it, which compresses about as a photograph does.
Handle WritePictures(Library& lib, const std::filesystem::path& folder) {
  const auto pixel = [next = uint64_t{0}]() mutable {
    const uint64_t i = next++;
    constexpr uint64_t kRow = uint64_t{3} * kWidth;
    return i / kRow / 3 + i % kRow / 16 + (i * i * 2654435761 >> 20) % 32;
  };
  const Handle jpeg =
      lib.Op("EncodeJpeg", {lib.Generate<uint8_t>(TF_UINT8, {kHeight, kWidth, 3}, pixel)});
  std::vector<std::string> paths;
  for (int i = 0; i < kFiles; ++i) {
    paths.push_back((folder / (std::to_string(i) + ".jpg")).string());
    lib.Op("WriteFile", {Strings(lib, {}, {paths.back()}), jpeg});
  }
  return Strings(lib, {kFiles}, paths);
}

// Adds the function "load" to the context, with the ops that tf.image.resize would use.
void DefineLoad(Library& lib) {
  const std::shared_ptr<TF_Graph> graph(TF_NewGraph(), TF_DeleteGraph);
  using Description = TF_OperationDescription*;
  auto add = [&, count = 0](const char* type, const std::vector<TF_Output>& inputs,
                            const std::function<void(Description)>& attrs = {}) mutable {
    Description node = TF_NewOperation(graph.get(), type, ("n" + std::to_string(count++)).c_str());
    for (const TF_Output input : inputs) TF_AddInput(node, input);
    if (attrs) attrs(node);
    const TF_Output output = {TF_FinishOperation(node, lib.status), 0};
    lib.Check();
    return output;
  };
  const auto ints = [&](const Dims& dims, const std::vector<int>& values) {
    const std::shared_ptr<TF_Tensor> value(
        TFE_TensorHandleResolve(lib.Ints(dims, values).get(), lib.status), TF_DeleteTensor);
    return add("Const", {}, [&](Description node) {
      TF_SetAttrType(node, "dtype", TF_INT32);
      TF_SetAttrTensor(node, "value", value.get(), lib.status);
    });
  };
  const TF_Output path =
      add("Placeholder", {}, [](Description node) { TF_SetAttrType(node, "dtype", TF_STRING); });
  const TF_Output image = add("DecodeJpeg", {add("ReadFile", {path})},
                              [](Description node) { TF_SetAttrInt(node, "channels", 3); });
  const TF_Output resized =
      add("ResizeBilinear", {add("ExpandDims", {image, ints({}, {0})}), ints({2}, {224, 224})},
          [](Description node) { TF_SetAttrBool(node, "half_pixel_centers", 1); });
  const TF_Output result = add("Squeeze", {resized});
  TF_Function* function = TF_GraphToFunction(graph.get(), "load", 0, -1, nullptr, 1, &path, 1,
                                             &result, nullptr, nullptr, nullptr, lib.status);
  TFE_ContextAddFunction(lib.context, function, lib.status);
  TF_DeleteFunction(function);
  lib.Check();
}

Step JpegPipeline(Library& lib, const Handle& paths, int threads) {
  DefineLoad(lib);
  const auto elements = [&lib](TF_DataType dtype) -> SetAttrs {
    return [&lib, dtype](TFE_Op* op) {
      const int64_t* dims = nullptr;
      const int unknown_rank = -1;
      TFE_OpSetAttrTypeList(op, "output_types", &dtype, 1);
      TFE_OpSetAttrShapeList(op, "output_shapes", &dims, &unknown_rank, 1, lib.status);
      TFE_OpSetAttrFunctionName(op, "f", "load", 4);
    };
  };
  const auto number = [&](int64_t value) {
    return lib.Generate<int64_t>(TF_INT64, {}, [=] { return value; });
  };
  const SetAttrs images = elements(TF_FLOAT);
  Handle dataset = lib.Op("TensorSliceDataset", {paths}, elements(TF_STRING));
  dataset = lib.Op("ParallelMapDatasetV2", {dataset, number(threads)}, images);
  dataset = lib.Op("BatchDataset", {dataset, number(kBatch)}, images);
  dataset = lib.Op("PrefetchDataset", {dataset, number(2)}, images);
  return [&lib, dataset, images] {
    const Handle iterator = lib.Op("AnonymousIteratorV3", {}, images);
    lib.Op("MakeIterator", {dataset, iterator});
    for (int i = 0; i < kFiles / kBatch; ++i) lib.Op("IteratorGetNext", {iterator}, images);
  };
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  namespace fs = std::filesystem;
  const bench::Options options(argc, argv);
  bench::Library lib(options.threads);
  const fs::path folder =
      fs::temp_directory_path() / ("capstan-bench-" + std::to_string(std::random_device()()));
  fs::create_directory(folder);
  const auto make = [&] {
    return bench::JpegPipeline(lib, bench::WritePictures(lib, folder), options.threads);
  };
  bench::Run(options, {{"jpeg_pipeline", make}});
  fs::remove_all(folder);
}
