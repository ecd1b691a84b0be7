#include "nn/fit/run/checkpoint_folder.h"

#include <algorithm>
#include <charconv>

#include "core/log.h"
#include "formats/tensorflow/checkpoint/bundle.h"

namespace capstan::nn::fit {
namespace {

constexpr std::string_view kNumberedStem = "fit-";

std::string NumberedName(int64_t number) { return fmt::format("{}{:06}", kNumberedStem, number); }

// The newest first.
std::vector<int64_t> NumbersIn(const std::string& directory) {
  std::vector<int64_t> numbers;
  if (!Exists(directory)) return numbers;
  for (const std::string& name : NamesIn(directory)) {
    if (!name.starts_with(kNumberedStem)) continue;
    uint32_t number = 0;
    std::from_chars(name.data() + kNumberedStem.size(), name.data() + name.size(), number);
    if (name == IndexFileOf(NumberedName(number))) numbers.push_back(number);
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

}  // namespace

std::optional<std::string> LatestCheckpoint(const std::string& directory) {
  std::optional<Error> damage;
  for (const int64_t number : NumbersIn(directory)) {
    std::string prefix = JoinPath(directory, NumberedName(number));
    bool has_index = false;
    try {
      const BundleReader reader(prefix);
      has_index = true;
      for (const std::string& key : reader.Keys()) reader.Verify(key);
      return prefix;
    } catch (const Error& error) {
      if (error.code() != Code::kNotFound && error.code() != Code::kDataLoss) throw;
      // A save that was killed leaves names behind, which readers do not find.
      if (error.code() == Code::kNotFound && !has_index) continue;
      Log(LogLevel::kWarning, fmt::format("a damaged checkpoint is passed over: {}", error.what()));
      if (!damage) damage = error;
    }
  }
  if (damage) throw Error(*damage);
  return std::nullopt;
}

std::string NextCheckpoint(const std::string& directory) {
  const std::vector<int64_t> numbers = NumbersIn(directory);
  return JoinPath(directory, NumberedName(numbers.empty() ? 1 : numbers[0] + 1));
}

std::string BestCheckpoint(const std::string& directory) { return JoinPath(directory, "best"); }

void KeepLastCheckpoints(const std::string& directory, size_t count) {
  const std::vector<int64_t> numbers = NumbersIn(directory);
  if (numbers.size() <= count) return;
  Transaction transaction(directory);
  for (size_t i = count; i < numbers.size(); ++i)
    RemoveBundle(transaction, NumberedName(numbers[i]));
  transaction.Commit();
}

}  // namespace capstan::nn::fit
