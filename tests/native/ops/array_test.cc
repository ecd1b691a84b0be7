// The array ops and reductions on what the corpus lacks: large inputs, rare dtypes, hostile sizes.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>

#include "core/tstring.h"
#include "ops/shorthand.h"
#include "runtime/call.h"
#include "runtime/table/op_context.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

constexpr double kInf = INFINITY;

Tensor Table(const Shape& shape, const Dims& values) {
  return Tensor::OfInts(values, DType::kInt64).Reshaped(shape);
}

Tensor Long(int64_t value) { return Tensor::Of(value); }

// Runs `body` with a seeded generator on each instruction set, on three threads.
void OnEveryTarget(const std::function<void(std::mt19937&)>& body) {
  const UsingThreads threads(3);
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
  ForEachVectorTarget([&] { body(random); });
}

int64_t Below(std::mt19937& random, int64_t limit) {
  return static_cast<int64_t>(random() % limit);
}

// From one to four dimensions of very different sizes, with up to about `size` elements.
Dims RandomDims(std::mt19937& random, double size = 40000) {
  Dims dims;
  for (int64_t left = 1 + Below(random, 4); left > 0; --left) {
    const double share = left == 1 ? 1 : static_cast<double>(Below(random, 70)) / 100;
    dims.push_back(std::max<int64_t>(1, std::llround(std::pow(size, share)) - Below(random, 3)));
    size /= static_cast<double>(dims.back());
  }
  std::shuffle(dims.begin(), dims.end(), random);
  return dims;
}

// Calls visit(index) for each element, in row-major order.
void ForEachIndex(const Dims& dims, const std::function<void(const int64_t*)>& visit) {
  Dims index(dims.size(), 0);
  for (int64_t left = Shape(dims).NumElements(); left > 0; --left) {
    visit(index.data());
    for (size_t axis = dims.size(); axis-- > 0;) {
      if (++index[axis] < dims[axis]) break;
      index[axis] = 0;
    }
  }
}

// Whether each element of `got` is the element of `x` at the flat position that `source` names.
bool IsRearrangement(const Tensor& got, const Tensor& x,
                     const std::function<int64_t(const int64_t*)>& source) {
  const size_t bytes = SizeOf(x.dtype());
  const char* element = got.data<char>();
  bool same = true;
  ForEachIndex(got.shape().dims(), [&](const int64_t* index) {
    same = same && std::memcmp(element, x.data<char>() + source(index) * bytes, bytes) == 0;
    element += bytes;
  });
  return same;
}

// As IsRearrangement, where each axis maps on its own: source(axis, position).
bool MapsAxes(const Tensor& got, const Tensor& x,
              const std::function<int64_t(int, int64_t)>& source) {
  const Dims strides = StridesOf(x.shape().dims());
  const int rank = x.rank();
  return IsRearrangement(got, x, [&](const int64_t* index) {
    int64_t position = 0;
    for (int axis = 0; axis < rank; ++axis) position += source(axis, index[axis]) * strides[axis];
    return position;
  });
}

constexpr DType kEachWidth[] = {DType::kUInt8, DType::kFloat16, DType::kFloat32, DType::kFloat64,
                                DType::kComplex128};

Tensor StringTable(const Shape& shape, std::initializer_list<std::string_view> values) {
  Tensor tensor = Tensor::Allocate(DType::kString, shape);
  std::ranges::copy(values, tensor.data<TString>());
  return tensor;
}

std::string Joined(const Tensor& strings) {
  std::string text;
  for (const TString& element : strings.elements<TString>()) (text += element.view()) += ',';
  return text;
}

