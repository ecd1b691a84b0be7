#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace capstan::debug {

// Columns of plain text, under a heading.
class TextTable {
 public:
  using Cells = std::vector<std::string>;

  // The columns after the first `text_columns` hold numbers, and so align to the right.
  TextTable(Cells heading, size_t text_columns)
      : rows_{std::move(heading)}, text_columns_(text_columns) {}

  void Add(Cells row) { rows_.push_back(std::move(row)); }
  // The last row is set apart, as a total. There is no line end after it.
  std::string Text() const;

 private:
  std::vector<Cells> rows_;
  size_t text_columns_;
};

std::string WithCommas(int64_t count);  // 1,234,567

}  // namespace capstan::debug
