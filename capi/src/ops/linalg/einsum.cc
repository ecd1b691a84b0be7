#include <algorithm>

#include "cpu/copy/strided.h"
#include "cpu/gemm/bfloat16/rounding.h"
#include "ops/linalg/einsum_equation.h"
#include "ops/linalg/product_kernel.h"
#include "ops/op_family.h"
#include "runtime/frame.h"

namespace capstan {
namespace {

Equation EquationOf(const Op& op, int num_inputs) {
  return Equation::Parse(op.attr<std::string>("equation"), num_inputs);
}

// These serve labels as numbers and as letters.
template <typename Labels>
bool Has(const Labels& labels, typename Labels::value_type label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

// The labels that pass `keep`, each once.
template <typename Labels, typename Keep>
Labels Distinct(const Labels& labels, const Keep& keep) {
  Labels kept;
  for (const auto label : labels) {
    if (keep(label) && !Has(kept, label)) kept.push_back(label);
  }
  return kept;
}

Dims Joined(Dims first, const Dims& second, const Dims& third) {
  first.append(second);
  first.append(third);
  return first;
}

struct Labelled {
  Tensor tensor;
  Dims labels;
};

// An equation over concrete inputs, none of them empty.
class Contraction {
 public:
  explicit Contraction(const LabelledAxes& axes) : axes_(axes) {}

  Tensor Run(TensorSpan inputs) const {
    const Labelled result = inputs.size() == 1 ? Reduced({inputs[0], axes_.inputs[0]}, {})
                                               : Product(inputs[0], inputs[1]);
    const Dims distinct = Distinct(axes_.output, [](int64_t) { return true; });
    if (distinct == axes_.output) return Arranged(result, distinct);
    const Labelled diagonal = {cpu::ZerosOf(result.tensor.dtype(), SizesOf(axes_.output)),
                               axes_.output};
    cpu::Copy(View(result, distinct), View(diagonal, distinct));
    return diagonal.tensor;
  }

  Dims SizesOf(Dims labels) const {
    for (int64_t& label : labels) label = axes_.sizes[label];
    return labels;
  }

 private:
  int64_t CountOf(const Dims& labels) const { return Shape(SizesOf(labels)).NumElements(); }

  // One axis for each of `order`. Axes that share a label become their diagonal.
  cpu::Strided View(const Labelled& x, const Dims& order) const {
    cpu::Strided view = cpu::Strided::Of(x.tensor);
    const Dims strides = std::exchange(view.strides, Dims(order.size(), 0));
    view.dims = SizesOf(order);
    for (size_t i = 0; i < order.size(); ++i) {
      for (size_t axis = 0; axis < x.labels.size(); ++axis) {
        if (x.labels[axis] == order[i]) view.strides[i] += strides[axis];
      }
    }
    return view;
  }

  bool LiesAs(const Labelled& x, const Dims& order) const {
    return CountOf(order) == x.tensor.size() && View(x, order).IsContiguous();
  }

  Tensor Arranged(const Labelled& x, const Dims& order) const {
    if (LiesAs(x, order)) return x.tensor.Reshaped(SizesOf(order));
    Tensor arranged = Tensor::Allocate(x.tensor.dtype(), SizesOf(order));
    cpu::Copy(View(x, order), cpu::Strided::Of(arranged));
    return arranged;
  }

  // Without its axes of size 1, which takes care of broadcasting.
  static Labelled Squeezed(const Tensor& x, const Dims& labels) {
    Dims dims;
    Dims kept;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.dim(axis) == 1) continue;
      dims.push_back(x.dim(axis));
      kept.push_back(labels[axis]);
    }
    return {x.Reshaped(dims), kept};
  }

  // Takes diagonals, and sums the axes that neither the output nor the other input has.
  Labelled Reduced(const Labelled& x, const Dims& other) const {
    const Dims distinct = Distinct(x.labels, [](int64_t) { return true; });
    const Tensor diagonal = Arranged(x, distinct);
    Dims kept;
    Dims summed;
    for (int axis = 0; axis < diagonal.rank(); ++axis) {
      if (Has(axes_.output, distinct[axis]) || Has(other, distinct[axis])) {
        kept.push_back(distinct[axis]);
      } else {
        summed.push_back(axis);
      }
    }
    return {summed.empty() ? diagonal : Sum(diagonal, Ints(summed)), kept};
  }

  // As a batch of matrices, which is left transposed if it already lies that way.
  std::pair<Tensor, bool> Matrices(const Labelled& x, const Dims& batch, const Dims& rows,
                                   const Dims& columns) const {
    // BatchMatMulV2 would conjugate a complex one.
    const bool flipped = !kComplex.Contains(x.tensor.dtype()) &&
                         !LiesAs(x, Joined(batch, rows, columns)) &&
                         LiesAs(x, Joined(batch, columns, rows));
    const Dims& outer = flipped ? columns : rows;
    const Dims& inner = flipped ? rows : columns;
    return {Arranged(x, Joined(batch, outer, inner))
                .Reshaped({CountOf(batch), CountOf(outer), CountOf(inner)}),
            flipped};
  }