TEST_CASE("large transposes, slices, tiles, rolls and mirrors move the right elements", "[array]") {
  OnEveryTarget([](std::mt19937& random) {
    for (const DType dtype : kEachWidth) {
      const Tensor x = Random(RandomDims(random), random(), dtype, 0, 200);
      const Dims strides = StridesOf(x.shape().dims());
      INFO(ToString(x));
      Dims order, begin, end, steps, twice, shifts, margins;
      for (int axis = 0; axis < x.rank(); ++axis) {
        order.insert(order.begin() + Below(random, axis + 1), axis);
        steps.push_back(Dims{1, 1, -1, 2, -3}[Below(random, 5)]);
        const int64_t skip = Below(random, std::min<int64_t>(x.dim(axis), 3));
        begin.push_back(steps.back() > 0 ? skip : x.dim(axis) - 1 - skip);
        end.push_back(steps.back() > 0 ? INT32_MAX : INT32_MIN);
        twice.push_back(axis == x.rank() / 2 ? 2 : 1);
        shifts.push_back(Below(random, x.dim(axis)));
        margins.append(Dims{skip, x.dim(axis) > 4 ? 2 : 0});
      }
      const auto source_of = [&](const int64_t* index) {
        int64_t position = 0;
        for (size_t i = 0; i < order.size(); ++i) position += index[i] * strides[order[i]];
        return position;
      };
      CHECK(IsRearrangement(Run("Transpose", {x, Ints(order)}), x, source_of));
      CHECK(MapsAxes(Run("StridedSlice", {x, Ints(begin), Ints(end), Ints(steps)}), x,
                     [&](int axis, int64_t i) { return begin[axis] + i * steps[axis]; }));
      CHECK(MapsAxes(Run("Tile", {x, Ints(twice)}), x,
                     [&](int axis, int64_t i) { return i % x.dim(axis); }));
      std::ranges::sort(order);
      CHECK(MapsAxes(Run("Roll", {x, Ints(shifts), Ints(order)}), x, [&](int axis, int64_t i) {
        return (i + x.dim(axis) - shifts[axis]) % x.dim(axis);
      }));
      const Tensor paddings = Table({x.rank(), 2}, margins);
      CHECK(MapsAxes(Run("MirrorPad", {x, paddings}, {{"mode", "REFLECT"}}), x,
                     [&](int axis, int64_t i) {
                       const int64_t at = std::abs(i - margins[2 * size_t(axis)]);
                       return std::min(at, 2 * (x.dim(axis) - 1) - at);
                     }));
    }
  });
}

TEST_CASE("matrices of every element width transpose across block edges", "[array]") {
  OnEveryTarget([](std::mt19937& random) {
    for (const DType dtype : kEachWidth) {
      const Tensor x = Random({65 + Below(random, 30), 520 + Below(random, 30)}, 1, dtype, 0, 200);
      CHECK(IsRearrangement(Run("Transpose", {x, Ints({1, 0})}), x,
                            [&](const int64_t* index) { return index[1] * x.dim(1) + index[0]; }));
    }
  });
}

TEST_CASE("large gathers and concatenations pick the right elements, and splits undo them",
          "[array]") {
  OnEveryTarget([](std::mt19937& random) {
    for (const DType dtype : kEachWidth) {
      const Tensor x = Random(RandomDims(random), random(), dtype, 0, 200);
      const int along = static_cast<int>(Below(random, x.rank()));
      const int64_t length = x.dim(along);
      INFO(ToString(x) << " along " << along);
      const Tensor picks = Random({length + 1}, 2, DType::kInt64, 0, static_cast<double>(length));
      const Tensor picked = Run("GatherV2", {x, picks, Int(along)});
      const Tensor joined = Run("ConcatV2", {x, picked, Int(along)});
      CHECK(MapsAxes(joined, x, [&](int axis, int64_t i) {
        return axis == along && i >= length ? picks.data<int64_t>()[i - length] : i;
      }));
      const Tensors parts =
          CallAll<"SplitV">({joined, Ints({length, -1}), Int(along)}, {{"num_split", 2}});
      CHECK(Difference(parts[0], x) == 0);
      CHECK(Difference(parts[1], picked) == 0);
    }
  });
}

struct Fold {
  std::string name;
  double identity;
  double (*combine)(double, double);
};

const Fold kFolds[] = {
    {"Sum", 0, [](double a, double b) { return a + b; }},
    {"Prod", 1, [](double a, double b) { return a * b; }},
    {"Max", -kInf, [](double a, double b) { return std::max(a, b); }},
    {"Min", kInf, [](double a, double b) { return std::min(a, b); }},
};

Tensor Terms(const Fold& fold, const Shape& shape, uint64_t seed, DType dtype) {
  if (fold.name != "Prod") return Random(shape, seed, dtype, -1000, 3000);
  return Random(shape, seed, DType::kFloat64, 0.99, 1.01);
}

