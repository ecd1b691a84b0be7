#pragma once

#include <shared_mutex>
#include <string>
#include <string_view>

#include "runtime/table/attr.h"

namespace capstan {

class Context;
class Op;

// In a checkpoint, a table is two tensors, whose keys are one stem and these.
inline constexpr char kTableKeysSuffix[] = "-keys";
inline constexpr char kTableValuesSuffix[] = "-values";
// What TensorFlow puts between a table's path and those, in an object-based checkpoint.
inline constexpr char kTableAttribute[] = "/.ATTRIBUTES/table";

// A hash table behind a resource handle. Safe on any thread: each call is one atomic step.
class Table : public HandleTarget {
 public:
  // The call that makes an empty table of the same kind, but for its name.
  struct Recipe {
    std::string op;  // HashTableV2, or one of its mutable kin.
    Tensors inputs;
    Attrs attrs;
  };

  struct Entries {
    Tensor keys;
    Tensor values;
  };

  // What a call of any op that makes tables gives. With a `name`, the context keeps the table, and
  // gives it again.
  static Tensor Make(const Op& op, TensorSpan inputs, const std::string& name, Context& context);
  // Whether the op makes a table that may have a name.
  static bool IsMadeBy(std::string_view op);
  // Fails, with the reason, if `handle` is not a table's.
  static Table& Of(const Tensor& handle);
  // Null unless `handle` is that of a table which can change.
  static Table* IfMutable(const Tensor& handle);

  // Every handle of a table has the same id.
  Tensor NewHandle() { return Tensor::OfHandle(DType::kResource, this, id_); }
  const Recipe& recipe() const { return recipe_; }
  DType key_dtype() const { return types_->types[0].dtype; }
  DType value_dtype() const { return types_->types[1].dtype; }
  // What a context keeps it under, if one does.
  const std::string& shared_key() const { return shared_key_; }
  void RequireDTypes(DType key_dtype, DType value_dtype) const;
  // The types of one key and of one value.
  Ref<const HandleData> Describe() const override { return types_; }

  int64_t Size() const;
  // The default is one value, or for a mutable table perhaps one for each key.
  Tensor Find(const Tensor& keys, const Tensor& default_value) const;
  void Insert(const Tensor& keys, const Tensor& values);
  void Remove(const Tensor& keys);

  // A dense table's entries are all of its buckets, in TensorFlow's order.
  Entries Export() const;
  // Replaces a mutable table's entries. Another takes them once, and then only the same again.
  void Import(const Entries& entries);
  // Fails if a mutable table would refuse them.
  virtual void CheckImport(const Entries& entries) const;

 protected:
  explicit Table(Recipe recipe);

  bool is_mutable() const { return recipe_.op != "HashTableV2"; }
  const Shape& key_shape() const { return types_->types[0].shape; }
  const Shape& value_shape() const { return types_->types[1].shape; }
  // The shape of `keys` without that of one key.
  Shape BatchOf(const Tensor& keys) const;

  // These run under the lock, and on tensors that have been checked.
  virtual int64_t CountEntries() const = 0;
  virtual void RequireFilled() const {}
  // Null if the table lacks the i-th key.
  virtual const void* ValueOf(const Tensor& keys, int64_t i) const = 0;
  virtual void InsertEntries(const Entries& entries, int64_t count) = 0;
  virtual void RemoveEntries(const Tensor& keys, int64_t count) = 0;
  virtual Entries CopyEntries() const = 0;
  virtual void ReplaceEntries(const Entries& entries) = 0;

 private:
  void RequireMutable() const;

  const uint64_t id_;
  const Recipe recipe_;
  const Ref<const HandleData> types_;
  std::string shared_key_;
  mutable std::shared_mutex mutex_;
};

// Element i, so that one kind of table serves every dtype.
std::string_view BytesOfElement(const Tensor& tensor, int64_t i);
// Copies row `from` of one tensor over row `to` of another. A row has `width` elements.
void CopyTableRow(const Tensor& source, int64_t from, const Tensor& target, int64_t to,
                  int64_t width);

Ref<Table> NewRowTable(Table::Recipe recipe);
Ref<Table> NewDenseTable(Table::Recipe recipe);

}  // namespace capstan
