#include <algorithm>

#include "compiler/compile.h"
#include "compiler/outline.h"
#include "cpu/conv/convolution.h"
#include "cpu/elementwise/loop_table.h"
#include "cpu/gemm/matmul.h"
#include "graph/plan.h"
#include "ops/nn/layout.h"
#include "runtime/table/op_context.h"

namespace capstan {
namespace {

// A matrix product or a convolution, a bias and perhaps an activation; or a matrix product that is
// added to a matrix, over which it is written. Any other inputs take the steps one by one, which
// also reports their errors.
class BiasedProduct final : public Program::Compound {
 public:
  explicit BiasedProduct(const Program& steps)
      : op_(steps.steps[0].op),
        adds_matrix_(steps.steps.size() == 2 && op_->name() == "MatMul" &&
                     steps.steps[1].op->name() != "BiasAdd"),
        one_by_one_(steps) {
    epilogue_.dtype = steps.values[0].dtype;
    if (steps.steps.size() < 3) return;
    const std::string& activation = steps.steps[2].op->name();
    epilogue_.relu = activation == "Relu";
    if (!epilogue_.relu) epilogue_.activation = &(*cpu::FindLoops(activation))[epilogue_.dtype];
  }

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override {
    if (Tensor output = TryAsOne(inputs)) return {std::move(output)};
    return one_by_one_.Run(frame, context, std::move(inputs));
  }

 private:
  Tensor TryAsOne(TensorSpan inputs) const {
    const auto is_usual = [](const Tensor& x) { return x.has_data() && x.size() > 0; };
    if (!std::ranges::all_of(inputs, is_usual)) return {};
    const std::optional<Shape> shape = OutputShape(inputs.first(2));
    if (!shape || shape->NumElements() == 0) return {};
    const Tensor& addend = inputs[2];
    if (addend.shape() != Shape{(*shape)[-1]}) {
      return adds_matrix_ && addend.shape() == *shape ? TryToAccumulate(inputs) : Tensor();
    }
    Tensor output = Tensor::Allocate(epilogue_.dtype, *shape);
    cpu::Epilogue epilogue = epilogue_;
    epilogue.bias = addend.raw();
    if (output.rank() == 2) {
      cpu::MatrixProduct product = ProductOf(inputs[0], inputs[1], output);
      product.epilogue = epilogue;
      cpu::MatMul(product);
    } else {
      Convolve(inputs[0], inputs[1], epilogue, output);
    }
    return output;
  }

  Tensor TryToAccumulate(TensorSpan inputs) const {
    cpu::MatrixProduct product = ProductOf(inputs[0], inputs[1], inputs[2]);
    const auto depth_bytes = product.depth * static_cast<int64_t>(SizeOf(product.dtype));
    if (!inputs[2].IsUnique() || depth_bytes > cpu::kBlockDepthBytes) return {};
    product.accumulate = true;
    cpu::MatMul(product);
    return inputs[2].Alias();
  }

  std::optional<Shape> OutputShape(TensorSpan factors) const try {
    ShapeContext c(*op_, factors);
    op_->def().shape_rule(c);
    return c.output_shape(0);
  } catch (const Error&) {
    return std::nullopt;
  }

  cpu::MatrixProduct ProductOf(const Tensor& a, const Tensor& b, const Tensor& output) const {
    const auto view = [](const Tensor& matrix, bool flipped) {
      const cpu::MatrixView plain = {matrix.raw(), matrix.dim(1)};
      return flipped ? plain.Transposed() : plain;
    };
    const bool flip_a = op_->attr<bool>("transpose_a");
    return {output.dtype(),        output.dim(0),   output.dim(1),
            a.dim(flip_a ? 0 : 1), view(a, flip_a), view(b, op_->attr<bool>("transpose_b")),
            output.raw(),          output.dim(1)};
  }

  void Convolve(const Tensor& input, const Tensor& filter, const cpu::Epilogue& epilogue,
                const Tensor& output) const {
    const cpu::Window window =
        ImageLayout(*op_, 2).Slide(input.shape(), {filter.dim(0), filter.dim(1)},
                                   op_->attr<Dims>("strides"), &op_->attr<Dims>("dilations"));
    const int64_t groups = input.dim(3) / filter.dim(2);
    cpu::Convolve({output.dtype(), cpu::ConvolutionPass::kOutput, window, groups, filter.dim(2),
                   output.dim(3) / groups, input.raw(), filter.raw(), output.raw(), epilogue});
  }

