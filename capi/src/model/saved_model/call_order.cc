#include "model/saved_model/call_order.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <set>

#include "formats/tensorflow/message.h"
#include "graph/calls.h"
#include "runtime/context.h"

namespace capstan {
namespace {

// The places sorted by their ranks, or as they are unless each has a rank of its own.
Order ByRank(const std::vector<int64_t>& ranks) {
  Order order = SameOrder(ranks.size());
  const std::set<int64_t> distinct(ranks.begin(), ranks.end());
  if (distinct.size() == ranks.size() && !distinct.contains(-1)) {
    std::ranges::sort(order, {}, [&](int place) { return ranks[place]; });
  }
  return order;
}

// The number that follows the stem and ends the text, or -1.
int64_t NumberAfter(std::string_view stem, std::string_view text) {
  int64_t number = -1;
  if (!text.starts_with(stem)) return number;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data() + stem.size(), end, number).ptr == end ? number : -1;
}

// Null unless there is just one.
const proto::NodeDef* OnlyCallIn(const proto::FunctionDef& function) {
  const proto::NodeDef* call = nullptr;
  for (const proto::NodeDef& node : function.node_def()) {
    if (!node.op().ends_with("PartitionedCall")) continue;
    if (call != nullptr) return nullptr;
    call = &node;
  }
  return call;
}

// For each of the wrapper's first `count` inputs, its place among the call's, or -1.
std::vector<int64_t> PlacesInCall(const proto::FunctionDef& wrapper, const proto::NodeDef& call,
                                  size_t count) {
  std::map<std::string_view, int> places;
  for (int i = 0; i < call.input_size(); ++i) places.emplace(call.input(i), i);
  std::vector<int64_t> ranks(count, -1);
  for (int i = 0; i < std::ssize(ranks); ++i) {
    const auto found = places.find(wrapper.signature().input_arg(i).name());
    if (found != places.end()) ranks[i] = found->second;
  }
  return ranks;
}

Order OutputOrder(const proto::FunctionDef& wrapper, const proto::NodeDef& call) {
  std::map<std::string, std::string_view> sources;  // Of results, and of Identity's outputs.
  for (const proto::StringEntry& result : wrapper.ret()) sources[result.key()] = result.value();
  for (const proto::NodeDef& node : wrapper.node_def()) {
    if (node.op() == "Identity" && node.input_size() > 0) {
      sources[node.name() + ":output:0"] = node.input(0);
    }
  }
  std::vector<int64_t> ranks;
  for (const proto::OpDef::ArgDef& result : wrapper.signature().output_arg()) {
    std::string value(sources[result.name()]);
    if (sources.contains(value)) value = sources.at(value);
    ranks.push_back(NumberAfter(call.name() + ":output:", value));
  }
  return ByRank(ranks);
}

}  // namespace

Order SameOrder(size_t size) {
  Order order(size);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order NumberedOrder(const Names& names) {
  if (names.empty()) return {};
  const std::string stem = names[0].substr(0, names[0].find_last_not_of("0123456789") + 1);
  std::vector<int64_t> ranks(names.size());
  for (size_t i = 0; i < names.size(); ++i) ranks[i] = NumberAfter(stem, names[i]);
  return ByRank(ranks);
}

std::string CalleeOf(const proto::FunctionDef& wrapper) {
  const proto::NodeDef* call = OnlyCallIn(wrapper);
  const proto::AttrValue* callee = call != nullptr ? FindEntry(call->attr(), "f") : nullptr;
  return callee != nullptr ? callee->func().name() : "";
}

std::vector<int> PlacesInWrapper(const proto::FunctionDef& wrapper, int num_inputs, int count) {
  std::vector<int> places(count, -1);
  const proto::NodeDef* call = OnlyCallIn(wrapper);
  if (call == nullptr) return places;
  const std::vector<int64_t> passed = PlacesInCall(wrapper, *call, num_inputs);
  for (int i = 0; i < num_inputs; ++i) {
    if (passed[i] >= 0 && passed[i] < count) places[passed[i]] = i;
  }
  return places;
}

void RestoreOrder(const proto::FunctionDef& wrapper, bool is_ours,
                  ModelFunction::Overload& overload) {
  Order inputs = SameOrder(overload.input_names.size());
  Order outputs = SameOrder(overload.output_names.size());
  if (const proto::NodeDef* call = OnlyCallIn(wrapper)) {
    inputs = ByRank(PlacesInCall(wrapper, *call, inputs.size()));
    outputs = OutputOrder(wrapper, *call);
  }
  // A signature that was made from another has only that one's sorted names to go by.
  if (!is_ours && std::ranges::is_sorted(InOrder(overload.input_names, inputs))) {
    inputs = NumberedOrder(overload.input_names);
  }
  if (!is_ours && std::ranges::is_sorted(InOrder(overload.output_names, outputs))) {
    outputs = NumberedOrder(overload.output_names);
  }
  if (std::ranges::is_sorted(inputs) && std::ranges::is_sorted(outputs)) return;
  overload.input_names = InOrder(overload.input_names, inputs);
  if (!overload.keywords.empty()) overload.keywords = InOrder(overload.keywords, inputs);
  overload.input_types = InOrder(overload.input_types, inputs);
  overload.output_names = InOrder(overload.output_names, outputs);
  overload.bind = [bind = std::move(overload.bind), inputs, outputs] {
    return Rearranged("in_order", bind(), inputs, outputs);
  };
}

Trace::Closure Rearranged(const std::string& name, const Trace::Closure& closure,
                          const Order& inputs, const Order& outputs, TensorSpan also) {
  const auto trace = New<Trace>(EmptyFrame());
  Tensors arguments(inputs.size());
  for (const int place : inputs) {
    arguments[place] = trace->AddArgument(closure.function->value(place).type());
  }
  arguments.append(closure.captures);
  const Tensors results = CallFunction(trace->FrameInside(EmptyFrame()), Context::Default(),
                                       closure.function, arguments);
  for (const Tensor& capture : also) trace->Substitute(capture);
  Tensors ordered;
  for (const int place : outputs) ordered.push_back(results[place]);
  return trace->Close(name, ordered);
}

}  // namespace capstan
