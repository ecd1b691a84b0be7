#include "cpu/nn/softmax.h"

#include "ops/op_family.h"
#include "runtime/frame.h"

namespace capstan {
namespace {

using cpu::SoftmaxKind;

void SoftmaxShape(ShapeContext& c) { c.SetShape(0, c.WithRankAtLeast(0, 1)); }

KernelFn SoftmaxKernel(SoftmaxKind kind) {
  return Widened([kind](KernelContext& c) {
    const Tensor& logits = c.input(0);
    const Tensor& out = c.AllocateInPlace(0);
    if (out.size() == 0) return;
    cpu::Softmax(
        {kind, out.dtype(), out.size() / out.dim(-1), out.dim(-1), logits.raw(), out.raw()});
  });
}

void CrossEntropyShape(ShapeContext& c) {
  const std::optional<Shape> broadcast = Broadcast(c.shape(0), c.shape(1));
  const std::optional<Shape> shape = broadcast ? Merge(*broadcast, Shape::OfRank(2)) : std::nullopt;
  if (!shape) {
    Fail(Code::kInvalidArgument,
         "features and labels must broadcast to a matrix: features is {}, labels is {}", c.input(0),
         c.input(1));
  }
  c.SetShape(0, {(*shape)[0]});
  c.SetShape(1, *shape);
}

void SparseCrossEntropyShape(ShapeContext& c) {
  const Shape features = c.WithRank(0, 2);
  const int64_t labels = c.WithRank(1, 1)[0];
  Check(DimsAgree(features[0], labels), "each row needs one label: features is {}, labels is {}",
        c.input(0), c.input(1));
  Check(features[1] != 0, "there must be at least one class, but features is {}", c.input(0));
  const int64_t rows = MergeDims(features[0], labels);
  c.SetShape(0, {rows});
  c.SetShape(1, {rows, features[1]});
}

void CrossEntropy(KernelContext& c, SoftmaxKind kind, const Tensor& logits, const Tensor& labels) {
  const Tensor& backprop = c.Allocate(1);
  if (backprop.size() == 0) {
    c.AllocateZeros(0);
    return;
  }
  cpu::Softmax({kind, logits.dtype(), logits.dim(0), logits.dim(1), logits.raw(), backprop.raw(),
                labels.raw(), c.Allocate(0).raw()});
}

void CrossEntropyKernel(KernelContext& c) {
  const Shape& shape = c.output_shape(1);
  const auto whole = [&](int i) {
    if (c.shape(i) == shape) return c.input(i);
    const FrameScope unrecorded(EmptyFrame());
    return Call<"BroadcastTo">({c.input(i), Ints(shape.dims(), DType::kInt64)});
  };
  CrossEntropy(c, SoftmaxKind::kCrossEntropy, whole(0), whole(1));
}

void SparseCrossEntropyKernel(KernelContext& c) {
  const Tensor labels = Converted(c.input(1), DType::kInt64);
  const int64_t classes = c.input(0).dim(1);
  for (int64_t row = 0; row < labels.size(); ++row) {
    const int64_t label = labels.data<int64_t>()[row];
    Check(label >= 0 && label < classes, "labels[{}] is {}, which is not in [0, {})", row, label,
          classes);
  }
  CrossEntropy(c, SoftmaxKind::kSparseCrossEntropy, c.input(0), labels);
}

Tensor RowSums(const Tensor& x) { return Sum(x, Int(-1), true); }

Tensor ThroughSoftmax(const Tensor& softmax, const Tensor& grad) {
  return (grad - RowSums(grad * softmax)) * softmax;
}

Tensor LossGradientColumn(const Backward& b) { return Reshape(b.grad(0), {-1, 1}); }

Tensor WholeLogits(const Backward& b) { return BroadcastLike(b.input(0), b.output_like(1)); }

// The loss's slope is softmax * sum(labels) - labels, and backprop is that only if the sum is 1.
Tensor LossSlope(const Backward& b) {
  if (kInteger.Contains(b.input_like(1).dtype())) return b.output(1);
  const Tensor labels = BroadcastLike(b.input(1), b.output_like(1));
  return b.output(1) + (RowSums(labels) - 1) * (b.output(1) + labels);
}

Tensor LogitsGradient(const Backward& b) {
  Tensor of_loss = b.has_grad(0) ? LossGradientColumn(b) * LossSlope(b) : Tensor();
  if (!b.has_grad(1)) return of_loss;
  const Tensor of_backprop = ThroughSoftmax(Call<"Softmax">({WholeLogits(b)}), b.grad(1));
  return of_loss ? of_loss + of_backprop : of_backprop;
}

Tensor LabelsGradient(const Backward& b) {
  if (!b.has_grad(0)) return -b.grad(1);
  const Tensor of_loss = -LossGradientColumn(b) * Call<"LogSoftmax">({WholeLogits(b)});
  return b.has_grad(1) ? of_loss - b.grad(1) : of_loss;
}

}  // namespace

CAPSTAN_OP_FAMILY(Softmax) {
  ops.Add("Softmax(logits: T) -> (softmax: T) [T: floating]")
      .Shape(SoftmaxShape)
      .Kernel(SoftmaxKernel(SoftmaxKind::kProbabilities))
      .Gradient(Saves::Output(0),
                [](const Backward& b) { return ThroughSoftmax(b.output(0), b.grad(0)); });

  ops.Add("LogSoftmax(logits: T) -> (logsoftmax: T) [T: floating]")
      .Shape(SoftmaxShape)
      .Kernel(SoftmaxKernel(SoftmaxKind::kLogarithms))
      .Gradient(Saves::Output(0), [](const Backward& b) {
        return b.grad(0) - RowSums(b.grad(0)) * Call<"Exp">({b.output(0)});
      });

  ops.Add(
         "SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> (loss: T, backprop: T) "
         "[T: floating]")
      .Shape(CrossEntropyShape)
      .Kernel(Widened(CrossEntropyKernel))
      .Gradient(Saves::AllInputs() | Saves::Output(1), [](const Backward& b) -> Gradients {
        return {b.For(0, [&] { return SumLike(LogitsGradient(b), b.input_like(0)); }),
                b.For(1, [&] { return SumLike(LabelsGradient(b), b.input_like(1)); })};
      });

  ops.Add(
         "SparseSoftmaxCrossEntropyWithLogits(features: T, labels: Tlabels) -> "
         "(loss: T, backprop: T) [T: floating, Tlabels: index = int64]")
      .Shape(SparseCrossEntropyShape)
      .Kernel(Widened(SparseCrossEntropyKernel))
      .Gradient(Saves::Input(0) | Saves::Output(1), LogitsGradient);
}

}  // namespace capstan
