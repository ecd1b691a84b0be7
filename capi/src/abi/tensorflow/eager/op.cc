#include "abi/tensorflow/attr_values.h"
#include "abi/tensorflow/eager/devices.h"
#include "abi/tensorflow/eager/eager_op.h"
#include "abi/tensors.h"
#include "tensorflow/c/eager/c_api_experimental.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

// A failure goes to `status`, if the setter has one, and to TFE_Execute in any case.
template <typename MakeValue>
void SetAttr(TFE_Op* op, const char* name, TF_Status* status, const MakeValue& make_value) {
  Guard(status, [&] {
    TFE_Op& call = Require(op, "the op");
    try {
      try {
        call.SetAttr(RequireText(name, "its name"), make_value());
      } catch (Error& error) {
        error.Prefix(fmt::format("{}: attr {}", call.name(), name != nullptr ? name : "?"));
        throw;
      }
    } catch (...) {
      call.DeferCurrentException();
      throw;
    }
  });
}

FunctionRef FunctionOf(const TFE_Op* op) { return {Require(op, "the function").name()}; }

}  // namespace

TFE_Op* TFE_NewOp(TFE_Context* ctx, const char* op_or_function_name, TF_Status* status) {
  return Guard(status, [&] { return TFE_Op::New(ctx, op_or_function_name); });
}

void TFE_DeleteOp(TFE_Op* op) { TFE_Op::Delete(op); }

void TFE_OpReset(TFE_Op* op_to_reset, const char* op_or_function_name, const char* raw_device_name,
                 TF_Status* status) {
  Guard(status, [&] {
    // Clients keep the NULL of a failed TFE_NewOp, and come back with it.
    if (op_to_reset == nullptr && op_or_function_name != nullptr &&
        FindOp(op_or_function_name) == nullptr) {
      Fail(Code::kNotFound, "the op is NULL, and '{}' is not an op that Capstan has",
           op_or_function_name);
    }
    TFE_Op& op = Require(op_to_reset, "the op");
    try {
      op.Reset(op_or_function_name);
      RequireCpu(raw_device_name);
    } catch (...) {
      op.DeferCurrentException();  // Or it would go on as the op that it was.
      throw;
    }
  });
}

void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status) {
  Guard(status, [&] { Require(op, "the op").AddInput(RequireTensor(input, "the input")); });
}

void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int num_inputs, TF_Status* status) {
  Guard(status,
        [&] { Require(op, "the op").AddInputList(RequireTensors(inputs, num_inputs, "inputs")); });
}

void TFE_OpSetDevice(TFE_Op* op, const char* device_name, TF_Status* status) {
  Guard(status, [&] {
    Require(op, "the op");
    RequireCpu(device_name);
  });
}

void TFE_OpSetAttrString(TFE_Op* op, const char* attr_name, const void* value, size_t length) {
  SetAttr(op, attr_name, nullptr, [&] { return StringAttr(value, length); });
}

void TFE_OpSetAttrStringList(TFE_Op* op, const char* attr_name, const void* const* values,
                             const size_t* lengths, int num_values) {
  SetAttr(op, attr_name, nullptr, [&] { return StringListAttr(values, lengths, num_values); });
}

void TFE_OpSetAttrInt(TFE_Op* op, const char* attr_name, int64_t value) {
  SetAttr(op, attr_name, nullptr, [&] { return value; });
}

void TFE_OpSetAttrIntList(TFE_Op* op, const char* attr_name, const int64_t* values,
                          int num_values) {
  SetAttr(op, attr_name, nullptr, [&] { return IntListAttr(values, num_values); });
}

void TFE_OpSetAttrFloat(TFE_Op* op, const char* attr_name, float value) {
  SetAttr(op, attr_name, nullptr, [&] { return value; });
}

void TFE_OpSetAttrFloatList(TFE_Op* op, const char* attr_name, const float* values,
                            int num_values) {
  SetAttr(op, attr_name, nullptr, [&] { return FloatListAttr(values, num_values); });
}

void TFE_OpSetAttrBool(TFE_Op* op, const char* attr_name, unsigned char value) {
  SetAttr(op, attr_name, nullptr, [&] { return value != 0; });
}

void TFE_OpSetAttrBoolList(TFE_Op* op, const char* attr_name, const unsigned char* values,
                           int num_values) {
  SetAttr(op, attr_name, nullptr, [&] { return BoolListAttr(values, num_values); });
}

