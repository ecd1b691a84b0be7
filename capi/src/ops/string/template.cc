// Puts tensors into a template, as tf.print writes them.

#include <limits>

#include "core/dispatch.h"
#include "ops/string/string_op.h"

namespace capstan {
namespace {

// The text around the placeholders.
std::vector<std::string_view> Pieces(const Op& op) {
  const auto& placeholder = op.attr<std::string>("placeholder");
  Check(!placeholder.empty(), "the placeholder is empty");
  std::string_view rest = op.attr<std::string>("template");
  std::vector<std::string_view> pieces;
  for (size_t end = 0; (end = rest.find(placeholder)) != rest.npos;) {
    pieces.push_back(rest.substr(0, end));
    rest.remove_prefix(end + placeholder.size());
  }
  pieces.push_back(rest);
  return pieces;
}

// The usual number of digits, or more if those do not give the value back.
template <typename T>
std::string Digits(T value) {
  std::string text = fmt::format("{:.{}g}", value, std::numeric_limits<T>::digits10);
  if (ParseNumber<T>(text) == value) return text;
  return fmt::format("{:.{}g}", value, std::numeric_limits<T>::max_digits10);
}

std::string Escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "\n\r\t\"'\\";
  std::string escaped = "\"";
  for (const char byte : text) {
    if (const size_t special = kSpecial.find(byte); special != kSpecial.npos) {
      escaped += {'\\', "nrt\"'\\"[special]};
    } else if (const auto code = static_cast<uint8_t>(byte); code < ' ' || code == 0x7f) {
      escaped += fmt::format("\\{:03o}", code);
    } else {
      escaped += byte;
    }
  }
  return escaped + '"';
}

std::string ElementText(const Tensor& tensor, int64_t i) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return Escaped(tensor.data<TString>()[i].view());
  const Tensor element = tensor.View(dtype, Shape(), i * SizeOf(dtype));
  if (dtype == DType::kFloat64) return Digits(*element.data<double>());
  if (dtype == DType::kUInt64) return std::to_string(*element.data<uint64_t>());
  if (kFloating.Contains(dtype)) return Digits(*Converted(element, DType::kFloat32).data<float>());
  return kInteger.Contains(dtype) || dtype == DType::kBool ? std::to_string(element.ToInt()) : "?";
}

// Shows `edge` items at each end of every dimension, from `axis` on.
void Summarize(const Tensor& tensor, int axis, int64_t index, int64_t edge, std::string& out) {
  if (axis == tensor.rank()) {
    out += ElementText(tensor, index);
    return;
  }
  const int64_t size = tensor.dim(axis);
  const int below = tensor.rank() - axis - 1;
  const std::string gap = std::string(below, '\n') + std::string(below == 0 ? 1 : axis + 1, ' ');
  out += '[';
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) out += gap;
    if (i == edge && size - edge > edge) {
      out += "...";
      i = size - edge - 1;
    } else {
      Summarize(tensor, axis + 1, index * size + i, edge, out);
    }
  }
  out += ']';
}

void FormatKernel(KernelContext& c) {
  const std::vector<std::string_view> pieces = Pieces(c.op());
  std::string text(pieces[0]);
  for (int i = 0; i < c.num_inputs(); ++i) {
    const Tensor& input = c.input(i);
    if (input.size() == 0) {
      text += "[]";
    } else {
      Summarize(input, 0, 0, c.attr<int64_t>("summarize"), text);
    }
    text += pieces[i + 1];
  }
  c.SetOutput(0, Tensor::OfString(text));
}

}  // namespace

CAPSTAN_OP_FAMILY(Template) {
  ops.Add(
         "StringFormat(inputs: T) -> (output: string) [T: list(type) >= 0,"
         " template: string = '%s', placeholder: string = '%s', summarize: int = 3]")
      .Shape([](ShapeContext& c) {
        const size_t count = Pieces(c.op()).size() - 1;
        Check(count == c.inputs().size(), "the template has {} placeholder(s), for {} input(s)",
              count, c.num_inputs());
        ScalarOutputs(c);
      })
      .Kernel(FormatKernel)
      .NotDifferentiable();
}

}  // namespace capstan
