#include "model/onnx/weights/uses.h"

#include <algorithm>
#include <tuple>

#include "model/onnx/weights/operands.h"

namespace capstan::onnx {
namespace {

// What is known of where a value comes from.
enum Origin : uint16_t {
  kActivation = 1 << 0,
  kLayered = 1 << 1,    // An op that takes weights lies on the way to it.
  kProduct = 1 << 2,    // It is a product's or a convolution's result.
  kQuantized = 1 << 3,  // It is quantized, or the scale of something that is.
  kConvolved = 1 << 4,
};

constexpr uint16_t kAllBits = 0xffff;
constexpr uint16_t kLasting = kActivation | kLayered;
// How a stored tensor met an activation, which is also true of what it was computed from.
constexpr Uses kMeetings =
    kAsShift | kAsScale | kAsReference | kOnInput | kAsSetting | kAsRotation | kAsFoldedNorm;
constexpr Uses kOfActivations = kAsAngle | kAsScore;

// Bits that spread along links. A place is visited once for each bit that it gains, at most.
class Spread {
 public:
  size_t NewPlace() {
    places_.emplace_back();
    return places_.size() - 1;
  }
  uint16_t operator[](size_t place) const { return places_[place].bits; }

  void Mark(size_t place, uint16_t bits) {
    if ((bits & ~places_[place].bits) == 0) return;
    places_[place].bits |= bits;
    changed_.push_back(place);
  }
  // `to` gains those bits of `from` that are in `kept`, and `others` if it has any that are not.
  void Link(size_t from, size_t to, uint16_t kept, uint16_t others = 0) {
    places_[from].links.push_back({to, kept, others});
  }
  void Settle() {
    while (!changed_.empty()) {
      const Place& place = places_[changed_.back()];
      changed_.pop_back();
      for (const auto& [to, kept, others] : place.links) {
        Mark(to, (place.bits & kept) | ((place.bits & ~kept) != 0 ? others : 0));
      }
    }
  }

 private:
  struct Place {
    uint16_t bits = 0;
    std::vector<std::tuple<size_t, uint16_t, uint16_t>> links;
  };

  std::vector<Place> places_;
  std::vector<size_t> changed_;
};

uint16_t OriginOfResults(const Node& node) {
  const std::string& op = node.op;
  if (op == "MatMulInteger" || op == "ConvInteger" || op == "DynamicQuantizeLinear") {
    return kQuantized;
  }
  if (op == "Conv" || op == "ConvTranspose") return kProduct | kConvolved;
  return op == "MatMul" || op == "Gemm" || op == "Einsum" ? kProduct : 0;
}

// A float that becomes an integer is a count or an index.
bool DropsFractions(const Node& node) {
  if (node.op != "Cast") return false;
  const auto to = std::ranges::find(node.attributes, "to", &Attribute::name);
  if (to == node.attributes.end() || to->ints.empty()) return false;
  const DType dtype = FindDType(static_cast<ElementType>(to->ints[0]));
  return kInteger.Contains(dtype) || dtype == DType::kBool;
}

// Origins spread forward, and then uses spread back. Each has a place for each value.
class UseFinder {
 public:
  explicit UseFinder(const Document& document) {
    for (const LocalFunction& function : document.functions) {
      Ends& ends = functions_[{function.domain, function.body.name, function.overload}];
      ends = {NewValues(function.body.inputs.size()), NewValues(function.body.outputs.size())};
    }
    for (const LocalFunction& function : document.functions) {
      const Ends body = Walk(function.body);
      const Ends& ends = functions_.at({function.domain, function.body.name, function.overload});
      PassEach(ends.inputs, body.inputs);
      PassEach(body.outputs, ends.outputs);
    }
    const Ends model = Walk(document.graph);
    for (const size_t input : model.inputs) origins_.Mark(input, kActivation);
    origins_.Settle();
    for (const size_t output : model.outputs) uses_.Mark(output, kAsOther);
    for (const Application& application : applications_) NoteUses(application);
    NoteFoldedNorms();
    uses_.Settle();
    feeds_layers_.Settle();
  }

  std::unordered_map<const StoredTensor*, Uses> Found() const {
    std::unordered_map<const StoredTensor*, Uses> found;
    for (const auto& [stored, value] : stored_) {
      const bool is_last = uses_[value] != 0 && feeds_layers_[value] == 0;
      found[stored] = uses_[value] | (is_last ? kAfterLayers : 0);
    }
    return found;
  }

 private:
  using Places = std::vector<size_t>;
  using PlaceSpan = std::span<const size_t>;
  struct Ends {
    Places inputs;
    Places outputs;
  };
  // `result` stands for all the outputs, so that links do not number inputs times outputs.
  struct Application {
    const Node* node;
    Places inputs;
    Places outputs;
    size_t result;
  };

