#include <algorithm>

#include "compiler/compile.h"
#include "compiler/outline.h"
#include "cpu/elementwise/loop_table.h"
#include "cpu/fused/products.h"
#include "graph/plan.h"
#include "runtime/table/image_layout.h"
#include "runtime/table/op_context.h"

namespace capstan {
namespace {

// A matrix product or a convolution, a bias and perhaps an activation; or a matrix product that is
// added to a matrix, over which it is written. Any other inputs take the instructions one by one,
// which also reports their errors.
class BiasedProduct final : public Program::Compound {
 public:
  explicit BiasedProduct(const Program& chain)
      : op_(chain.instructions[0].op),
        adds_matrix_(chain.instructions.size() == 2 && op_->name() == "MatMul" &&
                     chain.instructions[1].op->name() != "BiasAdd"),
        one_by_one_(chain) {
    epilogue_.dtype = chain.values[0].dtype;
    if (chain.instructions.size() < 3) return;
    const std::string& activation = chain.instructions[2].op->name();
    if (activation == "Relu") {
      epilogue_.low = 0;
    } else {
      epilogue_.activation = &(*cpu::FindLoops(activation))[epilogue_.dtype];
    }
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
      const bool has_room = adds_matrix_ && addend.shape() == *shape && addend.IsUnique();
      return has_room && cpu::TryToAddProduct(FactorsOf(inputs), addend) ? addend.Alias()
                                                                         : Tensor();
    }
    Tensor output = Tensor::Allocate(epilogue_.dtype, *shape);
    cpu::Epilogue epilogue = epilogue_;
    epilogue.bias = addend.raw();
    if (output.rank() == 2) {
      cpu::MultiplyWithEpilogue(FactorsOf(inputs), epilogue, output);
    } else {
      cpu::ConvolveWithEpilogue(inputs[0], inputs[1], WindowOf(inputs[0], inputs[1]), epilogue,
                                output);
    }
    return output;
  }

  std::optional<Shape> OutputShape(TensorSpan factors) const try {
    ShapeContext c(*op_, factors);
    op_->def().shape_rule(c);
    return c.output_shape(0);
  } catch (const Error&) {
    return std::nullopt;
  }

  cpu::Factors FactorsOf(TensorSpan inputs) const {
    return {inputs[0], inputs[1], op_->attr<bool>("transpose_a"), op_->attr<bool>("transpose_b")};
  }

  cpu::Window WindowOf(const Tensor& input, const Tensor& filter) const {
    return ImageLayout(*op_, 2).Slide(input.shape(), {filter.dim(0), filter.dim(1)},
                                      op_->attr<Dims>("strides"), &op_->attr<Dims>("dilations"));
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
    for (int s = 0; s < std::ssize(program.instructions); ++s) {
      for (const int input : program.instructions[s].inputs) reader_[input] = s;
    }
  }

  void Run() {
    for (int s = 0; s < std::ssize(program_.instructions); ++s) {
      const Program::Instruction& instruction = program_.instructions[s];
      if (!instruction.op || instruction.required || !IsProduct(*instruction.op)) continue;
      const DType dtype = program_.values[instruction.outputs[0]].dtype;
      const int sum = SoleReader(s);
      if ((dtype != DType::kFloat32 && dtype != DType::kFloat64) || sum < 0) continue;
      if (AddsBias(program_.instructions[sum], instruction.outputs[0])) {
        const int activation = SoleReader(sum);
        const bool activates =
            activation >= 0 && IsActivation(*program_.instructions[activation].op);
        Fold(activates ? std::vector{s, sum, activation} : std::vector{s, sum});
      } else if (instruction.op->name() == "MatMul" && AddsMatrices(program_.instructions[sum])) {
        Fold({s, sum});
      }
    }
    std::erase_if(program_.instructions,
                  [](const Program::Instruction& s) { return !s.op && !s.compound; });
  }

 private:
  // The plain instruction that alone uses the output of instruction `s`, or -1.
  int SoleReader(int s) const {
    const int value = program_.instructions[s].outputs[0];
    if (uses_[value] != 1 || reader_[value] < 0) return -1;
    const Program::Instruction& reader = program_.instructions[reader_[value]];
    return reader.op && !reader.required ? reader_[value] : -1;
  }

  const Shape& ShapeOf(int value) const { return program_.values[value].shape; }

  bool AddsBias(const Program::Instruction& instruction, int product) const {
    if (instruction.inputs[0] != product) return false;
    if (instruction.op->name() == "BiasAdd") return !ChannelsComeFirst(*instruction.op);
    return IsAddition(*instruction.op) && ShapeOf(instruction.inputs[1]).rank() == 1;
  }

  bool AddsMatrices(const Program::Instruction& instruction) const {
    return IsAddition(*instruction.op) &&
           ShapeOf(instruction.inputs[0]) == ShapeOf(instruction.inputs[1]);
  }

  // The folded instruction takes the addition's place, where all three inputs are ready.
  void Fold(const std::vector<int>& chain) {
    std::vector<Program::Instruction>& instructions = program_.instructions;
    const Program::Instruction& product = instructions[chain[0]];
    const bool product_is_first = instructions[chain[1]].inputs[0] == product.outputs[0];
    Program::Instruction folded;
    folded.inputs = {product.inputs[0], product.inputs[1],
                     instructions[chain[1]].inputs[product_is_first ? 1 : 0]};
    folded.outputs = instructions[chain.back()].outputs;

    // Inside, the values are the two factors, the addend, and then each instruction's output.
    const SmallVector<int, 4> operands[] = {
        {0, 1}, {product_is_first ? 3 : 2, product_is_first ? 2 : 3}, {4}};
    Program inner;
    inner.num_arguments = 3;
    for (const int input : folded.inputs) {
      inner.values.push_back({ShapeOf(input), program_.values[input].dtype});
    }
    for (size_t i = 0; i < chain.size(); ++i) {
      Program::Instruction& instruction =
          inner.instructions.emplace_back(std::exchange(instructions[chain[i]], {}));
      inner.values.push_back(program_.values[instruction.outputs[0]]);
      instruction.inputs = operands[i];
      instruction.outputs[0] = static_cast<int>(inner.values.size()) - 1;
    }
    inner.results = {inner.instructions.back().outputs[0]};
    folded.compound = New<BiasedProduct>(inner);
    instructions[chain[1]] = std::move(folded);
  }

  Program& program_;
  std::vector<int> uses_;
  std::vector<int> reader_;
};

}  // namespace

void FoldEpilogues(Program& program) { Folder(program).Run(); }

}  // namespace capstan
