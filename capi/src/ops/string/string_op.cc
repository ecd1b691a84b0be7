#include "ops/string/string_op.h"

#include <algorithm>
#include <charconv>
#include <limits>

namespace capstan {

int64_t CostPerString(const Tensor& strings, int64_t cost_per_byte) {
  const int64_t sampled = std::min<int64_t>(strings.size(), 8);
  int64_t bytes = 0;
  for (int64_t i = 0; i < sampled; ++i) bytes += std::ssize(strings.data<TString>()[i].view());
  return 40 + cost_per_byte * bytes / std::max<int64_t>(sampled, 1);
}

std::string_view Stripped(std::string_view text) {
  const size_t first = text.find_first_not_of(kWhitespace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kWhitespace) - first + 1);
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 80;
  std::string quoted = "'";
  for (const char byte : text.substr(0, kLongest)) {
    const bool printable = byte >= ' ' && byte <= '~';
    quoted +=
        printable ? std::string(1, byte) : fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  }
  return quoted + (text.size() > kLongest ? "...'" : "'");
}

namespace {

// For a number that no float or double holds: whether it is too large, and not too small.
bool IsHuge(std::string_view digits, bool is_hex) {
  const size_t mark = std::min(digits.find_first_of(is_hex ? "pP" : "eE"), digits.size());
  const std::string_view mantissa = digits.substr(0, mark);
  const auto point = static_cast<double>(std::min(mantissa.find('.'), mark));
  const double places = point - static_cast<double>(mantissa.find_first_not_of("0."));
  double exponent = 0;
  for (const char digit : digits.substr(mark)) {
    if (digit >= '0' && digit <= '9') exponent = exponent * 10 + (digit - '0');
  }
  if (digits.find('-', mark) != digits.npos) exponent = -exponent;
  return places * (is_hex ? 4 : 1) + exponent > 0;
}

}  // namespace

template <typename T>
std::optional<T> ParseNumber(std::string_view text) {
  text = Stripped(text);
  const char* const end = text.data() + text.size();
  T value = 0;
  if constexpr (std::is_integral_v<T>) {
    if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
    const auto [stop, error] = std::from_chars(end - text.size(), end, value);
    if (error != std::errc() || stop != end) return std::nullopt;
    return value;
  } else {
    const bool is_negative = text.starts_with('-');
    if (is_negative || text.starts_with('+')) text.remove_prefix(1);
    const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
    if (is_hex) text.remove_prefix(2);
    if (text.find_first_of(is_hex ? "-iInN" : "-") == 0) return std::nullopt;
    const auto [stop, error] =
        std::from_chars(end - text.size(), end, value,
                        is_hex ? std::chars_format::hex : std::chars_format::general);
    if (error == std::errc::invalid_argument || stop != end) return std::nullopt;
    if (error != std::errc()) value = IsHuge(text, is_hex) ? std::numeric_limits<T>::infinity() : 0;
    return is_negative ? -value : value;
  }
}

template std::optional<float> ParseNumber(std::string_view);
template std::optional<double> ParseNumber(std::string_view);
template std::optional<int32_t> ParseNumber(std::string_view);
template std::optional<int64_t> ParseNumber(std::string_view);
template std::optional<uint32_t> ParseNumber(std::string_view);
template std::optional<uint64_t> ParseNumber(std::string_view);

}  // namespace capstan
