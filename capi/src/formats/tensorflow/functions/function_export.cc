#include <algorithm>

#include "autodiff/backward.h"
#include "autodiff/callback.h"
#include "formats/tensorflow/attr_proto.h"
#include "formats/tensorflow/functions/stored_gradients.h"
#include "formats/tensorflow/graph_def/export.h"
#include "formats/tensorflow/graph_def/names.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "formats/tensorflow/message.h"
#include "graph/calls.h"
#include "graph/dataflow/dataflow.h"
#include "graph/expansion.h"
#include "graph/trace.h"
#include "runtime/call.h"
#include "runtime/context.h"

namespace capstan {
namespace {

constexpr int kCounters = 2;

std::string Claim(std::set<std::string>& taken, const std::string& name) {
  std::string unique = name;
  for (size_t suffix = taken.size(); !taken.insert(unique).second; ++suffix) {
    unique = fmt::format("{}_{}", name, suffix);
  }
  return unique;
}

void WriteAttr(google::protobuf::RepeatedPtrField<proto::AttrEntry>* attrs, const std::string& name,
               const AttrValue& value) {
  ToProto(value, &AddEntry(attrs, name));
}

void WriteParameter(const std::string& name, const TensorType& type, proto::OpDef::ArgDef* out) {
  out->set_name(name);
  out->set_type(ToProto(type.dtype));
  for (size_t i = 0; type.handle && i < type.handle->types.size(); ++i) {
    auto* held = out->add_handle_data();
    held->set_dtype(ToProto(type.handle->types[i].dtype));
    ToProto(type.handle->types[i].shape, held->mutable_shape());
  }
}

std::vector<Shape> ShapesOf(TensorSpan tensors) {
  std::vector<Shape> shapes(tensors.size());
  std::ranges::transform(tensors, shapes.begin(), &Tensor::shape);
  return shapes;
}

// A custom gradient of an IdentityN, as a function. Its captures are concrete, or among `inputs`.
struct TracedGradient {
  TracedGradient(const Op& op, TensorSpan like) {
    const auto forward = New<Trace>(EmptyFrame());
    std::vector<Operand> operands;
    for (const Tensor& input : like) {
      operands.push_back({inputs.emplace_back(forward->AddArgument(input.type())), 0, true, false});
    }
    const auto backward = New<Trace>(forward->FrameInside(EmptyFrame()));
    const Frame frame = backward->FrameInside(EmptyFrame());
    const FrameScope scope(frame);
    std::vector<Gradient> seeds;
    for (const Tensor& input : inputs) {
      seeds.emplace_back(backward->AddArgument(GradientTypeOf(input), "gradient"));
    }
    const uint8_t needed = 0;
    const Gradients gradients =
        op.gradient_override()->Apply(Backward(op, operands, operands, seeds, &needed, 0));
    Tensors results;
    for (int i = 0; i < std::ssize(gradients); ++i) {
      if (!gradients[i]) continue;
      results.push_back(gradients[i].ToDense());
      input_of_result.push_back(i);
    }
    closure = backward->Close("custom_gradient", results);
  }

  Tensors inputs;
  Trace::Closure closure;
  std::vector<int> input_of_result;
};

}  // namespace

class FunctionExporter::Writer {
 public:
  Writer(FunctionExporter& exporter, const Function& function, Role role, const std::string& name)
      : exporter_(exporter), function_(function), role_(role) {
    def_.mutable_signature()->set_name(name);
  }

  proto::FunctionDef Run() {
    for (const Function::Instruction& instruction : function_.instructions()) {
      instruction_names_.push_back(Claim(taken_, ValidNodeName(instruction.name)));
    }
    if (role_ != Role::kPlain) WriteCounters();
    for (int i = 0; i < function_.num_arguments(); ++i) {
      const std::string name =
          AddArgument(function_.argument_names()[i], function_.value(i).type());
      values_.push_back({name, name + ":0"});
    }
    for (size_t i = 0; i < instruction_names_.size(); ++i)
      WriteInstruction(function_.instructions()[i], instruction_names_[i]);
    for (int i = 0; i < function_.num_results(); ++i) {
      AddResult(function_.result_names()[i], function_.result(i).type(),
                values_[function_.results()[i]].input);
    }
    for (const int instruction : std::set(function_.targets().begin(), function_.targets().end())) {
      def_.mutable_signature()->add_control_output(instruction_names_[instruction]);
      AddEntry(def_.mutable_control_ret(), instruction_names_[instruction]) =
          instruction_names_[instruction];
    }
    def_.mutable_signature()->set_is_stateful(function_.stateful());
    for (const Attr& attr : function_.attrs())
      WriteAttr(def_.mutable_attr(), attr.name, attr.value);
    return std::move(def_);
  }

