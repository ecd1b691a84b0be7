#include "formats/safetensors/writer.h"

#include <algorithm>
#include <set>

#include "formats/files/transaction.h"
#include "runtime/execute.h"

namespace capstan::safetensors {
namespace {

constexpr std::string_view kExtension = ".safetensors";
// Five digits number them.
constexpr size_t kMostShards = 99999;

// The places of its values in the list of all.
using Shard = std::vector<size_t>;

std::vector<Shard> ShardsOf(TensorSpan values, int64_t max_bytes) {
  std::vector<Shard> shards(1);
  int64_t filled = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto bytes = static_cast<int64_t>(values[i].bytes());
    if (max_bytes > 0 && filled > 0 && bytes > max_bytes - filled) {
      shards.emplace_back();
      filled = 0;
    }
    shards.back().push_back(i);
    filled += bytes;
  }
  Check(shards.size() <= kMostShards, "shards of {} bytes would be too many", max_bytes);
  return shards;
}

std::string ShardName(std::string_view file, size_t number, size_t count) {
  if (file.ends_with(kExtension)) file.remove_suffix(kExtension.size());
  return fmt::format("{}-{:05}-of-{:05}{}", file, number, count, kExtension);
}

bool IsShardOf(std::string_view file, std::string_view name) {
  const std::string zeros = ShardName(file, 0, 0);
  const size_t numbers = zeros.rfind("-00000-of-");
  return name.size() == zeros.size() && name.starts_with(zeros.substr(0, numbers)) &&
         std::ranges::equal(name.substr(numbers), zeros.substr(numbers), [](char got, char want) {
           return want == '0' ? got >= '0' && got <= '9' : got == want;
         });
}

void WriteShard(const std::string& path, Shard shard, const std::vector<std::string>& names,
                TensorSpan values, const Metadata& metadata) {
  // The widest elements go first, which leaves every tensor aligned.
  std::ranges::stable_sort(shard, std::greater(),
                           [&](size_t i) { return SizeOf(values[i].dtype()); });
  Header header{.entries = {}, .metadata = metadata};
  int64_t end = 0;
  for (const size_t i : shard) {
    const int64_t begin = std::exchange(end, end + static_cast<int64_t>(values[i].bytes()));
    header.entries[names[i]] = {values[i].dtype(), "", values[i].shape(), begin, end};
  }
  File file = File::Create(path);
  file.Append(EncodeHeader(header));
  for (const size_t i : shard) file.Append({values[i].data<char>(), values[i].bytes()});
  file.Sync();
  file.Close();
}

}  // namespace

void Write(const std::string& path, const std::vector<std::string>& names, TensorSpan values,
           const Metadata& metadata, int64_t max_shard_bytes) {
  Check(names.size() == values.size(), "there are {} names for {} tensors", names.size(),
        values.size());
  Check(max_shard_bytes >= 0, "the size of a shard is negative: {}", max_shard_bytes);
  std::set<std::string_view> seen;
  int64_t total_bytes = 0;
  for (size_t i = 0; i < names.size(); ++i) {
    Check(seen.insert(names[i]).second, "two tensors are named '{}'", names[i]);
    RequireData(values[i]);
    total_bytes += static_cast<int64_t>(values[i].bytes());
  }
  const std::string local = LocalPath(path);
  const std::string file = BaseNameOf(local);
  Check(!file.empty() && !local.ends_with('/') && !file.ends_with(".json") && !IsDirectory(local),
        "'{}' must name a file, such as model.safetensors", path);

  Transaction transaction(DirectoryOf(local));
  const std::vector<Shard> shards = ShardsOf(values, max_shard_bytes);
  Index index;
  for (size_t k = 0; k < shards.size(); ++k) {
    const std::string name = shards.size() == 1 ? file : ShardName(file, k + 1, shards.size());
    WriteShard(transaction.Stage(name), shards[k], names, values, metadata);
    for (const size_t i : shards[k]) index[names[i]] = name;
  }
  const std::string index_file = file + kIndexSuffix;
  if (shards.size() > 1) WriteFile(transaction.Stage(index_file), EncodeIndex(index, total_bytes));
  // Even if they are not there yet: another save may come first, and its file would hide our index.
  transaction.Remove(file);
  transaction.Remove(index_file);
  for (const std::string& name : NamesIn(transaction.directory())) {
    if (IsShardOf(file, name)) transaction.Remove(name);
  }
  transaction.Commit();
}

}  // namespace capstan::safetensors
