#include "formats/safetensors/reader.h"

#include "formats/files/link_store.h"
#include "formats/files/snapshot.h"

namespace capstan::safetensors {
namespace {

struct OpenFiles {
  std::optional<Index> index;
  std::map<std::string, File> shards;
};

OpenFiles OpenSave(const Snapshot& snapshot, const std::string& directory,
                   const std::string& name) {
  OpenFiles files;
  std::string location = snapshot.Locate(name);
  RequireLinkTarget(location);
  const bool stands_for_index = !Exists(location) && Exists(snapshot.Locate(name + kIndexSuffix));
  if (stands_for_index) location = snapshot.Locate(name + kIndexSuffix);
  const File file = File::Open(location);
  if (!stands_for_index && !name.ends_with(".json")) {
    files.shards[name] = file;
    return files;
  }
  files.index = ReadIndex(file);
  const LinkStore store(directory, RealPath(location));
  for (const auto& [tensor, shard] : *files.index) {
    File& opened = files.shards[shard];
    if (!opened) opened = File::Open(store.Resolve(shard, snapshot.Locate(shard)));
  }
  return files;
}

}  // namespace

Reader::Reader(const std::string& path) : path_(LocalPath(path)) {
  Check(!path_.empty(), "the path of a safetensors file is empty");
  const std::string file = IsDirectory(path_) ? JoinPath(path_, "model.safetensors") : path_;
  const std::string directory = RealPath(DirectoryOf(file));
  const std::string name = BaseNameOf(file);
  OpenFiles files;
  Snapshot::Read(directory, {name, name + kIndexSuffix},
                 [&](const Snapshot& snapshot) { files = OpenSave(snapshot, directory, name); });
  for (const auto& [shard, opened] : files.shards) {
    AddShard(opened, files.index ? &*files.index : nullptr, shard);
  }
  if (!files.index) return;
  for (const auto& [tensor, shard] : *files.index) {
    if (!Has(tensor)) {
      Fail(Code::kDataLoss, "the index of '{}' puts '{}' in '{}', which lacks it", path_, tensor,
           shard);
    }
  }
}

void Reader::AddShard(const File& file, const Index* index, const std::string& shard) {
  Header header = ReadHeader(file);
  metadata_.merge(header.metadata);
  while (!header.entries.empty()) {
    auto item = header.entries.extract(header.entries.begin());
    if (index != nullptr && (!index->contains(item.key()) || index->at(item.key()) != shard)) {
      Fail(Code::kDataLoss, "'{}' has '{}', and its index does not say so", file.path(),
           item.key());
    }
    const int64_t offset = header.data_offset + item.mapped().begin;
    places_.emplace(std::move(item.key()), Place{std::move(item.mapped()), file, offset});
  }
}

std::vector<std::string> Reader::Names() const {
  std::vector<std::string> names;
  names.reserve(places_.size());
  for (const auto& [name, place] : places_) names.push_back(name);
  return names;
}

const Reader::Place& Reader::PlaceOf(const std::string& name) const {
  const auto found = places_.find(name);
  if (found == places_.end()) Fail(Code::kNotFound, "'{}' has no tensor '{}'", path_, name);
  return found->second;
}

Tensor Reader::Read(const std::string& name) const {
  const Entry& entry = EntryOf(name);
  if (entry.dtype == DType::kInvalid) {
    Fail(Code::kUnimplemented, "'{}' in '{}' is {}, a type that Capstan lacks", name, path_, entry);
  }
  Tensor value = Tensor::Allocate(entry.dtype, entry.shape);
  ReadInto(name, value);
  return value;
}

void Reader::ReadInto(const std::string& name, const Tensor& target) const {
  const Place& place = PlaceOf(name);
  place.file.ReadAt(place.offset, target.data<char>(), target.bytes());
  if (target.dtype() != DType::kBool) return;
  for (uint8_t& truth : target.elements<uint8_t>()) truth = truth != 0 ? 1 : 0;
}

}  // namespace capstan::safetensors
