#include <algorithm>

#include "graph/control_flow.h"
#include "graph/dependencies.h"
#include "graph/gradients/call_gradients.h"
#include "graph/gradients/differentiated_body.h"
#include "runtime/call.h"
#include "runtime/context.h"

namespace capstan {
namespace {

// The loop variables that carry a gradient: those between a needed input and an output that has
// one.
std::vector<int> CarriedVariables(const Backward& b, const Function& body) {
  IndexSet from_outputs;
  for (int i = 0; i < b.num_outputs(); ++i) {
    if (b.has_grad(i)) from_outputs.Add(i);
  }
  const Dependencies dependencies(body, Trace::Of(CurrentFrame())->body_gradients());
  std::vector<int> carried = dependencies.OverTrips(from_outputs).Members();
  std::erase_if(carried, [&](int variable) {
    IndexSet own;
    own.Add(variable);
    return std::ranges::none_of(dependencies.OverTrips(own).Members(), [&](int input) {
      return input < b.num_inputs() && b.needs(input);
    });
  });
  return carried;
}

std::vector<TensorType> TypesOf(TensorSpan tensors) {
  std::vector<TensorType> types(tensors.size());
  std::ranges::transform(tensors, types.begin(), &Tensor::type);
  return types;
}

// The forward loop is replaced by one that also counts its trips, and pushes onto lists what the
// backward function needs. A second loop then pops those, and carries the gradients back.
class LoopDifferentiation {
 public:
  LoopDifferentiation(const Backward& b, Inliner inliner, ForwardNode& node,
                      std::vector<int> carried)
      : b_(b),
        node_(node),
        functions_(node.Functions()),
        carried_(std::move(carried)),
        body_(*functions_[1], inliner, TypesOf(node.outputs()), carried_, carried_,
              DifferentiatedBody::Unconnected::kZeros, b.sweep_id()) {}

  Gradients Run() {
    ChooseSavedValues();
    const size_t num_variables = body_.arguments.size();
    const Tensors outputs = ReplaceForwardLoop();

    // The backward loop's variables: the trips left, the lists, and then the gradients.
    Tensors initial(outputs.begin() + num_variables, outputs.end());
    const size_t first_gradient = initial.size();
    for (const int i : carried_) {
      initial.push_back(i < b_.num_outputs() && b_.has_grad(i) ? b_.grad(i) : ZerosFor(outputs[i]));
    }
    const auto has_trips_left = NewCallback(
        [](Invocation& call) { call.results = {Call<"Greater">({call.inputs[0], Int(0)})}; });
    const auto undo_trip =
        NewCallback([&](Invocation& call) { call.results = UndoTrip(call.inputs); });
    const Tensors last = Loop(CurrentFrame(), *has_trips_left, *undo_trip, initial);

    Gradients gradients;
    gradients.resize(num_variables);
    for (size_t i = 0; i < carried_.size(); ++i) gradients[carried_[i]] = last[first_gradient + i];
    return gradients;
  }

 private:
  // What no trip changes is read from the loop's input, and needs no list.
  void ChooseSavedValues() {
    Tensors& captures = body_.backward.captures;
    for (size_t i = 0; i < captures.size(); ++i) {
      if (!body_.IsFromForward(captures[i])) continue;
      const int argument = body_.ArgumentBehind(captures[i]);
      if (argument >= 0 && functions_[1]->ForwardedArgument(argument) == argument) {
        captures[i] = node_.inputs()[argument];
      } else {
        saved_.push_back(i);
      }
    }
  }

  Tensors ReplaceForwardLoop() {
    const Tensors& captures = body_.backward.captures;
    const Tensors extra = node_.MakeBesideNode([&] {
      Tensors made = {Int(0)};
      for (const size_t i : saved_) made.push_back(EmptyListFor(captures[i]));
      return made;
    });
    return node_.Replace({ConditionIgnoring(extra), BodySavingTo(extra)}, extra);
  }

  Ref<const Function> ConditionIgnoring(TensorSpan extra) const {
    const auto trace = New<Trace>(CurrentFrame());
    Tensors arguments;
    for (const Tensor& like : body_.arguments) arguments.push_back(trace->AddArgument(like.type()));
    for (const Tensor& like : extra) trace->AddArgument(like.type());
    const Tensors results =
        functions_[0]->Run(trace->FrameInside(CurrentFrame()), Context::Default(), arguments);
    return trace->Finish("cond", results, {});
  }

  Ref<const Function> BodySavingTo(TensorSpan extra) const {
    Trace& trace = *body_.forward;
    const Frame frame = trace.FrameInside(CurrentFrame());
    const FrameScope scope(frame);
    Tensors results = body_.results;
    results.push_back(trace.AddArgument(extra[0].type(), "trips") + Int(1));
    for (size_t i = 0; i < saved_.size(); ++i) {
      results.push_back(Call<"TensorListPushBack">(
          {trace.AddArgument(extra[1 + i].type(), "saved"), body_.backward.captures[saved_[i]]}));
    }
    return trace.Finish("body", results, {});
  }

  Tensors UndoTrip(const Tensors& variables) const {
    Tensors next = {variables[0] - Int(1)};
    Tensors captures = body_.backward.captures;
    for (size_t i = 0; i < saved_.size(); ++i) {
      Tensor& value = captures[saved_[i]];
      const Tensors popped = CallAll<"TensorListPopBack">({variables[1 + i], ElementShapeOf(value)},
                                                          {{"element_dtype", value.dtype()}});
      next.push_back(popped[0]);
      value = popped[1];
    }
    next.append(body_.RunBackward(TensorSpan(variables).subspan(next.size()), captures));
    return next;
  }

  const Backward& b_;
  ForwardNode& node_;
  const std::vector<Ref<const Function>> functions_;
  const std::vector<int> carried_;
  DifferentiatedBody body_;
  std::vector<size_t> saved_;  // Which of the backward function's captures come from lists.
};

}  // namespace

Gradients LoopGradient(const Backward& b, Inliner inliner) {
  ForwardNode node(b);
  std::vector<int> carried = CarriedVariables(b, *node.Functions()[1]);
  if (carried.empty()) return {};
  return LoopDifferentiation(b, inliner, node, std::move(carried)).Run();
}

}  // namespace capstan
