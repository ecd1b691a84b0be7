// Past each limit comes a quick refusal, and below it nothing recurses without bound.

#include "core/allocator.h"
#include "formats/tensorflow/graph_def/import.h"
#include "formats/tensorflow/message.h"
#include "platform/memory.h"
#include "proto/graph.pb.h"
#include "runtime/call.h"
#include "runtime/context.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/system.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

constexpr int kLongChain = 20'000;

// Runs `body` on half a megabyte of stack, in a process with a gigabyte of memory and a minute of
// processor time. Gives the message of its error, if any.
std::string Capped(const std::function<void()>& body) {
#ifndef CAPSTAN_SANITIZE  // Sanitizers reserve terabytes, and take their time.
  CapThisProcess();
#endif
  std::string message;
  RunOnStackOf(size_t{512} << 10, [&] {
    try {
      body();
    } catch (const Error& error) {
      message = error.what();
    }
  });
  return message;
}

void Import(const std::string& text) {
  proto::GraphDef def;
  ParseTextMessage(text, def);
  ImportGraph(def, {}, *New<DefGraph>());
}

std::string Repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

Tensor Traces(const Unary& f, const Tensor& x) { return TracedUnary(f)(x); }

}  // namespace

TEST_CASE("a rank above 254 is refused, eagerly and in a trace") {
  const Unary grow = [](const Tensor& x) { return Call<"ExpandDims">({x, Int(0)}); };
  const Tensor highest = Tensor::Zeros(DType::kFloat32, Dims(kMaxRank, 1));
  CHECK(Capped([&] { SumAll(highest + highest); }) == "");
  CHECK_THAT(Capped([&] { grow(highest); }), ContainsSubstring("254"));
  const Unary doubling = [](const Tensor& x) {
    Tensor indices = Cast(x, DType::kInt32);
    for (int i = 0; i < 40; ++i) indices = Call<"GatherV2">({indices, indices, Int(0)});
    return indices;
  };
  CHECK_THAT(Capped([&] { Traces(doubling, Make({1, 1}, {0})); }), ContainsSubstring("254"));
}

TEST_CASE("an allocation that cannot be met is refused, and later ops work", "[memory]") {
  const auto fill = [](int64_t count) {
    return Call<"Fill">({Ints({count}, DType::kInt64), Make(1)});
  };
  for (const int bits : {33, 45, 57, 62}) {
#ifdef CAPSTAN_SANITIZE
    if (bits == 33) continue;  // Only the cap refuses this one.
#endif
    CHECK_THAT(Capped([&] { fill(int64_t{1} << bits); }), ContainsSubstring("cannot allocate"));
  }
  LowerMemoryLimit(size_t{256} << 20);
  Tensors kept;
  const auto hoard = [&] {
    for (int i = 0; i < 3; ++i) kept.push_back(Tensor::Allocate(DType::kUInt8, {100'000'000}));
  };
  CHECK_THAT(Capped(hoard), ContainsSubstring("cannot allocate"));
  CHECK(kept.size() == 2);
  LowerMemoryLimit(SIZE_MAX);
  CHECK(Value(SumAll(fill(1000))) == 1000);
}

TEST_CASE("lists and optionals nest at most 64 deep") {
  const auto nest = [](int depth) {
    Tensor value = Make(1);
    for (int i = 0; i < depth; ++i) {
      value = i % 2 == 0 ? Call<"OptionalFromValue">({value})
                         : Call<"TensorListFromTensor">({Reshape(value, {1}), Ints({})});
    }
  };
  CHECK(Capped([&] { nest(64); }) == "");
  CHECK_THAT(Capped([&] { nest(65); }), ContainsSubstring("at most 64 deep"));
}

TEST_CASE("handle data in a graph stays small however it is nested") {
  const Tensor empty =
      Call<"EmptyTensorList">({Int(-1), Int(-1)}, {{"element_dtype", DType::kVariant}});
  const std::pair<int, Unary> nestings[] = {
      {200, [](const Tensor& x) { return Call<"OptionalFromValue">({x, x}); }},
      {kLongChain, [](const Tensor& x) { return Call<"OptionalFromValue">({x}); }},
      {kLongChain, [&](const Tensor& x) { return Call<"TensorListPushBack">({empty, x}); }},
  };
  for (const auto& nesting : nestings) {
    size_t length = 0;
    const Unary nest = [&](const Tensor& x) {
      Tensor value = Call<"OptionalFromValue">({x});
      for (int i = 0; i < nesting.first; ++i) value = nesting.second(value);
      length = ToString(value.type()).size();
      return x;
    };
    CHECK(Capped([&] { Traces(nest, Make(1)); }) == "");
    CHECK(length < 1'000'000);
  }
}

TEST_CASE("long chains of variables, functions and tape entries are freed without recursion") {
  const int64_t handles = GetMemoryStats().live_handles;
  const auto chain_variables = [] {
    Tensor handle = Make(1);
    for (int i = 0; i < kLongChain; ++i) handle = NewVariable(handle);
  };
  CHECK(Capped(chain_variables) == "");
  CHECK_THAT(Capped([] {
               Ref<const Function> callee;
               for (int i = 0; i < kLongChain; ++i) {
                 const auto trace = New<Trace>(EmptyFrame());
                 Tensors values = {trace->AddArgument({DType::kFloat32, Shape()})};
                 if (callee) {
                   const Attrs call = {{"f", RefTo(callee)}, {"Tout", callee->ResultDTypes()}};
                   values = trace->AddOp(*Prepare("PartitionedCall", call), values);
                 }
                 callee = trace->Close("link", values).function;
               }
               callee->Run(EmptyFrame(), Context::Default(), {Make(1)});
             }),
             ContainsSubstring("nested too deeply"));
  const Unary chain = [](const Tensor& x) {
    Tensor y = x;
    for (int i = 0; i < kLongChain; ++i) y = -Reshape(y, {1});
    return y;
  };
  double slope = 0;
  CHECK(Capped([&] { slope = Value(TracedUnary(Derivative(chain))(Make(1))); }) == "");
  CHECK(slope == 1);
  CHECK(GetMemoryStats().live_handles == handles);
}

TEST_CASE("endless recursion in a traced body is an error") {
  Unary endless;
  endless = [&](const Tensor& x) { return Traces(endless, x); };
  CHECK_THAT(Capped([&] { endless(Make(1)); }), ContainsSubstring("nested too deeply"));
}

TEST_CASE("a small message cannot ask for deep recursion or much memory") {
  const std::string node =
      "node { name: 'n' op: 'Const' attr { key: 'dtype' value { type: DT_FLOAT } }";
  const std::string deep =
      node + Repeated("attr { key: 'f' value { func { ", 5000) + Repeated("} } } ", 5000) + "}";
  CHECK_THAT(Capped([&] { Import(deep); }), ContainsSubstring("not a valid GraphDef"));
  const std::string vast = node +
                           "attr { key: 'value' value { tensor { dtype: DT_FLOAT float_val: 1"
                           " tensor_shape { dim { size: 1000000000 } } } } } }";
  CHECK_THAT(Capped([&] { Import(vast); }), ContainsSubstring("512 MiB"));
  proto::GraphDef def;
  CHECK_FALSE(TryParseMessage({node.data(), kMaxMessageBytes + 1}, def));
  const Attrs many = {{"num_split", 1 << 30}};
  CHECK_THAT(Capped([&] { Call<"Split">({Int(0), Make({1}, {0})}, many); }),
             ContainsSubstring("1048576"));
}

}  // namespace capstan::testing
