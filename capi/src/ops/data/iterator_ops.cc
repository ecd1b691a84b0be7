// The ops that consume a dataset.

#include <map>
#include <memory>
#include <mutex>

#include "compiler/run.h"
#include "graph/calls.h"
#include "ops/data/dataset_op.h"
#include "ops/data/engine/pipeline.h"
#include "ops/data/engine/stacking.h"
#include "ops/state/named_resource.h"
#include "runtime/call.h"

namespace capstan::data {
namespace {

constexpr std::string_view kIteratorKind = "iterator";

// An iterator's functions have a context of their own. Their seeded ops then start anew with it, as
// in TensorFlow, and it does not keep alive the context that may hold it.
void ShareNamedResources(const Context& from, Context& to) {
  for (const std::string& name : from.resources.Names()) {
    const Ref<Object> resource =
        name.starts_with(kIteratorKind) ? nullptr : from.resources.Find(name);
    if (resource) to.resources.Insert(name, resource);
  }
}

// An iterator's state. A string handle refers to it without keeping it alive.
class IteratorState {
 public:
  IteratorState(ElementSpec spec, Ref<const Function> factory)
      : spec_(std::move(spec)), factory_(std::move(factory)) {}

  ~IteratorState() {
    if (name_.empty()) return;
    const std::lock_guard lock(Named().mutex);
    Named().states.erase(name_);
  }

  static std::string NameOf(const std::shared_ptr<IteratorState>& state) {
    const std::lock_guard lock(Named().mutex);
    if (state->name_.empty()) {
      state->name_ = fmt::format("iterator-{:016x}", cpu::ScrambleSeeds(NewId(), 0).key);
      Named().states[state->name_] = state;
    }
    return state->name_;
  }

  static std::shared_ptr<IteratorState> WithName(const std::string& name) {
    const std::lock_guard lock(Named().mutex);
    const auto found = Named().states.find(name);
    return found != Named().states.end() ? found->second.lock() : nullptr;
  }

  const ElementSpec& spec() const { return spec_; }

  void Start(const DatasetRef& dataset, bool replaces = true) {
    RequireFit(spec_, dataset->spec(), true);
    const auto context = New<Context>();
    auto pipeline = std::make_shared<Pipeline>(dataset, context);  // Freed after the lock.
    const std::lock_guard lock(mutex_);
    RequireAlive();
    if (pipeline_ && !replaces) return;
    std::swap(pipeline_, pipeline);
    unprepared_context_ = context.get();
  }

  bool Next(const KernelContext& c, Element& out) {
    std::shared_ptr<Pipeline> pipeline = Current(c.context());
    if (!pipeline && factory_) {
      const Tensors made = RunFunction(*factory_, c.frame().Eager(), c.context(), {});
      Start(Dataset::Of(OnlyScalar(made, DType::kVariant, "dataset_factory")), false);
      pipeline = Current(c.context());
    }
    if (!pipeline) {
      Fail(Code::kFailedPrecondition,
           "the iterator has not been initialized: run its MakeIterator");
    }
    return pipeline->Next(c.frame(), out);
  }

  void Destroy() {
    std::unique_lock lock(mutex_);
    is_destroyed_ = true;
    const std::shared_ptr<Pipeline> closed = std::move(pipeline_);
    lock.unlock();
    if (closed) closed->Close();
  }

 private:
  struct Registry {
    std::mutex mutex;
    std::map<std::string, std::weak_ptr<IteratorState>> states;
  };

  // Never destroyed: the host may free an iterator while the process exits.
  static Registry& Named() {
    static auto* const registry = new Registry;
    return *registry;
  }

  void RequireAlive() const {
    if (is_destroyed_) Fail(Code::kNotFound, "the iterator was deleted");
  }

  std::shared_ptr<Pipeline> Current(const Context& caller) {
    const std::lock_guard lock(mutex_);
    RequireAlive();
    // As late as can be, since a session may make its tables after its iterators.
    if (unprepared_context_ != nullptr) ShareNamedResources(caller, *unprepared_context_);
    unprepared_context_ = nullptr;
    return pipeline_;
  }