TEST_CASE("large reductions over any axes match a simple loop", "[array]") {
  OnEveryTarget([](std::mt19937& random) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64}) {
      for (const Fold& fold : kFolds) {
        const Tensor x = Terms(fold, RandomDims(random), random(), dtype);
        Dims kept = x.shape().dims();
        Dims axes;
        for (int axis = 0; axis < x.rank(); ++axis) {
          if (Below(random, 2) == 0 || (axes.empty() && axis == x.rank() - 1)) axes.push_back(axis);
        }
        for (const int64_t axis : axes) kept[axis] = 1;
        Dims strides = StridesOf(kept);
        for (const int64_t axis : axes) strides[axis] = 0;
        const Numbers terms = Values(x);
        const double* term = terms.data();
        Numbers want(Shape(kept).NumElements(), fold.identity);
        ForEachIndex(x.shape().dims(), [&](const int64_t* index) {
          double& result =
              want[std::inner_product(strides.begin(), strides.end(), index, int64_t{0})];
          result = fold.combine(result, *term++);
        });
        INFO(fold.name << " of " << ToString(x) << " over " << ToString(axes));
        CHECK(Difference(Run(fold.name, {x, Ints(axes)}, {{"keep_dims", true}}),
                         Make(kept, want, x.dtype())) <=
              (x.dtype() == DType::kFloat32 ? 1e-3 : 1e-10));
      }
    }
  });
}

TEST_CASE("large reductions of narrow dtypes equal those of their wide copies", "[array]") {
  OnEveryTarget([](std::mt19937& random) {
    for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kInt16, DType::kUInt8}) {
      for (const Dims& dims : {RandomDims(random), Dims{3, 37, 1025}, Dims{2, 9000, 3}}) {
        // Sums of whole numbers are exact in any order.
        const Tensor wide = Converted(Random(dims, random(), DType::kInt32, 0, 3),
                                      kInteger.Contains(dtype) ? DType::kInt32 : DType::kFloat32);
        const Tensor axis = Int(static_cast<int64_t>(Below(random, std::ssize(dims))));
        for (const char* name : {"Sum", "Mean", "Max"}) {
          INFO(name << " of " << ToString(dtype) << ToString(dims) << " over " << axis.ToInt());
          CHECK(Values(Run(name, {Converted(wide, dtype), axis})) ==
                Values(Converted(Run(name, {wide, axis}), dtype)));
        }
      }
    }
  });
}

TEST_CASE("one extreme or NaN is found wherever it lies in a row", "[array]") {
  OnEveryTarget([](std::mt19937&) {
    for (const int64_t length : {1, 2, 3, 7, 15, 31, 95, 530}) {
      for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
        // Row i has `value` in column i.
        const auto rows = [&](double value, double rest) {
          return Run("MatrixDiagV3", {Run("Fill", {Ints({length}), Make(value, dtype)}), Int(0),
                                      Int(-1), Int(-1), Make(rest, dtype)});
        };
        const auto all = [&](double value) {
          return Make({length}, Numbers(length, value), dtype);
        };
        const Tensor positions = Run("Range", {Long(0), Long(length), Long(1)});
        for (const int axis : {0, 1}) {
          INFO(length << " along " << axis);
          CHECK(Difference(Run("Max", {rows(2, 1), Int(axis)}), all(2)) == 0);
          CHECK(Difference(Run("Max", {rows(NAN, 1), Int(axis)}), all(NAN)) == 0);
          CHECK(Difference(Run("Min", {rows(NAN, 1), Int(axis)}), all(NAN)) == 0);
          CHECK(Difference(Run("ArgMin", {rows(1, 2), Int(axis)}), positions) == 0);
          CHECK(Difference(Run("ArgMax", {rows(1, NAN), Int(axis)}), positions) == 0);
          CHECK(Value(Run("All",
                          {Run("Any", {Cast(rows(1, 0), DType::kBool), Int(axis)}), Int(0)})) == 1);
        }
      }
    }
  });
}

