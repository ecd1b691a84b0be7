// From keys to values, by a table or by sorted boundaries.

#include <algorithm>

#include "core/dispatch.h"
#include "ops/lookup/table.h"
#include "ops/lookup/table_op.h"

namespace capstan {
namespace {

void NewTableShape(ShapeContext& c) {
  const bool has_shape = c.op().def().IndexOf("value_shape") >= 0;
  const TensorType key = c.num_inputs() == 0
                             ? TensorType{c.attr<DType>("key_dtype"), Shape()}
                             : TensorType{c.input(0).dtype(), c.SameShape(0, c.num_inputs() - 1)};
  const TensorType value = {c.attr<DType>("value_dtype"),
                            has_shape ? c.attr<Shape>("value_shape") : Shape()};
  c.SetType(0, {DType::kResource, Shape(), New<HandleData>(std::vector{key, value})});
}

void NewTable(KernelContext& c) {
  const bool has_name = c.op().def().IndexOf("shared_name") >= 0;
  c.SetOutput(0, Table::Make(c.op(), c.inputs(), has_name ? c.attr<std::string>("shared_name") : "",
                             c.context()));
}

// `kind` is the op's name without its version, and `attrs` are those after the dtypes.
void AddTableKind(OpTable& ops, std::string_view kind, std::string_view attrs,
                  bool has_special_keys = false) {
  constexpr std::string_view kNaming =
      "container: string = '', shared_name: string = '', use_node_name_sharing: bool = false, ";
  const auto signature = [&](const std::string& name, std::string_view keys,
                             std::string_view handle, std::string_view naming) {
    return fmt::format("{}({}) -> (table_handle: {}) [{}key_dtype: type, value_dtype: type{}]",
                       name, has_special_keys ? keys : "", handle, naming, attrs);
  };
  constexpr std::string_view kKeys = "empty_key: key_dtype, deleted_key: key_dtype";
  for (const std::string& each :
       {signature(fmt::format("{}V2", kind), kKeys, "resource", kNaming),
        signature(fmt::format("Anonymous{}", kind), kKeys, "resource", "")}) {
    ops.Add(each).Shape(NewTableShape).Kernel(NewTable).Stateful().NotDifferentiable();
  }
  AddGraphOnly(ops, signature(std::string(kind), "empty_key: key_dtype", "ref string", kNaming),
               [](ShapeContext& c) { c.SetShape(0, {2}); })
      .Stateful();
}

void FindShape(ShapeContext& c) {
  const Ref<const HandleData> entry = c.input(0).type().handle;
  if (!entry || entry->types.size() != 2 || !entry->types[0].shape.has_rank()) return;
  const int key_rank = entry->types[0].shape.rank();
  const Shape& keys = c.WithRankAtLeast(1, key_rank);
  c.SetShape(0, (key_rank == 0 ? keys : keys.Slice(0, -key_rank)).Concat(entry->types[1].shape));
}

void Fill(KernelContext& c) { Table::Of(c.input(0)).Import({c.input(1), c.input(2)}); }

void Export(KernelContext& c) {
  const Table& table = Table::Of(c.input(0));
  table.RequireDTypes(c.output_dtype(0), c.output_dtype(1));
  const Table::Entries entries = table.Export();
  c.SetOutput(0, entries.keys);
  c.SetOutput(1, entries.values);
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
  AddTableKind(ops, "HashTable", "");
  AddTableKind(ops, "MutableHashTable", "");
  AddTableKind(ops, "MutableHashTableOfTensors", ", value_shape: shape = []");
  AddTableKind(
      ops, "MutableDenseHashTable",
      ", value_shape: shape = [], initial_num_buckets: int = 131072, max_load_factor: float = 0.8",
      true);

  AddTableOp(
      ops, "InitializeTable", ", keys: Tkey, values: Tval) -> () [Tkey: type, Tval: type]",
      [](ShapeContext& c) {
        c.WithRank(1, 1);
        c.SameShape(1, 2);
      },
      Fill);
  AddTableOp(ops, "LookupTableImport", ", keys: Tin, values: Tout) -> () [Tin: type, Tout: type]",
             UnknownOutputs, Fill);
  AddTableOp(ops, "LookupTableInsert", ", keys: Tin, values: Tout) -> () [Tin: type, Tout: type]",
             UnknownOutputs,
             [](KernelContext& c) { Table::Of(c.input(0)).Insert(c.input(1), c.input(2)); });
  AddTableOp(
      ops, "LookupTableFind",
      ", keys: Tin, default_value: Tout) -> (values: Tout) [Tin: type, Tout: type]", FindShape,
      [](KernelContext& c) { c.SetOutput(0, Table::Of(c.input(0)).Find(c.input(1), c.input(2))); });
  AddTableOp(ops, "LookupTableSize", ") -> (size: int64)", ScalarOutputs,
             [](KernelContext& c) { c.SetOutput(0, Tensor::Of(Table::Of(c.input(0)).Size())); });
  AddTableOp(ops, "LookupTableExport",
             ") -> (keys: Tkeys, values: Tvalues) [Tkeys: type, Tvalues: type]", UnknownOutputs,
             Export);
  ops.Add("LookupTableRemoveV2(table_handle: resource, keys: Tin) -> () [Tin: type]")
      .Shape(UnknownOutputs)
      .Kernel([](KernelContext& c) { Table::Of(c.input(0)).Remove(c.input(1)); })
      .Stateful();

  ops.Add(
         "Bucketize(input: T) -> (output: int32)"
         " [T: index|float32|float64, boundaries: list(float)]")
      .Shape(BucketizeShape)
      .Kernel(Bucketize)
      .NotDifferentiable();
}

}  // namespace capstan
