#include <algorithm>

#include "graph/control_flow.h"
#include "graph/gradients/call_gradients.h"
#include "graph/gradients/differentiated_body.h"
#include "runtime/call.h"

namespace capstan {
namespace {

// What a branch returns in the place of another branch's saved value. Nothing reads it.
Tensor Padding(const Tensor& like) {
  if (like.dtype() == DType::kVariant) return EmptyListFor(Int(0));
  return Literal(Tensor::Zeros(like.dtype(), Shape()));
}

// The forward op is replaced by one that also returns what each branch's backward function needs.
// A second op with the same selector then runs the backward function of the branch that was taken.
class BranchDifferentiation {
 public:
  BranchDifferentiation(const Backward& b, Inliner inliner)
      : b_(b), inliner_(inliner), node_(b), offset_(NumSelectors(node_.kind())) {}

  Gradients Run() {
    DifferentiateBranches();
    if (connected_.empty()) return {};
    SaveForwardValues();
    Tensors found;
    if (node_.kind() == CallKind::kCall) {
      found = RunBackward(0);
    } else {
      std::vector<Ref<const Callback>> branches(bodies_.size());
      for (size_t k = 0; k < bodies_.size(); ++k) {
        branches[k] = NewCallback([this, k](Invocation& call) { call.results = RunBackward(k); });
      }
      found = Branch(CurrentFrame(), node_.kind(), node_.inputs()[0], branches);
    }
    Gradients gradients;
    gradients.resize(b_.num_inputs());
    for (size_t i = 0; i < connected_.size(); ++i) gradients[offset_ + connected_[i]] = found[i];
    return gradients;
  }

 private:
  void DifferentiateBranches() {
    std::vector<TensorType> types;
    std::vector<int> sources;
    std::vector<int> targets;
    for (int i = offset_; i < b_.num_inputs(); ++i) {
      types.push_back(b_.input_like(i).type());
      if (b_.needs(i)) sources.push_back(i - offset_);
    }
    for (int i = 0; i < b_.num_outputs(); ++i) {
      if (!b_.has_grad(i)) continue;
      targets.push_back(i);
      seeds_.push_back(b_.grad(i));
    }
    for (const Ref<const Function>& branch : node_.Functions()) {
      bodies_.emplace_back(*branch, inliner_, types, targets, sources,
                           DifferentiatedBody::Unconnected::kLeftOut, b_.sweep_id());
    }
    for (const int source : sources) {
      const auto reaches = [&](const DifferentiatedBody& body) {
        return std::ranges::binary_search(body.connected, source);
      };
      if (std::ranges::any_of(bodies_, reaches)) connected_.push_back(source);
    }
  }

  // Afterwards each backward function's captures are tensors of the enclosing graph.
  void SaveForwardValues() {
    std::vector<std::pair<const DifferentiatedBody*, Tensor*>> saved;
    for (DifferentiatedBody& body : bodies_) {
      for (Tensor& capture : body.backward.captures) {
        if (!body.IsFromForward(capture)) continue;
        if (const int argument = body.ArgumentBehind(capture); argument >= 0) {
          capture = node_.inputs()[offset_ + argument];
        } else {
          saved.emplace_back(&body, &capture);
        }
      }
    }
    if (saved.empty()) return;

    std::vector<Ref<const Function>> functions;
    for (const DifferentiatedBody& body : bodies_) {
      const Frame frame = body.forward->FrameInside(CurrentFrame());
      const FrameScope scope(frame);
      Tensors results = body.results;
      for (const auto& [owner, value] : saved) {
        results.push_back(owner == &body ? *value : Padding(*value));
      }
      functions.push_back(body.forward->Finish("forward", results, {}));
    }
    const Tensors outputs = node_.Replace(functions, {});
    const size_t first_saved = outputs.size() - saved.size();
    for (size_t i = 0; i < saved.size(); ++i) *saved[i].second = outputs[first_saved + i];
  }

  // One gradient for each input that any branch reaches: zeros where this one does not.
  Tensors RunBackward(size_t branch) const {
    const DifferentiatedBody& body = bodies_[branch];
    const Tensors found = body.RunBackward(seeds_, body.backward.captures);
    Tensors gradients;
    size_t next = 0;
    for (const int source : connected_) {
      const bool reached = next < found.size() && body.connected[next] == source;
      gradients.push_back(reached ? found[next++] : ZerosFor(b_.input_like(offset_ + source)));
    }
    return gradients;
  }

  const Backward& b_;
  const Inliner inliner_;
  ForwardNode node_;
  const int offset_;
  Tensors seeds_;
  std::vector<DifferentiatedBody> bodies_;
  std::vector<int> connected_;
};

}  // namespace

Gradients BranchGradient(const Backward& b, Inliner inliner) {
  return BranchDifferentiation(b, inliner).Run();
}

}  // namespace capstan
