#include "formats/tensorflow/summary/summary.h"

#include <cmath>
#include <cstring>

#include "formats/files.h"
#include "formats/files/crc32c.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/summary/summary_writer.h"
#include "formats/tensorflow/tensor_proto.h"
#include "proto/event.pb.h"
#include "runtime/call.h"
#include "runtime/variable.h"

namespace capstan::testing {
namespace {

std::string_view TakeChecked(std::string_view& bytes, size_t size) {
  const std::string_view taken = bytes.substr(0, size);
  const uint32_t crc = MaskCrc(Crc32c(taken));
  REQUIRE(bytes.substr(size, sizeof(crc)) == BytesOfInteger(crc));
  bytes.remove_prefix(size + sizeof(crc));
  return taken;
}

// Those after the header.
std::vector<proto::Event> ReadEvents(const std::string& path) {
  const std::string contents = Contents(path);
  std::vector<proto::Event> events;
  for (std::string_view bytes = contents; !bytes.empty();) {
    uint64_t size = 0;
    std::memcpy(&size, TakeChecked(bytes, sizeof(size)).data(), sizeof(size));
    ParseMessage(TakeChecked(bytes, size), events.emplace_back());
  }
  REQUIRE(events.at(0).file_version() == "brain.Event:2");
  return {events.begin() + 1, events.end()};
}

Tensor TensorIn(const proto::Event& event) {
  FillBudget budget;
  return FromProto(event.summary().value(0).tensor(), budget);
}

// A writer, and a frame that has it as its default.
struct Logging {
  Logging() { writer->Open(directory / "logs", ".v2"); }
  std::vector<proto::Event> events() const { return ReadEvents(writer->path()); }

  TemporaryDirectory directory;
  Ref<SummaryWriter> writer = New<SummaryWriter>();
  Frame frame{.summary_writer = writer};
};

TEST_CASE("scalars and text are written in order, with their steps") {
  const Logging log;
  WriteScalar(log.frame, {.tag = "loss", .value = Make(4, DType::kFloat64), .step = Int(0)});
  WriteText(EmptyFrame(), {log.writer->NewHandle(), "note", Texts({"é"}), Int(7), "Described."});
  WriteScalar(EmptyFrame(), {.tag = "unseen", .value = Make(1), .step = Int(0)});

  const std::vector<proto::Event> events = log.events();
  REQUIRE(events.size() == 2);
  CHECK(events[0].summary().value(0).metadata().plugin_data().plugin_name() == "scalars");
  CHECK(Difference(TensorIn(events[0]), Make(4)) == 0);
  CHECK(events[1].step() == 7);
  CHECK(events[1].summary().value(0).metadata().summary_description() == "Described.");
  CHECK(TensorIn(events[1]).ToStringView() == "é");
}

TEST_CASE("a bad summary is an error that names its tag, and writes nothing") {
  const Logging log;
  CHECK_THROWS_WITH(
      WriteScalar(log.frame, {.tag = "v", .value = Make({2}, {1, 2}), .step = Int(0)}),
      ContainsSubstring("summary 'v': expected one real number"));
  CHECK_THROWS_WITH(WriteScalar(log.frame, {.tag = "v", .value = Make(1)}),
                    ContainsSubstring("has no step"));
  log.writer->Close();
  CHECK_THROWS_WITH(WriteScalar(log.frame, {.tag = "v", .value = Make(1), .step = Int(0)}),
                    ContainsSubstring("is not open"));
  CHECK(log.events().empty());
}

TEST_CASE("histogram buckets are TensorBoard's") {
  const Json expected = ReadJson(TestFile("models/summaries/expected.json"));
  REQUIRE(Items(At(expected, "histograms")).size() == 17);
  const Logging log;
  for (const Json& histogram : Items(At(expected, "histograms"))) {
    const std::string& tag = At(histogram, "tag").string_value();
    const Json& count = At(histogram, "bucket_count");
    WriteHistogram(log.frame,
                   {.tag = tag, .value = TensorOf(At(histogram, "input")), .step = Int(0)},
                   count.has_number_value() ? static_cast<int>(count.number_value()) : 30);
    CAPTURE(tag);
    CHECK(Difference(TensorIn(log.events().back()), TensorOf(At(histogram, "buckets"))) < 1e-15);
  }
}

TEST_CASE("a histogram counts finite values only, however far apart") {
  const Logging log;
  const Tensor values = Make({5}, {NAN, INFINITY, -1e308, 1e308, 1}, DType::kFloat64);
  WriteHistogram(log.frame, {.tag = "h", .value = values, .step = Int(0)}, 2);
  CHECK(Values(TensorIn(log.events()[0])) == Numbers{-1e308, 0, 1, 0, 1e308, 2});
}

TEST_CASE("a traced function finds the default writer and its step each time it runs") {
  const Unary f = TracedUnary([](const Tensor& x) {
    WriteScalar(CurrentFrame(), {.tag = "x", .value = x});
    return x;
  });
  f(Make(1));
  for (const int run : {1, 2}) {
    const Logging log;
    const Tensor step = NewVariable(Int(0));
    log.writer->SetDefaultStep(step);
    const FrameScope scope(log.frame);
    for (int i = 0; i < 20; ++i) {
      Variable::Of(step).Assign(Int(i));
      f(Make(run));
    }
    REQUIRE(log.events().size() == 20);
    CHECK(log.events().back().step() == 19);
    CHECK(Value(TensorIn(log.events().back())) == run);
  }
}

TEST_CASE("a histogram under two nested tapes in a trace changes no gradient") {
  const bool jit_compile = GENERATE(false, true);
  const bool explicit_writer = GENERATE(false, true);
  const Logging log;
  const FrameScope scope(log.frame);
  const Tensor writer = explicit_writer ? log.writer->NewHandle() : Tensor();
  const auto traced = [&](const Unary& f) {
    return New<TracedFunction>(CallbackOf([f](const Tensors& x) { return Tensors{f(x[0])}; }), "f",
                               jit_compile);
  };
  const auto cube = [&](bool logs) {
    return [&, logs](const Tensor& x) {
      if (logs) WriteHistogram(CurrentFrame(), {writer, "x", x, Int(0, DType::kInt64)}, 4);
      return x * x * x;
    };
  };
  const auto called = [](const Ref<TracedFunction>& f) {
    return [f](const Tensor& x) { return f->Call(CurrentFrame(), {&x, 1})[0]; };
  };
  const Tensor x = Make({2}, {1, 2});

  const auto with = traced(Derivative(cube(true), 2));
  const auto without = traced(Derivative(cube(false), 2));
  CHECK(Values(called(with)(x)) == Numbers{6, 12});
  CHECK(Values(called(without)(x)) == Numbers{6, 12});
  // StopGradient, the buckets, the write, three constants, and the default writer's handle.
  CHECK(with->closures()[0].function->instructions().size() ==
        without->closures()[0].function->instructions().size() + (explicit_writer ? 6 : 7));

  const Unary of_call = Derivative(called(traced(cube(true))), 2);
  CHECK(Values(of_call(x)) == Numbers{6, 12});
  CHECK(Values(called(traced(of_call))(x)) == Numbers{6, 12});
  CHECK(log.events().size() == 3);
}

TEST_CASE("the first release's event file still opens") {
  const std::vector<proto::Event> events = ReadEvents(TestFile("data/logs/events.out.tfevents.v2"));
  REQUIRE(events.size() == 5);
  CHECK(Value(TensorIn(events[1])) == 2);
  CHECK(TensorIn(events[3]).shape() == Shape{4, 3});
}

}  // namespace
}  // namespace capstan::testing