 private:
  struct ValueName {
    std::string input;   // As a FunctionDef spells it.
    std::string tensor;  // As a graph does.
  };

  std::string AddArgument(const std::string& wanted, const TensorType& type) {
    const std::string name = Claim(taken_, ParameterName(wanted));
    auto& attrs = AddEntry(def_.mutable_arg_attr(), def_.signature().input_arg_size());
    WriteAttr(attrs.mutable_attr(), "_output_shapes", std::vector<Shape>{type.shape});
    WriteParameter(name, type, def_.mutable_signature()->add_input_arg());
    parameters_.insert(name);
    return name;
  }

  void AddResult(const std::string& wanted, const TensorType& type, const std::string& value) {
    const std::string name = Claim(parameters_, ParameterName(wanted));
    WriteParameter(name, type, def_.mutable_signature()->add_output_arg());
    AddEntry(def_.mutable_ret(), name) = value;
  }

  proto::NodeDef& AddNode(const std::string& name, const char* op, const Attrs& attrs) {
    proto::NodeDef& node = *def_.add_node_def();
    node.set_name(Claim(taken_, name));
    node.set_op(op);
    for (const Attr& attr : attrs) WriteAttr(node.mutable_attr(), attr.name, attr.value);
    return node;
  }

  std::string AddConstant(const std::string& name, int32_t value) {
    const Attrs attrs = {{"dtype", DType::kInt32}, {"value", Tensor::Of(value)}};
    return AddNode(name, "Const", attrs).name() + ":output:0";
  }

  void WriteCounters() {
    const TensorType type{DType::kInt32, Shape()};
    const std::string count = AddArgument("loop_counter", type);
    const std::string limit = AddArgument("maximum_iterations", type);
    if (role_ != Role::kCountedBody) return;
    const std::string one = AddConstant("one", 1);
    proto::NodeDef& next = AddNode("count_trip", "AddV2", {{"T", DType::kInt32}});
    next.add_input(count);
    next.add_input(one);
    AddResult("next_counter", type, next.name() + ":z:0");
    AddResult("same_maximum", type, limit);
  }

  void WriteInstruction(const Function::Instruction& instruction, const std::string& name) {
    const Op& op = *instruction.op;
    const bool is_loop = CallKindOf(op) == CallKind::kWhile;
    proto::NodeDef node;
    node.set_name(name);
    if (is_loop) {
      node.add_input(AddConstant(name + "/loop_counter", 0));
      node.add_input(AddConstant(name + "/maximum_iterations", -1));
    }
    Tensors inputs;
    for (const int input : instruction.inputs) {
      node.add_input(values_[input].input);
      inputs.push_back(function_.value(input));
    }
    for (const int control : instruction.control_inputs)
      node.add_input("^" + instruction_names_[control]);
    Tensors outputs;
    const int shift = is_loop ? kCounters : 0;
    for (const ArgPlace place : ArgPlaces(op, op.def().outputs, inputs.size())) {
      values_.push_back({fmt::format("{}:{}:{}", name, place.arg->name, shift + place.index),
                         fmt::format("{}:{}", name, shift + outputs.size())});
      outputs.push_back(
          function_.value(instruction.first_output + static_cast<int>(outputs.size())));
    }
    AtNode(name, [&] {
      exporter_.WriteOp(op, inputs, outputs, is_loop, &node);
      if (op.name() == "IdentityN" && op.gradient_override() != nullptr) {
        WriteCustomGradient(instruction, inputs, node);
      }
    });
    *def_.add_node_def() = std::move(node);
  }

