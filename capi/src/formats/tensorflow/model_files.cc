#include "formats/tensorflow/model_files.h"

#include <google/protobuf/arena.h>

#include <algorithm>
#include <set>

#include "core/allocator.h"
#include "formats/files/asset_files.h"
#include "formats/files/link_store.h"
#include "formats/tensorflow/checkpoint/bundle.h"
#include "formats/tensorflow/foreign_files.h"
#include "formats/tensorflow/message.h"

namespace capstan {
namespace {

constexpr char kKerasFile[] = "keras_metadata.pb";
// Whole folders, since an asset may be a directory, or belong to another meta graph.
constexpr const char* kModelFolders[] = {"assets", "assets.extra", "variables"};

using Tags = std::set<std::string>;

Tags TagsOf(const proto::MetaGraphDef& meta) {
  return {meta.meta_info_def().tags().begin(), meta.meta_info_def().tags().end()};
}

std::string Braced(const Tags& tags) {
  std::string text;
  for (const std::string& tag : tags) text += (text.empty() ? "" : ",") + tag;
  return "{" + text + "}";
}

std::string LocalModelPath(const std::string& path) {
  std::string local = LocalPath(path);
  Check(!local.empty(), "the path of a SavedModel cannot be empty");
  return local;
}

bool IsKeptWithModel(const std::string& name) {
  if (IsWithin(name, "variables")) return name.starts_with(kVariablesPrefix + std::string("."));
  const auto has_it = [&](const char* folder) { return name.starts_with(JoinPath(folder, "")); };
  return name == kKerasFile || std::ranges::any_of(kModelFolders, has_it);
}

// A file that cannot be had is an error only for whoever needs it.
FileSource SourceOrFailure(const std::function<FileSource()>& find) {
  try {
    return find();
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound && error.code() != Code::kPermissionDenied &&
        error.code() != Code::kFailedPrecondition) {
      throw;
    }
    return [error]() -> File { throw Error(error); };
  }
}

// A graph is many small messages. This way they are quick to make and to free, and tensors can
// have their memory afterwards.
std::shared_ptr<proto::SavedModel> NewMessageInArena(size_t serialized_bytes) {
  namespace pb = google::protobuf;
  pb::ArenaOptions options;
  options.start_block_size = options.max_block_size =
      std::clamp<size_t>(serialized_bytes, 1 << 10, 1 << 20);
  options.block_alloc = AllocateBlock;
  options.block_dealloc = FreeBlock;
  const auto arena = std::make_shared<pb::Arena>(options);
  return {arena, proto::SavedModel().New(arena.get())};
}

void Finish(Transaction& transaction, const char* main_name, std::string_view contents) {
  WriteFile(transaction.Stage(main_name), contents);
  for (const char* stale : {kBinaryModelFile, kTextModelFile, kKerasFile, "fingerprint.pb"}) {
    transaction.Remove(stale);
  }
  RemoveBundle(transaction, kVariablesPrefix);
  transaction.Commit();
}

}  // namespace

ModelFiles::ModelFiles(const std::string& path,
                       const std::optional<std::vector<std::string>>& tags) {
  const std::string local = LocalModelPath(path);
  const std::string name = BaseNameOf(local);
  // A save that is under way may have taken the file from its place.
  const bool names_file = !IsDirectory(local) &&
                          (name == kBinaryModelFile || name == kTextModelFile || StatusOf(local));
  directory_ = RealPath(names_file ? DirectoryOf(local) : local);
  const std::vector<std::string> main_names =
      names_file ? std::vector{name} : std::vector<std::string>{kBinaryModelFile, kTextModelFile};
  std::vector<std::string> anchors = main_names;
  anchors.push_back(IndexFileOf(kVariablesPrefix));

  File main_file;
  bool is_text = false;
  Snapshot::Read(directory_, anchors, [&](const Snapshot& snapshot) {
    const auto main_name = std::ranges::find_if(main_names, [&](const std::string& candidate) {
      return StatusOf(snapshot.Locate(candidate)).has_value();
    });
    if (main_name == main_names.end()) {
      RefuseForeignDirectory(directory_);
      Fail(Code::kNotFound, "there is no SavedModel at '{}': found neither {} nor {}", path,
           kBinaryModelFile, kTextModelFile);
    }
    is_text = main_name->ends_with(".pbtxt");
    const std::string location = snapshot.Locate(*main_name);
    RequireLinkTarget(location);
    main_file = File::Open(location);
    RefuseForeignFile(main_file);
    Gather(snapshot, LinkStore(directory_, RealPath(location)));
  });
  Parse(main_file, is_text);
  ChooseMetaGraph(tags);
  ListAssets();
}

ModelFiles::ModelFiles(const PackedModel& packed,
                       const std::optional<std::vector<std::string>>& tags)
    : directory_(packed.directory) {
  const File main_file = packed.Open(packed.main_name);
  RefuseForeignFile(main_file);
  Parse(main_file, packed.main_name == kTextModelFile);
  ChooseMetaGraph(tags);
  for (const auto& entry : packed.files) {
    if (!IsKeptWithModel(entry.first)) continue;
    files_[JoinPath(directory_, entry.first)] = SourceOrFailure(
        [&]() -> FileSource { return [file = packed.Open(entry.first)] { return file; }; });
  }
  ListAssets();
}

