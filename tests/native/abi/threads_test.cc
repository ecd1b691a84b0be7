#include <atomic>
#include <functional>
#include <future>
#include <thread>

#include "abi/graphs.h"
#include "formats/tensorflow/message.h"
#include "proto/graph.pb.h"

namespace capstan::testing {
namespace {

using OwnedFrame = Owned<Capstan_Frame, Capstan_DeleteFrame>;
using OwnedTape = Owned<TFE_Tape, TFE_DeleteTape>;
using OwnedCancellation = Owned<Capstan_Cancellation, Capstan_DeleteCancellation>;

// Catch's assertions are for the main thread, so the helpers here make none.
template <typename Work>
auto Elsewhere(const Work& work) {
  return std::async(std::launch::async, work).get();
}

struct Threads {
  Handle Apply(const char* op, std::vector<TFE_TensorHandle*> inputs) const {
    return TFE_FastPathExecute(context, nullptr, op, nullptr, inputs.data(),
                               static_cast<int>(inputs.size()), nullptr, nullptr);
  }

  static Handle GradientOf(TFE_Tape* tape, TFE_TensorHandle* target, TFE_TensorHandle* source,
                           TF_Status* status = Ok()) {
    return TFE_TapeGradient(tape, &target, 1, &source, 1, status);
  }

  EagerContext context = TFE_NewContext(nullptr, Ok());
  Handle x = HandleOf(FloatScalar(3));
  Handle y = HandleOf(FloatScalar(5));
};

TEST_CASE_METHOD(Threads, "A gradient fails only if it would miss the ops of another thread") {
  const OwnedTape tape = TFE_TapeSetNew(1, 1);
  TFE_TapeWatch(tape, x);
  TFE_TapeWatch(tape, y);
  const Handle square = Apply("Square", {x});
  const Handle stray = Elsewhere([&] { return Apply("Neg", {Apply("Neg", {square})}); });
  const Handle sum = Apply("AddV2", {Apply("Mul", {stray, y}), square});
  GradientOf(tape, sum, x, Fails(TF_FAILED_PRECONDITION, "another thread"));
  GradientOf(tape, stray, x, Fails(TF_FAILED_PRECONDITION, "StopGradient"));
  CHECK(FloatsOf(GradientOf(tape, sum, y)) == Floats{9});
  CHECK(FloatsOf(GradientOf(tape, square, x)) == Floats{6});
  CHECK(FloatsOf(GradientOf(tape, Apply("Mul", {Apply("StopGradient", {stray}), x}), x)) ==
        Floats{9});
}

TEST_CASE_METHOD(Threads, "A thread that takes another's frame records on its tapes") {
  const OwnedTape tape = TFE_TapeSetNew(0, 1);
  TFE_TapeWatch(tape, x);
  const OwnedFrame frame = Capstan_ThreadFrame();
  const Handle square = Elsewhere([&] {
    Capstan_SetThreadFrame(frame);
    return Apply("Square", {x});
  });
  CHECK(FloatsOf(GradientOf(tape, square, x)) == Floats{6});
}

TEST_CASE_METHOD(Threads, "A thread that joins only the inner tape fails the outer one") {
  const OwnedTape outer = TFE_TapeSetNew(0, 1);
  TFE_TapeWatch(outer, x);
  const OwnedTape inner = TFE_TapeSetNew(0, 1);
  TFE_TapeWatch(inner, x);
  const Handle square = Elsewhere([&] {
    TFE_TapeSetAdd(inner);
    return Apply("Square", {x});
  });
  CHECK(FloatsOf(GradientOf(inner, square, x)) == Floats{6});
  GradientOf(outer, square, x, Fails(TF_FAILED_PRECONDITION, "another thread"));
}

TEST_CASE_METHOD(Threads, "A value from before a tape, or from while it was stopped, is constant") {
  const OwnedTape earlier = TFE_TapeSetNew(0, 1);
  TFE_TapeWatch(earlier, x);
  const Handle before = Elsewhere([&] { return Apply("Square", {x}); });
  const OwnedTape tape = TFE_TapeSetNew(0, 1);
  TFE_TapeWatch(tape, x);
  TFE_TapeSetRemove(tape);
  const Handle between = Elsewhere([&] { return Apply("Square", {x}); });
  TFE_TapeSetAdd(tape);
  const Handle product = Apply("Mul", {Apply("AddV2", {before, between}), x});
  CHECK(FloatsOf(GradientOf(tape, product, x)) == Floats{18});
}

TEST_CASE_METHOD(Threads, "A tape that a callback starts goes on after it") {
  const OwnedTape tape = Capstan_NewTape(0, 1);
  const auto start = [](void* payload, Capstan_Invocation*, TF_Status*) {
    TFE_TapeSetAdd(static_cast<TFE_Tape*>(payload));
  };
  const Owned<Capstan_Callback, Capstan_DeleteCallback> branch =
      Capstan_NewCallback(start, tape, nullptr);
  const Handle yes = Apply("Less", {x, y});
  Capstan_DeleteTensorList(Capstan_Cond(nullptr, yes, branch, branch, Ok()));
  TFE_TapeWatch(tape, x);
  CHECK(FloatsOf(GradientOf(tape, Apply("Square", {x}), x)) == Floats{6});
}

// Each gives `x` back if `forever` is false. The loop has no op but its own plumbing.
constexpr char kInputs[] = R"(
  node { name: "forever" op: "Placeholder" attr { key: "dtype" value { type: DT_BOOL } } }
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } })";

