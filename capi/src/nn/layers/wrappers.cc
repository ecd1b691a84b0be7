#include "nn/layers/wrappers.h"

#include "nn/catalog/choice.h"
#include "nn/layers/built_in.h"
#include "nn/layers/padding.h"

namespace capstan::nn {
namespace {

struct MergeMode {
  const char* name;
  const char* doc;
  Tensor (*apply)(const Tensor&, const Tensor&);
};

constexpr MergeMode kMergeModes[] = {
    {"concat", "The forward features, and then the backward ones.",
     [](const Tensor& a, const Tensor& b) { return Call<"ConcatV2">({a, b, Int(-1)}); }},
    {"sum", "Their sum.", [](const Tensor& a, const Tensor& b) { return a + b; }},
    {"product", "Their product.", [](const Tensor& a, const Tensor& b) { return a * b; }},
    {"mean", "Their mean.", [](const Tensor& a, const Tensor& b) { return (a + b) * 0.5; }},
};

// One with the same arguments, and weights of its own.
Ref<Layer> BackwardTwinOf(const Layer& layer) {
  constexpr std::string_view kForwards = "backwards=false";
  const Arguments* arguments = ArgumentsOf(layer);
  std::string call = arguments != nullptr ? arguments->Text() : layer.name();
  const size_t at = call.find(kForwards);
  Check(arguments != nullptr && at != call.npos,
        "Bidirectional takes an Lstm or a Gru that runs forwards, got {}", call);
  call.replace(at, kForwards.size(), "backwards=true").pop_back();
  Ref<Layer> twin = NewLayer(layer.name(), call.substr(layer.name().size() + 1));
  twin->SetRegularizer(layer.regularizer());
  twin->SetTrainable(layer.trainable());
  return twin;
}

class Bidirectional final : public Layer {
 public:
  Bidirectional(Ref<Layer> forward, std::string_view merge)
      : Layer("Bidirectional"),
        merge_(kMergeModes[Catalog<Choice>::Find("MergeMode").IndexOf(merge)]),
        forward_(std::move(forward)),
        backward_(BackwardTwinOf(*forward_)),
        states_each_(Catalog<LayerEntry>::Find(forward_->name()).most_inputs - 1) {
    Add({.name = "forward", .layer = forward_});
    Add({.name = "backward", .layer = backward_});
  }

  size_t outputs_passed_on() const override { return 1; }

 private:
  Tensors Forward(TensorSpan inputs, bool training) override {
    Check(inputs.size() == 1 || inputs.size() == 1 + 2 * states_each_,
          "Bidirectional takes a sequence, and either no states or all {}, but got {} inputs",
          2 * states_each_, inputs.size());
    const auto run = [&](Layer& layer, size_t first_state) {
      Tensors own = {inputs[0]};
      if (inputs.size() > 1) own.append(inputs.subspan(first_state, states_each_));
      return layer.Call(own, training);
    };
    Tensors outputs = run(*forward_, 1);
    const Tensors backward = run(*backward_, 1 + states_each_);
    const Tensor mask = MaskOf(outputs[0]);
    const ManualMasks manual;
    outputs[0] = WithMask(WithPaddingAt(merge_.apply(outputs[0], backward[0]), mask, 0), mask);
    outputs.append(TensorSpan(backward).subspan(1));
    return outputs;
  }

  const MergeMode& merge_;
  const Ref<Layer> forward_;
  const Ref<Layer> backward_;
  const size_t states_each_;
};

class Residual final : public Layer {
 public:
  Residual(Ref<Layer> inner, Ref<Layer> shortcut)
      : Layer("Residual"), inner_(std::move(inner)), shortcut_(std::move(shortcut)) {
    Add({.name = "inner", .layer = inner_});
    if (shortcut_) Add({.name = "shortcut", .layer = shortcut_});
  }

  size_t outputs_passed_on() const override { return inner_->outputs_passed_on(); }

 private:
  Tensors Forward(TensorSpan inputs, bool training) override {
    Check(!inputs.empty() && inputs[0], "the first input of Residual is missing");
    const Tensors kept =
        shortcut_ ? shortcut_->Call(inputs.first(1), training) : Tensors{inputs[0]};
    Tensors outputs = inner_->Call(inputs, training);
    Check(!outputs.empty() && !kept.empty(), "a part of Residual gave no output");
    // Broadcasting would hide a slip.
    Check(kept[0].dtype() == outputs[0].dtype() &&
              kept[0].shape().IsCompatibleWith(outputs[0].shape()),
          "Residual cannot add the {} that {} gave to {}: give it a shortcut that makes them alike",
          outputs[0], inner_->name(), kept[0]);
    outputs[0] = kept[0] + outputs[0];
    return outputs;
  }

  const Ref<Layer> inner_;
  const Ref<Layer> shortcut_;
};

}  // namespace

CAPSTAN_CHOICE_FAMILY(MergeMode) {
  Choice& choice = choices.Add("MergeMode", "How `Bidirectional` joins its two outputs.");
  for (const MergeMode& each : kMergeModes) choice.options.push_back({each.name, each.doc});
}

Ref<Layer> NewBidirectional(Ref<Layer> forward, std::string_view merge) {
  return New<Bidirectional>(std::move(forward), merge);
}

Ref<Layer> NewResidual(Ref<Layer> inner, Ref<Layer> shortcut) {
  return New<Residual>(std::move(inner), std::move(shortcut));
}

}  // namespace capstan::nn
