#include <algorithm>
#include <cmath>

#include "cpu/elementwise/convert.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/summary/summary.h"
#include "formats/tensorflow/summary/summary_writer.h"
#include "formats/tensorflow/tensor_proto.h"
#include "ops/op_family.h"
#include "proto/event.pb.h"
#include "runtime/context.h"
#include "runtime/frame.h"

namespace capstan {
namespace {

constexpr int64_t kMaxBuckets = 1 << 20;

struct DefaultWriter final : HandleTarget {
  Ref<const HandleData> Describe() const override { return nullptr; }
};

void WriterHandle(KernelContext& c) {
  const auto& name = c.attr<std::string>("shared_name");
  if (name == kDefaultWriterName) {
    return c.SetOutput(0, Tensor::OfHandle(DType::kResource, New<DefaultWriter>()));
  }
  Ref<Object> writer = New<SummaryWriter>();
  if (!name.empty()) {
    const auto key = fmt::format("summary_writer/{}/{}", c.attr<std::string>("container"), name);
    writer = c.context().resources.Insert(key, writer);
  }
  c.SetOutput(0, static_cast<SummaryWriter&>(*writer).NewHandle());
}

// Null if the handle stands for the default writer, and there is none.
SummaryWriter* WriterOf(const KernelContext& c) {
  if (c.input(0).As<DefaultWriter>() != nullptr) {
    return static_cast<SummaryWriter*>(c.frame().summary_writer.get());
  }
  auto* writer = c.input(0).As<SummaryWriter>();
  Check(writer != nullptr, "the resource is not a summary writer");
  return writer;
}

template <typename Fill>
void WriteValue(const KernelContext& c, const Tensor& tag, const Fill& fill) {
  SummaryWriter* writer = WriterOf(c);
  if (writer == nullptr) return;
  proto::Event event;
  const int64_t step = c.input(1).ToInt();
  event.set_step(step == kDefaultStep ? writer->DefaultStep() : step);
  proto::Summary::Value& value = *event.mutable_summary()->add_value();
  value.set_tag(std::string(tag.ToStringView()));
  fill(value);
  writer->Write(event);
}

ShapeRule ScalarInputsExcept(int exception) {
  return [=](ShapeContext& c) {
    for (int i = 0; i < c.num_inputs(); ++i) {
      if (i != exception) c.WithRank(i, 0);
    }
  };
}

template <typename Visit>
void ForEachFinite(const Tensor& tensor, const Visit& visit) {
  double tile[512];
  for (int64_t done = 0; done < tensor.size(); done += std::ssize(tile)) {
    const int64_t count = std::min<int64_t>(tensor.size() - done, std::ssize(tile));
    cpu::Convert(tensor.dtype(), tensor.data<char>() + done * SizeOf(tensor.dtype()),
                 DType::kFloat64, tile, count);
    for (const double x : std::span(tile, count)) {
      if (std::isfinite(x)) visit(x);
    }
  }
}

// Buckets of equal width from the least value to the greatest, which the last one includes.
void HistogramBuckets(KernelContext& c) {
  struct Bucket {
    double left, right, count;
  };
  const auto num_buckets = c.attr<int64_t>("num_buckets");
  auto* buckets = c.AllocateZeros(0).data<Bucket>();
  double low = INFINITY;
  double high = -INFINITY;
  ForEachFinite(c.input(0), [&](double x) {
    low = std::min(low, x);
    high = std::max(high, x);
  });
  if (num_buckets == 0 || low > high) return;

  // Halved, a range wider than the largest float64 stays finite.
  const double scale = std::isinf(high - low) ? 0.5 : 1;
  const double width = (high * scale - low * scale) / static_cast<double>(num_buckets);
  for (int64_t i = 0; i < num_buckets; ++i) {
    buckets[i].left = (low * scale + width * static_cast<double>(i)) / scale;
    buckets[i].right = high;
    if (i > 0) buckets[i - 1].right = buckets[i].left;
  }
  const auto last = static_cast<double>(num_buckets - 1);
  ForEachFinite(c.input(0), [&](double x) {
    const double place = width > 0 ? std::min((x * scale - low * scale) / width, last) : last;
    ++buckets[static_cast<int64_t>(place)].count;
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(Summary) {
  constexpr int kNone = -1;

  ops.Add(
         "SummaryWriter() -> (writer: resource) [shared_name: string = '',"
         " container: string = '']")
      .Shape(ScalarOutputs)
      .Kernel(WriterHandle)
      .Stateful()
      .NotDifferentiable()
      .Internal();

  // Nothing is queued, so the two limits on the queue have no effect.
  ops.Add(
         "CreateSummaryFileWriter(writer: resource, logdir: string, max_queue: int32,"
         " flush_millis: int32, filename_suffix: string) -> ()")
      .Shape(ScalarInputsExcept(kNone))
      .Kernel([](KernelContext& c) {
        if (SummaryWriter* writer = WriterOf(c)) {
          writer->Open(std::string(c.input(1).ToStringView()), c.input(4).ToStringView());
        }
      })
      .Stateful()
      .Internal();

  ops.Add(
         "WriteSummary(writer: resource, step: int64, tensor: T, tag: string,"
         " summary_metadata: string) -> () [T: type]")
      .Shape(ScalarInputsExcept(2))
      .Kernel([](KernelContext& c) {
        WriteValue(c, c.input(3), [&](proto::Summary::Value& value) {
          ToProto(c.input(2), value.mutable_tensor());
          ParseMessage(c.input(4).ToStringView(), *value.mutable_metadata());
        });
      })
      .Stateful()
      .Internal();

  ops.Add(
         "WriteScalarSummary(writer: resource, step: int64, tag: string, value: T) -> ()"
         " [T: real]")
      .Shape(ScalarInputsExcept(kNone))
      .Kernel([](KernelContext& c) {
        WriteValue(c, c.input(2), [&](proto::Summary::Value& value) {
          value.set_simple_value(*Converted(c.input(3), DType::kFloat32).data<float>());
        });
      })
      .Stateful()
      .Internal();

  ops.Add("FlushSummaryWriter(writer: resource) -> ()")
      .Shape(ScalarInputsExcept(kNone))
      .Kernel([](KernelContext& c) {
        if (SummaryWriter* writer = WriterOf(c)) writer->Flush();
      })
      .Stateful()
      .Internal();

  ops.Add("CloseSummaryWriter(writer: resource) -> ()")
      .Shape(ScalarInputsExcept(kNone))
      .Kernel([](KernelContext& c) {
        if (SummaryWriter* writer = WriterOf(c)) writer->Close();
      })
      .Stateful()
      .Internal();

  // Our own: TensorFlow spends two Ifs and a one-hot matrix on this. It reaches no saved file.
  ops.Add(
         "CapstanHistogramBuckets(values: T) -> (buckets: float64)"
         " [T: real|bool, num_buckets: int >= 0]")
      .Shape([](ShapeContext& c) {
        const auto count = c.attr<int64_t>("num_buckets");
        Check(count <= kMaxBuckets, "{} buckets are above the limit of {}", count, kMaxBuckets);
        c.SetShape(0, {count, 3});
      })
      .Kernel(HistogramBuckets)
      .NotDifferentiable()
      .Internal();
}

}  // namespace capstan