  // A gradient that is not saved still gets a name, so that asking for it later is an error.
  void WriteCustomGradient(const Function::Instruction& instruction, TensorSpan inputs,
                           proto::NodeDef& node) {
    SavedGradient saved{Claim(exporter_.taken_, "CustomGradient-" + def_.signature().name())};
    const AttrValue* earlier = FindAttr(instruction.op->extra_attrs(), kGradientTypeAttr);
    if (earlier != nullptr && !exporter_.saves_gradients_) return;
    EraseEntry(node.mutable_attr(), kGradientTypeAttr);
    WriteAttr(node.mutable_attr(), kGradientTypeAttr, saved.op_type);
    if (!exporter_.saves_gradients_ || IsUnsavedGradient(*instruction.op->gradient_override()))
      return;

    TracedGradient traced(*instruction.op, inputs);
    saved.function = exporter_.Add(traced.closure.function);
    saved.input_of_result = std::move(traced.input_of_result);
    for (const Tensor& capture : traced.closure.captures) {
      const Tensor* input = std::ranges::find(traced.inputs, capture.id(), &Tensor::id);
      if (input == traced.inputs.end()) {
        saved.captures.push_back({capture});
      } else {
        const int value = instruction.inputs[input - traced.inputs.begin()];
        saved.captures.push_back({{}, def_.signature().name(), values_[value].tensor});
      }
    }
    proto::RegisteredGradient* registered = exporter_.out_.add_registered_gradients();
    registered->set_gradient_func(saved.function);
    registered->set_registered_op_type(saved.op_type);
    exporter_.saved_gradients_.push_back(std::move(saved));
  }

  FunctionExporter& exporter_;
  const Function& function_;
  const Role role_;
  proto::FunctionDef def_;
  std::set<std::string> taken_;       // By nodes and arguments.
  std::set<std::string> parameters_;  // By arguments and results.
  std::vector<std::string> instruction_names_;
  std::vector<ValueName> values_;
};

FunctionExporter::FunctionExporter(proto::FunctionDefLibrary& out, const FunctionLibrary* known)
    : out_(out), known_(known) {
  for (const proto::FunctionDef& def : out.function()) taken_.insert(def.signature().name());
  if (known == nullptr) return;
  for (const std::string& name : known->Names()) taken_.insert(name);
}

std::string FunctionExporter::Add(const Ref<const Function>& function, Role role) {
  const auto [entry, is_new] = written_.try_emplace({function.get(), role}, function, "");
  std::string& name = entry->second.second;
  if (!is_new) return name;
  RequireStackRoom();
  name = Claim(taken_, function->name());
  const Ref<const Function> expanded = WithFusedOpsExpanded(*function);
  proto::FunctionDef def = Writer(*this, expanded ? *expanded : *function, role, name).Run();
  *out_.add_function() = std::move(def);
  return name;
}

void FunctionExporter::WriteOp(const Op& op, TensorSpan inputs, TensorSpan outputs,
                               bool is_counted_loop, proto::NodeDef* out) {
  Check(op.name() != kDataflowOp, "TensorFlow 1's control flow cannot be saved in a function");
  out->set_op(op.name());
  Tensors counted_inputs(is_counted_loop ? kCounters : 0, Tensor::Of(0));
  Tensors counted_outputs = counted_inputs;
  counted_inputs.append(inputs);
  counted_outputs.append(outputs);
  Attrs given = GivenAttrs(op);
  std::erase_if(given, [&](const Attr& attr) {
    return attr.name.starts_with(kPrivateAttrPrefix) ||
           (is_counted_loop && (attr.name == "T" || attr.name.starts_with('_')));
  });
  for (Attr& attr : Op(op.def(), given).AllAttrs(counted_inputs)) {
    if (attr.name == "output_shapes" && CallKindOf(op) != CallKind::kNone) {
      attr.value = ShapesOf(counted_outputs);
    }
    const Role role = !is_counted_loop      ? Role::kPlain
                      : attr.name == "body" ? Role::kCountedBody
                                            : Role::kCountedCondition;
    const auto write_function = [&](FunctionRef& ref) {
      if (!ref.body || (role == Role::kPlain && known_ != nullptr && known_->Defines(ref))) return;
      ref.name = Add(Resolve(ref), role);
    };
    WriteAttr(out->mutable_attr(), attr.name, WithFunctions(attr.value, write_function));
  }
}

}  // namespace capstan
