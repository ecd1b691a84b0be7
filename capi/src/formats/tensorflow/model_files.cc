#include "formats/tensorflow/model_files.h"

#include <algorithm>
#include <set>

#include "formats/files/crc32c.h"
#include "formats/tensorflow/checkpoint/bundle.h"
#include "formats/tensorflow/message.h"

namespace capstan {
namespace {

constexpr char kBinaryFile[] = "saved_model.pb";
constexpr char kTextFile[] = "saved_model.pbtxt";
constexpr char kKerasFile[] = "keras_metadata.pb";

using Tags = std::set<std::string>;

Tags TagsOf(const proto::MetaGraphDef& meta) {
  return {meta.meta_info_def().tags().begin(), meta.meta_info_def().tags().end()};
}

std::string Braced(const Tags& tags) {
  std::string text;
  for (const std::string& tag : tags) text += (text.empty() ? "" : ",") + tag;
  return "{" + text + "}";
}

bool StaysInside(const std::string& name) {
  return !name.empty() && name[0] != '/' && name.find('\0') == name.npos &&
         ("/" + name + "/").find("/../") == name.npos;
}

uint32_t ChecksumOf(const std::string& path) {
  const File file = File::Open(path);
  std::string piece(1 << 16, '\0');
  uint32_t checksum = 0;
  for (int64_t done = 0, size = file.Size(); done < size; done += std::ssize(piece)) {
    piece.resize(std::min(std::ssize(piece), size - done));
    file.ReadAt(done, piece.data(), piece.size());
    checksum = Crc32c(piece, checksum);
  }
  return checksum;
}

}  // namespace

ModelFiles::ModelFiles(const std::string& path,
                       const std::optional<std::vector<std::string>>& tags) {
  Check(!path.empty(), "the path of a SavedModel cannot be empty");
  const bool names_file = Exists(path) && !IsDirectory(path);
  directory_ = RealPath(names_file ? DirectoryOf(path) : path);
  lock_ = LockForReading(directory_);
  std::string file = names_file ? path : JoinPath(path, kBinaryFile);
  if (!Exists(file)) file = JoinPath(path, kTextFile);
  if (!Exists(file)) {
    Fail(Code::kNotFound, "there is no SavedModel at '{}': found neither {} nor {}", path,
         kBinaryFile, kTextFile);
  }
  // Caches and build systems make every file of a model a link to one other place.
  roots_ = {directory_, DirectoryOf(RealPath(file))};
  Read(file);
  ChooseMetaGraph(tags);
  ListAssets();
}

void ModelFiles::Read(const std::string& file) {
  const std::string bytes = File::Open(file).ReadAll(kMaxMessageBytes);
  try {
    file.ends_with(".pbtxt") ? ParseTextMessage(bytes, message_) : ParseMessage(bytes, message_);
    Check(!message_.meta_graphs().empty(), "it has no meta graph");
  } catch (const Error& error) {
    Fail(Code::kDataLoss, "'{}' is truncated or corrupt: {}", file, error.what());
  }
}

void ModelFiles::ChooseMetaGraph(const std::optional<std::vector<std::string>>& tags) {
  if (!tags && message_.meta_graphs_size() == 1) return;
  const Tags wanted = tags ? Tags(tags->begin(), tags->end()) : Tags{"serve"};
  std::string present;
  for (meta_index_ = 0; meta_index_ < message_.meta_graphs_size(); ++meta_index_) {
    if (TagsOf(meta()) == wanted) return;
    present += " " + Braced(TagsOf(meta()));
  }
  Fail(Code::kNotFound, "the SavedModel at '{}' has no meta graph tagged {}; it has{}", directory_,
       Braced(wanted), present);
}

void ModelFiles::ListAssets() {
  assets_.assign(meta().asset_file_def().begin(), meta().asset_file_def().end());
  const auto* legacy = FindEntry(meta().collection_def(), "saved_model_assets");
  if (assets_.empty() && legacy != nullptr) {
    for (const auto& packed : legacy->any_list().value()) {
      ParseMessage(packed.value(), assets_.emplace_back());
    }
  }
  const Confinement confinement = Confine();
  for (const proto::AssetFileDef& asset : assets_) {
    Check(StaysInside(asset.filename()), "the asset '{}' is outside the SavedModel at '{}'",
          asset.filename(), directory_);
    Confinement::Require(AssetPath(asset), Confinement::Access::kRead);
  }
}

std::string ModelFiles::AssetPath(const proto::AssetFileDef& asset) const {
  return JoinPath(directory_, "assets/" + asset.filename());
}

void ModelFiles::RememberAssets() {
  for (const proto::AssetFileDef& asset : assets_) {
    const std::string name = "assets/" + asset.filename();
    const std::string path = AssetPath(asset);
    if (checksums_.contains(name) || !Exists(path) || IsDirectory(path)) continue;
    checksums_[name] = ChecksumOf(path);
  }
}

void ModelFiles::StageAssets(Transaction& transaction) const {
  const File lock = LockForReading(directory_);
  std::set<std::string> names;
  // Whole folders, since an asset may be a directory, or belong to another meta graph.
  for (const char* folder : {"assets", "assets.extra"}) {
    for (const std::string& name : FilesUnder(JoinPath(directory_, folder))) {
      names.insert(JoinPath(folder, name));
    }
  }
  // One that has gone missing since the load is an error.
  for (const proto::AssetFileDef& asset : assets_) {
    if (!IsDirectory(AssetPath(asset))) names.insert("assets/" + asset.filename());
  }
  if (Exists(JoinPath(directory_, kKerasFile))) names.insert(kKerasFile);
  for (const std::string& name : names) {
    const std::string source = JoinPath(directory_, name);
    {
      const Confinement confinement = Confine();
      Confinement::Require(source, Confinement::Access::kRead);
    }
    const std::string copy = transaction.Stage(name);
    CopyFile(source, copy);
    if (checksums_.contains(name) && ChecksumOf(copy) != checksums_.at(name)) {
      Fail(Code::kFailedPrecondition, "the asset '{}' has changed since the model was loaded",
           source);
    }
  }
}

Transaction BeginModelSave(const std::string& directory) {
  Check(!directory.empty(), "the path of a SavedModel cannot be empty");
  return Transaction(directory);
}

void CommitModelSave(Transaction& transaction, const proto::SavedModel& message) {
  const File file = File::Create(transaction.Stage(kBinaryFile));
  file.Append(Serialize(message));
  file.Sync();
  for (const char* stale : {kTextFile, kKerasFile, "fingerprint.pb"}) transaction.Remove(stale);
  RemoveBundle(transaction, kVariablesPrefix);
  transaction.Commit();
}

}  // namespace capstan
