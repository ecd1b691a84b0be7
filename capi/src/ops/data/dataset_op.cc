#include "ops/data/dataset_op.h"

#include <algorithm>

#include "compiler/run.h"
#include "core/tstring.h"
#include "graph/calls.h"

namespace capstan::data {
namespace {

struct Dummy final : HandleTarget {
  Ref<const HandleData> Describe() const override { return nullptr; }
};

std::vector<std::string> WordsIn(std::string_view text) {
  std::vector<std::string> words;
  while (!text.empty()) {
    const size_t length = std::min(text.find(' '), text.size());
    words.emplace_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return words;
}

std::string Expanded(std::string signature) {
  constexpr std::pair<std::string_view, std::string_view> kShorthands[] = {
      {"$E", "output_types: list(type) >= 1, output_shapes: list(shape) >= 1"},
      {"$M", "metadata: string = ''"},
      {"$C", "container: string = '', shared_name: string = ''"}};
  for (const auto& [shorthand, text] : kShorthands) {
    const size_t at = signature.find(shorthand);
    if (at != signature.npos) signature.replace(at, shorthand.size(), text);
  }
  return signature;
}

void RequireScalars(const ShapeContext& c, const std::vector<std::string>& tensors) {
  int i = 0;
  for (const ArgDef& arg : c.op().def().inputs) {
    if (!arg.IsList() && !arg.is_ref && std::ranges::count(tensors, arg.name) == 0) {
      c.WithRank(i, 0);
    }
    i += c.op().LengthOf(arg, c.num_inputs());
  }
}

}  // namespace

bool Arguments::Has(std::string_view name) const {
  return std::ranges::count(c_.op().def().inputs, name, &ArgDef::name) > 0;
}

TensorSpan Arguments::List(std::string_view name) const {
  size_t offset = 0;
  for (const ArgDef& arg : c_.op().def().inputs) {
    const int length = c_.op().LengthOf(arg, c_.num_inputs());
    if (arg.name == name) return c_.inputs().subspan(offset, length);
    offset += length;
  }
  Fail(Code::kInternal, "there is no input named {}", name);
}

int64_t Arguments::Int(std::string_view name, int64_t otherwise) const {
  return Has(name) ? Int(name) : otherwise;
}

std::string Arguments::Text(std::string_view name) const {
  return Has(name) ? std::string((*this)[name].ToStringView()) : "";
}

bool Arguments::Flag(AttrName name, bool otherwise) const {
  if (c_.op().def().IndexOf(name) >= 0) return c_.attr<bool>(name);
  return Has(name.text()) ? Int(name.text()) != 0 : otherwise;
}

DatasetRef Arguments::input() const { return Dataset::Of(c_.input(0)); }

std::vector<DatasetRef> Arguments::Datasets(std::string_view name) const {
  std::vector<DatasetRef> datasets;
  for (const Tensor& handle : List(name)) datasets.push_back(Dataset::Of(handle));
  return datasets;
}

ElementFn Arguments::Function(AttrName attr, std::string_view captures) const {
  const TensorSpan inputs = List(captures);
  return [function = Resolve(c_.attr<FunctionRef>(attr)), op = &c_.op().def(),
          captured = Tensors(inputs.begin(), inputs.end())](const Pull& pull, TensorSpan given) {
    Tensors arguments(given.begin(), given.end());
    arguments.append(captured);
    try {
      Tensors results = RunFunction(*function, pull.frame, pull.context, std::move(arguments));
      Check(!results.empty(), "it returns nothing");
      return results;
    } catch (Error& error) {
      error.Prefix(fmt::format("{}'s function '{}'", op->name, function->name()));
      throw;
    }
  };
}

ElementSpec Arguments::spec() const { return DeclaredSpec(c_.op()); }

ElementSpec DeclaredSpec(const Op& op) {
  const auto& shapes = op.attr<std::vector<Shape>>("output_shapes");
  ElementSpec spec;
  for (const DType dtype : op.attr<std::vector<DType>>("output_types")) {
    spec.push_back({dtype, spec.size() < shapes.size() ? shapes[spec.size()] : Shape::Unknown()});
  }
  return spec;
}

void AddDataOps(OpTable& ops, const DataOp& op, const ShapeRule& rule, const KernelFn& kernel) {
  const std::string signature = Expanded(op.signature);
  for (const std::string& name : WordsIn(op.names)) {
    OpBuilder added = ops.Add(name + signature);
    added
        .Shape([rule, tensors = WordsIn(op.tensors)](ShapeContext& c) {
          RequireScalars(c, tensors);
          rule(c);
        })
        .Kernel(kernel)
        .NotDifferentiable()
        .Internal();
    if (op.stateful) added.Stateful();
  }
}

void AddDatasetOps(OpTable& ops, DataOp op, std::string_view attrs, DatasetMaker make) {
  op.signature = fmt::format("({}) -> (handle: variant) [{}]", op.signature, attrs);
  AddDataOps(ops, op, ScalarOutputs,
             [make](KernelContext& c) { c.SetOutput(0, make(Arguments(c))->NewHandle()); });
}

void AddSource(OpTable& ops, std::string_view names, std::string_view inputs,
               std::string_view attrs, DatasetMaker make, std::string_view tensors) {
  AddDatasetOps(ops, {names, std::string(inputs), true, tensors}, attrs, make);
}

void AddTransformation(OpTable& ops, std::string_view names, std::string_view inputs,
                       std::string_view attrs, DatasetMaker make, std::string_view tensors) {
  const bool takes_resource = inputs.find(": resource") != inputs.npos;
  AddDatasetOps(
      ops,
      {names, fmt::format("input_dataset: variant{}{}", inputs.empty() ? "" : ", ", inputs),
       takes_resource, tensors},
      attrs, make);
}

Tensor StringVector(const std::vector<std::string>& texts) {
  Tensor tensor = Tensor::Allocate(DType::kString, {std::ssize(texts)});
  std::copy(texts.begin(), texts.end(), tensor.data<TString>());
  return tensor;
}

Tensor DummyHandle(DType dtype) { return Tensor::OfHandle(dtype, New<Dummy>()); }

}  // namespace capstan::data
