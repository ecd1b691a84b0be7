#include "abi/tensorflow/eager/eager_op.h"

#include <algorithm>
#include <memory>

#include "runtime/table/attr_equality.h"

using namespace capstan;

namespace {

// One spare op for each thread. These two have no destructor, so a delete that comes while the
// thread is exiting may still read them.
thread_local TFE_Op* spare = nullptr;
thread_local enum class Pool : uint8_t { kUnused, kOpen, kClosed } pool = Pool::kUnused;

struct PoolCloser {
  PoolCloser() { pool = Pool::kOpen; }
  ~PoolCloser() {
    pool = Pool::kClosed;
    delete std::exchange(spare, nullptr);
  }
};

}  // namespace

TFE_Op* TFE_Op::New(TFE_Context* context, const char* name) {
  abi::Require(context, "the context");
  std::unique_ptr<TFE_Op> op(std::exchange(spare, nullptr));
  if (!op) op = std::make_unique<TFE_Op>();
  op->context_ = context;
  op->Reset(name);
  return op.release();
}

void TFE_Op::Delete(TFE_Op* op) noexcept {
  if (op == nullptr) return;
  op->Clear();
  op->context_ = nullptr;
  if (pool == Pool::kUnused) [[unlikely]] {
    thread_local const PoolCloser closer;
  }
  if (pool == Pool::kOpen && spare == nullptr) {
    spare = op;
  } else {
    delete op;
  }
}

void TFE_Op::Clear() noexcept {
  ClearInputs();
  num_attrs_ = 0;
  if (deferred_) deferred_ = nullptr;
  if (attrs_hold_objects_ || is_function()) {
    attrs_.clear();
    prepared_ = nullptr;
    attrs_hold_objects_ = false;
  }
}

void TFE_Op::Reset(const char* name) {
  const std::string_view wanted = abi::RequireText(name, "the op's name");
  Clear();
  if (def_ != nullptr && !is_function() && def_->name == wanted) return;
  const OpDef* def = FindOp(wanted);
  if (def == nullptr && !context_->library->Find(name)) {
    Fail(Code::kNotFound, "'{}' is neither an op that Capstan has nor a function of this context",
         wanted);
  }
  function_name_ = def == nullptr ? wanted : "";
  def_ = def == nullptr ? &GetOp("StatefulPartitionedCall") : def;
  attrs_.clear();
  prepared_ = nullptr;
}

const ArgDef* TFE_Op::NextArg() {
  return next_arg_ < def_->inputs.size() && !is_function() ? &def_->inputs[next_arg_++] : nullptr;
}

void TFE_Op::AddInput(const Tensor& input) {
  inputs_.push_back(input);
  const ArgDef* arg = NextArg();
  if (arg == nullptr) return;
  if (arg->IsList()) {
    next_arg_ = def_->inputs.size();
  } else if (arg->type_attr >= 0) {
    implied_ |= uint32_t{1} << arg->type_attr;
  }
}

void TFE_Op::AddInputList(TensorSpan inputs) {
  if (const ArgDef* arg = NextArg()) {
    Check(arg->IsList(), "{}: input {} is one tensor, not a list", name(), arg->name);
    if (arg->number_attr >= 0) {
      SetAttr(def_->attrs[arg->number_attr].name, static_cast<int64_t>(inputs.size()));
      if (arg->type_attr >= 0 && !inputs.empty()) implied_ |= uint32_t{1} << arg->type_attr;
    } else {
      std::vector<DType> dtypes(inputs.size());
      std::ranges::transform(inputs, dtypes.begin(), &Tensor::dtype);
      SetAttr(def_->attrs[arg->type_list_attr].name, std::move(dtypes));
    }
  }
  inputs_.append(inputs);
}

void TFE_Op::ClearInputs() {
  inputs_.clear();
  next_arg_ = 0;
  implied_ = 0;
}

const AttrValue* TFE_Op::FindAttr(std::string_view name) const {
  for (size_t i = 0; i < num_attrs_; ++i) {
    if (attrs_[i].name == name) return &attrs_[i].value;
  }
  return nullptr;
}

void TFE_Op::DropStaleAttrs() {
  attrs_.resize(num_attrs_);
  prepared_ = nullptr;
}

void TFE_Op::SetAttr(std::string_view name, AttrValue value) {
  const int index = def_->IndexOf(AttrName(name));
  if (index < 0 || is_function() || (implied_ >> index & 1) != 0 || FindAttr(name) != nullptr)
    return;
  const bool repeats = num_attrs_ < attrs_.size() && attrs_[num_attrs_].name == name &&
                       SurelyEqual(attrs_[num_attrs_].value, value);
  if (!repeats) {
    DropStaleAttrs();
    const AttrKind kind = value.kind();
    attrs_hold_objects_ |=
        kind == AttrKind::kTensor || kind == AttrKind::kFunction || kind >= AttrKind::kTensorList;
    attrs_.push_back({std::string(name), std::move(value)});
  }
  ++num_attrs_;
}

void TFE_Op::DeferCurrentException() noexcept {
  if (!deferred_) deferred_ = std::current_exception();
}

int TFE_Op::LengthOf(const std::vector<ArgDef>& args, std::string_view name) const {
  const auto arg = std::ranges::find(args, name, &ArgDef::name);
  Check(arg != args.end(), "{} has no such argument as '{}'", def_->name, name);
  if (!arg->IsList()) return 1;
  const AttrDef& attr = def_->attrs[std::max(arg->number_attr, arg->type_list_attr)];
  const AttrValue* value = FindAttr(attr.name);
  if (value == nullptr && !attr.default_value) {
    Fail(Code::kNotFound, "{}: the length of {} needs attr {}", def_->name, name, attr.name);
  }
  if (value == nullptr) value = &attr.default_value;
  const int64_t length = arg->number_attr >= 0 ? value->get<int64_t>() : value->length();
  Check(length >= 0 && length <= INT32_MAX, "{}: attr {} is not a length", def_->name, attr.name);
  return static_cast<int>(length);
}

const Op& TFE_Op::Prepared() {
  if (deferred_) std::rethrow_exception(deferred_);
  if (num_attrs_ != attrs_.size()) DropStaleAttrs();
  if (prepared_) return *prepared_;
  prepared_ = attrs_hold_objects_ || is_function()
                  ? context_->library->PrepareOp(name(), attrs_, FunctionLibrary::OnFailure::kFail)
                  : Prepare(*def_, attrs_);
  return *prepared_;
}

int abi::CountOutputs(const Op& op, size_t num_inputs) {
  int count = 0;
  try {
    for (const ArgDef& arg : op.def().outputs) {
      count += arg.IsList() ? op.LengthOf(arg, static_cast<int>(num_inputs)) : 1;
    }
  } catch (Error& error) {
    error.Prefix(op.name());
    throw;
  }
  return count;
}
