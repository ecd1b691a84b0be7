#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/files/transaction.h"
#include "proto/saved_model.pb.h"

namespace capstan {

// The checkpoint's prefix within a SavedModel's directory.
inline constexpr char kVariablesPrefix[] = "variables/variables";
inline constexpr char kInitSignature[] = "__saved_model_init_op";

// A SavedModel's directory, with its message parsed and one meta graph chosen.
class ModelFiles {
 public:
  // `path` is the directory, or its saved_model.pb or .pbtxt. With no `tags`, it takes the only
  // meta graph, or else the one tagged "serve". It holds off saves until Release.
  ModelFiles(const std::string& path, const std::optional<std::vector<std::string>>& tags);
  void Release() { lock_ = File(); }

  const proto::SavedModel& message() const { return message_; }
  int meta_index() const { return meta_index_; }
  const proto::MetaGraphDef& meta() const { return message_.meta_graphs(meta_index_); }
  std::string VariablesPrefix() const { return JoinPath(directory_, kVariablesPrefix); }
  // Lets this thread read the model's files and no others.
  Confinement Confine() const { return {roots_, Confinement::Access::kRead}; }

  const std::vector<proto::AssetFileDef>& assets() const { return assets_; }
  std::string AssetPath(const proto::AssetFileDef& asset) const;
  // Notes what the assets hold, so that a later save cannot pair the model with others.
  void RememberAssets();
  // Copies the assets, and the other files that belong to a model.
  void StageAssets(Transaction& transaction) const;

 private:
  void Read(const std::string& file);
  void ChooseMetaGraph(const std::optional<std::vector<std::string>>& tags);
  void ListAssets();

  std::string directory_;
  std::vector<std::string> roots_;
  File lock_;
  proto::SavedModel message_;
  int meta_index_ = 0;
  std::vector<proto::AssetFileDef> assets_;
  std::map<std::string, uint32_t> checksums_;  // By the path within the directory.
};

// An empty path is an error.
Transaction BeginModelSave(const std::string& directory);
// Adds saved_model.pb, drops what described the model that was there before, and commits.
void CommitModelSave(Transaction& transaction, const proto::SavedModel& message);

}  // namespace capstan
