#include "runtime/debug/text_table.h"

#include <algorithm>

namespace capstan::debug {
namespace {

size_t CountLetters(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string TextTable::Text() const {
  constexpr size_t kGap = 2;
  std::vector<size_t> widths(rows_[0].size());
  for (const Cells& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], CountLetters(row[i]));
  }
  size_t whole_width = kGap * (widths.size() - 1);
  for (const size_t width : widths) whole_width += width;

  std::string text;
  for (size_t r = 0; r < rows_.size(); ++r) {
    if (r > 0) text += '\n';
    if (r == 1 || r + 1 == rows_.size()) text.append(whole_width, '-') += '\n';
    for (size_t i = 0; i < rows_[r].size(); ++i) {
      const std::string& cell = rows_[r][i];
      const std::string padding(widths[i] - CountLetters(cell), ' ');
      text.append(i > 0 ? kGap : 0, ' ') += i < text_columns_ ? cell + padding : padding + cell;
    }
    text.erase(text.find_last_not_of(' ') + 1);
  }
  return text;
}

std::string WithCommas(int64_t count) {
  std::string text = std::to_string(count);
  for (int at = static_cast<int>(text.size()) - 3; at > 0; at -= 3) text.insert(at, 1, ',');
  return text;
}

}  // namespace capstan::debug
