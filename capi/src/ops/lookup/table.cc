#include "ops/lookup/table.h"

#include <mutex>

#include "core/allocator.h"
#include "core/tstring.h"
#include "cpu/threads/parallel.h"
#include "runtime/context.h"
#include "runtime/table/op.h"

namespace capstan {
namespace {

constexpr std::string_view kDenseOp = "MutableDenseHashTableV2";

Table::Recipe RecipeOf(const Op& op, TensorSpan inputs) {
  std::string_view name = op.name();
  if (name.starts_with("Anonymous")) name.remove_prefix(name.find_first_of("HM"));
  Table::Recipe recipe = {std::string(name) + (name.ends_with("V2") ? "" : "V2"), {}, {}};
  // Copies, since a client may write to the tensors that it gave.
  for (const Tensor& input : inputs) recipe.inputs.push_back(input.Clone());
  for (const Attr& attr : op.AllAttrs(inputs)) {
    if (attr.name == "key_dtype" || attr.name == "value_dtype" || attr.name == "value_shape" ||
        attr.name == "initial_num_buckets" || attr.name == "max_load_factor") {
      if (op.def().IndexOf(AttrName(attr.name)) >= 0) recipe.attrs.push_back(attr);
    }
  }
  return recipe;
}

Ref<const HandleData> EntryTypesOf(const Table::Recipe& recipe) {
  const AttrValue* shape = FindAttr(recipe.attrs, "value_shape");
  const TensorType key = {FindAttr(recipe.attrs, "key_dtype")->get<DType>(),
                          recipe.inputs.empty() ? Shape() : recipe.inputs[0].shape()};
  const TensorType value = {FindAttr(recipe.attrs, "value_dtype")->get<DType>(),
                            shape != nullptr ? shape->get<Shape>() : Shape()};
  constexpr DTypeSet kText = {DType::kString};
  if (!(kInteger | kText).Contains(key.dtype) || !(kPlain | kText).Contains(value.dtype)) {
    Fail(Code::kUnimplemented,
         "a table maps integers or strings to numbers or strings, not {} to {}", key.dtype,
         value.dtype);
  }
  Check(value.shape.IsFullyKnown(), "value_shape must be known, got {}", value.shape);
  return New<HandleData>(std::vector{key, value});
}

}  // namespace

std::string_view BytesOfElement(const Tensor& tensor, int64_t i) {
  if (tensor.dtype() == DType::kString) return tensor.data<TString>()[i].view();
  const size_t size = SizeOf(tensor.dtype());
  return {tensor.data<char>() + i * size, size};
}

void CopyTableRow(const Tensor& source, int64_t from, const Tensor& target, int64_t to,
                  int64_t width) {
  const size_t bytes = width * SizeOf(source.dtype());
  CopyElements(source.dtype(), source.data<char>() + from * bytes, target.data<char>() + to * bytes,
               width);
}

Table::Table(Recipe recipe)
    : id_(NewId()), recipe_(std::move(recipe)), types_(EntryTypesOf(recipe_)) {}

Tensor Table::Make(const Op& op, TensorSpan inputs, const std::string& name, Context& context) {
  const Recipe recipe = RecipeOf(op, inputs);
  const std::string key =
      name.empty() ? "" : "table/" + op.attr<std::string>("container") + "/" + name;
  Ref<Object> found = name.empty() ? nullptr : context.resources.Find(key);
  if (!found) {
    const Ref<Table> table = recipe.op == kDenseOp ? NewDenseTable(recipe) : NewRowTable(recipe);
    if (name.empty()) return table->NewHandle();
    table->shared_key_ = key;
    found = context.resources.Insert(key, table);
  }
  auto* table = dynamic_cast<Table*>(found.get());
  Check(table != nullptr && table->recipe_.op == recipe.op,
        "the resource named '{}' is not one that {} makes", name, recipe.op);
  const Ref<const HandleData> wanted = EntryTypesOf(recipe);
  table->RequireDTypes(wanted->types[0].dtype, wanted->types[1].dtype);
  Check(table->types_->types == wanted->types, "the table named '{}' maps {} to {}", name,
        table->types_->types[0], table->types_->types[1]);
  return table->NewHandle();
}

bool Table::IsMadeBy(std::string_view op) {
  if (op.ends_with("V2")) op.remove_suffix(2);
  return op == "HashTable" || op == "MutableHashTable" || op == "MutableHashTableOfTensors" ||
         op == "MutableDenseHashTable";
}

Table& Table::Of(const Tensor& handle) {
  auto* table = handle.As<Table>();
  Check(table != nullptr, "expected the handle of a lookup table, got another {}", handle);
  return *table;
}

Table* Table::IfMutable(const Tensor& handle) {
  auto* table = handle.As<Table>();
  return table != nullptr && table->is_mutable() ? table : nullptr;
}

void Table::RequireDTypes(DType key_dtype, DType value_dtype) const {
  Check(key_dtype == this->key_dtype() && value_dtype == this->value_dtype(),
        "the table maps {} to {}, not {} to {}", this->key_dtype(), this->value_dtype(), key_dtype,
        value_dtype);
}

void Table::RequireMutable() const {
  if (!is_mutable()) Fail(Code::kUnimplemented, "this table is filled once, and cannot be changed");
}

Shape Table::BatchOf(const Tensor& keys) const {
  const int rank = keys.rank() - key_shape().rank();
  Check(rank >= 0 && keys.shape().Slice(rank) == key_shape(),
        "the keys are {}, but each must have the shape {}", keys, key_shape());
  return keys.shape().Slice(0, rank);
}

int64_t Table::Size() const {
  const std::shared_lock lock(mutex_);
  return CountEntries();
}

Tensor Table::Find(const Tensor& keys, const Tensor& default_value) const {
  RequireDTypes(keys.dtype(), value_dtype());
  const Shape batch = BatchOf(keys);
  const Shape shape = batch.Concat(value_shape());
  const bool shares_default = default_value.shape() == value_shape();
  Check(default_value.dtype() == value_dtype() &&
            (shares_default || (is_mutable() && default_value.shape() == shape)),
        "default_value is {}, but the table's values are {}", default_value, types_->types[1]);
  Tensor found = Tensor::Allocate(value_dtype(), shape);
  const int64_t width = value_shape().NumElements();
  const size_t bytes = width * SizeOf(value_dtype());
  const std::shared_lock lock(mutex_);
  RequireFilled();
  cpu::ParallelFor(batch.NumElements(), 100 + width, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const void* value = ValueOf(keys, i);
      if (value == nullptr) value = default_value.data<char>() + (shares_default ? 0 : i * bytes);
      CopyElements(found.dtype(), value, found.data<char>() + i * bytes, width);
    }
  });
  return found;
}

void Table::Insert(const Tensor& keys, const Tensor& values) {
  RequireMutable();
  Table::CheckImport({keys, values});
  const std::lock_guard lock(mutex_);
  InsertEntries({keys, values}, BatchOf(keys).NumElements());
}

void Table::Remove(const Tensor& keys) {
  RequireMutable();
  RequireDTypes(keys.dtype(), value_dtype());
  const std::lock_guard lock(mutex_);
  RemoveEntries(keys, BatchOf(keys).NumElements());
}

Table::Entries Table::Export() const {
  const std::shared_lock lock(mutex_);
  RequireFilled();
  return CopyEntries();
}

void Table::CheckImport(const Entries& entries) const {
  RequireDTypes(entries.keys.dtype(), entries.values.dtype());
  const Shape shape = BatchOf(entries.keys).Concat(value_shape());
  Check(entries.values.shape() == shape, "the values for keys of {} must have the shape {}, got {}",
        entries.keys, shape, entries.values);
}

void Table::Import(const Entries& entries) {
  CheckImport(entries);
  const std::lock_guard lock(mutex_);
  ReplaceEntries(entries);
}

}  // namespace capstan
