#include "nn/optimizers/gradient_checks.h"

#include <algorithm>

#include "cpu/reduce/finite.h"
#include "nn/tree/listings.h"
#include "runtime/call.h"
#include "runtime/frame.h"

namespace capstan::nn {
namespace {

Tensor Shaped(const Tensor& x, const Shape& shape) {
  return shape.Covers(x.shape()) ? x : Call<"EnsureShape">({x}, {{"shape", shape}});
}

void RequireFitWhenRun(Target& target, const std::string& subject) {
  const Shape shape = GradientTypeOf(target.variable).shape;
  if (!target.rows) {
    target.gradient = Shaped(target.gradient, shape);
    return;
  }
  target.gradient = Shaped(target.gradient, Shape{kUnknownDim}.Concat(shape.Slice(1)));
  const Tensor rows = target.rows = Shaped(target.rows, {kUnknownDim});
  const Tensor inside =
      Call<"LogicalAnd">({Call<"GreaterEqual">({rows, Int(0, rows.dtype())}),
                          Call<"Less">({rows, DimOf(target.variable, 0, rows.dtype())})});
  const Tensor fits = Call<"LogicalAnd">(
      {Call<"All">({inside, Int(0)}), Call<"Equal">({DimOf(rows, 0), DimOf(target.gradient, 0)})});
  Call<"Assert">({fits, Literal(Tensor::OfString(subject + ": it does not fit its rows")), rows});
}

void RequireFinite(const Tensor& gradient, const std::string& subject, bool squares) {
  Tensor real = gradient;
  if (kComplex.Contains(gradient.dtype())) {
    const DType part = gradient.dtype() == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
    real = Call<"ComplexAbs">({gradient}, {{"Tout", part}});
  }
  CallAll(*Prepare("CheckNumerics", {{"message", subject}, {"_capstan_squares", squares}}),
          {&real, 1});
}

}  // namespace

void RequireDistinct(TensorSpan variables) {
  SmallVector<std::pair<uint64_t, size_t>, 16> ids;
  for (size_t i = 0; i < variables.size(); ++i) ids.emplace_back(variables[i].id(), i);
  std::ranges::sort(ids);
  for (size_t i = 1; i < ids.size(); ++i) {
    Check(ids[i - 1].first != ids[i].first, "variables {} and {} are the same variable",
          ids[i - 1].second, ids[i].second);
  }
}

void RequireFit(const Target& target) {
  const auto& [i, variable, gradient, rows] = target;
  const TensorType type = GradientTypeOf(variable);
  const bool fits = rows ? !type.shape.IsScalar() && !gradient.shape().IsScalar() &&
                               type.shape.Slice(1).IsCompatibleWith(gradient.shape().Slice(1)) &&
                               rows.shape().IsCompatibleWith({gradient.dim(0)}) &&
                               kIndex.Contains(rows.dtype())
                         : type.shape.IsCompatibleWith(gradient.shape());
  if (!fits || type.dtype != gradient.dtype() || !kInexact.Contains(type.dtype)) {
    Fail(Code::kInvalidArgument, "variable {} is {}, but its gradient is {}{}", i, type, gradient,
         rows ? " for the rows " + ToString(rows) : "");
  }
  if (!rows || !rows.has_data() || type.shape[0] < 0) return;
  for (const int64_t row : rows.ToInts()) {
    Check(row >= 0 && row < type.shape[0], "variable {} is {}, but its gradient has a row {}", i,
          type, row);
  }
}

void RequireSound(TensorSpan variables, std::span<Target> targets, bool squares) {
  const bool tracing = static_cast<bool>(CurrentFrame().trace);
  const auto is_finite = [&](const Target& target) {
    return target.gradient.has_data() && cpu::AllFinite(target.gradient, squares);
  };
  if (!tracing && std::ranges::all_of(targets, is_finite)) return;

  const std::vector<std::string> names = NamesOfListed(variables);
  for (Target& target : targets) {
    const std::string& name = names[target.position];
    const std::string subject =
        fmt::format("no variable was updated, because of the gradient of variable {}{}",
                    target.position, name.empty() ? "" : " ('" + name + "')");
    if (tracing) RequireFitWhenRun(target, subject);
    RequireFinite(target.gradient, subject, squares);
  }
}

Tensor Sound(const Tensor& value, const TensorType& type, const std::string& subject) {
  Check(value.dtype() == type.dtype && type.shape.IsCompatibleWith(value.shape()),
        "{} must be {}, but is {}", subject, type, value);
  Tensor shaped = Shaped(value, type.shape);
  RequireFinite(shaped, subject, false);
  return shaped;
}

}  // namespace capstan::nn