  Ref<const Op> op_;
  bool adds_matrix_;
  cpu::Epilogue epilogue_;
  Plan one_by_one_;
};

bool IsProduct(const Op& op) {
  return op.name() == "MatMul" || (op.name() == "Conv2D" && !ChannelsComeFirst(op));
}

bool IsAddition(const Op& op) { return op.name() == "AddV2" || op.name() == "Add"; }

bool IsActivation(const Op& op) {
  constexpr std::string_view kNames[] = {"Relu", "Relu6", "Tanh",     "Sigmoid",
                                         "Elu",  "Selu",  "Softplus", "Softsign"};
  return std::ranges::count(kNames, op.name()) > 0;
}

class Folder {
 public:
  explicit Folder(Program& program)
      : program_(program), uses_(CountUses(program)), reader_(program.values.size(), -1) {
    for (int s = 0; s < std::ssize(program.steps); ++s) {
      for (const int input : program.steps[s].inputs) reader_[input] = s;
    }
  }

  void Run() {
    for (int s = 0; s < std::ssize(program_.steps); ++s) {
      const Program::Step& step = program_.steps[s];
      if (!step.op || step.required || !IsProduct(*step.op)) continue;
      const DType dtype = program_.values[step.outputs[0]].dtype;
      const int sum = SoleReader(s);
      if ((dtype != DType::kFloat32 && dtype != DType::kFloat64) || sum < 0) continue;
      if (AddsBias(program_.steps[sum], step.outputs[0])) {
        const int activation = SoleReader(sum);
        const bool activates = activation >= 0 && IsActivation(*program_.steps[activation].op);
        Fold(activates ? std::vector{s, sum, activation} : std::vector{s, sum});
      } else if (step.op->name() == "MatMul" && AddsMatrices(program_.steps[sum])) {
        Fold({s, sum});
      }
    }
    std::erase_if(program_.steps, [](const Program::Step& s) { return !s.op && !s.compound; });
  }

 private:
  // The plain step that alone uses the output of step `s`, or -1.
  int SoleReader(int s) const {
    const int value = program_.steps[s].outputs[0];
    if (uses_[value] != 1 || reader_[value] < 0) return -1;
    const Program::Step& reader = program_.steps[reader_[value]];
    return reader.op && !reader.required ? reader_[value] : -1;
  }

  const Shape& ShapeOf(int value) const { return program_.values[value].shape; }

  bool AddsBias(const Program::Step& step, int product) const {
    if (step.inputs[0] != product) return false;
    if (step.op->name() == "BiasAdd") return !ChannelsComeFirst(*step.op);
    return IsAddition(*step.op) && ShapeOf(step.inputs[1]).rank() == 1;
  }

  bool AddsMatrices(const Program::Step& step) const {
    return IsAddition(*step.op) && ShapeOf(step.inputs[0]) == ShapeOf(step.inputs[1]);
  }

  // The folded step takes the addition's place, where all three inputs are ready.
  void Fold(const std::vector<int>& chain) {
    std::vector<Program::Step>& steps = program_.steps;
    const Program::Step& product = steps[chain[0]];
    const bool product_is_first = steps[chain[1]].inputs[0] == product.outputs[0];
    Program::Step folded;
    folded.inputs = {product.inputs[0], product.inputs[1],
                     steps[chain[1]].inputs[product_is_first ? 1 : 0]};
    folded.outputs = steps[chain.back()].outputs;

    // Inside, the values are the two factors, the addend, and then each step's output.
    const SmallVector<int, 4> operands[] = {
        {0, 1}, {product_is_first ? 3 : 2, product_is_first ? 2 : 3}, {4}};
    Program inner;
    inner.num_arguments = 3;
    for (const int input : folded.inputs) {
      inner.values.push_back({ShapeOf(input), program_.values[input].dtype});
    }
    for (size_t i = 0; i < chain.size(); ++i) {
      Program::Step& step = inner.steps.emplace_back(std::exchange(steps[chain[i]], {}));
      inner.values.push_back(program_.values[step.outputs[0]]);
      step.inputs = operands[i];
      step.outputs[0] = static_cast<int>(inner.values.size()) - 1;
    }
    inner.results = {inner.steps.back().outputs[0]};
    folded.compound = New<BiasedProduct>(inner);
    steps[chain[1]] = std::move(folded);
  }

  Program& program_;
  std::vector<int> uses_;
  std::vector<int> reader_;
};

}  // namespace

void FoldEpilogues(Program& program) { Folder(program).Run(); }

}  // namespace capstan
