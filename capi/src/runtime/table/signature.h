#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/table/attr.h"

namespace capstan {

struct AttrDef {
  std::string name;
  uint64_t hash = 0;
  AttrKind kind = AttrKind::kNone;
  AttrValue default_value;
  DTypeSet dtypes = kAnyDType;       // What a type or list(type) may hold.
  std::vector<std::string> choices;  // What a string may be; empty for anything.
  std::optional<int64_t> minimum;    // Of an int, or of a list's length.
  bool inferred = false;             // Whether the inputs determine it.
};

// An input or output. The attr fields are indices into Signature::attrs, or -1.
struct ArgDef {
  std::string name;
  DType dtype = DType::kInvalid;  // Set if no attr gives the type.
  int type_attr = -1;
  int number_attr = -1;
  int type_list_attr = -1;
  bool is_ref = false;  // A TensorFlow 1 reference.

  bool IsList() const { return number_attr >= 0 || type_list_attr >= 0; }
};

struct Signature {
  std::string name;
  std::vector<ArgDef> inputs;
  std::vector<ArgDef> outputs;
  std::vector<AttrDef> attrs;

  // -1 if there is none.
  int IndexOf(AttrName attr) const {
    for (size_t i = 0; i < attrs.size(); ++i) {
      if (attrs[i].hash == attr.hash()) return static_cast<int>(i);
    }
    return -1;
  }
};

// Parses, with TensorFlow's names, order and defaults:
//
//   Name(x: T, rest: N*T, axis: int32) -> (y: T) [T: floating|int32 = float32, N: int >= 2,
//       mode: SAME|VALID = 'SAME', strides: list(int) >= 4 = [1,1,1,1], shape: shape = unknown]
//
// An argument's type is a dtype, a type or list(type) attr, or N*either, after an optional `ref`.
// An attr is int, float, bool, string, shape, tensor, func, type, list(one of those), a choice of
// strings, or a choice of dtypes and of the sets floating, complex, inexact, signed, unsigned,
// integer, index, real, numeric and plain (see core/dtype.h).
Signature ParseSignature(std::string_view text);

}  // namespace capstan