constexpr char kDataflowLoop[] = R"(
  node { name: "go" op: "Enter" input: "forever" attr { key: "frame_name" value { s: "f" } }
         attr { key: "is_constant" value { b: true } } attr { key: "T" value { type: DT_BOOL } } }
  node { name: "in" op: "Enter" input: "x" attr { key: "frame_name" value { s: "f" } }
         attr { key: "T" value { type: DT_FLOAT } } }
  node { name: "merge" op: "Merge" input: "in" input: "next" attr { key: "N" value { i: 2 } }
         attr { key: "T" value { type: DT_FLOAT } } }
  node { name: "switch" op: "Switch" input: "merge" input: "go"
         attr { key: "T" value { type: DT_FLOAT } } }
  node { name: "next" op: "NextIteration" input: "switch:1"
         attr { key: "T" value { type: DT_FLOAT } } }
  node { name: "y" op: "Exit" input: "switch" attr { key: "T" value { type: DT_FLOAT } } })";

constexpr char kFunctionalLoop[] = R"(
  node { name: "y" op: "While" input: "x" input: "forever"
         attr { key: "T" value { list { type: DT_FLOAT type: DT_BOOL } } }
         attr { key: "cond" value { func { name: "test" } } }
         attr { key: "body" value { func { name: "trip" } } } }
  library {
    function {
      signature { name: "test" input_arg { name: "x" type: DT_FLOAT }
                  input_arg { name: "go" type: DT_BOOL } output_arg { name: "r" type: DT_BOOL } }
      ret { key: "r" value: "go" } }
    function {
      signature { name: "trip" input_arg { name: "x" type: DT_FLOAT }
                  input_arg { name: "go" type: DT_BOOL } output_arg { name: "a" type: DT_FLOAT }
                  output_arg { name: "b" type: DT_BOOL } }
      ret { key: "a" value: "x" } ret { key: "b" value: "go" } } })";

std::string ConfigWithTimeout(int64_t milliseconds) {
  proto::ConfigProto config;
  config.set_operation_timeout_in_ms(milliseconds);
  return Serialize(config);
}

class LoopSession {
 public:
  LoopSession(const char* loop, int64_t timeout_ms) {
    graph_.Import(GraphDefOf(std::string(kInputs) + loop));
    const Owned<TF_SessionOptions, TF_DeleteSessionOptions> options = TF_NewSessionOptions();
    const std::string config = ConfigWithTimeout(timeout_ms);
    TF_SetConfig(options, config.data(), config.size(), Ok());
    graph_.session.reset(TF_NewSession(graph_, options, Ok()),
                         [](TF_Session* open) { TF_DeleteSession(open, nullptr); });
  }

