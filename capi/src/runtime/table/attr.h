#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"

namespace capstan {

// An attr's name, hashed at compile time so that reading an attr compares integers only.
class AttrName {
 public:
  consteval AttrName(const char* text) : AttrName(std::string_view(text)) {}
  explicit constexpr AttrName(std::string_view text) : text_(text) {
    for (const char letter : text) hash_ = (hash_ ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
  }

  std::string_view text() const { return text_; }
  uint64_t hash() const { return hash_; }

 private:
  std::string_view text_;
  uint64_t hash_ = 0xcbf29ce484222325;
};

// The value of a func attr. With no `body`, the name is looked up in the context when it is run.
struct FunctionRef {
  std::string name;
  Ref<const Object> body = nullptr;  // A Function; see graph/function.h.
};

enum class AttrKind : uint8_t {
  kNone,
  kInt,        // int64_t
  kFloat,      // float
  kBool,       // bool
  kType,       // DType
  kString,     // std::string
  kShape,      // Shape
  kTensor,     // Tensor
  kFunction,   // FunctionRef
  kIntList,    // Dims
  kFloatList,  // The other lists are a std::vector of the element's type.
  kBoolList,
  kTypeList,
  kStringList,
  kShapeList,
  kTensorList,
  kFunctionList,
};

inline bool IsList(AttrKind kind) { return kind >= AttrKind::kIntList; }
std::string ToString(AttrKind kind);  // TensorFlow's spelling, such as list(int)

// An immutable attr value, cheap to copy.
class AttrValue {
 public:
  AttrValue() = default;
  AttrValue(int value) : AttrValue(int64_t{value}) {}
  AttrValue(int64_t value) : kind_(AttrKind::kInt), int_(value) {}
  AttrValue(float value) : kind_(AttrKind::kFloat), float_(value) {}
  AttrValue(bool value) : kind_(AttrKind::kBool), bool_(value) {}
  AttrValue(DType value) : kind_(AttrKind::kType), type_(value) {}
  AttrValue(const char* value);
  AttrValue(std::string value);
  AttrValue(Shape value);
  AttrValue(Tensor value);
  AttrValue(FunctionRef value);
  AttrValue(Dims values);
  AttrValue(std::vector<float> values);
  AttrValue(std::vector<bool> values);
  AttrValue(std::vector<DType> values);
  AttrValue(std::vector<std::string> values);
  AttrValue(std::vector<Shape> values);
  AttrValue(std::vector<Tensor> values);
  AttrValue(std::vector<FunctionRef> values);

  static AttrValue EmptyList(AttrKind kind);

  AttrKind kind() const { return kind_; }
  explicit operator bool() const { return kind_ != AttrKind::kNone; }
  // The length of a list, or -1 for anything else.
  int64_t length() const;

  // T is one of the types listed at AttrKind. Fails if the value is of another kind.
  template <typename T>
  const T& get() const;

 private:
  template <typename T>
  void Box(T value);

  AttrKind kind_ = AttrKind::kNone;
  union {
    int64_t int_ = 0;
    float float_;
    bool bool_;
    DType type_;
  };
  std::shared_ptr<const void> boxed_;
};

struct Attr {
  std::string name;
  AttrValue value;
};
using Attrs = std::vector<Attr>;

// Null if there is none of that name.
const AttrValue* FindAttr(const Attrs& attrs, std::string_view name);

}  // namespace capstan