TEST_CASE("float32 sums stay accurate, and the same for any thread count", "[array]") {
  for (const Shape& shape : {Shape{3000000, 1}, Shape{1000000, 3}, Shape{30000, 100}}) {
    const Tensor x = Run("Fill", {Ints(shape.dims()), Make(0.1)});
    CHECK(Values(Run("Sum", {x, Int(0)})).back() == Approx(0.1 * double(shape[0])).epsilon(2e-6));
  }
  const Tensor x = Random({700, 300}, 1);
  for (const Dims& axes : {Dims{0}, Dims{1}, Dims{0, 1}}) {
    const auto sum_on = [&](int count) {
      const UsingThreads threads(count);
      return Sum(x, Ints(axes));
    };
    CHECK(Difference(sum_on(1), sum_on(5)) == 0);
  }
}

TEST_CASE("large segment reductions and scans match a simple loop", "[array]") {
  for (const int64_t width : {1, 5, 300}) {
    const int64_t rows = 60000 / width;
    const Tensor ids = Random({rows}, 1, DType::kInt64, 0, 9);
    for (const Fold& fold : kFolds) {
      const Tensor x = Terms(fold, {rows, width}, 2, DType::kFloat64);
      Numbers want(9 * width, fold.identity);
      Numbers running(x.size(), fold.identity);
      for (int64_t i = x.size() - 1; i >= 0; --i) {
        double& result = want[ids.data<int64_t>()[i / width] * width + i % width];
        result = fold.combine(result, x.data<double>()[i]);
        if (i >= width) running[i - width] = fold.combine(running[i], x.data<double>()[i]);
      }
      INFO(fold.name << " of " << ToString(x));
      CHECK(Difference(Run("UnsortedSegment" + fold.name, {x, ids, Int(9)}),
                       Make({9, width}, want, x.dtype())) < 1e-10);
      if (std::isinf(fold.identity)) continue;
      const Tensor scanned = Run(fold.name == "Sum" ? "Cumsum" : "Cumprod", {x, Int(0)},
                                 {{"exclusive", true}, {"reverse", true}});
      CHECK(Difference(scanned, Make(x.shape(), running, x.dtype())) < 1e-10);
    }
  }
}

TEST_CASE("TopK and Unique agree with sorting, and keep ties in order", "[array]") {
  const Tensor x = Random({5000}, 1, DType::kInt16, -300, 300);
  const Numbers values = Values(x);
  Numbers order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](double i) { return values[size_t(i)]; });
  for (const int64_t k : {1, 20, 300, 5000}) {
    CHECK(Values(CallAll<"TopKV2">({x, Int(k)})[1]) == Numbers(order.begin(), order.begin() + k));
  }
  CHECK(Values(CallAll<"TopKV2">({Make({5}, {1, NAN, 3, NAN, NAN}), Int(2)})[1]) == Numbers{1, 3});

  const Tensors unique = CallAll<"Unique">({x});
  Numbers distinct = values;
  std::ranges::sort(distinct);
  CHECK(unique[0].size() == std::unique(distinct.begin(), distinct.end()) - distinct.begin());
  CHECK(Difference(Run("Gather", unique), x) == 0);
  CHECK(Values(CallAll<"Unique">({Make({4}, {NAN, NAN, 0.0, -0.0})})[1]) == Numbers{0, 1, 2, 2});
}

struct Example {
  const char* op;
  Tensors inputs;
  Numbers want;
  Attrs attrs = {};
};