void ModelFiles::Gather(const Snapshot& snapshot, const LinkStore& store) {
  files_.clear();
  std::set<std::string> names;
  if (StatusOf(snapshot.Locate(kKerasFile))) names.insert(kKerasFile);
  for (const std::string folder : kModelFolders) {
    if (store.Admits(folder, RealPath(JoinPath(directory_, folder)))) {
      names.merge(snapshot.FilesIn(folder));
    }
  }
  FileKeeper keeper;
  for (const std::string& name : names) {
    if (!IsKeptWithModel(name)) continue;
    const std::string path = JoinPath(directory_, name);
    files_[path] = SourceOrFailure([&] {
      const std::string location = snapshot.Locate(name);
      store.Resolve(name, location);
      const File file = File::Open(location);
      RefusePointerFile(file);
      return keeper.Keep(file);
    });
  }
}

void ModelFiles::Parse(const File& file, bool is_text) {
  std::string bytes = file.ReadAll(kMaxMessageBytes);
  message_ = NewMessageInArena(bytes.size());
  try {
    if (!is_text) {
      ParseMessage(bytes, *message_);
      // Only a model with an object graph can do without its message.
      const auto has_objects = [](const auto& meta) { return meta.has_object_graph_def(); };
      if (std::ranges::any_of(message_->meta_graphs(), has_objects)) bytes_ = std::move(bytes);
    } else if (!ParseTextMessage(bytes, *message_)) {
      unparsed_text_ = std::move(bytes);
    }
    Check(!message_->meta_graphs().empty(), "it has no meta graph");
  } catch (const Error& error) {
    Fail(Code::kDataLoss, "'{}' is truncated or corrupt: {}", file.path(), error.what());
  }
}

void ModelFiles::ChooseMetaGraph(const std::optional<std::vector<std::string>>& tags) {
  if (!tags && message_->meta_graphs_size() == 1) return;
  const Tags wanted = tags ? Tags(tags->begin(), tags->end()) : Tags{"serve"};
  std::string present;
  for (meta_index_ = 0; meta_index_ < message_->meta_graphs_size(); ++meta_index_) {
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
  std::map<std::string, Tensor> made;
  for (const proto::AssetFileDef& asset : assets_) {
    Check(StaysInside(asset.filename()), "the asset '{}' is outside the SavedModel at '{}'",
          asset.filename(), directory_);
    const std::string path = JoinPath(directory_, "assets/" + asset.filename());
    if (!made.contains(path)) {
      FileSources own;
      for (auto file = files_.lower_bound(path);
           file != files_.end() && file->first.starts_with(path); ++file) {
        if (IsWithin(file->first, path)) own[file->first.substr(path.size())] = file->second;
      }
      // One that is a link to elsewhere, or was never fetched, fails the load.
      if (files_.contains(path)) files_.at(path)();
      if (own.empty() && !IsDirectory(path)) {
        // It is missing, which fails whatever reads it, and a save.
        Confinement::Require(path, Confinement::Access::kRead);
        files_[path] = own[""] = [path]() -> File {
          FailOnPath("open", path, std::make_error_code(std::errc::no_such_file_or_directory));
        };
      }
      made[path] = New<AssetFiles>(path, std::move(own))->NewPath();
    }
    asset_paths_.push_back(made.at(path));
  }
}

bool ModelFiles::HasCheckpoint() const { return files_.contains(IndexFileOf(VariablesPrefix())); }

proto::KerasMetadata ModelFiles::ReadKerasMetadata() const {
  proto::KerasMetadata metadata;
  const auto found = files_.find(JoinPath(directory_, kKerasFile));
  if (found != files_.end() &&
      !TryParseMessage(found->second().ReadAll(kMaxMessageBytes), metadata)) {
    Fail(Code::kDataLoss, "'{}' is truncated or corrupt", found->first);
  }
  return metadata;
}

void ModelFiles::ReleaseCheckpoint() {
  const std::string folder = JoinPath(directory_, "variables");
  std::erase_if(files_, [&](const auto& file) { return IsWithin(file.first, folder); });
}

void ModelFiles::ReleaseMessage() {
  if (bytes_.empty()) bytes_ = Serialize(*message_);
  message_.reset();
}

proto::SavedModel ModelFiles::CopyOfMessage() const {
  if (message_) return *message_;
  proto::SavedModel message;
  ParseMessage(bytes_, message);
  return message;
}

void ModelFiles::Commit(Transaction& transaction,
                        const std::optional<proto::SavedModel>& edited) const {
  if (edited && !unparsed_text_.empty()) {
    Fail(Code::kUnimplemented,
         "the model's {} has fields that Capstan does not know, so it can be saved only as it is, "
         "and not with other variables frozen. Have TensorFlow write it as {}",
         kTextModelFile, kBinaryModelFile);
  }
  for (const auto& [path, source] : files_) {
    CopyFile(source(), transaction.Stage(path.substr(JoinPath(directory_, "").size())));
  }
  if (!unparsed_text_.empty()) return Finish(transaction, kTextModelFile, unparsed_text_);
  if (!edited && !message_) return Finish(transaction, kBinaryModelFile, bytes_);
  CommitModelSave(transaction, edited ? *edited : *message_);
}

Transaction BeginModelSave(const std::string& directory) {
  return Transaction(LocalModelPath(directory));
}

void CommitModelSave(Transaction& transaction, const proto::SavedModel& message) {
  Finish(transaction, kBinaryModelFile, Serialize(message));
}

}  // namespace capstan
