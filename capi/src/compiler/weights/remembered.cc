#include "compiler/weights/remembered.h"

#include <algorithm>
#include <bit>

#include "compiler/compile.h"
#include "core/allocator.h"
#include "core/derived.h"

namespace capstan {
namespace {

std::string DescribeAttr(const AttrValue& value) {
  switch (value.kind()) {
    case AttrKind::kNone:
      return "";
    case AttrKind::kInt:
      return std::to_string(value.get<int64_t>());
    case AttrKind::kFloat:
      return std::to_string(std::bit_cast<uint32_t>(value.get<float>()));
    case AttrKind::kBool:
      return value.get<bool>() ? "1" : "0";
    case AttrKind::kType:
      return ToString(value.get<DType>());
    case AttrKind::kString:
      return value.get<std::string>();
    case AttrKind::kShape:
      return ToString(value.get<Shape>());
    case AttrKind::kIntList:
      return ToString(value.get<Dims>());
    default:
      return fmt::format("#{}", NewId());  // It is taken to differ from every other.
  }
}

std::string DescribeWork(const Program& program) {
  std::string text;
  const auto add = [&](std::string_view part) { text += fmt::format("{}:{}", part.size(), part); };
  for (int v = 0; v < std::ssize(program.values); ++v) {
    const Tensor& constant = program.values[v].constant;
    add(ToString(program.values[v].dtype));
    add(constant ? ToString(constant.shape()) : "");
    if (!constant) continue;
    // An argument is told by its version. Its id only keeps two plans from replacing each other's.
    add(v < program.num_arguments ? std::to_string(constant.id())
                                  : std::string(constant.data<char>(), constant.bytes()));
  }
  for (const Program::Instruction& instruction : program.instructions) {
    const Op& op = *instruction.op;
    add(op.name());
    add(ToString(Dims(instruction.inputs.begin(), instruction.inputs.end())));
    add(ToString(Dims(instruction.outputs.begin(), instruction.outputs.end())));
    for (int i = 0; i < std::ssize(op.def().attrs); ++i) {
      if (!op.def().attrs[i].inferred) add(DescribeAttr(op.attr_at(i)));
    }
  }
  add(ToString(Dims(program.results.begin(), program.results.end())));
  return text;
}

Program WithLoopsFused(Program program) {
  FuseElementwise(program);
  return program;
}

class KeptResults final : public Object {
 public:
  KeptResults(std::shared_ptr<const std::string> description, TensorSpan inputs, TensorSpan results)
      : description_(std::move(description)) {
    for (const Tensor& result : results) kept_.push_back(Keep(result, inputs));
  }

  // Empty if they are another program's, or if the host has since been let write one.
  Tensors For(const std::string& description, TensorSpan inputs) const {
    if (&description != description_.get() && description != *description_) return {};
    Tensors results;
    for (const Kept& kept : kept_) {
      results.push_back(kept.own ? kept.own
                                 : inputs[kept.input].View(kept.dtype, kept.shape, kept.offset));
      if (results.back().derived() == nullptr) return {};
    }
    return results;
  }

 private:
  // To hold a part of an input would keep that alive for good, so only its place is noted.
  struct Kept {
    Tensor own;
    size_t input = 0;
    size_t offset = 0;
    DType dtype = DType::kInvalid;
    Shape shape = {};
  };

  static Kept Keep(const Tensor& result, TensorSpan inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (result.derived() != inputs[i].derived()) continue;
      const ptrdiff_t offset = result.data<char>() - inputs[i].data<char>();
      if (offset >= 0 && offset + result.bytes() <= inputs[i].bytes()) {
        return {{}, i, static_cast<size_t>(offset), result.dtype(), result.shape()};
      }
    }
    // What is a weight already is some constant of the plan.
    const Tensor own = result.derived() != nullptr ? result.Clone() : result;
    own.MarkAsWeight();
    return {own};
  }

  std::shared_ptr<const std::string> description_;
  SmallVector<Kept, 1> kept_;
};

}  // namespace

Remembered::Remembered(Program program)
    : description_(std::make_shared<const std::string>(DescribeWork(program))),
      hash_(static_cast<int64_t>(std::hash<std::string>()(*description_))),
      plan_(WithLoopsFused(std::move(program))) {}

Tensors Remembered::Compute(Frame frame, Context& context, Tensors inputs) const {
  frame.bfloat16_products = false;  // The results may serve a frame that does not allow them.
  return plan_.Run(frame, context, std::move(inputs));
}

Tensors Remembered::Run(const Frame& frame, Context& context, Tensors inputs) const {
  Derived::Key key{inputs[0].raw(), "results of ops", {hash_}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Derived* const derived = inputs[i].derived();
    if (derived == nullptr) return Compute(frame, context, std::move(inputs));
    // One weight's memory may hold several tensors.
    if (i > 0) {
      key.versions.push_back(derived->version());
      key.versions.push_back(reinterpret_cast<intptr_t>(inputs[i].raw()));
    }
    key.versions.push_back(inputs[i].rank());
    key.versions.append(inputs[i].shape().dims());
  }
  const auto make = [&]() -> Ref<const Object> {
    return New<KeptResults>(description_, inputs, Compute(frame, context, inputs));
  };
  if (const Ref<const Object> kept = inputs[0].derived()->GetIfReused(key, std::cref(make))) {
    Tensors results = static_cast<const KeptResults&>(*kept).For(*description_, inputs);
    if (!results.empty()) return results;
  }
  return Compute(frame, context, std::move(inputs));
}

}  // namespace capstan
