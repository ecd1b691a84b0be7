#include "model/onnx/translators/control/repeat.h"

#include <algorithm>

#include "graph/control_flow.h"
#include "graph/trace.h"
#include "model/onnx/held_integers.h"

namespace capstan::onnx {
namespace {

constexpr int64_t kMostUnrolledTrips = 256;
constexpr int kDeepestTracedLoop = 6;

bool IsPlainTensor(const Value& x) { return x && !x.is_sequence(); }

// A body is traced more than once, so the time to trace grows exponentially with the nesting.
class LoopNesting {
 public:
  LoopNesting() {
    if (Depth() >= kDeepestTracedLoop) FailUntilRun("the result of so deeply nested a loop");
    ++Depth();
  }
  LoopNesting(const LoopNesting&) = delete;
  LoopNesting& operator=(const LoopNesting&) = delete;
  ~LoopNesting() { --Depth(); }

 private:
  static int& Depth() {
    thread_local int depth = 0;
    return depth;
  }
};

// What can be told of a trip without making it. A file need not state its subgraphs' types.
struct Rehearsal {
  std::vector<TensorType> scanned;
  bool always_goes_on = false;
};

bool IsKnownTrue(const Tensor& condition) { return KnownInts(condition) == Dims{1}; }

Rehearsal Rehearse(const Repetition& loop, Values carried) {
  const LoopNesting nesting;
  const Frame& outer = CurrentFrame();
  const auto trace = New<Trace>(outer);
  const Frame inner = trace->FrameInside(outer);
  const FrameScope scope(inner);
  for (Value& x : carried) {
    if (IsPlainTensor(x)) x = trace->AddArgument({x.dtype(), x.shape()});
  }
  const Trip trip = loop.body(trace->AddArgument({DType::kInt64, Shape()}), carried);
  Rehearsal rehearsal = {{}, IsKnownTrue(trip.goes_on)};
  for (const Value& x : trip.scanned) rehearsal.scanned.push_back({Released(x).dtype(), x.shape()});
  // On later trips the shapes may differ, and the condition may depend on them.
  for (size_t i = 0; i < carried.size(); ++i) {
    rehearsal.always_goes_on = rehearsal.always_goes_on && IsPlainTensor(carried[i]) &&
                               IsPlainTensor(trip.carried[i]) &&
                               carried[i].shape().Covers(trip.carried[i].shape());
  }
  return rehearsal;
}

// The lengths of a row, where no trip made one. Those that nothing tells are 0.
Dims DimsOfNoRow(const Shape& inferred, const ValueInfo& declared) {
  Dims dims = Merge(inferred, declared.shape).value_or(inferred).dims();
  std::ranges::replace(dims, kUnknownDim, int64_t{0});
  return dims;
}

std::vector<TensorType> ScannedTypes(const Repetition& loop, const Values& carried) try {
  return Rehearse(loop, carried).scanned;
} catch (const Error&) {
  std::vector<TensorType> types;
  for (const ValueInfo& info : loop.declared) {
    if (info.type == ElementType::kUndefined) throw;
    types.push_back({DTypeOf(info.type), info.shape});
  }
  return types;
}

Values RunTripByTrip(const Repetition& loop, Values carried) {
  const auto known = [](const Tensor& x) {
    if (x.Known() == nullptr) FailUntilRun("the number of trips of a loop that carries a sequence");
    return x.Known()->ToInt();
  };
  std::vector<Tensors> scanned(loop.declared.size());
  Tensor goes_on = loop.starts;
  int64_t trips = 0;
  for (; trips < known(loop.most_trips) && known(goes_on) != 0; ++trips) {
    if (CurrentFrame().trace && trips == kMostUnrolledTrips) FailUntilRun("so long a sequence");
    Trip trip = loop.body(Int(trips, DType::kInt64), carried);
    goes_on = trip.goes_on;
    carried = std::move(trip.carried);
    for (size_t i = 0; i < scanned.size(); ++i) {
      scanned[i].push_back(Released(trip.scanned[i]).tensor());
    }
  }
  if (trips > 0 || scanned.empty()) {
    for (const Tensors& rows : scanned) carried.emplace_back(Call<"Pack">(rows));
    return carried;
  }
  const std::vector<TensorType> rows = ScannedTypes(loop, carried);
  for (size_t i = 0; i < rows.size(); ++i) {
    const Shape shape = Shape{0}.Concat(DimsOfNoRow(rows[i].shape, loop.declared[i]));
    carried.emplace_back(Literal(Tensor::Allocate(rows[i].dtype, shape)));
  }
  return carried;
}

// `length` is the known value of `trips`, or -1.
Tensor StackedRows(const Tensor& list, const TensorType& row, const ValueInfo& declared,
                   const Tensor& trips, int64_t length) {
  Tensor shape = Ints(row.shape.dims());
  if (!row.shape.IsFullyKnown()) {
    // An empty list has no element to take the lengths from.
    shape = Select(Call<"Equal">({trips, ScalarLike(0, trips)}),
                   Ints(DimsOfNoRow(row.shape, declared)), shape);
  }
  return Call<"TensorListStack">({list, shape},
                                 {{"element_dtype", row.dtype}, {"num_elements", length}});
}

Values RunAsWhile(const Repetition& loop, const Values& first) {
  const Rehearsal rehearsal = loop.declared.empty() ? Rehearsal() : Rehearse(loop, first);
  const LoopNesting nesting;
  // The loop's variables: the index, the condition, the carried values, and a list for each
  // scanned.
  constexpr size_t kCarried = 2;
  const size_t lists = kCarried + first.size();
  Tensors initial = {Int(0, DType::kInt64), loop.starts};
  for (const Value& x : first) initial.push_back(x.tensor());
  for (const TensorType& row : rehearsal.scanned) {
    if (!row.shape.has_rank()) FailUntilRun("the rank of a scan output");
    initial.push_back(
        Call<"EmptyTensorList">({Ints(row.shape.dims()), Int(-1)}, {{"element_dtype", row.dtype}}));
  }
  const auto carried_in = [&](const Tensors& all) {
    Values carried;
    for (size_t i = 0; i < first.size(); ++i) {
      carried.push_back(Value(all[kCarried + i]).WithElementType(first[i].element_type()));
    }
    return carried;
  };
  const auto goes_on = NewCallback([&](Invocation& call) {
    const Tensor has_trips_left = Call<"Less">({call.inputs[0], loop.most_trips});
    call.results = {Call<"LogicalAnd">({has_trips_left, call.inputs[1]})};
  });
  const auto advance = NewCallback([&](Invocation& call) {
    const Tensors& now = call.inputs;
    const Trip trip = loop.body(now[0], carried_in(now));
    call.results = {now[0] + Int(1, DType::kInt64), trip.goes_on};
    for (const Value& x : trip.carried) call.results.push_back(TensorLeaving(x));
    for (size_t i = 0; i < trip.scanned.size(); ++i) {
      call.results.push_back(
          Call<"TensorListPushBack">({now[lists + i], TensorLeaving(trip.scanned[i])}));
    }
  });
  const Tensors last = Loop(CurrentFrame(), *goes_on, *advance, initial);

  const std::optional<Dims> most = KnownInts(loop.most_trips);
  const bool makes_all_trips = most && IsKnownTrue(loop.starts) && rehearsal.always_goes_on;
  const int64_t length = makes_all_trips ? std::max<int64_t>((*most)[0], 0) : kUnknownDim;
  Values results = carried_in(last);
  for (size_t i = 0; i < rehearsal.scanned.size(); ++i) {
    results.emplace_back(
        StackedRows(last[lists + i], rehearsal.scanned[i], loop.declared[i], last[0], length));
  }
  return results;
}

}  // namespace

Values Repetition::Run(Values carried) const {
  if (CurrentFrame().trace && std::ranges::all_of(carried, IsPlainTensor)) {
    return RunAsWhile(*this, carried);
  }
  return RunTripByTrip(*this, std::move(carried));
}

Tensor OnlyElementOf(const Value& x, DType dtype, std::string_view name) {
  const Tensor all = x.tensor();
  Check(all.dtype() == dtype && DimsAgree(all.size(), 1), "{} must be one {}, got {}", name, dtype,
        all);
  return all.rank() == 0 ? all : Reshape(all, {});
}

Tensor TensorLeaving(const Value& x) {
  if (!IsPlainTensor(x)) FailUntilRun("a sequence or an optional that a subgraph gives");
  return Released(x).tensor();
}

}  // namespace capstan::onnx
