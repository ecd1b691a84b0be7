// Fills a lookup table from a text file, with an entry for each line.

#include <algorithm>

#include "formats/files/asset_files.h"
#include "ops/lookup/table.h"
#include "ops/lookup/table_op.h"
#include "ops/string/string_op.h"
#include "platform/memory.h"
#include "runtime/frame.h"

namespace capstan {
namespace {

// What key_index and value_index may be besides a column.
constexpr int64_t kLineNumber = -1;
constexpr int64_t kWholeLine = -2;

// `count` is -1 for all of them. As in TensorFlow, every carriage return is dropped.
Tensor ReadLines(const File& file, int64_t count) {
  std::string text = file.ReadAll(MemoryLimit() / 2);
  std::erase(text, '\r');
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  const int64_t available = std::ranges::count(text, '\n');
  Check(count <= available, "vocab_size is {}, but there are {} lines", count, available);
  Tensor lines = Tensor::Allocate(DType::kString, {count < 0 ? available : count});
  for (int64_t i = 0, start = 0; i < lines.size(); ++i) {
    const auto end = static_cast<int64_t>(text.find('\n', start));
    Check(end > start, "line {} is empty", i + 1);
    lines.data<TString>()[i] = std::string_view(text).substr(start, end - start);
    start = end + 1;
  }
  return lines;
}

Tensor Column(const Tensor& lines, int64_t index, char delimiter) {
  Tensor fields = Tensor::Allocate(DType::kString, lines.shape());
  for (int64_t i = 0; i < lines.size(); ++i) {
    std::string_view rest = lines.data<TString>()[i].view();
    for (int64_t column = 0; column < index; ++column) {
      const size_t end = rest.find(delimiter);
      Check(end != rest.npos, "line {} has {} column(s), so none has the index {}", i + 1,
            column + 1, index);
      rest.remove_prefix(end + 1);
    }
    fields.data<TString>()[i] = rest.substr(0, rest.find(delimiter));
  }
  return fields;
}

Tensor Field(const KernelContext& c, const Tensor& lines, AttrName which, DType dtype) {
  const auto index = c.attr<int64_t>(which);
  if (index == kLineNumber) {
    Check(dtype == DType::kInt64, "{} asks for line numbers, which are int64, but the table has {}",
          which.text(), dtype);
    Tensor numbers = Tensor::Allocate(dtype, lines.shape());
    for (int64_t i = 0; i < lines.size(); ++i) {
      numbers.data<int64_t>()[i] = CheckedAdd(i, c.attr<int64_t>("offset"));
    }
    return numbers;
  }
  Tensor texts =
      index == kWholeLine ? lines : Column(lines, index, c.attr<std::string>("delimiter")[0]);
  if (dtype == DType::kString) return texts;
  const FrameScope scope(EmptyFrame());
  return Call<"StringToNumber">({texts}, {{"out_type", dtype}});
}

void FillFromFile(KernelContext& c) {
  Table& table = Table::Of(c.input(0));
  const std::string path(c.input(1).ToStringView());
  try {
    const Tensor lines = ReadLines(OpenNamedFile(c.input(1)), c.attr<int64_t>("vocab_size"));
    table.Import({Field(c, lines, "key_index", table.key_dtype()),
                  Field(c, lines, "value_index", table.value_dtype())});
  } catch (Error& error) {
    error.Prefix(fmt::format("vocabulary '{}'", path));
    throw;
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(Vocabulary) {
  AddTableOp(
      ops, "InitializeTableFromTextFile",
      ", filename: string) -> ()"
      " [key_index: int >= -2, value_index: int >= -2, vocab_size: int >= -1 = -1,"
      " delimiter: string = '\t', offset: int = 0]",
      [](ShapeContext& c) {
        c.WithRank(1, 0);
        const auto& delimiter = c.attr<std::string>("delimiter");
        Check(delimiter.size() == 1, "delimiter must be one byte, got '{}'", delimiter);
      },
      FillFromFile);
}

}  // namespace capstan
