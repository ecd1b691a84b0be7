#include "runtime/adapter.h"

#include <algorithm>
#include <unordered_map>

#include "runtime/call.h"
#include "runtime/execute.h"
#include "runtime/masks.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

std::atomic<int64_t> num_adapters = 0;
std::atomic<Substitution> the_substitution = nullptr;
thread_local bool ignores_adapters = false;

// Has a place for each variable that has an adapter, or that a trace assumed to have none.
class AdapterTable final : public Variable::Observer {
 public:
  // Never destroyed: the host may free a variable while the process exits.
  static const std::shared_ptr<AdapterTable>& Get() {
    static const auto* const table = new std::shared_ptr(std::make_shared<AdapterTable>());
    return *table;
  }

  Ref<const Adapter> Find(uint64_t variable_id) {
    const std::lock_guard lock(mutex_);
    const auto found = places_.find(variable_id);
    return found != places_.end() ? found->second.adapter : nullptr;
  }

  void Assume(const Tensor& variable) { VersionOf(variable)->Get(); }

  void Set(const Tensor& variable, Ref<const Adapter> adapter) {
    const Ref<Setting> version = VersionOf(variable);
    const std::lock_guard lock(mutex_);
    Ref<const Adapter>& held = places_.at(variable.id()).adapter;
    num_adapters += (adapter ? 1 : 0) - (held ? 1 : 0);
    version->Set(adapter ? adapter->a.id() : 0);
    // The old one goes after the lock, since its variables then come to Forget.
    std::swap(held, adapter);
  }

  void Forget(uint64_t variable_id) noexcept override {
    std::unique_lock lock(mutex_);
    const auto place = places_.extract(variable_id);
    lock.unlock();
    if (place && place.mapped().adapter) --num_adapters;
  }

 private:
  struct Place {
    Ref<Setting> version;
    Ref<const Adapter> adapter;
  };

  Ref<Setting> VersionOf(const Tensor& variable) {
    const std::lock_guard lock(mutex_);
    Ref<Setting>& version = places_[variable.id()].version;
    if (!version) {
      Variable::Of(variable).AddObserver(Get());
      version = New<Setting>(0);
    }
    return version;
  }

  std::mutex mutex_;
  std::unordered_map<uint64_t, Place> places_;
};

bool IsVariableHandle(const Tensor& tensor) {
  return tensor && tensor.dtype() == DType::kResource && tensor.As<Variable>() != nullptr;
}

Tensor ReadFactor(const Tensor& variable) {
  return Call<"ReadVariableOp">({variable}, {{"dtype", Variable::Of(variable).dtype()}});
}

[[gnu::always_inline]] inline Tensors ExecuteWithAdapters(const Frame& frame, Context& context,
                                                          const Op& op, TensorSpan inputs,
                                                          uint32_t donated) {
  if (frame.trace) {
    for (const Tensor& input : inputs) {
      if (IsVariableHandle(input)) AdapterTable::Get()->Assume(input);
    }
  }
  if (num_adapters.load(std::memory_order_acquire) != 0 && !ignores_adapters) [[unlikely]] {
    if (std::optional<Tensors> outputs = the_substitution.load()(frame, context, op, inputs)) {
      return std::move(*outputs);
    }
  }
  return Execute(frame, context, op, inputs, donated);
}

}  // namespace

Tensor Adapter::ScaledA(DType dtype) const { return Cast(ReadFactor(a) * scale, dtype); }

Tensor Adapter::B(DType dtype) const { return Cast(ReadFactor(b), dtype); }

bool Adapter::IsAmong(TensorSpan inputs) const {
  return std::ranges::any_of(inputs, [&](const Tensor& x) { return x && x.id() == a.id(); });
}

Ref<const Adapter> AdapterOf(const Tensor& tensor) {
  if (num_adapters == 0 || !IsVariableHandle(tensor)) return nullptr;
  return AdapterTable::Get()->Find(tensor.id());
}

void SetAdapter(const Tensor& variable, Ref<const Adapter> adapter) {
  AdapterTable::Get()->Set(variable, std::move(adapter));
}

Tensor MergedValueOf(const Tensor& variable) {
  Tensor stored = Variable::Of(variable).Read();
  const Ref<const Adapter> adapter = AdapterOf(variable);
  if (!adapter) return stored;
  const FrameScope eager(EmptyFrame());
  // A 16-bit weight is rounded only once.
  const DType wide = Variable::Of(adapter->a).dtype();
  const Tensor change = Call<"MatMul">({adapter->ScaledA(wide), adapter->B(wide)});
  return Cast(Cast(stored, wide) + ReshapeLike(change, stored), stored.dtype());
}

Tensors ExecuteAdapted(const Frame& frame, Context& context, const Op& op, TensorSpan inputs,
                       uint32_t donated) {
  if (std::ranges::none_of(inputs, IsMasked)) [[likely]] {
    return ExecuteWithAdapters(frame, context, op, inputs, donated);
  }
  Tensors outputs = ExecuteWithAdapters(frame, context, op, inputs, 0);
  PassMasksOn(frame, op, inputs, outputs);
  return outputs;
}

void SetSubstitution(Substitution substitution) { the_substitution = substitution; }

WithoutAdapters::WithoutAdapters() : outer_(std::exchange(ignores_adapters, true)) {}

WithoutAdapters::~WithoutAdapters() { ignores_adapters = outer_; }

}  // namespace capstan
