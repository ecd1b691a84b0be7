#pragma once

#include <vector>

#include "runtime/table/op_def.h"

namespace capstan {

// A gradient for one call, in place of the op's own rule.
class GradientOverride : public Object {
 public:
  virtual Saves saves() const = 0;
  virtual Gradients Apply(const Backward& backward) const = 0;
};

using DTypes = SmallVector<DType, 8>;

// An op with its attrs checked: immutable, and shared by calls, tapes and graph nodes. The type and
// length attrs that the inputs determine stay unset unless the caller gave them.
class Op final : public Object {
 public:
  // The first value of a name wins. Names that the op does not declare go to extra_attrs().
  Op(const OpDef& def, const Attrs& attrs, Ref<const GradientOverride> gradient = nullptr);

  const OpDef& def() const { return def_; }
  const std::string& name() const { return def_.name; }
  const GradientOverride* gradient_override() const { return gradient_.get(); }

  const AttrValue& attr(AttrName name) const;
  template <typename T>
  const T& attr(AttrName name) const {
    return attr(name).get<T>();
  }
  const AttrValue& attr_at(int index) const { return values_[index]; }
  const Attrs& extra_attrs() const { return extra_; }

  // Checks the number and dtypes of the inputs, and returns the outputs' dtypes.
  DTypes ResolveTypes(TensorSpan inputs) const;
  // Every attr, those that `inputs` determine and the extra ones too, as a NodeDef holds them.
  Attrs AllAttrs(TensorSpan inputs) const;
  // How many tensors a call with `num_inputs` inputs has for an input or output of the signature.
  int LengthOf(const ArgDef& arg, int num_inputs) const;

 private:
  int KnownLength(const ArgDef& arg) const;
  int InferredLength(int num_inputs) const;
  int InputOffset(int attr_index, int num_inputs) const;

  const OpDef& def_;
  std::vector<AttrValue> values_;
  Attrs extra_;
  Ref<const GradientOverride> gradient_;
  bool has_lists_ = false;
};

// Allocates nothing if there are no attrs.
Ref<const Op> Prepare(const OpDef& def, const Attrs& attrs = {});
inline Ref<const Op> Prepare(std::string_view name, const Attrs& attrs = {}) {
  return Prepare(GetOp(name), attrs);
}

}  // namespace capstan
