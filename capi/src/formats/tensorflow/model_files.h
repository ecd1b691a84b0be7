#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "formats/archive/packed_model.h"
#include "formats/files/confinement.h"
#include "formats/files/link_store.h"
#include "formats/files/snapshot.h"
#include "formats/files/transaction.h"
#include "proto/saved_model.pb.h"

namespace capstan {

inline constexpr char kBinaryModelFile[] = "saved_model.pb";
inline constexpr char kTextModelFile[] = "saved_model.pbtxt";
// The checkpoint's prefix within a SavedModel's directory.
inline constexpr char kVariablesPrefix[] = "variables/variables";
inline constexpr char kInitSignature[] = "__saved_model_init_op";

// Whether Capstan made the model. TensorFlow always states its version.
inline bool IsOurs(const proto::MetaGraphDef& meta) {
  return meta.meta_info_def().tensorflow_version().empty();
}

// A SavedModel's files as one save left them, with its message parsed and one meta graph chosen.
// What becomes of the directory afterwards does not matter.
class ModelFiles {
 public:
  // `path` is the directory, or its saved_model.pb or .pbtxt. With no `tags`, it takes the only
  // meta graph, or else the one tagged "serve".
  ModelFiles(const std::string& path, const std::optional<std::vector<std::string>>& tags);
  // Unpacks every file that it keeps, so it does not need the archive afterwards.
  ModelFiles(const PackedModel& packed, const std::optional<std::vector<std::string>>& tags);
  // Lets go of the checkpoint, once it has been read.
  void ReleaseCheckpoint();
  // Lets go of the parsed message, which takes ten times the room of its bytes. meta() is then
  // gone.
  void ReleaseMessage();

  proto::SavedModel CopyOfMessage() const;
  int meta_index() const { return meta_index_; }
  const proto::MetaGraphDef& meta() const { return message_->meta_graphs(meta_index_); }
  std::string VariablesPrefix() const { return JoinPath(directory_, kVariablesPrefix); }
  bool HasCheckpoint() const;
  // Empty unless tf_keras saved the model.
  proto::KerasMetadata ReadKerasMetadata() const;
  // Lets this thread read the model's files and no others.
  Confinement Confine() const { return {directory_, Confinement::Access::kRead, &files_}; }

  const std::vector<proto::AssetFileDef>& assets() const { return assets_; }
  // For each of assets(), the path that ops are given.
  const Tensors& asset_paths() const { return asset_paths_; }

  // Adds the assets and the message, or `edited` in its place, and commits.
  void Commit(Transaction& transaction, const std::optional<proto::SavedModel>& edited) const;

 private:
  void Gather(const Snapshot& snapshot, const LinkStore& store);
  void Parse(const File& file, bool is_text);
  void ChooseMetaGraph(const std::optional<std::vector<std::string>>& tags);
  void ListAssets();

  std::string directory_;
  FileSources files_;  // All but the message's, by path.
  // One or both of these.
  std::shared_ptr<proto::SavedModel> message_;
  std::string bytes_;
  std::string unparsed_text_;  // Of a saved_model.pbtxt with fields that the message lacks.
  int meta_index_ = 0;
  std::vector<proto::AssetFileDef> assets_;
  Tensors asset_paths_;
};

// `directory` is as a user gave it.
Transaction BeginModelSave(const std::string& directory);
// Adds saved_model.pb, drops what described the model that was there before, and commits.
void CommitModelSave(Transaction& transaction, const proto::SavedModel& message);

}  // namespace capstan