  size_t NewValue() {
    origins_.NewPlace();
    feeds_layers_.NewPlace();
    return uses_.NewPlace();
  }
  Places NewValues(size_t count) {
    Places values(count);
    for (size_t& value : values) value = NewValue();
    return values;
  }
  size_t Define(std::string_view name, std::vector<std::string_view>& defined) {
    defined.push_back(name);
    return visible_[name].emplace_back(NewValue());
  }
  size_t Find(std::string_view name) {
    const auto found = name.empty() ? visible_.end() : visible_.find(name);
    return found == visible_.end() || found->second.empty() ? NewValue() : found->second.back();
  }

  void Pass(size_t from, size_t to) {
    origins_.Link(from, to, kAllBits);
    uses_.Link(to, from, kAllBits);
    feeds_layers_.Link(to, from, kAllBits);
  }
  void PassEach(PlaceSpan from, PlaceSpan to) {
    for (size_t i = 0; i < std::min(from.size(), to.size()); ++i) Pass(from[i], to[i]);
  }

  // Its inputs are those with no initializer.
  Ends Walk(const Graph& graph) {
    Ends ends;
    std::vector<std::string_view> defined;
    const size_t first = NewValue();
    for (const StoredTensor& stored : graph.initializers) {
      stored_.emplace_back(&stored, Define(stored.name, defined));
    }
    for (const ValueInfo& input : graph.inputs) {
      const Places& same = visible_[input.name];
      if (same.empty() || same.back() < first) ends.inputs.push_back(Define(input.name, defined));
    }
    for (const Node& node : graph.nodes) {
      for (const std::string& name : node.outputs) Define(name, defined);
    }
    for (const Node& node : graph.nodes) Walk(node);
    for (const ValueInfo& output : graph.outputs) ends.outputs.push_back(Find(output.name));
    for (const std::string_view name : defined) visible_[name].pop_back();
    return ends;
  }

  void Walk(const Node& node) {
    Ends own;
    for (const std::string& name : node.inputs) own.inputs.push_back(Find(name));
    for (const std::string& name : node.outputs) own.outputs.push_back(Find(name));
    if (HoldsTensor(node)) stored_.emplace_back(node.attributes[0].tensors.data(), own.outputs[0]);

    // Two stand for all the subgraphs, as If has, which keeps the links linear in number.
    int num_graphs = 0;
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& graph : attribute.graphs) {
        const Ends body = Walk(graph);
        if (++num_graphs <= 2) JoinSubgraph(node, own, body);
      }
    }
    const auto function = functions_.find({node.domain, node.op, node.overload});
    if (function != functions_.end()) {
      PassEach(own.inputs, function->second.inputs);
      PassEach(function->second.outputs, own.outputs);
    } else if (num_graphs == 0) {
      NoteOrigins(
          applications_.emplace_back(Application{&node, own.inputs, own.outputs, NewValue()}));
      for (const size_t output : own.outputs) Pass(applications_.back().result, output);
    }
  }

  // The lists line up at their ends: a loop's count and condition, and a scan's lengths, are first.
  void JoinSubgraph(const Node& node, const Ends& own, const Ends& body) {
    const auto pass_last = [&](PlaceSpan from, PlaceSpan to) {
      const size_t count = std::min(from.size(), to.size());
      PassEach(from.last(count), to.last(count));
    };
    pass_last(own.inputs, body.inputs);
    pass_last(body.outputs, own.outputs);
    if (node.op != "Loop" && node.op != "Scan") return;
    for (const size_t input : own.inputs) uses_.Mark(input, kAsStart);
    size_t num_states = body.inputs.size();
    size_t first_state = 0;
    const auto scanned = std::ranges::find(node.attributes, "num_scan_inputs", &Attribute::name);
    if (scanned != node.attributes.end() && !scanned->ints.empty()) {
      num_states -= std::min(num_states, static_cast<size_t>(scanned->ints[0]));
    } else if (num_states > 0) {
      first_state = 1;
    }
    PassEach(body.outputs, PlaceSpan(body.inputs).first(num_states).subspan(first_state));
  }

