#include "formats/archive/packed_model.h"

#include <algorithm>
#include <set>

#include "formats/archive/zip.h"
#include "formats/onnx/model_file.h"
#include "formats/tensorflow/foreign_files.h"
#include "formats/tensorflow/model_files.h"

namespace capstan {
namespace {

using Members = std::vector<Zip::Member>;

// With its last slash. It is empty at the root.
std::string_view FolderOfMember(std::string_view name) {
  return name.substr(0, name.rfind('/') + 1);
}

// Finder adds a file of attributes for each real one, with nearly the same name.
bool IsFromFinder(const std::string& name) {
  const std::string base = BaseNameOf(name);
  return name.starts_with("__MACOSX/") || base.starts_with("._") || base == ".DS_Store";
}

bool NamesSavedModel(std::string_view name) {
  const std::string base = BaseNameOf(name);
  return base == kBinaryModelFile || base == kTextModelFile;
}

bool NamesMainFile(std::string_view name) {
  return NamesSavedModel(name) || onnx::HasOnnxName(name);
}

// One model may have another among its assets.
bool IsAssetOfAny(std::string_view name, const std::set<std::string_view>& saved_model_folders) {
  for (size_t at = 0; (at = name.find("assets", at)) != name.npos; ++at) {
    const std::string_view rest = name.substr(at);
    if ((rest.starts_with("assets/") || rest.starts_with("assets.extra/")) &&
        saved_model_folders.contains(name.substr(0, at))) {
      return true;
    }
  }
  return false;
}

// The main file of each model that is `inner` or lies under it.
std::set<std::string> MainFilesIn(const Members& members, const std::string& inner) {
  std::set<std::string> found;
  std::set<std::string_view> saved_model_folders;
  for (const Zip::Member& member : members) {
    const std::string& name = member.name;
    if (name == inner && NamesMainFile(name)) return {name};
    if (IsFromFinder(name) || (!inner.empty() && !IsWithin(name, inner))) continue;
    if (NamesSavedModel(name)) saved_model_folders.insert(FolderOfMember(name));
    if (NamesMainFile(name)) found.insert(name);
  }
  for (const std::string_view folder : saved_model_folders) {
    if (found.contains(std::string(folder) + kBinaryModelFile)) {
      found.erase(std::string(folder) + kTextModelFile);
    }
  }
  std::erase_if(found, [&](const auto& name) { return IsAssetOfAny(name, saved_model_folders); });
  return found;
}

std::string OnlyMainFile(const File& file, const Members& members, const std::string& inner) {
  const std::set<std::string> found = MainFilesIn(members, inner);
  if (found.empty()) {
    RefuseForeignZip(file);
    Fail(Code::kNotFound, "the zip archive has no model{}: found no {}, {} or .onnx file",
         inner.empty() ? "" : fmt::format(" at '{}'", inner), kBinaryModelFile, kTextModelFile);
  }
  if (found.size() > 1) {
    Fail(Code::kInvalidArgument,
         "the zip archive has {} models, among them '{}' and '{}'. Zip one alone, or load the "
         "archive's path followed by a slash and one of these",
         found.size(), *found.begin(), *std::next(found.begin()));
  }
  return *found.begin();
}

std::shared_ptr<Zip> OpenZip(const File& file) {
  try {
    return std::make_shared<Zip>(file);
  } catch (const Error&) {
    RefuseForeignZip(file);
    throw;
  }
}

PackedModel ModelInZip(const File& file, const std::shared_ptr<Zip>& zip,
                       const std::string& real_path, const std::string& inner) {
  const std::string main = OnlyMainFile(file, zip->members(), inner);
  const std::string_view folder = FolderOfMember(main);
  PackedModel model = {
      NamesSavedModel(main) ? PackedModel::Format::kSavedModel : PackedModel::Format::kOnnx,
      folder.empty() ? real_path : JoinPath(real_path, DirectoryOf(main)),
      BaseNameOf(main),
      {},
      "Put all of the model's files in the zip archive"};

  Members own = zip->members();
  std::erase_if(own, [&](const Zip::Member& member) {
    return !member.name.starts_with(folder) || (member.name != main && IsFromFinder(member.name));
  });
  zip->RequireModestSizes(own);
  for (const Zip::Member& member : own) {
    // A SavedModel keeps its files after the load, and an ONNX model reads each once.
    const bool is_kept = model.format == PackedModel::Format::kSavedModel;
    const FileSource unpack = [zip, member, real_path, is_kept, file = File()]() mutable {
      if (file) return file;
      const std::string path = JoinPath(real_path, member.name);
      return file = is_kept ? File::InMemory(path, zip->Unpack(member)) : zip->Open(member, path);
    };
    Check(model.files.emplace(member.name.substr(folder.size()), unpack).second,
          "the zip archive has two files named '{}'", member.name);
  }
  return model;
}

// `place` is a real path with nothing under it.
PackedModel ModelInFile(const File& file, const std::string& place) {
  if (StartsAsZip(file)) return ModelInZip(file, OpenZip(file), place, "");
  const bool is_saved_model = StartsAsSavedModel(file.ReadUpTo(0, 16));
  const std::string name = is_saved_model ? kBinaryModelFile : "model.onnx";
  return {is_saved_model ? PackedModel::Format::kSavedModel : PackedModel::Format::kOnnx,
          place,
          name,
          {{name, [file] { return file; }}},
          "These bytes are only the model's main file: zip it with the others, and load that"};
}

}  // namespace

File PackedModel::Open(const std::string& name) const {
  const auto found = files.find(TidyMemberName(name));
  if (found == files.end()) Fail(Code::kNotFound, "the file '{}' is missing. {}", name, advice);
  File file = found->second();
  RefusePointerFile(file);
  return file;
}

std::optional<PackedModel> FindZippedModel(const std::string& path) {
  if (path.empty()) return std::nullopt;
  std::string archive = path;
  while (!Exists(archive) && archive != DirectoryOf(archive)) archive = DirectoryOf(archive);
  // The other loaders know what to make of a file that cannot be opened, as during a save.
  File file;
  if (IsDirectory(archive) || !Attempt([&] { file = File::Open(archive); }) || !StartsAsZip(file)) {
    return std::nullopt;
  }

  const std::string real_path = RealPath(archive);
  const std::shared_ptr<Zip> zip = OpenZip(file);
  const std::string inner = TidyMemberName(path.substr(archive.size()));
  const auto member = std::ranges::find(zip->members(), inner, &Zip::Member::name);
  if (inner.empty() || NamesMainFile(inner) || member == zip->members().end()) {
    return ModelInZip(file, zip, real_path, inner);
  }
  // Such as a zipped model that is a resource of a jar.
  zip->RequireModestSizes({*member});
  return ModelInFile(File::InMemory(path, zip->Unpack(*member)), JoinPath(real_path, inner));
}

PackedModel ModelInBytes(std::string_view bytes) {
  Check(!bytes.empty(), "there are no bytes. If they came from a stream, it was at its end");
  const auto read = [bytes](int64_t at, char* out, size_t size) { bytes.copy(out, size, at); };
  return ModelInFile(File::ReadBy("the data", std::ssize(bytes), read),
                     RealPath("/(bytes in memory)"));
}

}  // namespace capstan