  Floats Run(bool forever, TF_Status* status, const TF_Buffer* run_options = nullptr) const {
    const HostTensor flag = HostTensorOf<uint8_t>(TF_BOOL, {forever}, {});
    const HostTensor x = FloatScalar(7);
    const TF_Output inputs[] = {graph_.Named("forever"), graph_.Named("x")};
    TF_Tensor* const values[] = {flag, x};
    const TF_Output output = graph_.Named("y");
    TF_Tensor* result = nullptr;
    TF_SessionRun(graph_.session.get(), run_options, inputs, values, 2, &output, &result, 1,
                  nullptr, 0, nullptr, status);
    return result != nullptr ? FloatsOf(HostTensor(result)) : Floats();
  }

 private:
  TestGraph graph_;
};

TEST_CASE("A session's time limit ends a loop that never would, and the session still works") {
  const LoopSession session(GENERATE(as<const char*>(), kDataflowLoop, kFunctionalLoop), 200);
  for (int round = 0; round < 2; ++round) {
    session.Run(true, Fails(TF_DEADLINE_EXCEEDED, "200 ms"));
    CHECK(session.Run(false, Ok()) == Floats{7});
  }
}

TEST_CASE("A run's own time limit replaces its session's") {
  const LoopSession session(kFunctionalLoop, GENERATE(0, 1));
  proto::RunOptions options;
  options.set_timeout_in_ms(20);
  const std::string bytes = Serialize(options);
  session.Run(true, Fails(TF_DEADLINE_EXCEEDED, "20 ms"),
              Buffer(TF_NewBufferFromString(bytes.data(), bytes.size())));
  session.Run(false, Fails("RunOptions"), Buffer(TF_NewBufferFromString("\xff", 1)));
}

TEST_CASE("Another thread cancels a run through its frame") {
  const LoopSession session(GENERATE(as<const char*>(), kDataflowLoop, kFunctionalLoop), 0);
  const OwnedCancellation cancellation = Capstan_NewCancellation(0);
  Capstan_SetThreadFrame(OwnedFrame(Capstan_FrameWithCancellation(nullptr, cancellation)));
  std::thread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    Capstan_Cancel(cancellation);
  });
  session.Run(true, Fails(TF_CANCELLED, "cancelled"));
  canceller.join();
  Capstan_SetThreadFrame(nullptr);
  CHECK(session.Run(false, Ok()) == Floats{7});
}

TEST_CASE("A running loop asks the host whether it was interrupted") {
  const LoopSession session(GENERATE(as<const char*>(), kDataflowLoop, kFunctionalLoop), 0);
  static int polls;
  polls = 0;
  Capstan_SetInterruptCheck([]() -> unsigned char { return ++polls == 3 ? 1 : 0; });
  session.Run(true, Fails(TF_CANCELLED, "interrupted"));
  Capstan_SetInterruptCheck(nullptr);
  CHECK(polls == 3);
}

TEST_CASE("An eager context's time limit ends a function that never would") {
  const Owned<TFE_ContextOptions, TFE_DeleteContextOptions> options = TFE_NewContextOptions();
  const std::string config = ConfigWithTimeout(20);
  TFE_ContextOptionsSetConfig(options, config.data(), config.size(), Ok());
  const EagerContext context = TFE_NewContext(options, Ok());
  const TestGraph graph;
  graph.Import(GraphDefOf(std::string(kInputs) + kFunctionalLoop));
  TFE_ContextAddFunction(
      context,
      graph.ToFunction("f", {graph.Named("forever"), graph.Named("x")}, {graph.Named("y")}), Ok());
  Run(EagerOp(TFE_NewOp(context, "f", Ok())),
      {HandleOf(HostTensorOf<uint8_t>(TF_BOOL, {1}, {})), HandleOf(FloatScalar(7))},
      Fails(TF_DEADLINE_EXCEEDED, "20 ms"));
}

}  // namespace
}  // namespace capstan::testing
