#pragma once

// What the files of dataset ops share.

#include <string>
#include <string_view>

#include "ops/data/engine/datasets.h"
#include "runtime/table/op_context.h"

namespace capstan::data {

// An op's inputs by name, so that one body serves all of its versions.
class Arguments {
 public:
  explicit Arguments(const KernelContext& c) : c_(c) {}

  const KernelContext& context() const { return c_; }
  bool Has(std::string_view name) const;
  TensorSpan List(std::string_view name) const;
  const Tensor& operator[](std::string_view name) const { return List(name)[0]; }
  int64_t Int(std::string_view name) const { return (*this)[name].ToInt(); }
  // For an input that only some versions have.
  int64_t Int(std::string_view name, int64_t otherwise) const;
  std::string Text(std::string_view name) const;
  // A bool input or attr.
  bool Flag(AttrName name, bool otherwise = false) const;

  // The dataset that is input 0.
  DatasetRef input() const;
  std::vector<DatasetRef> Datasets(std::string_view name) const;
  // The function in an attr, with that list of inputs after its arguments.
  ElementFn Function(AttrName attr, std::string_view captures = "other_arguments") const;
  // From the attrs output_types and output_shapes.
  ElementSpec spec() const;

 private:
  const KernelContext& c_;
};

ElementSpec DeclaredSpec(const Op& op);

// Adds an op for each of `names`, which spaces separate. In the signature, $E stands for the attrs
// output_types and output_shapes, $M for metadata, and $C for container and shared_name. The inputs
// must be scalars, except for lists and those that `tensors` names.
struct DataOp {
  std::string_view names;
  std::string signature;
  bool stateful = false;
  std::string_view tensors = "";
};
// `rule` sets the outputs' shapes.
void AddDataOps(OpTable& ops, const DataOp& op, const ShapeRule& rule, const KernelFn& kernel);

using DatasetMaker = DatasetRef (*)(const Arguments&);
// The signature is only the inputs. The one output is a dataset.
void AddDatasetOps(OpTable& ops, DataOp op, std::string_view attrs, DatasetMaker make);
// A source is stateful.
void AddSource(OpTable& ops, std::string_view names, std::string_view inputs,
               std::string_view attrs, DatasetMaker make, std::string_view tensors = "");
// Its inputs follow input_dataset. One that takes a resource is stateful.
void AddTransformation(OpTable& ops, std::string_view names, std::string_view inputs,
                       std::string_view attrs, DatasetMaker make, std::string_view tensors = "");

Tensor StringVector(const std::vector<std::string>& texts);
// A scalar resource or variant that refers to nothing of use.
Tensor DummyHandle(DType dtype);

}  // namespace capstan::data
