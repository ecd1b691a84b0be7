#include "model/onnx/export/export.h"

#include "formats/onnx/writer.h"
#include "model/onnx/export/builder.h"
#include "model/onnx/export/length_names.h"
#include "model/onnx/export/tidy.h"
#include "model/onnx/export/walk.h"
#include "runtime/variable.h"

namespace capstan::onnx {
namespace exporter {
namespace {

// ONNX Runtime has run these since 1.14.
constexpr int64_t kExportedOpset = 18;
constexpr int64_t kExportedIrVersion = 8;

Ref<const ModelFunction> ExportedSignature(const Model& model) {
  const Model::Functions signatures = model.contents().signatures;
  return signatures.size() == 1 ? signatures.begin()->second
                                : model.GetSignature(kDefaultSignature);
}

Trace::Closure TraceOf(const ModelFunction& signature) {
  const auto call = NewCallback([&](Invocation& invocation) {
    invocation.results = signature.Call(CurrentFrame(), std::nullopt, invocation.inputs);
  });
  const auto function = New<TracedFunction>(call, kDefaultSignature, false);
  function->SetSignature(signature.first().input_types);
  return function->ClosureFor(EmptyFrame(), signature.first().input_types);
}

// A variable goes by its key. But those of a loaded model keep their own names, be it this model,
// where a key may be a mere number, or a part of it. A part is taken for a loaded one unless all of
// its names are plain ones such as "kernel", which say nothing without their path.
std::map<uint64_t, std::string> WeightNames(const Model::Contents& contents) {
  const auto name_of = [&](size_t i) { return Variable::Of(contents.variables[i]).name(); };
  const auto part_of = [&](size_t i) {
    const std::string& key = contents.keys[i];
    return key.ends_with("/" + name_of(i)) ? key.substr(0, key.size() - name_of(i).size()) : "";
  };
  std::map<std::string, int> namesakes;
  std::set<std::string> loaded_parts;
  for (size_t i = 0; i < contents.keys.size(); ++i) {
    ++namesakes[name_of(i)];
    if (name_of(i).find_first_not_of("abcdefghijklmnopqrstuvwxyz_/") != std::string::npos) {
      loaded_parts.insert(part_of(i));
    }
  }
  loaded_parts.erase("");
  std::map<uint64_t, std::string> names;
  for (size_t i = 0; i < contents.keys.size(); ++i) {
    const std::string& key = contents.keys[i];
    const std::string own = name_of(i);
    const bool is_loaded = loaded_parts.contains(part_of(i)) || key.starts_with("variables/");
    names[contents.variables[i].id()] =
        is_loaded && !own.empty() && namesakes[own] == 1 ? own : key;
  }
  return names;
}

ValueInfo InfoOf(const std::string& name, const TensorType& type, const char* role) {
  if (!type.shape.has_rank() || kHandle.Contains(type.dtype)) {
    Fail(Code::kUnimplemented, "ONNX needs a tensor of a known rank, and the {} '{}' is {}", role,
         name, type);
  }
  if (kComplex.Contains(type.dtype)) {
    Fail(Code::kUnimplemented, "ONNX Runtime has no complex numbers, and the {} '{}' is {}", role,
         name, type);
  }
  ValueInfo info{name, ElementTypeOf(type.dtype), type.shape};
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    info.dim_names.push_back(axis == 0 ? name + "_batch" : fmt::format("{}_dim{}", name, axis));
  }
  return info;
}

void AddCaptures(const Model& model, TensorSpan captures, Slots& arguments) {
  Builder& builder = Builder::Current();
  const std::map<uint64_t, std::string> names = WeightNames(model.contents());
  for (const Tensor& capture : captures) {
    const auto* variable = capture.As<Variable>();
    if (variable == nullptr) {
      arguments.push_back(Slot::Known(capture));
      continue;
    }
    const auto known = names.find(capture.id());
    const std::string name =
        builder.NewName(known != names.end() ? known->second : variable->name());
    const Tensor value = variable->Read();
    arguments.push_back(
        Slot::Of(HandleType(DType::kResource, value.type()), builder.AddWeight(name, value)));
  }
}

Graph GraphOf(const Model& model) {
  const Ref<const ModelFunction> signature = ExportedSignature(model);
  const ModelFunction::Overload& overload = signature->first();
  const Trace::Closure closure = TraceOf(*signature);
  Builder builder;
  std::vector<ValueInfo> inputs;
  Slots arguments;
  std::map<std::string, std::string> sources;  // Of the inputs and outputs.
  for (const TensorType& type : overload.input_types) {
    const std::string name = builder.NewName(overload.input_names[inputs.size()]);
    inputs.push_back(InfoOf(name, type, "input"));
    arguments.push_back(Slot::Of(type, {name, type.dtype}));
    sources[name] = name;
  }
  for (const std::string& name : overload.output_names) builder.NewName(name);
  AddCaptures(model, closure.captures, arguments);

  Walk walk;
  const Slots results = walk.Write(ProgramOf(*closure.function), arguments);
  std::string refused;
  for (const std::string& op : walk.refused) refused += (refused.empty() ? "" : ", ") + op;
  if (!refused.empty()) Fail(Code::kUnimplemented, "these ops have no ONNX form: {}", refused);

  Check(results.size() == overload.output_names.size(), "the signature names {} of its {} outputs",
        overload.output_names.size(), results.size());
  Check(!results.empty(), "ONNX needs the signature to have an output");
  std::vector<ValueInfo> outputs;
  std::vector<Node> identities;
  for (const Slot& result : results) {
    const std::string& name = overload.output_names[outputs.size()];
    outputs.push_back(InfoOf(name, result.stock.type(), "output"));
    const std::string source = NameOf(result.operand);
    if (sources.try_emplace(name, source).second)
      identities.push_back({"Identity", {source}, {name}});
    Check(sources[name] == source, "ONNX needs the output '{}' to have a name of its own", name);
  }
  ShareLengthNames(*closure.function, inputs, outputs);
  Graph graph = builder.Finish();
  graph.nodes.insert(graph.nodes.end(), identities.begin(), identities.end());
  graph.inputs = std::move(inputs);
  graph.outputs = std::move(outputs);
  Tidy(graph);
  return graph;
}

}  // namespace
}  // namespace exporter

Document Export(const Model& model) {
  const FrameScope eager(EmptyFrame());
  return {exporter::kExportedIrVersion,
          {{"", exporter::kExportedOpset}},
          exporter::GraphOf(model),
          {},
          ProducerField()};
}

}  // namespace capstan::onnx