void TFE_OpSetAttrType(TFE_Op* op, const char* attr_name, TF_DataType value) {
  SetAttr(op, attr_name, nullptr, [&] { return DTypeFromCode(value); });
}

void TFE_OpSetAttrTypeList(TFE_Op* op, const char* attr_name, const TF_DataType* values,
                           int num_values) {
  SetAttr(op, attr_name, nullptr, [&] { return TypeListAttr(values, num_values); });
}

void TFE_OpSetAttrShape(TFE_Op* op, const char* attr_name, const int64_t* dims, int num_dims,
                        TF_Status* out_status) {
  SetAttr(op, attr_name, out_status, [&] { return PartialShape(dims, num_dims); });
}

void TFE_OpSetAttrShapeList(TFE_Op* op, const char* attr_name, const int64_t** dims,
                            const int* num_dims, int num_values, TF_Status* out_status) {
  SetAttr(op, attr_name, out_status, [&] { return ShapeListAttr(dims, num_dims, num_values); });
}

void TFE_OpSetAttrTensor(TFE_Op* op, const char* attr_name, TF_Tensor* tensor, TF_Status* status) {
  SetAttr(op, attr_name, status, [&] { return TensorOfAttr(tensor); });
}

void TFE_OpSetAttrFunction(TFE_Op* op, const char* attr_name, const TFE_Op* value) {
  SetAttr(op, attr_name, nullptr, [&] { return FunctionOf(value); });
}

void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* attr_name, const char* data, size_t length) {
  SetAttr(op, attr_name, nullptr, [&] { return FunctionNameAttr(data, length); });
}

void TFE_OpSetAttrFunctionList(TFE_Op* op, const char* attr_name, const TFE_Op** value,
                               int num_values) {
  SetAttr(op, attr_name, nullptr, [&] {
    std::vector<FunctionRef> functions;
    for (const TFE_Op* item : RequireArray(value, num_values, "functions")) {
      functions.push_back(FunctionOf(item));
    }
    return functions;
  });
}

void TFE_OpSetAttrValueProto(const TFE_Op* op, const char* attr_name, const void* proto,
                             size_t proto_len, TF_Status* status) {
  SetAttr(const_cast<TFE_Op*>(op), attr_name, status, [&] { return ParseAttr(proto, proto_len); });
}

const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return Require(op, "the op").name().c_str(); });
}

TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return &Require(op, "the op").context(); });
}

const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] {
    Require(op, "the op");
    return kDeviceName;
  });
}

int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return static_cast<int>(Require(op, "the op").inputs().size()); });
}

TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index, TF_Status* status) {
  return Guard(status, [&] {
    const Tensors& inputs = Require(op, "the op").inputs();
    Check(index >= 0 && std::cmp_less(index, inputs.size()), "{} has no input {}", op->name(),
          index);
    return reinterpret_cast<TFE_TensorHandle* const&>(inputs[index]);
  });
}

TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* attr_name, unsigned char* is_list,
                              TF_Status* status) {
  return Guard(status, [&] {
    const OpDef& def = Require(op, "the op").def();
    const int index = def.IndexOf(AttrName(RequireText(attr_name, "attr_name")));
    Check(index >= 0, "{} has no attr named '{}'", op->name(), attr_name);
    Require(is_list, "is_list") = IsList(def.attrs[index].kind) ? 1 : 0;
    return ToAttrType(def.attrs[index].kind);
  });
}

TF_AttrType TFE_OpNameGetAttrType(TFE_Context* ctx, const char* op_or_function_name,
                                  const char* attr_name, unsigned char* is_list,
                                  TF_Status* status) {
  TFE_Op* op = TFE_NewOp(ctx, op_or_function_name, status);
  if (op == nullptr) return {};
  const TF_AttrType type = TFE_OpGetAttrType(op, attr_name, is_list, status);
  TFE_DeleteOp(op);
  return type;
}

int TFE_OpGetInputLength(TFE_Op* op, const char* input_name, TF_Status* status) {
  int length = -1;
  Guard(status, [&] {
    const TFE_Op& call = Require(op, "the op");
    length = call.LengthOf(call.def().inputs, RequireText(input_name, "input_name"));
  });
  return length;
}

int TFE_OpGetOutputLength(TFE_Op* op, const char* output_name, TF_Status* status) {
  int length = -1;
  Guard(status, [&] {
    const TFE_Op& call = Require(op, "the op");
    length = call.LengthOf(call.def().outputs, RequireText(output_name, "output_name"));
  });
  return length;
}
