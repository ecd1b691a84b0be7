// Lines of comma-separated values to columns.

#include <algorithm>
#include <functional>

#include "core/dispatch.h"
#include "ops/string/string_op.h"

namespace capstan {
namespace {

void CsvShape(ShapeContext& c) {
  const auto& delimiter = c.attr<std::string>("field_delim");
  Check(delimiter.size() == 1, "field_delim must be one byte, got '{}'", delimiter);
  const Dims& selected = c.attr<Dims>("select_cols");
  Check(selected.empty() ||
            (std::ssize(selected) == c.num_outputs() && selected[0] >= 0 &&
             std::ranges::adjacent_find(selected, std::greater_equal()) == selected.end()),
        "select_cols must be {} rising indices, got {}", c.num_outputs(), selected);
  for (int i = 0; i < c.num_outputs(); ++i) {
    Check(c.WithRankAtMost(i + 1, 1).NumElements() <= 1,
          "record_defaults[{}] must hold one value or none, got {}", i, c.input(i + 1));
    c.SetShape(i, c.shape(0));
  }
}

class CsvReader {
 public:
  explicit CsvReader(const KernelContext& c)
      : c_(c),
        delimiter_(c.attr<std::string>("field_delim")[0]),
        has_quotes_(c.attr<bool>("use_quote_delim")),
        missing_(c.attr<std::string>("na_value")),
        selected_(c.attr<Dims>("select_cols")) {}

  void Read(int64_t record) {
    std::string_view rest = c_.input(0).data<TString>()[record].view();
    int stored = 0;
    // A delimiter at the very end is followed by an empty field.
    for (int64_t column = 0; !rest.empty() || column > 0; ++column) {
      const size_t start = rest.find_first_not_of("\r\n");
      if (start == rest.npos && !rest.empty()) break;
      rest.remove_prefix(rest.empty() ? 0 : start);
      const std::string_view field =
          has_quotes_ && rest.starts_with('"') ? TakeQuoted(rest) : TakeUnquoted(rest);
      if (selected_.empty() || selected_[stored] == column) {
        if (stored < c_.num_outputs()) Store(field, record, stored, column);
        if (++stored == std::ssize(selected_)) return;
      }
      if (rest.empty()) break;
      rest.remove_prefix(1);
    }
    Check(stored == c_.num_outputs(), "expected {} fields, got {}", c_.num_outputs(), stored);
  }

 private:
  // These two stop at the delimiter.
  std::string_view TakeUnquoted(std::string_view& rest) const {
    size_t size = 0;
    for (; size < rest.size() && rest[size] != delimiter_; ++size) {
      Check(rest[size] != '\r' && rest[size] != '\n', "a field with a line end must be in quotes");
      Check(rest[size] != '"' || !has_quotes_, "a field with a quote must be in quotes");
    }
    const std::string_view field = rest.substr(0, size);
    rest.remove_prefix(size);
    return field;
  }

  std::string_view TakeQuoted(std::string_view& rest) {
    unquoted_.clear();
    while (true) {
      const size_t quote = rest.find('"', 1);
      Check(quote != rest.npos, "a quoted field has no end");
      unquoted_ += rest.substr(1, quote - 1);
      rest.remove_prefix(quote + 1);
      if (rest.empty() || rest[0] == delimiter_) return unquoted_;
      Check(rest[0] == '"', "a quote inside a field must be doubled");
      unquoted_ += '"';
    }
  }

  void Store(std::string_view field, int64_t record, int output, int64_t column) const {
    const Tensor& fallback = c_.input(output + 1);
    Dispatch<float, double, int32_t, int64_t, TString>(fallback.dtype(), [&]<typename T>() {
      T& value = c_.output(output).data<T>()[record];
      if (field.empty() || field == missing_) {
        Check(fallback.size() == 1, "field {} is required, but missing", column);
        value = *fallback.data<T>();
      } else if constexpr (std::is_same_v<T, TString>) {
        value = field;
      } else if (const std::optional<T> number = ParseNumber<T>(field)) {
        value = *number;
      } else {
        Fail(Code::kInvalidArgument, "cannot read {} in field {} as {}{}", Quoted(field), column,
             fallback.dtype(),
             field.starts_with("\xEF\xBB\xBF") ? ": it starts with a byte order mark" : "");
      }
    });
  }

  const KernelContext& c_;
  const char delimiter_;
  const bool has_quotes_;
  const std::string_view missing_;
  const Dims& selected_;
  std::string unquoted_;
};

void CsvKernel(KernelContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.Allocate(i);
  const Tensor& records = c.input(0);
  cpu::ParallelFor(records.size(), CostPerString(records, 10), [&](int64_t begin, int64_t end) {
    CsvReader reader(c);
    for (int64_t record = begin; record < end; ++record) {
      try {
        reader.Read(record);
      } catch (Error& error) {
        error.Prefix(
            fmt::format("record {}, {}", record, Quoted(records.data<TString>()[record].view())));
        throw;
      }
    }
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(Csv) {
  ops.Add(
         "DecodeCSV(records: string, record_defaults: OUT_TYPE) -> (output: OUT_TYPE) "
         "[OUT_TYPE: list(float32|float64|index|string) >= 1, field_delim: string = ',', "
         "use_quote_delim: bool = true, na_value: string = '', select_cols: list(int) = []]")
      .Shape(CsvShape)
      .Kernel(CsvKernel)
      .NotDifferentiable();
}

}  // namespace capstan
