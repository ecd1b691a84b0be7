#include <algorithm>

#include "ops/data/dataset_op.h"
#include "ops/data/engine/stacking.h"
#include "ops/queues/queue.h"

namespace capstan::data {
namespace {

using Order = Queue::Order;

Queue::Options OptionsOf(const Op& op, Order order) {
  const auto& dtypes = op.attr<std::vector<DType>>("component_types");
  const auto& shapes = op.attr<std::vector<Shape>>("shapes");
  Queue::Options options{.order = order, .has_shapes = !shapes.empty()};
  Check(shapes.size() == dtypes.size() || (shapes.empty() && order != Order::kPaddingFifo),
        "there are {} component_types but {} shapes", dtypes.size(), shapes.size());
  if (order == Order::kPriority) options.spec.push_back({DType::kInt64, Shape()});
  for (size_t i = 0; i < dtypes.size(); ++i) {
    options.spec.push_back({dtypes[i], shapes.empty() ? Shape::Unknown() : shapes[i]});
    if (shapes.empty()) continue;
    Check(order == Order::kPaddingFifo ? shapes[i].has_rank() : shapes[i].IsFullyKnown(),
          "too little is known of shape {}", shapes[i]);
  }
  if (op.attr<int64_t>("capacity") >= 0) options.capacity = op.attr<int64_t>("capacity");
  if (order != Order::kRandom) return options;
  options.min_after_dequeue = op.attr<int64_t>("min_after_dequeue");
  options.seed = op.attr<int64_t>("seed");
  options.seed2 = op.attr<int64_t>("seed2");
  Check(options.min_after_dequeue >= 0 && options.min_after_dequeue < options.capacity,
        "min_after_dequeue must be at least 0 and below the capacity, got {}",
        options.min_after_dequeue);
  return options;
}

KernelFn NewQueue(Order order) {
  return [order](KernelContext& c) {
    const Queue::Options options = OptionsOf(c.op(), order);
    const Ref<Queue> queue = NamedResource::Shared(c, New<Queue>(options));
    Check(queue->options() == options, "the queue named '{}' was made with other attrs",
          c.attr<std::string>("shared_name"));
    c.SetOutput(0, queue->NewHandle());
  };
}

Queue& QueueOf(const KernelContext& c) {
  if (c.op().def().IndexOf("timeout_ms") >= 0) {
    Check(c.attr<int64_t>("timeout_ms") == -1, "timeout_ms must be -1; give the run a timeout");
  }
  return NamedResource::Of<Queue>(c.input(0));
}

// What is enqueued is copied, since it may be a feed whose memory the caller will use again.
void EnqueueOne(KernelContext& c) {
  Queue& queue = QueueOf(c);
  Element element;
  for (const Tensor& component : c.inputs().subspan(1)) element.push_back(component.Clone());
  RequireFit(queue.options().spec, element, true);
  queue.Enqueue(c.frame(), {element});
}

void EnqueueMany(KernelContext& c) {
  Queue& queue = QueueOf(c);
  const TensorSpan batch = c.inputs().subspan(1);
  const int64_t count = CountRows(batch);
  ElementSpec spec = SpecOf(batch);
  for (TensorType& type : spec) type.shape = type.shape.Slice(1);
  RequireFit(queue.options().spec, spec, true);
  std::vector<Element> rows;
  while (std::ssize(rows) < count) rows.push_back(CopyRow(batch, std::ssize(rows)));
  queue.Enqueue(c.frame(), std::move(rows));
}

void Dequeue(KernelContext& c, bool takes_fewer) {
  Queue& queue = QueueOf(c);
  const Queue::Options& options = queue.options();
  ElementSpec wanted;
  for (int i = 0; i < c.num_outputs(); ++i) wanted.push_back({c.output_dtype(i)});
  RequireFit(wanted, options.spec, false);
  Element out;
  if (c.num_inputs() == 1) {
    out = std::move(queue.Dequeue(c.frame(), 1)[0]);
  } else if (const int64_t count = c.input(1).ToInt(); count == 0 && options.has_shapes) {
    out = EmptyBatch(options.spec);
  } else {
    Check(options.has_shapes, "only a queue that was given its shapes can give batches");
    Check(count > 0, "n must not be negative, got {}", count);
    const std::vector<Element> rows = queue.Dequeue(c.frame(), count, takes_fewer);
    std::vector<Shape> shapes;
    for (const TensorType& type : options.spec) shapes.push_back(type.shape);
    out = options.order == Order::kPaddingFifo ? StackPadded(rows, shapes) : Stack(rows);
  }
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, std::move(out[i]));
}

std::string WithHandles(std::string signature, std::string_view type) {
  for (size_t at = 0; (at = signature.find("$H")) != signature.npos;)
    signature.replace(at, 2, type);
  return signature;
}

}  // namespace

