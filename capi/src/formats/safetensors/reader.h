#pragma once

#include "core/tensor.h"
#include "formats/safetensors/header.h"

namespace capstan::safetensors {

// The tensors of one save, in one file or in shards. It keeps the files open.
class Reader {
 public:
  // A file, an index, or a directory with model.safetensors. A file that is not there stands for
  // the index of its shards.
  explicit Reader(const std::string& path);
  explicit Reader(const File& file) : path_(file.path()) { AddShard(file); }

  std::vector<std::string> Names() const;  // Sorted.
  // Of all shards. The first value of a key wins.
  const Metadata& metadata() const { return metadata_; }
  bool Has(const std::string& name) const { return places_.contains(name); }
  // These fail with kNotFound for a name that it lacks.
  const Entry& EntryOf(const std::string& name) const { return PlaceOf(name).entry; }
  Tensor Read(const std::string& name) const;
  // `target` has the entry's dtype and shape.
  void ReadInto(const std::string& name, const Tensor& target) const;

 private:
  struct Place {
    Entry entry;
    File file;
    int64_t offset = 0;
  };

  void AddShard(const File& file, const Index* index = nullptr, const std::string& shard = "");
  const Place& PlaceOf(const std::string& name) const;

  std::string path_;
  std::map<std::string, Place> places_;
  Metadata metadata_;
};

}  // namespace capstan::safetensors
