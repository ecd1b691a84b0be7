// From keys to values, by a table or by sorted boundaries.

#include <algorithm>

#include "core/dispatch.h"
#include "ops/lookup/table.h"
#include "ops/op_family.h"
#include "runtime/context.h"

namespace capstan {
namespace {

void HashTable(KernelContext& c) {
  const DType keys = c.attr<DType>("key_dtype");
  const DType values = c.attr<DType>("value_dtype");
  const auto& name = c.attr<std::string>("shared_name");
  if (name.empty()) return c.SetOutput(0, New<Table>(keys, values)->NewHandle());
  const std::string key = "table/" + c.attr<std::string>("container") + "/" + name;
  const Ref<Object> shared = c.context().resources.Insert(key, New<Table>(keys, values, key));
  auto& table = static_cast<Table&>(*shared);
  table.RequireDTypes(keys, values);
  c.SetOutput(0, table.NewHandle());
}

void Fill(KernelContext& c) { Table::Of(c.input(0)).Fill(c.input(1), c.input(2)); }

void Export(KernelContext& c) {
  const Table& table = Table::Of(c.input(0));
  table.RequireDTypes(c.output_dtype(0), c.output_dtype(1));
  c.SetOutput(0, table.keys());
  c.SetOutput(1, table.values());
}

void BucketizeShape(ShapeContext& c) {
  const auto& boundaries = c.attr<std::vector<float>>("boundaries");
  const auto unsorted = std::ranges::is_sorted_until(boundaries);
  Check(unsorted == boundaries.end(), "boundaries must be sorted, but number {} is below the last",
        unsorted - boundaries.begin());
  c.SetShape(0, c.shape(0));
}

void Bucketize(KernelContext& c) {
  const auto& boundaries = c.attr<std::vector<float>>("boundaries");
  auto* const out = c.Allocate(0).data<int32_t>();
  Dispatch<float, double, int32_t, int64_t>(c.input(0).dtype(), [&]<typename T>() {
    cpu::ParallelFor(c.input(0).size(), 32, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const auto x = static_cast<std::common_type_t<T, float>>(c.input(0).data<T>()[i]);
        out[i] = static_cast<int32_t>(std::upper_bound(boundaries.begin(), boundaries.end(), x) -
                                      boundaries.begin());
      }
    });
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(Lookups) {
  ops.Add(
         "HashTableV2() -> (table_handle: resource) [container: string = '',"
         " shared_name: string = '', use_node_name_sharing: bool = false, key_dtype: type,"
         " value_dtype: type]")
      .Shape(ScalarOutputs)
      .Kernel(HashTable)
      .Stateful()
      .NotDifferentiable();

  ops.Add(
         "LookupTableImportV2(table_handle: resource, keys: Tin, values: Tout) -> ()"
         " [Tin: type, Tout: type]")
      .Shape([](ShapeContext& c) { c.SameShape(1, 2); })
      .Kernel(Fill)
      .Stateful();

  ops.Add(
         "InitializeTableV2(table_handle: resource, keys: Tkey, values: Tval) -> ()"
         " [Tkey: type, Tval: type]")
      .Shape([](ShapeContext& c) {
        c.WithRank(1, 1);
        c.SameShape(1, 2);
      })
      .Kernel(Fill)
      .Stateful();

  ops.Add(
         "LookupTableFindV2(table_handle: resource, keys: Tin, default_value: Tout)"
         " -> (values: Tout) [Tin: type, Tout: type]")
      .Shape([](ShapeContext& c) {
        c.WithRank(2, 0);
        c.SetShape(0, c.shape(1));
      })
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, Table::Of(c.input(0)).Find(c.input(1), c.input(2)));
      })
      .Stateful()
      .NotDifferentiable();

  ops.Add("LookupTableSizeV2(table_handle: resource) -> (size: int64)")
      .Shape(ScalarOutputs)
      .Kernel([](KernelContext& c) { c.SetOutput(0, Tensor::Of(Table::Of(c.input(0)).size())); })
      .Stateful()
      .NotDifferentiable();

  ops.Add(
         "LookupTableExportV2(table_handle: resource) -> (keys: Tkeys, values: Tvalues)"
         " [Tkeys: type, Tvalues: type]")
      .Shape([](ShapeContext& c) {
        for (const int i : {0, 1}) c.SetShape(i, Shape::OfRank(1));
      })
      .Kernel(Export)
      .Stateful()
      .NotDifferentiable();

  ops.Add(
         "Bucketize(input: T) -> (output: int32)"
         " [T: index|float32|float64, boundaries: list(float)]")
      .Shape(BucketizeShape)
      .Kernel(Bucketize)
      .NotDifferentiable();
}

}  // namespace capstan
