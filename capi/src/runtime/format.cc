#include "runtime/format.h"

#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "core/tstring.h"
#include "cpu/elementwise/convert.h"

namespace capstan {
namespace {

constexpr int64_t kLargestShownWhole = 100;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kLongestText = 8000;

// The length of the well-formed UTF-8 sequence of two or more bytes that starts `text`, or 0.
size_t MultibyteLength(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<uint8_t>(text[i]) : 0; };
  if (byte(0) < 0xc2 || byte(0) > 0xf4) return 0;
  const size_t length = byte(0) < 0xe0 ? 2 : (byte(0) < 0xf0 ? 3 : 4);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
  }
  return length;
}

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty() && quoted.size() < kLongestText) {
    const size_t length = MultibyteLength(text);
    const auto first = static_cast<uint8_t>(text[0]);
    if (length > 0) {
      quoted += text.substr(0, length);
    } else if (first < 0x20 || first >= 0x7f) {
      quoted += fmt::format("\\x{:02x}", first);
    } else {
      if (first == '"' || first == '\\') quoted += '\\';
      quoted += text[0];
    }
    text.remove_prefix(length > 0 ? length : 1);
  }
  return quoted + (text.empty() ? "\"" : "...\"");
}

// The shortest digits that identify the value in its own precision.
std::string FormatReal(double value, DType dtype) {
  if (std::isnan(value)) return "nan";
  if (SizeOf(dtype) == 2) return fmt::format("{:.4g}", value);
  return SizeOf(dtype) == 4 ? fmt::format("{}", static_cast<float>(value))
                            : fmt::format("{}", value);
}

template <typename T>
T ElementAs(const Tensor& tensor, int64_t index) {
  T value{};
  cpu::Convert(tensor.dtype(), tensor.data<char>() + index * SizeOf(tensor.dtype()), kDTypeOf<T>,
               &value, 1);
  return value;
}

std::string FormatElement(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return Quoted(tensor.data<TString>()[index].view());
  if (dtype == DType::kBool) return tensor.data<uint8_t>()[index] != 0 ? "true" : "false";
  if (kSigned.Contains(dtype)) return std::to_string(ElementAs<int64_t>(tensor, index));
  if (kUnsigned.Contains(dtype)) return std::to_string(ElementAs<uint64_t>(tensor, index));
  const auto value = ElementAs<Complex128>(tensor, index);
  std::string text = FormatReal(value.real(), RealPartOf(dtype));
  if (!kComplex.Contains(dtype)) return text;
  const std::string imaginary = FormatReal(value.imag(), RealPartOf(dtype));
  return text + (imaginary.starts_with('-') ? "" : "+") + imaginary + "i";
}

// Writes a line for each row, with numbers right-aligned to `width`.
struct RowWriter {
  void AppendAxis(int axis, int64_t position) {
    if (axis == tensor.rank()) {
      const std::string element = FormatElement(tensor, position);
      widest = std::max(widest, element.size());
      text.append(std::max(width, element.size()) - element.size(), ' ').append(element);
      return;
    }
    const int64_t dim = tensor.dim(axis);
    const bool abridged = tensor.size() > kLargestShownWhole && dim > 2 * kEdgeItems;
    const int inner = tensor.rank() - 1 - axis;
    const std::string separator =
        inner == 0 ? ", " : (inner == 1 ? ",\n" : ",\n\n") + std::string(axis + 1, ' ');
    text += '[';
    for (int64_t i = 0; i < dim; ++i) {
      if (i > 0) text += separator;
      if (text.size() > kLongestText) {
        text += "...";
        break;
      }
      if (abridged && i == kEdgeItems) {
        text += "..." + separator;
        i = dim - kEdgeItems;
      }
      AppendAxis(axis + 1, position * dim + i);
    }
    text += ']';
  }

  const Tensor& tensor;
  size_t width = 0;
  size_t widest = 0;
  std::string text;
};

}  // namespace

std::string Format(const Tensor& tensor) {
  std::string text = ToString(tensor.type());
  if (const Symbol* symbol = tensor.symbol()) return text + " <symbolic " + symbol->name + ">";
  if (kHandle.Contains(tensor.dtype())) return text;
  if (tensor.size() == 0) return text + " []";
  RowWriter plain{tensor};
  plain.AppendAxis(0, 0);
  if (tensor.rank() < 2 || tensor.size() == tensor.dim(-1)) return text + " " + plain.text;
  RowWriter aligned{tensor, tensor.dtype() == DType::kString ? 0 : plain.widest};
  aligned.AppendAxis(0, 0);
  return text + "\n" + aligned.text;
}

}  // namespace capstan
