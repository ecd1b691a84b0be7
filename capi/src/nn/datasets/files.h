#pragma once

#include <string>
#include <vector>

#include "formats/media/photo.h"
#include "formats/numpy/arrays.h"
#include "nn/datasets/dataset.h"

// The datasets that read files. See capstan/data_files.h.

namespace capstan::nn {

// With no `class_names`, they are those of the subfolders.
Dataset ImageFolder(const std::string& path, const PhotoOptions& options,
                    const std::vector<std::string>& class_names);
// Empty unless it comes of an image folder.
std::vector<std::string> ClassNamesOf(const Dataset& dataset);

Dataset RowsOfArrays(const std::vector<numpy::Array>& arrays);

struct ExampleFeature {
  std::string name;
  DType dtype = DType::kString;
  Shape shape;                        // Its first dimension may be unknown.
  Tensor fallback;                    // A scalar, or absent.
  std::optional<PhotoOptions> photo;  // If it is an image file, to be decoded.
};
// With no features, an element is a record's bytes.
Dataset TfRecords(const std::vector<std::string>& patterns, std::vector<ExampleFeature> features);

}  // namespace capstan::nn
