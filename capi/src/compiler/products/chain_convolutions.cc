#include <forward_list>
#include <map>

#include "compiler/compile.h"
#include "compiler/outline.h"
#include "compiler/products/folded_product.h"
#include "cpu/conv/chain.h"
#include "cpu/gemm/bfloat16/rounding.h"
#include "runtime/cancellation.h"

namespace capstan {
namespace {

struct ChainLink {
  Ref<const FoldedProduct> convolution;
  size_t first_input;  // Its own inputs, after the image.
  size_t end_input;
};

// Its inputs are the first image, and then the other inputs of each link. The shapes of each run
// decide which links go in bands together.
class ConvolutionChain final : public Program::Compound {
 public:
  ConvolutionChain(std::vector<ChainLink> links, Program members)
      : links_(std::move(links)), one_by_one_(std::move(members)) {}

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override {
    // A profile must tell the layers apart.
    if (frame.monitor) return one_by_one_.Run(frame, context, std::move(inputs));
    const cpu::FactorRounding rounding(frame.bfloat16_products);
    const StopCheck stop(frame);
    Tensor image = std::move(inputs[0]);
    for (std::span<const ChainLink> rest = links_; !rest.empty();) {
      stop.Before({&image, 1});
      size_t done = rest.size() > 1 ? RunInBands(rest, inputs, image) : 0;
      if (done == 0) {
        Tensors own = InputsOf(rest[0], std::move(image), inputs);
        image = std::move(rest[0].convolution->Run(frame, context, std::move(own))[0]);
        done = 1;
      }
      for (size_t i = rest[0].first_input; i < rest[done - 1].end_input; ++i) inputs[i] = {};
      rest = rest.subspan(done);
    }
    return {std::move(image)};
  }

 private:
  static Tensors InputsOf(const ChainLink& link, Tensor image, TensorSpan inputs) {
    Tensors own;
    own.push_back(std::move(image));
    own.append(inputs.subspan(link.first_input, link.end_input - link.first_input));
    return own;
  }

  // Takes `image` through as many links as it pays to, and says how many. That is never one.
  static size_t RunInBands(std::span<const ChainLink> links, TensorSpan inputs, Tensor& image) {
    std::vector<cpu::Convolution> chain;
    std::forward_list<cpu::ColumnAffine> affines;
    Tensor last = image;
    for (const ChainLink& link : links) {
      const Tensors own = InputsOf(link, last, inputs);
      std::optional<Product::Job> job = link.convolution->JobFor(own);
      if (!job) break;
      auto& next = std::get<cpu::Convolution>(job->work);
      if (!cpu::OutgrowsCache(chain.empty() ? next : chain.back()) ||
          !cpu::JoinsChain(chain, next)) {
        break;
      }
      next.output = nullptr;
      const Tensor without_memory = Tensor::External(next.dtype, job->shape, nullptr, nullptr);
      Tensor output =
          link.convolution->FitTail(without_memory, job->columns, own,
                                    affines.emplace_front(next.dtype, job->columns), next.epilogue);
      if (!output) break;
      last = std::move(output);
      chain.push_back(next);
    }
    if (chain.size() < 2) return 0;
    Tensor result = Tensor::Allocate(last.dtype(), last.shape());
    cpu::ConvolveChain(chain, result.raw());
    image = std::move(result);
    return chain.size();
  }

  std::vector<ChainLink> links_;
  Plan one_by_one_;
};

const FoldedProduct* AsFoldedConvolution(const Program::Instruction& instruction) {
  const auto* const folded = dynamic_cast<const FoldedProduct*>(instruction.compound.get());
  return folded != nullptr && folded->Convolves() ? folded : nullptr;
}

// The chain takes the place of its last member, where all its inputs are ready.
void JoinIntoChain(Program& program, const std::vector<int>& members) {
  Program::Instruction call;
  call.inputs = {program.instructions[members[0]].inputs[0]};
  std::vector<ChainLink> links;
  std::vector<Program::Instruction> taken;
  for (const int s : members) {
    const Program::Instruction& member =
        taken.emplace_back(std::exchange(program.instructions[s], {}));
    const size_t first = call.inputs.size();
    call.inputs.append(std::span<const int>(member.inputs).subspan(1));
    call.outputs = member.outputs;
    links.push_back({AsFoldedConvolution(member), first, call.inputs.size()});
  }
  call.compound = New<ConvolutionChain>(
      std::move(links), Excerpt(program, std::move(taken), call.inputs, call.outputs));
  program.instructions[members.back()] = std::move(call);
}

}  // namespace

void ChainConvolutions(Program& program) {
  const Wiring wiring(program);
  std::map<int, std::vector<int>> chains;  // By their last output.
  for (int s = 0; s < std::ssize(program.instructions); ++s) {
    const Program::Instruction& instruction = program.instructions[s];
    if (AsFoldedConvolution(instruction) == nullptr) continue;
    const int image = instruction.inputs[0];
    std::vector<int>& members = chains[instruction.outputs[0]];
    if (!wiring.IsResult(image) && wiring.ReadersOf(image).size() == 1) {
      if (const auto before = chains.extract(image)) members = std::move(before.mapped());
    }
    members.push_back(s);
  }
  for (const auto& [output, members] : chains) {
    if (members.size() > 1) JoinIntoChain(program, members);
  }
  EraseEmptied(program);
}

}  // namespace capstan
