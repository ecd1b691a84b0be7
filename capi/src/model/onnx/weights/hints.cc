#include "model/onnx/weights/hints.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "runtime/table/op_context.h"

namespace capstan::onnx {
namespace {

constexpr int64_t kMostElementsSeen = 1 << 14;

// Each list has a space before and after every word.
constexpr std::string_view kStatisticWords = " running moving ";
constexpr std::string_view kParameterWords =
    " w b weight weights kernel bias biases gamma beta slope token tokens embed embedding "
    "embeddings logit temperature param parameter readvariableop ";
constexpr std::string_view kBufferWords =
    " anchor anchors basis cache cached coords cos eps epsilon fb filt filters freq freqs grid "
    "index indices mask masked mean mel pe prior priors recip rope rotary sin slopes std stride "
    "strides "
    "var variance window ";
// Exporters name what they fold or lift after the op that made it.
constexpr std::string_view kOpWords =
    " add arange as bicubic bilinear c cast cat clamp clone concat const constant convert copy d "
    "default detach div dup element exp expand eye fill flatten fold full gather getitem "
    "initializer item lifted like linspace matmul mul neg new ones opt ortshared output permute "
    "pow reciprocal repeat reshape roll rsqrt scalar scatter select slice split sqrt squeeze stack "
    "sub t tensor tile tmp to transpose tril triu type unsafe unsqueeze upsample val vec view "
    "where zeros ";

bool IsUpper(char c) { return c >= 'A' && c <= 'Z'; }
bool IsLetter(char c) { return IsUpper(c) || (c >= 'a' && c <= 'z'); }

// The runs of letters, in lower case.
std::vector<std::string> WordsOf(std::string_view text) {
  std::vector<std::string> words;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!IsLetter(text[i])) continue;
    if (i == 0 || !IsLetter(text[i - 1])) words.emplace_back();
    words.back() += IsUpper(text[i]) ? static_cast<char>(text[i] - 'A' + 'a') : text[i];
  }
  return words;
}

// The last part of a path that has a letter: the tensor's own name, without its modules'.
std::string_view LeafOf(std::string_view name) {
  while (!name.empty() && !IsLetter(name.back())) name.remove_suffix(1);
  return name.substr(name.find_last_of("./") + 1);
}

auto IsAmong(std::string_view list) {
  return [list](const std::string& word) { return list.find(" " + word + " ") != list.npos; };
}

}  // namespace

Naming NamingOf(std::string_view name) {
  if (name.starts_with("onnx::")) return Naming::kFolded;
  const std::vector<std::string> words = WordsOf(LeafOf(name));
  // Older versions of PyTorch give a bare number.
  if (words.empty()) return Naming::kFolded;
  const auto has = [&](std::string_view list) { return std::ranges::any_of(words, IsAmong(list)); };
  if (has(kStatisticWords)) return Naming::kStatistic;
  if (has(" masked ")) return has(" embed ") ? Naming::kParameter : Naming::kBuffer;
  if (has(kParameterWords)) return Naming::kParameter;
  if (has(kBufferWords)) return Naming::kBuffer;
  const bool is_path = name.find('.') != name.npos && name.find('/') == name.npos;
  if (has(" constant ortshared ") || name.starts_with('/')) return Naming::kGenerated;
  // TensorFlow's names for an operand that was written as a number.
  if (name.ends_with("/x:0") || name.ends_with("/y:0")) return Naming::kGenerated;
  // Paddle's converter writes "auto.cast.3".
  if (is_path && IsLetter(name.back())) return Naming::kMember;
  // A lone letter is more likely a person's name for a matrix.
  const bool is_generated = name.size() > 2 && std::ranges::all_of(words, IsAmong(kOpWords));
  if (is_generated) return Naming::kGenerated;
  return is_path ? Naming::kMember : Naming::kOther;
}

Pattern::Pattern(const Tensor& floats) {
  const int64_t count = std::min(floats.size(), kMostElementsSeen);
  const Tensor seen =
      Converted(Tensor::Copy(floats.dtype(), {count}, floats.raw()), DType::kFloat64);
  double largest = 0;
  for (const double x : seen.elements<double>()) {
    is_uniform &= x == *seen.data<double>();
    is_zero &= x == 0;
    is_round &= std::floor(2 * x) == 2 * x;
    is_mask &= x == 0 || x == 1 || x <= -100;
    largest = std::max(largest, std::abs(x));
  }
  is_wave = largest == 1;
}

}  // namespace capstan::onnx