  const ElementSpec spec_;
  const Ref<const Function> factory_;  // Of a one-shot iterator.
  std::string name_;
  std::mutex mutex_;
  std::shared_ptr<Pipeline> pipeline_;
  Context* unprepared_context_ = nullptr;
  bool is_destroyed_ = false;
};

struct IteratorResource final : NamedResource {
  static constexpr std::string_view kKind = kIteratorKind;

  explicit IteratorResource(std::shared_ptr<IteratorState> given) : state(std::move(given)) {}
  void Destroy() override { state->Destroy(); }

  const std::shared_ptr<IteratorState> state;
};

const std::shared_ptr<IteratorState>& StateAt(const KernelContext& c, int input) {
  return NamedResource::Of<IteratorResource>(c.input(input)).state;
}

void NewIterator(KernelContext& c) {
  const OpDef& def = c.op().def();
  const ElementSpec spec = DeclaredSpec(c.op());
  const Ref<const Function> factory = def.IndexOf("dataset_factory") >= 0
                                          ? Resolve(c.attr<FunctionRef>("dataset_factory"))
                                          : nullptr;
  auto iterator = New<IteratorResource>(std::make_shared<IteratorState>(spec, factory));
  if (def.IndexOf("shared_name") >= 0) iterator = NamedResource::Shared(c, iterator);
  RequireFit(spec, iterator->state->spec(), true);
  c.SetOutput(0, iterator->NewHandle());
  if (c.num_outputs() > 1) c.SetOutput(1, DummyHandle(DType::kVariant));
}

void FromStringHandle(KernelContext& c) {
  const auto state = IteratorState::WithName(std::string(c.input(0).ToStringView()));
  if (!state) Fail(Code::kNotFound, "string_handle is not the handle of a live iterator");
  const ElementSpec spec = DeclaredSpec(c.op());
  if (!spec.empty()) RequireFit(spec, state->spec(), true);
  c.SetOutput(0, New<IteratorResource>(state)->NewHandle());
}

void ElementShapes(ShapeContext& c) {
  const auto& shapes = c.attr<std::vector<Shape>>("output_shapes");
  Check(std::ssize(shapes) == c.num_outputs(), "there are {} output_types but {} output_shapes",
        c.num_outputs(), shapes.size());
  for (int i = 0; i < c.num_outputs(); ++i) c.SetShape(i, shapes[i]);
}

void SetElement(KernelContext& c, Element element) {
  ElementSpec spec;
  for (int i = 0; i < c.num_outputs(); ++i) spec.push_back(c.output_type(i));
  RequireFit(spec, element, true);
  for (int i = 0; i < c.num_outputs(); ++i) c.SetOutput(i, std::move(element[i]));
}

void GetNext(KernelContext& c) {
  Element element;
  // Clients look for these words.
  if (!StateAt(c, 0)->Next(c, element)) Fail(Code::kOutOfRange, "End of sequence");
  SetElement(c, std::move(element));
}

void GetNextAsOptional(KernelContext& c) {
  Element element;
  const bool found = StateAt(c, 0)->Next(c, element);
  if (found) RequireFit(DeclaredSpec(c.op()), element, true);
  const FrameScope eager(EmptyFrame());
  c.SetOutput(0, found ? Call<"OptionalFromValue">(element) : Call<"OptionalNone">({}));
}

void SingleElement(KernelContext& c) {
  Element only;
  ForEach(Arguments(c).input(), c.frame(), c.context(), [&](const Pull&, Element& element) {
    Check(only.empty(), "the dataset has more than one element");
    only = std::move(element);
  });
  Check(!only.empty(), "the dataset is empty");
  SetElement(c, std::move(only));
}

void Reduce(KernelContext& c) {
  const Arguments a(c);
  const ElementFn function = a.Function("f");
  Tensors state(a.List("initial_state").begin(), a.List("initial_state").end());
  ForEach(a.input(), c.frame(), c.context(), [&](const Pull& pull, Element& element) {
    state.append(element);
    state = function(pull, state);
  });
  SetElement(c, std::move(state));
}

void FillTable(KernelContext& c) {
  const DatasetRef dataset = Dataset::Of(c.input(1));
  const ElementSpec& spec = dataset->spec();
  Check(spec.size() == 2, "the elements must be a key and a value, not {} tensors", spec.size());
  Check(dataset->cardinality() != kInfinite, "a table cannot hold an infinite dataset");
  std::vector<Element> entries;
  ForEach(dataset, c.frame(), c.context(),
          [&](const Pull&, Element& entry) { entries.push_back(std::move(entry)); });
  const Element columns = entries.empty() ? EmptyBatch(spec) : Stack(entries);
  const FrameScope eager(EmptyFrame());
  Call<"InitializeTableV2">({c.input(0), columns[0], columns[1]});
}

void Cardinality(KernelContext& c) {
  c.SetOutput(0, Tensor::Of(Arguments(c).input()->cardinality()));
}

}  // namespace

CAPSTAN_OP_FAMILY(Iterators) {
  const auto add = [&](const char* names, const char* signature, const KernelFn& kernel,
                       const ShapeRule& rule = ScalarOutputs) {
    AddDataOps(ops, {names, signature, true}, rule, kernel);
  };
  add("Iterator IteratorV2",
      "() -> (handle: resource) [shared_name: string, container: string, $E]", NewIterator);
  add("AnonymousIterator AnonymousIteratorV3", "() -> (handle: resource) [$E]", NewIterator);
  add("AnonymousIteratorV2", "() -> (handle: resource, deleter: variant) [$E]", NewIterator);
  add("OneShotIterator", "() -> (handle: resource) [dataset_factory: func, $E, $C]", NewIterator);
  add("MakeIterator", "(dataset: variant, iterator: resource) -> ()",
      [](KernelContext& c) { StateAt(c, 1)->Start(Dataset::Of(c.input(0))); });
  add("DeleteIterator", "(handle: resource, deleter: variant) -> ()",
      [](KernelContext& c) { StateAt(c, 0)->Destroy(); });

  add("IteratorGetNext IteratorGetNextSync",
      "(iterator: resource) -> (components: output_types) [$E]", GetNext, ElementShapes);
  add("IteratorGetNextAsOptional", "(iterator: resource) -> (optional: variant) [$E]",
      GetNextAsOptional, [](ShapeContext& c) {
        c.SetType(0, {DType::kVariant, Shape(), New<HandleData>(DeclaredSpec(c.op()))});
      });
  add("IteratorToStringHandle", "(resource_handle: resource) -> (string_handle: string)",
      [](KernelContext& c) {
        c.SetOutput(0, Tensor::OfString(IteratorState::NameOf(StateAt(c, 0))));
      });
  add("IteratorFromStringHandle IteratorFromStringHandleV2",
      "(string_handle: string) -> (resource_handle: resource)"
      " [output_types: list(type) >= 0 = [], output_shapes: list(shape) >= 0 = []]",
      FromStringHandle);

  add("DatasetToSingleElement", "(dataset: variant) -> (components: output_types) [$E, $M]",
      SingleElement, ElementShapes);
  add("ReduceDataset",
      "(input_dataset: variant, initial_state: Tstate, other_arguments: Targuments)"
      " -> (components: output_types) [f: func, Tstate: list(type) >= 1,"
      " Targuments: list(type) >= 0, $E, use_inter_op_parallelism: bool = true, $M]",
      Reduce, ElementShapes);
  add("InitializeTableFromDataset", "(table_handle: resource, dataset: variant) -> ()", FillTable);

  const std::string counting = "(input_dataset: variant) -> (cardinality: int64)";
  AddDataOps(ops, {"DatasetCardinality", counting + " [cardinality_options: string = '']"},
             ScalarOutputs, Cardinality);
  AddDataOps(ops, {"ExperimentalDatasetCardinality", counting}, ScalarOutputs, Cardinality);
}

}  // namespace capstan::data
