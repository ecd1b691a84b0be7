#include "formats/tensorflow/checkpoint/stored_tensors.h"

#include "formats/tensorflow/tensor_proto.h"

namespace capstan {

StoredTensors::StoredTensors(const BundleReader& reader, const Choice& wanted) {
  // A little is copied, so that the usual model holds no file open.
  int64_t room = 16 << 20;
  std::map<int, File> shards;
  const auto part_of = [&](const std::string& key) {
    Part part{reader.EntryOf(key), {}};
    proto::BundleEntryProto& entry = part.entry;
    if (!entry.slices().empty()) return part;
    part.data = shards.try_emplace(entry.shard_id(), reader.FileOf(entry)).first->second;
    if (entry.size() > room) return part;
    room -= entry.size();
    part.data = File::InMemory(part.data.path(), part.data.ReadUpTo(entry.offset(), entry.size()));
    entry.set_offset(0);
    return part;
  };
  for (const std::string& key : reader.Keys()) {
    if (!wanted(key)) continue;
    std::map<std::string, Part>& parts = tensors_[key];
    const proto::BundleEntryProto& entry = (parts[key] = part_of(key)).entry;
    for (const proto::TensorSliceProto& extents : entry.slices()) {
      const std::string slice = TensorSlice(FromProto(entry.shape()), extents).Key(key);
      if (!parts.contains(slice)) parts[slice] = part_of(slice);
    }
  }
}

void StoredTensors::AddTo(BundleWriter& writer, const Choice& wanted) const {
  for (const auto& [key, parts] : tensors_) {
    if (!wanted(key)) continue;
    for (const auto& [name, part] : parts) {
      if (part.data) part.data.RequireUnchangedSince(part.data.first_status());
      writer.AddStored(name, part.entry, part.data);
    }
  }
}

}  // namespace capstan