  void NoteOrigins(const Application& application) {
    const auto& [node, inputs, outputs, result] = application;
    const Slots slots(*node);
    origins_.Mark(result, OriginOfResults(*node));
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Slot slot = slots[i];
      if (slot == Slot::kWeight || slot == Slot::kFactor) {
        origins_.Mark(result, kLayered);
        feeds_layers_.Mark(result, 1);
      }
      // A tensor that is expanded or resized to an activation's size is none itself.
      if (slot == Slot::kMeasured || slot == Slot::kSetting) continue;
      feeds_layers_.Link(result, inputs[i], kAllBits);
      const bool keeps_origin = slot == Slot::kMoved && node->op != "DequantizeLinear";
      origins_.Link(inputs[i], result, keeps_origin ? kAllBits : kLasting);
    }
  }

  void NoteUses(const Application& application) {
    const auto& [node, inputs, outputs, result] = application;
    const Slots slots(*node);
    uint16_t met = 0;  // The origins of the operands that are activations.
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool counts = slots[i] != Slot::kMeasured && slots[i] != Slot::kSetting;
      if (counts && (origins_[inputs[i]] & kActivation) != 0) met |= origins_[inputs[i]];
    }
    const bool makes_integers = DropsFractions(*node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      NoteUse(makes_integers ? Slot::kSetting : slots[i], inputs[i], result, met);
    }
  }

  void NoteUse(Slot slot, size_t input, size_t result, uint16_t met) {
    const bool is_activation = (origins_[input] & kActivation) != 0;
    const auto mark = [&](Uses uses) {
      if (!is_activation) uses_.Mark(input, uses);
    };
    // Arithmetic with an activation is a use. Without one, the result's uses count.
    const auto meet = [&](Uses uses, Uses handed_on) {
      if (met == 0) {
        uses_.Link(result, input, kMeetings | handed_on, kAsOther);
        return;
      }
      mark(uses | ((met & kLayered) == 0 ? kOnInput : 0));
      uses_.Link(result, input, handed_on);
    };
    switch (slot) {
      case Slot::kMoved:
        if (met != 0) mark(kAsTable);
        return uses_.Link(result, input, kAllBits);
      case Slot::kJoined:
        if (met == 0) return uses_.Link(result, input, kAllBits);
        return meet(kAsOther, kOfActivations);
      case Slot::kData:
        return meet(kAsOther, 0);
      case Slot::kWeight:
        return uses_.Mark(input, kAsWeight);
      case Slot::kFactor:
        mark(kAsWeight);
        return uses_.Link(result, input, kAsAngle);
      case Slot::kTerm:
        return meet(kAsShift | ((met & kProduct) != 0 ? kAsBias : 0), kAsScore);
      case Slot::kMultiplier:
        return meet((met & kQuantized) != 0 ? kAsSetting : kAsScale, kAsAngle);
      case Slot::kReference:
        return meet(kAsReference, kAsAngle);
      case Slot::kBound:
        return meet(kAsSetting, kAsScore);
      case Slot::kStatistic:
        return mark(kAsStatistic);
      case Slot::kSetting:
        return mark(kAsSetting);
      case Slot::kStart:
        return mark(kAsStart);
      case Slot::kRotation:
        return mark(kAsRotation);
      case Slot::kAngle:
        return uses_.Mark(input, kAsAngle);
      case Slot::kScore:
        return uses_.Mark(input, kAsScore);
      case Slot::kIndex:
      case Slot::kMeasured:
        return;
    }
  }

  void NoteFoldedNorms() {
    const auto is_activation = [&](size_t value) { return (origins_[value] & kActivation) != 0; };
    const auto applies = [&](const Application& application, std::string_view op) {
      const Places& inputs = application.inputs;
      return application.node->op == op && inputs.size() == 2 && !application.outputs.empty() &&
             is_activation(inputs[0]) && !is_activation(inputs[1]);
    };
    std::unordered_map<size_t, size_t> scales;  // By the value that they have scaled.
    for (const Application& product : applications_) {
      if (applies(product, "Mul") && (origins_[product.inputs[0]] & kConvolved) != 0) {
        scales[product.outputs[0]] = product.inputs[1];
      }
    }
    for (const Application& sum : applications_) {
      if (!applies(sum, "Add") || !scales.contains(sum.inputs[0])) continue;
      uses_.Mark(scales[sum.inputs[0]], kAsFoldedNorm);
      uses_.Mark(sum.inputs[1], kAsFoldedNorm);
    }
  }

  Spread origins_;
  Spread uses_;
  Spread feeds_layers_;
  std::unordered_map<std::string_view, Places> visible_;  // The innermost of a name is last.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, Ends> functions_;
  std::vector<Application> applications_;
  std::vector<std::pair<const StoredTensor*, size_t>> stored_;
};

}  // namespace

std::unordered_map<const StoredTensor*, Uses> FindUses(const Document& document) {
  return UseFinder(document).Found();
}

bool HoldsTensor(const Node& node) {
  return node.op == "Constant" && node.domain.empty() && node.outputs.size() == 1 &&
         node.attributes.size() == 1 && node.attributes[0].name == "value" &&
         node.attributes[0].reference.empty() && node.attributes[0].tensors.size() == 1;
}

}  // namespace capstan::onnx