void AddHandleOps(OpTable& ops, std::string_view name, const std::string& signature,
                  const ShapeRule& rule, const KernelFn& kernel, std::string_view later_attrs) {
  std::string later = WithHandles(signature, "resource");
  later.insert(later.size() - 1, later_attrs);
  AddDataOps(ops, {fmt::format("{}V2", name), later, true}, rule, kernel);
  const bool makes_handle = signature.starts_with("()");
  const ShapeRule reference = [](ShapeContext& c) { c.SetShape(0, {2}); };
  AddDataOps(ops, {name, WithHandles(signature, "ref string"), makes_handle},
             makes_handle ? reference : rule, [](KernelContext&) {
               Fail(Code::kFailedPrecondition,
                    "this TensorFlow 1 op runs only in a session's graph");
             });
}

CAPSTAN_OP_FAMILY(Queues) {
  const std::string maker =
      "() -> (handle: $H) [component_types: list(type) >= 1, shapes: list(shape) >= 0 = [],"
      " capacity: int = -1, ";
  AddHandleOps(ops, "FIFOQueue", maker + "$C]", ScalarOutputs, NewQueue(Order::kFifo));
  AddHandleOps(ops, "PaddingFIFOQueue", maker + "$C]", ScalarOutputs,
               NewQueue(Order::kPaddingFifo));
  AddHandleOps(ops, "RandomShuffleQueue",
               maker + "min_after_dequeue: int = 0, seed: int = 0, seed2: int = 0, $C]",
               ScalarOutputs, NewQueue(Order::kRandom));
  AddHandleOps(ops, "PriorityQueue",
               "() -> (handle: $H) [component_types: list(type) >= 0 = [],"
               " shapes: list(shape) >= 0, capacity: int = -1, $C]",
               ScalarOutputs, NewQueue(Order::kPriority));

  const char* const enqueue =
      "(handle: $H, components: Tcomponents) -> ()"
      " [Tcomponents: list(type) >= 1, timeout_ms: int = -1]";
  AddHandleOps(ops, "QueueEnqueue", enqueue, ScalarOutputs, EnqueueOne);
  AddHandleOps(ops, "QueueEnqueueMany", enqueue, ScalarOutputs, EnqueueMany);

  const std::string components =
      " -> (components: component_types) [component_types: list(type) >= 1, timeout_ms: int = -1]";
  const KernelFn exactly = [](KernelContext& c) { Dequeue(c, false); };
  AddHandleOps(ops, "QueueDequeue", "(handle: $H)" + components, UnknownOutputs, exactly);
  AddHandleOps(ops, "QueueDequeueMany", "(handle: $H, n: int32)" + components, UnknownOutputs,
               exactly);
  AddHandleOps(ops, "QueueDequeueUpTo", "(handle: $H, n: int32)" + components, UnknownOutputs,
               [](KernelContext& c) { Dequeue(c, true); });

  AddHandleOps(ops, "QueueClose", "(handle: $H) -> () [cancel_pending_enqueues: bool = false]",
               ScalarOutputs, [](KernelContext& c) {
                 QueueOf(c).Close(c.frame(), c.attr<bool>("cancel_pending_enqueues"));
               });
  AddHandleOps(ops, "QueueIsClosed", "(handle: $H) -> (is_closed: bool)", ScalarOutputs,
               [](KernelContext& c) { c.SetOutput(0, Tensor::Of(QueueOf(c).is_closed())); });
  AddHandleOps(ops, "QueueSize", "(handle: $H) -> (size: int32)", ScalarOutputs,
               [](KernelContext& c) {
                 c.SetOutput(0, Tensor::Of(static_cast<int32_t>(QueueOf(c).size())));
               });
}

}  // namespace capstan::data
