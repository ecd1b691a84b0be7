#pragma once

#include <optional>
#include <string>

#include "formats/files/file.h"

namespace capstan {

// A model whose files are in a zip archive or in memory. Nothing of it is written to the disk.
struct PackedModel {
  enum class Format : uint8_t { kSavedModel, kOnnx };

  // Fails with kNotFound if `files` lacks it.
  File Open(const std::string& name) const;

  Format format;
  // Where the files seem to be. It is a real path, and the disk has nothing under it.
  std::string directory;
  std::string main_name;
  // By their paths from `directory`. Each is unpacked when it is first asked for.
  FileSources files;
  // What to tell a user about a file that is not there.
  std::string_view advice;
};

// The only model in the zip archive at a local path. The path may go on to a folder or a file in
// the archive, as in "app.jar/models/first". Empty if it leads to no archive.
std::optional<PackedModel> FindZippedModel(const std::string& path);

// The bytes are those of a zip archive, an ONNX file or a saved_model.pb. They must outlive it.
PackedModel ModelInBytes(std::string_view bytes);

}  // namespace capstan
