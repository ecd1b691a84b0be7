#include "capstan/data_files.h"

#include "abi/boundary.h"
#include "abi/capstan/nn/dataset_handle.h"
#include "abi/capstan/type_lists.h"
#include "abi/name_lists.h"
#include "nn/datasets/files.h"

using namespace capstan;
using namespace capstan::abi;

struct Capstan_Features {
  std::vector<nn::ExampleFeature> features;
};

namespace {

std::vector<numpy::NamedArray> ArraysOfNpz(const char* path, TFE_TensorHandle* names) {
  return numpy::OpenArchive(File::Open(LocalPath(RequireText(path, "path"))),
                            NamesOrNone(names, "names"));
}

}  // namespace

TFE_TensorHandle* Capstan_ReadImage(const char* path, int height, int width, int channels,
                                    unsigned char crop, TF_Status* status) {
  return Guard(status, [&] {
    return ToHandle(
        ReadPhoto(LocalPath(RequireText(path, "path")), {height, width, channels, crop != 0}));
  });
}

TFE_TensorHandle* Capstan_DecodeImage(const void* data, size_t num_bytes, int height, int width,
                                      int channels, unsigned char crop, TF_Status* status) {
  return Guard(status, [&] {
    const std::span file =
        RequireArray(static_cast<const char*>(data), static_cast<int64_t>(num_bytes), "data");
    return ToHandle(DecodePhoto({file.data(), file.size()}, {height, width, channels, crop != 0}));
  });
}

Capstan_Dataset* Capstan_DatasetFromImageFolder(const char* path, int height, int width,
                                                int channels, unsigned char crop,
                                                TFE_TensorHandle* class_names, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Dataset{nn::ImageFolder(std::string(RequireText(path, "path")),
                                               {height, width, channels, crop != 0},
                                               NamesOrNone(class_names, "class_names"))};
  });
}

TFE_TensorHandle* Capstan_DatasetClassNames(Capstan_Dataset* dataset, TF_Status* status) {
  return Guard(
      status, [&] { return NamesToHandle(nn::ClassNamesOf(Require(dataset, "dataset").dataset)); });
}

TFE_TensorHandle* Capstan_ReadNpy(const char* path, TF_Status* status) {
  return Guard(status, [&] {
    return ToHandle(numpy::Array(File::Open(LocalPath(RequireText(path, "path")))).ReadAll());
  });
}

Capstan_TensorList* Capstan_ReadNpz(const char* path, TFE_TensorHandle* names, TF_Status* status) {
  return Guard(status, [&] {
    std::vector<std::string> found;
    Tensors items(1);
    for (const auto& [name, array] : ArraysOfNpz(path, names)) {
      found.push_back(name);
      items.push_back(array.ReadAll());
    }
    items[0] = NamesToTensor(found);
    return new Capstan_TensorList{std::move(items)};
  });
}

Capstan_Dataset* Capstan_DatasetFromNpy(TFE_TensorHandle* paths, TF_Status* status) {
  return Guard(status, [&] {
    std::vector<numpy::Array> arrays;
    for (const std::string& path : RequireNames(paths, "paths"))
      arrays.emplace_back(File::Open(LocalPath(path)));
    return new Capstan_Dataset{nn::RowsOfArrays(arrays)};
  });
}

Capstan_Dataset* Capstan_DatasetFromNpz(const char* path, TFE_TensorHandle* names,
                                        TF_Status* status) {
  return Guard(status, [&] {
    std::vector<numpy::Array> arrays;
    for (const numpy::NamedArray& each : ArraysOfNpz(path, names)) arrays.push_back(each.array);
    return new Capstan_Dataset{nn::RowsOfArrays(arrays)};
  });
}

Capstan_Features* Capstan_NewFeatures(void) {
  return Guard(nullptr, [] { return new Capstan_Features; });
}

void Capstan_FeaturesAdd(Capstan_Features* features, const char* name, int dtype,
                         const int64_t* dims, int num_dims, TFE_TensorHandle* fallback,
                         TF_Status* status) {
  Guard(status, [&] {
    const TensorType type = RequireTypes(&dtype, &num_dims, 1, dims, num_dims)[0];
    Require(features, "features")
        .features.push_back(
            {std::string(RequireText(name, "name")), type.dtype, type.shape, Borrow(fallback)});
  });
}

void Capstan_FeaturesAddImage(Capstan_Features* features, const char* name, int height, int width,
                              int channels, unsigned char crop, TF_Status* status) {
  Guard(status, [&] {
    Require(features, "features")
        .features.push_back({.name = std::string(RequireText(name, "name")),
                             .photo = PhotoOptions{height, width, channels, crop != 0}});
  });
}

void Capstan_DeleteFeatures(Capstan_Features* features) { delete features; }

Capstan_Dataset* Capstan_DatasetFromTFRecords(TFE_TensorHandle* paths, Capstan_Features* features,
                                              TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Dataset{nn::TfRecords(
        RequireNames(paths, "paths"),
        features != nullptr ? features->features : std::vector<nn::ExampleFeature>())};
  });
}
