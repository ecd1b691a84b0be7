#pragma once

#include "formats/files/file.h"
#include "runtime/asset.h"

namespace capstan {

// A loaded model's asset, with the contents that it had then.
class AssetFiles final : public Asset {
 public:
  AssetFiles(const std::string& path, FileSources files) : Asset(path), files_(std::move(files)) {}

  // Null unless the tensor is an asset's path.
  static const AssetFiles* Of(const Tensor& path) {
    return dynamic_cast<const AssetFiles*>(Asset::Of(path));
  }

  // By what follows the asset's path in theirs: "" for a file, or "/a/b" for those of a folder.
  const FileSources& files() const { return files_; }

 private:
  FileSources files_;
};

// The file that a scalar string names. An asset is read from its model, and not from the disk.
inline File OpenNamedFile(const Tensor& path) {
  const AssetFiles* asset = AssetFiles::Of(path);
  if (asset != nullptr && asset->files().contains("")) return asset->files().at("")();
  return File::Open(LocalPath(path.ToStringView()));
}

}  // namespace capstan
