// Numbers to text and back.

#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "ops/string/string_op.h"

namespace capstan {
namespace {

constexpr int64_t kWidestField = 1 << 16;

void AsStringShape(ShapeContext& c) {
  const DType dtype = c.input(0).dtype();
  const bool scientific = c.attr<bool>("scientific");
  const bool shortest = c.attr<bool>("shortest");
  const auto precision = c.attr<int64_t>("precision");
  const auto width = c.attr<int64_t>("width");
  const auto& fill = c.attr<std::string>("fill");
  Check(kInexact.Contains(dtype) || (!scientific && !shortest && precision < 0),
        "precision, scientific and shortest do not apply to {}", dtype);
  Check(!scientific || !shortest, "scientific and shortest exclude each other");
  Check(std::max(width, precision) <= kWidestField,
        "width and precision must be at most {}, got {} and {}", kWidestField, width, precision);
  Check(fill.size() <= 1 && fill.find_first_not_of(" +-0#") == std::string::npos,
        "fill must be empty or one of ' ', '+', '-', '0' and '#', got '{}'", fill);
  SameAsInput(c);
}

// The attrs are the parts of a printf conversion, with `fill` as its flag.
class Printer {
 public:
  explicit Printer(const ShapeContext& c)
      : width_(std::max<int64_t>(c.attr<int64_t>("width"), 0)),
        flag_(c.attr<std::string>("fill")[0]),
        precision_(c.attr<int64_t>("precision") < 0 ? 6 : c.attr<int64_t>("precision")) {
    const bool shortest = c.attr<bool>("shortest");
    format_ = fmt::format("{{:{}.{}{}}}", flag_ == '#' && shortest && precision_ > 1 ? "#" : "",
                          precision_, shortest ? "g" : (c.attr<bool>("scientific") ? "e" : "f"));
  }

  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(int64_t value) const { return Signed(std::to_string(value), true); }
  std::string operator()(uint64_t value) const { return Padded(std::to_string(value), true); }
  std::string operator()(double value) const {
    std::string text = fmt::format(fmt::runtime(format_), value);
    if (flag_ == '#' && std::isfinite(value) && text.find('.') == text.npos) {
      text.insert(std::min(text.find('e'), text.size()), 1, '.');
    }
    return Signed(std::move(text), std::isfinite(value));
  }
  std::string operator()(Complex128 value) const {
    return fmt::format("({},{})", (*this)(value.real()), (*this)(value.imag()));
  }
  std::string operator()(const TString& value) const {
    return Padded(std::string(value.view()), false);
  }

 private:
  std::string Signed(std::string text, bool takes_zeros) const {
    if ((flag_ == '+' || flag_ == ' ') && text[0] != '-') text.insert(0, 1, flag_);
    return Padded(std::move(text), takes_zeros);
  }

  std::string Padded(std::string text, bool takes_zeros) const {
    const size_t missing = width_ - std::min(width_, text.size());
    if (flag_ == '0' && takes_zeros) {
      text.insert(text[0] == '-' ? 1 : 0, missing, '0');
    } else {
      text.insert(flag_ == '-' ? text.size() : 0, missing, ' ');
    }
    return text;
  }

  size_t width_;
  char flag_;
  int64_t precision_;
  std::string format_;
};

DType WidestOfKind(DType dtype) {
  if (kSigned.Contains(dtype)) return DType::kInt64;
  if (kUnsigned.Contains(dtype)) return DType::kUInt64;
  if (kFloating.Contains(dtype)) return DType::kFloat64;
  return kComplex.Contains(dtype) ? DType::kComplex128 : dtype;
}

void AsStringKernel(KernelContext& c) {
  const Printer print(c);
  const Tensor input = Converted(c.input(0), WidestOfKind(c.input(0).dtype()));
  auto* out = c.Allocate(0).data<TString>();
  Dispatch<bool, int64_t, uint64_t, double, Complex128, TString>(input.dtype(), [&]<typename T>() {
    for (const T& value : input.elements<T>()) *out++ = print(value);
  });
}

void ToNumberKernel(KernelContext& c) {
  const DType dtype = c.output_dtype(0);
  Dispatch<float, double, int32_t, int64_t, uint32_t, uint64_t>(dtype, [&]<typename T>() {
    MapStrings<T>(c, [&](std::string_view text) {
      if (const std::optional<T> value = ParseNumber<T>(text)) return *value;
      Fail(Code::kInvalidArgument, "cannot read {} as {}", Quoted(text), dtype);
    });
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(NumbersAsText) {
  ops.Add(
         "AsString(input: T) -> (output: string) [T: plain|string, precision: int = -1, "
         "scientific: bool = false, shortest: bool = false, width: int = -1, fill: string = '']")
      .Shape(AsStringShape)
      .Kernel(AsStringKernel)
      .NotDifferentiable();
  ops.Add(
         "StringToNumber(string_tensor: string) -> (output: out_type) "
         "[out_type: float32|float64|index|uint32|uint64 = float32]")
      .Shape(SameAsInput)
      .Kernel(ToNumberKernel)
      .NotDifferentiable();
}

}  // namespace capstan