TEST_CASE("every real dtype gives the same small results", "[array]") {
  for (const DType dtype : kReal.Members()) {
    const Tensor x = Make({2, 3}, {4, 1, 4, 2, 5, 2}, dtype);
    const Tensor zero = Make(0, dtype);
    const Tensor pair = Make({2}, {3, 3}, dtype);
    const Tensor corner = Table({2, 2}, {0, 0, 0, 0});
    const Example examples[] = {
        {"Sum", {x, Int(0)}, {6, 6, 6}},
        {"Mean", {x, Int(1)}, {3, 3}},
        {"Prod", {x, Int(1)}, {16, 20}},
        {"Min", {x, Int(1)}, {1, 2}},
        {"ArgMax", {x, Int(1)}, {0, 1}},
        {"EuclideanNorm", {Make({2}, {3, 4}, dtype), Int(0)}, {5}},
        {"Cumprod", {x, Int(0)}, {4, 1, 4, 8, 5, 8}},
        {"SegmentMean", {x, Ints({1, 1})}, {0, 0, 0, 3, 3, 3}},
        {"SegmentMax", {x, Ints({1, 1})}, {0, 0, 0, 4, 5, 4}},
        {"SparseSegmentSum", {x, Ints({1, 1}), Ints({0, 0})}, {4, 10, 4}},
        {"TensorScatterAdd", {x, corner, pair}, {10, 1, 4, 2, 5, 2}},
        {"TensorScatterMin", {x, corner, pair}, {3, 1, 4, 2, 5, 2}},
        {"MirrorPadGrad", {x, Table({2, 2}, {0, 0, 1, 0})}, {1, 8, 5, 4}, {{"mode", "REFLECT"}}},
        {"TopK", {x}, {4, 4, 5, 2}, {{"k", 2}}},
        {"UniqueV2", {x, Ints({1})}, {4, 1, 2, 5}},
        {"Where", {Make({3}, {0, 2, 1}, dtype)}, {1, 2}},
        {"UpperBound", {Make({1, 3}, {1, 3, 3}, dtype), pair.Reshaped({1, 2})}, {3, 3}},
        {"Range", {zero, Make(5, dtype), Make(2, dtype)}, {0, 2, 4}},
        {"Bincount", {Ints({1, 1}), Int(2), pair}, {0, 6}},
        {"SparseToDense", {Ints({0, 2}), Ints({3}), pair, zero}, {3, 0, 3}},
        {"Reverse", {x, Make({2}, {1, 0}, DType::kBool)}, {2, 5, 2, 4, 1, 4}},
    };
    for (const Example& example : examples) {
      INFO(example.op << " of " << ToString(dtype));
      CHECK(Values(Run(example.op, example.inputs, example.attrs)) == example.want);
    }
  }
}

TEST_CASE("results at the ends of a dtype's range are exact", "[array]") {
  const auto none = [](DType dtype) { return Tensor::Zeros(dtype, {0}); };
  const Example examples[] = {
      {"Max", {none(DType::kInt8), Int(0)}, {-128}},
      {"Min", {none(DType::kUInt16), Int(0)}, {65535}},
      {"Mean", {none(DType::kInt32), Int(0)}, {0}},
      {"UnsortedSegmentMax", {none(DType::kFloat16), Ints({}), Int(1)}, {-65504}},
      {"Mean", {Ints({INT32_MAX, INT32_MAX}), Int(0)}, {INT32_MAX}},
      {"Mean", {Run("Fill", {Ints({70000}), Make(2, DType::kFloat16)}), Int(0)}, {2}},
      {"Range", {Long(INT64_MIN), Long(INT64_MAX), Long(INT64_MAX)}, {-0x1p63, -1, 0x1p63}},
      {"StridedSlice",
       {Ints({1, 2}), Table({1}, {INT64_MAX}), Table({1}, {INT64_MIN}), Table({1}, {INT64_MIN})},
       {2}},
      {"Roll", {Ints({1, 2, 3}), Long(INT64_MIN), Int(0)}, {3, 1, 2}},
  };
  for (const Example& example : examples) {
    INFO(example.op);
    CHECK(Values(Run(example.op, example.inputs)) == example.want);
  }
}

TEST_CASE("channels-first blocks are the channels-last ones transposed", "[array]") {
  const Tensor x = Random({2, 4, 6, 8}, 1);
  const auto channels_first = [](const Tensor& t) {
    return Run("Transpose", {t, Ints({0, 3, 1, 2})});
  };
  for (const char* op : {"SpaceToDepth", "DepthToSpace"}) {
    CHECK(Difference(Run(op, {channels_first(x)}, {{"block_size", 2}, {"data_format", "NCHW"}}),
                     channels_first(Run(op, {x}, {{"block_size", 2}}))) == 0);
  }
}

TEST_CASE("strings of any length survive being moved", "[array]") {
  const std::string big(100, 'x');
  const Tensor x = StringTable({2, 2}, {"a", big, "c", "a"});
  CHECK(Joined(Run("Transpose", {x, Ints({1, 0})})) == "a,c," + big + ",a,");
  CHECK(Joined(Run("Pad", {x, Table({2, 2}, {0, 0, 1, 0})})) == ",a," + big + ",,c,a,");
  CHECK(Joined(Run("Unique", {x.Reshaped({4})})) == "a," + big + ",c,");
  CHECK(Joined(Run("TensorScatterUpdate", {x, Table({1, 2}, {0, 1}), StringTable({1}, {"b"})})) ==
        "a,b,c,a,");
}

