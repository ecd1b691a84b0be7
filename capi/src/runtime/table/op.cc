#include "runtime/table/op.h"

#include <algorithm>
#include <array>

namespace capstan {
namespace {

constexpr int64_t kMaxListLength = int64_t{1} << 20;
constexpr size_t kMaxAttrs = 32;

void CheckAllowed(const AttrDef& attr, DType dtype) {
  Check(attr.dtypes.Contains(dtype), "{} is not supported for {}; it takes {}", dtype, attr.name,
        attr.dtypes);
}

AttrValue Validated(const AttrDef& attr, const AttrValue& given) {
  // A file cannot tell what kind of list an empty one is.
  AttrValue value =
      IsList(attr.kind) && given.length() == 0 ? AttrValue::EmptyList(attr.kind) : given;
  Check(value.kind() == attr.kind, "attr {} must be of type {}, got {}", attr.name, attr.kind,
        value.kind());
  if (attr.kind == AttrKind::kType) CheckAllowed(attr, value.get<DType>());
  if (attr.kind == AttrKind::kTypeList) {
    for (const DType dtype : value.get<std::vector<DType>>()) CheckAllowed(attr, dtype);
  }
  if (attr.kind == AttrKind::kString && !attr.choices.empty() &&
      std::ranges::count(attr.choices, value.get<std::string>()) == 0) {
    std::string choices;
    for (const std::string& choice : attr.choices)
      choices += (choices.empty() ? "" : ", ") + choice;
    Fail(Code::kInvalidArgument, "attr {} must be one of {}, got '{}'", attr.name, choices,
         value.get<std::string>());
  }
  if (attr.minimum) {
    const bool is_list = IsList(attr.kind);
    const int64_t amount = is_list ? value.length() : value.get<int64_t>();
    Check(amount >= *attr.minimum, "{}attr {} must be at least {}, got {}",
          is_list ? "the length of " : "", attr.name, *attr.minimum, amount);
  }
  return value;
}

int LengthAttrOf(const ArgDef& arg) { return std::max(arg.number_attr, arg.type_list_attr); }

}  // namespace

Op::Op(const OpDef& def, const Attrs& attrs, Ref<const GradientOverride> gradient)
    : def_(def), values_(def.attrs.size()), gradient_(std::move(gradient)) {
  try {
    if (values_.size() > kMaxAttrs) Fail(Code::kInternal, "more than {} attrs", kMaxAttrs);
    for (const Attr& attr : attrs) {
      const int index = def.IndexOf(AttrName(attr.name));
      if (index < 0) {
        if (FindAttr(extra_, attr.name) == nullptr) extra_.push_back(attr);
      } else if (!values_[index]) {
        values_[index] = Validated(def.attrs[index], attr.value);
      }
    }
    for (size_t i = 0; i < values_.size(); ++i) {
      const AttrDef& attr = def.attrs[i];
      if (values_[i] || attr.inferred) continue;
      Check(static_cast<bool>(attr.default_value), "attr {} is required", attr.name);
      values_[i] = attr.default_value;
    }
  } catch (Error& error) {
    error.Prefix(def.name);
    throw;
  }
  has_lists_ = std::ranges::any_of(def.inputs, &ArgDef::IsList);
}

const AttrValue& Op::attr(AttrName name) const {
  const int index = def_.IndexOf(name);
  if (index < 0 || !values_[index]) [[unlikely]] {
    Fail(Code::kInternal, "{} has no attr {}, or leaves it to its inputs", def_.name, name.text());
  }
  return values_[index];
}

// -1 if only the number of inputs can tell.
int Op::KnownLength(const ArgDef& arg) const {
  if (!arg.IsList()) return 1;
  const AttrValue& value = values_[LengthAttrOf(arg)];
  if (!value) return -1;
  const int64_t length = arg.number_attr >= 0 ? value.get<int64_t>() : value.length();
  Check(length >= 0 && length <= kMaxListLength, "{} must hold from 0 to {} tensors, not {}",
        arg.name, kMaxListLength, length);
  return static_cast<int>(length);
}

// The length of the input lists that no attr has fixed. They share the inputs that are left.
int Op::InferredLength(int num_inputs) const {
  int fixed = 0;
  int open_lists = 0;
  for (const ArgDef& arg : def_.inputs) {
    const int length = KnownLength(arg);
    fixed += std::max(length, 0);
    open_lists += length < 0 ? 1 : 0;
  }
  const int left = num_inputs - fixed;
  if (open_lists == 0) {
    Check(left == 0, "expected {} inputs, got {}", fixed, num_inputs);
    return 0;
  }
  Check(left >= 0 && left % open_lists == 0, "{} inputs do not fit {} single ones and {} list(s)",
        num_inputs, fixed, open_lists);
  return left / open_lists;
}

int Op::LengthOf(const ArgDef& arg, int num_inputs) const {
  const int length = KnownLength(arg);
  return length >= 0 ? length : InferredLength(num_inputs);
}

// Where the first input list with that type-list attr starts.
int Op::InputOffset(int attr_index, int num_inputs) const {
  int offset = 0;
  for (const ArgDef& arg : def_.inputs) {
    if (arg.type_list_attr == attr_index) break;
    offset += LengthOf(arg, num_inputs);
  }
  return offset;
}

DTypes Op::ResolveTypes(TensorSpan inputs) const {
  const int num_inputs = static_cast<int>(inputs.size());
  const bool plain_count = !has_lists_ && inputs.size() == def_.inputs.size();
  const int open_length = plain_count ? 0 : InferredLength(num_inputs);

  std::array<const Tensor*, kMaxAttrs> deciders;  // The input that set each inferred type attr.
  uint32_t decided = 0;
  const auto check_against_attr = [&](const ArgDef& arg, const Tensor& input) {
    const int index = arg.type_attr;
    if ((decided >> index & 1) != 0) {
      Check(input.dtype() == deciders[index]->dtype(),
            "inputs must have the same dtype: got {} and, for {}, {}", *deciders[index], arg.name,
            input);
      return;
    }
    if (const AttrValue& given = values_[index]) {
      Check(input.dtype() == given.get<DType>(), "attr {} is {}, but {} is {}",
            def_.attrs[index].name, given.get<DType>(), arg.name, input);
    }
    Check(def_.attrs[index].dtypes.Contains(input.dtype()),
          "{} is {}, which is not supported; it takes {}", arg.name, input,
          def_.attrs[index].dtypes);
    deciders[index] = &input;
    decided |= uint32_t{1} << index;
  };

  const Tensor* next = inputs.data();
  for (const ArgDef& arg : def_.inputs) {
    int length = 1;
    if (arg.IsList()) {
      length = KnownLength(arg) >= 0 ? KnownLength(arg) : open_length;
      const int64_t minimum = def_.attrs[LengthAttrOf(arg)].minimum.value_or(0);
      Check(length >= minimum, "{} needs at least {} tensors, got {}", arg.name, minimum, length);
    }
    for (int i = 0; i < length; ++i) {
      const Tensor& input = *next++;
      Check(static_cast<bool>(input), "input {} is null", arg.name);
      if (arg.type_attr >= 0) {
        check_against_attr(arg, input);
      } else if (arg.type_list_attr < 0) {
        Check(input.dtype() == arg.dtype, "{} must be {}, got {}", arg.name, arg.dtype, input);
      } else if (const AttrValue& given = values_[arg.type_list_attr]) {
        const DType wanted = given.get<std::vector<DType>>()[i];
        Check(input.dtype() == wanted, "{}[{}] must be {}, got {}", arg.name, i, wanted, input);
      } else {
        CheckAllowed(def_.attrs[arg.type_list_attr], input.dtype());
      }
    }
  }

  DTypes outputs;
  for (const ArgDef& arg : def_.outputs) {
    const int length = arg.IsList() ? LengthOf(arg, num_inputs) : 1;
    if (arg.type_list_attr < 0) {
      DType dtype = arg.dtype;
      if (arg.type_attr >= 0 && length > 0) {
        dtype = (decided >> arg.type_attr & 1) != 0 ? deciders[arg.type_attr]->dtype()
                                                    : values_[arg.type_attr].get<DType>();
      }
      outputs.resize(outputs.size() + length, dtype);
    } else if (const AttrValue& given = values_[arg.type_list_attr]) {
      outputs.append(given.get<std::vector<DType>>());
    } else {
      for (const Tensor& input :
           inputs.subspan(InputOffset(arg.type_list_attr, num_inputs), length)) {
        outputs.push_back(input.dtype());
      }
    }
  }
  return outputs;
}

Attrs Op::AllAttrs(TensorSpan inputs) const {
  std::vector<AttrValue> values = values_;
  size_t offset = 0;
  for (const ArgDef& arg : def_.inputs) {
    const TensorSpan list = inputs.subspan(offset, LengthOf(arg, static_cast<int>(inputs.size())));
    offset += list.size();
    if (arg.number_attr >= 0) values[arg.number_attr] = static_cast<int64_t>(list.size());
    if (arg.type_attr >= 0 && !list.empty()) values[arg.type_attr] = list[0].dtype();
    if (arg.type_list_attr >= 0) {
      std::vector<DType> dtypes(list.size());
      std::ranges::transform(list, dtypes.begin(), &Tensor::dtype);
      values[arg.type_list_attr] = std::move(dtypes);
    }
  }
  Attrs attrs;
  for (size_t i = 0; i < values.size(); ++i) {
    const AttrValue& value = values[i] ? values[i] : def_.attrs[i].default_value;
    if (value) attrs.push_back({def_.attrs[i].name, value});
  }
  attrs.insert(attrs.end(), extra_.begin(), extra_.end());
  return attrs;
}

Ref<const Op> Prepare(const OpDef& def, const Attrs& attrs) {
  if (attrs.empty() && def.without_attrs != nullptr) return def.without_attrs;
  return New<Op>(def, attrs);
}

}  // namespace capstan
