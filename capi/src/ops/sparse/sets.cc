// A tensor's last axis as sets of values.

#include <algorithm>
#include <numeric>

#include "core/tstring.h"
#include "ops/sparse/sparse_tensor.h"

namespace capstan {
namespace {

// Which operands have a value, as bits.
enum Membership : uint8_t { kInFirst = 1, kInSecond = 2, kInBoth = 3 };

// A bit for each membership that the result keeps.
int KeptMemberships(const Op& op) {
  std::string name = op.attr<std::string>("set_operation");
  for (char& letter : name) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  if (name == "a-b") return 1 << kInFirst;
  if (name == "b-a") return 1 << kInSecond;
  if (name == "intersection") return 1 << kInBoth;
  Check(name == "union", "set_operation must be a-b, b-a, intersection or union, got '{}'", name);
  return 1 << kInFirst | 1 << kInSecond | 1 << kInBoth;
}

// The shape of an operand without its last axis.
Shape ShapeOfSets(const ShapeContext& c, int first, bool is_sparse) {
  return (is_sparse ? CheckSparse(c, first, 2).dense : c.WithRankAtLeast(first, 2)).Slice(0, -1);
}

SparseTensor ReadSets(const KernelContext& c, int first, bool is_sparse) {
  if (is_sparse) {
    return c.attr<bool>("validate_indices") ? SparseTensor::Canonical(c, first)
                                            : SparseTensor::Bounded(c, first);
  }
  const Tensor& dense = c.input(first);
  const Dims& dims = dense.shape().dims();
  const Tensor indices = Tensor::Zeros(DType::kInt64, {dense.size(), dense.rank()});
  const Coordinates entries(indices);
  for (int64_t i = 1; i < entries.count; ++i) {
    std::copy_n(entries[i - 1], entries.rank, entries[i]);
    for (int64_t axis = entries.rank - 1; ++entries[i][axis] == dims[axis]; --axis) {
      entries[i][axis] = 0;
    }
  }
  return {indices, dense.Reshaped({dense.size()}), dims};
}

// Integers that sort as the values do.
Tensor SortKeysOf(const Tensor& values) {
  if (values.dtype() != DType::kString) return Converted(values, DType::kInt64);
  std::vector<std::string_view> texts(values.size());
  for (size_t i = 0; i < texts.size(); ++i) texts[i] = values.data<TString>()[i].view();
  Positions order(texts.size());
  std::iota(order.begin(), order.end(), int64_t{0});
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return texts[a] < texts[b]; });
  Tensor keys = Tensor::Allocate(DType::kInt64, values.shape());
  int64_t key = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    if (i > 0 && texts[order[i]] != texts[order[i - 1]]) ++key;
    keys.data<int64_t>()[order[i]] = key;
  }
  return keys;
}

// A group for each distinct value of each set. It writes over the last column of the indices.
Groups DistinctMembers(const SparseTensor& sets) {
  const Tensor keys = SortKeysOf(sets.values);
  const Coordinates entries = sets.coordinates();
  for (int64_t i = 0; i < entries.count; ++i) entries[i][entries.rank - 1] = RowsIn(keys)[i];
  return GroupBy(entries, FirstAxes(entries.rank));
}

void SetSizes(KernelContext& c) {
  SparseTensor sets = ReadSets(c, 0, true);
  sets.indices = sets.indices.Clone();
  const Dims& dims = c.AllocateZeros(0).shape().dims();
  const Coordinates entries = sets.coordinates();
  for (const int64_t i : DistinctMembers(sets).firsts) {
    int64_t place = 0;
    for (size_t axis = 0; axis < dims.size(); ++axis) place = place * dims[axis] + entries[i][axis];
    ++c.output(0).data<int32_t>()[place];
  }
}

// Sparse operands come last, and are three inputs each.
bool IsFirstSparse(const ShapeContext& c) { return c.num_inputs() == 6; }
bool IsSecondSparse(const ShapeContext& c) { return c.num_inputs() > 2; }
int SecondOperand(const ShapeContext& c) { return IsFirstSparse(c) ? 3 : 1; }

void SetOperationShape(ShapeContext& c) {
  KeptMemberships(c.op());
  const Shape a = ShapeOfSets(c, 0, IsFirstSparse(c));
  const Shape b = ShapeOfSets(c, SecondOperand(c), IsSecondSparse(c));
  const std::optional<Shape> shared = Merge(a, b);
  Check(shared.has_value(), "all but the last dimensions must be equal, but are {} and {}", a, b);
  SetSparse(c, kUnknownDim, AddDims(shared->rank(), 1));
}

void SetOperation(KernelContext& c) {
  const SparseTensor operands[] = {ReadSets(c, 0, IsFirstSparse(c)),
                                   ReadSets(c, SecondOperand(c), IsSecondSparse(c))};
  const SparseTensor both = Joined(operands);
  const Groups members = DistinctMembers(both);
  std::vector<uint8_t> memberships(members.firsts.size(), 0);
  const int64_t in_first = operands[0].count();
  for (int64_t i = 0; i < std::ssize(members.of_entry); ++i) {
    memberships[members.of_entry[i]] |= i < in_first ? kInFirst : kInSecond;
  }
  const int wanted = KeptMemberships(c.op());
  Positions kept;
  for (size_t i = 0; i < memberships.size(); ++i) {
    if ((wanted >> memberships[i] & 1) != 0) kept.push_back(members.firsts[i]);
  }

  SparseTensor result = both.Entries(kept);
  const Coordinates entries = result.coordinates();
  const int last = result.rank() - 1;
  result.shape[last] = 0;
  for (int64_t i = 0; i < entries.count; ++i) {
    const bool continues = i > 0 && std::equal(entries[i], entries[i] + last, entries[i - 1]);
    entries[i][last] = continues ? entries[i - 1][last] + 1 : 0;
    result.shape[last] = std::max(result.shape[last], entries[i][last] + 1);
  }
  result.SetOutputs(c);
}

std::string SparseSetArguments(const char* name) {
  return fmt::format("{0}_indices: int64, {0}_values: T, {0}_shape: int64", name);
}

void AddSetOperation(OpTable& ops, const char* kinds, const std::string& first,
                     const std::string& second) {
  ops.Add(fmt::format("{}SetOperation({}, {}) -> ({}) [set_operation: string,"
                      " validate_indices: bool = true, T: signed|uint8|uint16|string]",
                      kinds, first, second, SparseSetArguments("result")))
      .Shape(SetOperationShape)
      .Kernel(SetOperation);
}

}  // namespace

CAPSTAN_OP_FAMILY(Sets) {
  ops.Add(fmt::format("SetSize({}) -> (size: int32) [validate_indices: bool = true,"
                      " T: signed|uint8|uint16|string]",
                      SparseSetArguments("set")))
      .Shape([](ShapeContext& c) { c.SetShape(0, ShapeOfSets(c, 0, true)); })
      .Kernel(SetSizes);
  AddSetOperation(ops, "DenseToDense", "set1: T", "set2: T");
  AddSetOperation(ops, "DenseToSparse", "set1: T", SparseSetArguments("set2"));
  AddSetOperation(ops, "SparseToSparse", SparseSetArguments("set1"), SparseSetArguments("set2"));
}

}  // namespace capstan