TEST_CASE("reshapes share memory, and a small slice does not keep a large tensor alive",
          "[array]") {
  const Tensor x = Random({100, 10}, 1);
  CHECK(Run("Squeeze", {Run("ExpandDims", {Reshape(x, {-1}), Int(0)})}).raw() == x.raw());
  CHECK(Run("Slice", {x, Ints({0, 0}), Ints({90, -1})}).raw() == x.raw());
  CHECK(Run("Slice", {x, Ints({0, 0}), Ints({1, -1})}).raw() != x.raw());
}

TEST_CASE("PreventGradient fails with its message when a gradient reaches it", "[array]") {
  const Unary blocked = [](const Tensor& x) {
    return Run("PreventGradient", {x}, {{"message", "not here"}});
  };
  CHECK_THROWS_WITH(Derivative(blocked)(Make(1)), ContainsSubstring("not here"));
}

TEST_CASE("hostile sizes and indices give an error, or an empty result at once", "[array]") {
  constexpr int64_t kHuge = int64_t{1} << 40;
  const Tensor x = Random({2, 3}, 1);
  const std::pair<const char*, Tensors> refused[] = {
      {"Reshape", {x, Table({3}, {kHuge, kHuge, -1})}},
      {"Reshape", {x, Table({1}, {INT64_MIN})}},
      {"Fill", {Table({1}, {INT64_MIN}), Make(1)}},
      {"Fill", {Table({2}, {kHuge, 1 << 20}), Make(1)}},
      {"Tile", {x, Table({2}, {INT64_MAX, 1})}},
      {"Tile", {x, Table({2}, {INT64_MIN, 1})}},
      {"BroadcastTo", {x, Table({3}, {INT64_MIN, 2, 3})}},
      {"BroadcastArgs", {Table({1}, {INT64_MIN}), Table({1}, {1})}},
      {"Pad", {x, Table({2, 2}, {INT64_MAX, 1, 0, 0})}},
      {"Slice", {x, Table({2}, {1, 0}), Table({2}, {INT64_MAX, 1})}},
      {"Slice", {x, Table({2}, {INT64_MIN, 0}), Table({2}, {1, 1})}},
      {"Range", {Make(0), Make(kInf), Make(1)}},
      {"Range", {Make(NAN), Make(1), Make(1)}},
      {"GatherV2", {Tensor::Zeros(x.dtype(), {0, 2}), Ints({0}), Int(0)}},
      {"SegmentSum", {x, Table({2}, {0, INT64_MAX})}},
      {"SegmentSum", {x, Table({2}, {0, INT64_MAX - 1})}},
      {"SpaceToBatchND", {x, Table({1}, {INT64_MIN}), Table({1, 2}, {0, 0})}},
      {"MatrixDiagV3", {Make({1}, {1}), Int(INT32_MIN), Int(-1), Int(-1), Make(0)}},
      {"SparseToDense", {Ints({1, 1}), Ints({3}), Make(1), Make(0)}},
  };
  for (const auto& [op, inputs] : refused)
    CHECK_THROWS_WITH(Run(op, inputs), ContainsSubstring(op));

  const Tensor empty = Tensor::Zeros(x.dtype(), {kHuge, 0});
  const std::pair<const char*, Tensors> instant[] = {
      {"Transpose", {empty, Ints({1, 0})}},
      {"ConcatV2", {empty, empty, Int(1)}},
      {"Cumsum", {empty, Int(1)}},
      {"Sum", {empty, Int(0)}},
      {"GatherV2", {empty, Ints({}), Int(1)}},
      {"TopKV2", {empty, Int(0)}},
      {"Where", {empty}},
      {"MatrixBandPart", {empty, Int(0), Int(0)}},
      {"ReverseV2", {empty, Ints({0, 1})}},
      {"Pad", {empty, Table({2, 2}, {1, 1, 0, 0})}},
  };
  for (const auto& [op, inputs] : instant) CHECK(Run(op, inputs).size() == 0);
}

}  // namespace
}  // namespace capstan::testing
