#include "formats/onnx/model_file.h"

#include <algorithm>

#include "formats/files/link_store.h"
#include "formats/files/snapshot.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writer.h"
#include "formats/tensorflow/foreign_files.h"

namespace capstan::onnx {

bool HasOnnxName(std::string_view path) {
  constexpr std::string_view kSuffix = ".onnx";
  return path.size() >= kSuffix.size() &&
         std::ranges::equal(path.substr(path.size() - kSuffix.size()), kSuffix,
                            [](unsigned char a, char b) { return std::tolower(a) == b; });
}

bool NamesOnnxFile(const std::string& path) {
  if (path.empty() || IsDirectory(path)) return false;
  // A save that is under way may have taken a SavedModel's file from its place.
  File file;
  return HasOnnxName(path) || (Attempt([&] { file = File::Open(path); }) && StartsAsDocument(file));
}

Document ReadModelFile(const std::string& path) {
  const std::string directory = RealPath(DirectoryOf(path));
  const std::string name = BaseNameOf(path);
  const std::string data_name = DataFileOf(name);
  File file;
  File data_file;
  std::string real_file;
  std::string real_data_file;
  // A save replaces only these two, so any other file can wait until it is needed.
  Snapshot::Read(directory, {name}, [&](const Snapshot& snapshot) {
    const std::string location = snapshot.Locate(name);
    RequireLinkTarget(location);
    file = File::Open(location);
    real_file = RealPath(location);
    real_data_file = RealPath(snapshot.Locate(data_name));
    data_file = File();
    if (IsOfKind(real_data_file, os::FileStatus::Kind::kRegular) &&
        LinkStore(directory, real_file).Admits(data_name, real_data_file)) {
      Attempt([&] { data_file = File::Open(real_data_file); });
    }
  });
  const LinkStore store(directory, real_file);
  return ReadDocument(file, [&](const std::string& wanted) {
    const File found = wanted == data_name && data_file
                           ? data_file
                           : File::Open(store.Resolve(wanted, JoinPath(directory, wanted)));
    RefusePointerFile(found);
    return found;
  });
}

}  // namespace capstan::onnx