  Labelled Product(const Tensor& first, const Tensor& second) const {
    Labelled a = Squeezed(first, axes_.inputs[0]);
    Labelled b = Reduced(Squeezed(second, axes_.inputs[1]), a.labels);
    a = Reduced(a, b.labels);
    const auto shared = [&](int64_t label) { return Has(a.labels, label) && Has(b.labels, label); };
    // The input that has the output's earlier axes goes first, which saves a transposition.
    const Dims own = Distinct(
        axes_.output, [&](int64_t label) { return Has(a.labels, label) != Has(b.labels, label); });
    if (!own.empty() && Has(b.labels, own[0])) std::swap(a, b);

    const Dims batch = Distinct(axes_.output, shared);
    const Dims depth =
        Distinct(a.labels, [&](int64_t label) { return shared(label) && !Has(batch, label); });
    const Dims rows = Distinct(a.labels, std::not_fn(shared));
    const Dims columns = Distinct(b.labels, std::not_fn(shared));
    const auto [x, adj_x] = Matrices(a, batch, rows, depth);
    const auto [y, adj_y] = Matrices(b, batch, depth, columns);
    const Tensor product =
        depth.empty() && !adj_x && !adj_y
            ? x * y
            : Call<"BatchMatMulV2">({x, y}, {{"adj_x", adj_x}, {"adj_y", adj_y}});
    const Dims labels = Joined(batch, rows, columns);
    return {product.Reshaped(SizesOf(labels)), labels};
  }

  const LabelledAxes& axes_;
};

void EinsumShape(ShapeContext& c) {
  if (const auto axes = LabelAxes(EquationOf(c.op(), c.num_inputs()), c.inputs())) {
    c.SetShape(0, Contraction(*axes).SizesOf(axes->output));
  }
}

void EinsumKernel(KernelContext& c) {
  const auto axes = LabelAxes(EquationOf(c.op(), c.num_inputs()), c.inputs());
  if (!axes || std::ranges::any_of(c.inputs(), [](const Tensor& x) { return x.size() == 0; })) {
    c.AllocateZeros(0);
    return;
  }
  const Frame unrecorded = {.bfloat16_products = cpu::MayRoundFactors()};
  const FrameScope scope(unrecorded);
  c.SetOutput(0, Contraction(*axes).Run(c.inputs()));
}

Tensor Einsum(const Equation& equation, const Tensors& inputs) {
  return Call<"Einsum">(inputs, {{"equation", ToString(equation)}});
}

// Names the axes under the ellipses, where that is possible because nothing is broadcast.
Equation WithoutEllipses(Equation equation, const Backward& b) {
  std::vector<Shape> hidden;
  for (int i = 0; i < b.num_inputs(); ++i) {
    const std::string& term = equation.inputs[i];
    if (!HasEllipsis(term)) continue;
    const auto begin = static_cast<int>(term.find(Equation::kEllipsis));
    const int after = static_cast<int>(term.size()) - begin - 1;
    hidden.push_back(HasEllipsis(equation.output)
                         ? b.input_like(i).shape().Slice(begin, after > 0 ? -after : kMaxRank)
                         : Shape());
  }
  if (hidden.size() == 2 && !(hidden[0] == hidden[1] && hidden[0].IsFullyKnown())) return equation;
  const int rank = hidden.empty() ? 0 : hidden[0].rank();
  const std::string text = ToString(equation);
  std::string names = Distinct(std::string("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"),
                               [&](char name) { return !Has(text, name); });
  if (rank < 0 || rank > std::ssize(names)) return equation;
  names.resize(rank);
  const auto expand = [&](std::string& term) {
    if (HasEllipsis(term)) term.replace(term.find(Equation::kEllipsis), 1, names);
  };
  std::ranges::for_each(equation.inputs, expand);
  expand(equation.output);
  return equation;
}

Tensor GradientOf(const Backward& b, const Equation& equation, int i) {
  const std::string& term = equation.inputs[i];
  Equation backward = {{equation.output}, term};
  Tensors operands = {b.grad(0)};
  if (b.num_inputs() == 2) {
    backward.inputs.push_back(equation.inputs[1 - i]);
    operands.push_back(Conj(b.input(1 - i)));
  }
  const auto is_named = [](char label) { return label != Equation::kEllipsis; };
  const std::string own = Distinct(term, is_named);
  const std::string reached = Distinct(own, [&](char label) {
    return Has(backward.inputs.front(), label) || Has(backward.inputs.back(), label);
  });
  if (reached == own && !HasEllipsis(equation.output)) return Einsum(backward, operands);

  // With the ellipsis in front, ordinary broadcasting and its undoing apply.
  const std::string front = HasEllipsis(equation.output) ? "." : "";
  const std::string own_front = HasEllipsis(term) ? "." : "";
  backward.output = front + reached;
  Tensor gradient = Einsum(backward, operands);
  const bool is_in_order = term == own_front + own;
  if (is_in_order && reached == own) return SumLike(gradient, b.input_like(i));
  Tensor ones = OnesFor(b.input_like(i));
  if (!is_in_order) ones = Einsum({{term}, own_front + own}, {ones});
  if (reached != own) {
    gradient = Einsum({{front + reached, own_front + own}, front + own}, {gradient, ones});
  }
  if (!front.empty()) gradient = SumLike(gradient, ones);
  return is_in_order ? gradient : Einsum({{own_front + own}, term}, {gradient});
}

Gradients EinsumGradient(const Backward& b) {
  const Equation equation = WithoutEllipses(EquationOf(b.op(), b.num_inputs()), b);
  Gradients gradients;
  for (int i = 0; i < b.num_inputs(); ++i) {
    gradients.push_back(b.For(i, [&] { return GradientOf(b, equation, i); }));
  }
  return gradients;
}

}  // namespace

CAPSTAN_OP_FAMILY(Einsum) {
  ops.Add("Einsum(inputs: N*T) -> (output: T) [equation: string, N: int >= 1, T: numeric]")
      .Shape(EinsumShape)
      .Kernel(AsProduct(EinsumKernel))
      .Gradient(Saves::OtherFactor(), EinsumGradient);
}

}  // namespace capstan
