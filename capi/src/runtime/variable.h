#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "runtime/setting.h"

namespace capstan {

// A mutable tensor behind a resource handle. A read is a snapshot: it shares the value's memory,
// and a later write copies only if a snapshot is still alive.
class Variable : public HandleTarget {
 public:
  enum class Role : uint8_t {
    kWeight,  // It is frozen and unfrozen with its layer.
    kFixed,   // It was made untrainable, and stays so unless it is made trainable on its own.
    kState,   // It is never trained: moving statistics, counters, slots, and all integers.
  };

  // Something that is kept for a variable, and must go when that does.
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void Forget(uint64_t variable_id) noexcept = 0;
  };

  // Uninitialised. `shape` is what handles report until there is a value.
  Variable(DType dtype, Shape shape, std::string name = "");
  ~Variable() override;

  // Fails, with the reason, if `handle` is not a variable's.
  static Variable& Of(const Tensor& handle);

  // Every handle of a variable has the same id.
  Tensor NewHandle();
  DType dtype() const { return dtype_; }
  const Shape& declared_shape() const { return declared_shape_; }
  const std::string& name() const { return name_; }
  // Whether tapes that watch accessed variables watch this one. At first, if it is floating-point.
  bool trainable() const { return trainable_->Get() != 0; }
  // State ignores this. A fixed variable that is made trainable becomes a weight.
  void set_trainable(bool trainable);
  Role role() const { return role_; }
  // Any role but kWeight also makes it untrainable.
  void set_role(Role role);

  void AddObserver(std::weak_ptr<Observer> observer);

  bool IsInitialized() const;
  // Fails with kFailedPrecondition if there is no value.
  Tensor Read() const;
  // Fails if the dtype differs. Any shape is taken.
  void Assign(const Tensor& value);
  // Drops the value, and returns whether there was one.
  bool Reset();

  Ref<const HandleData> Describe() const override;

 private:
  friend class VariableUpdate;

  void RequireValue() const;

  const uint64_t id_;
  const DType dtype_;
  const Shape declared_shape_;
  const Ref<const HandleData> as_declared_;
  const std::string name_;
  std::atomic<Role> role_;
  const Ref<Setting> trainable_;
  mutable std::mutex mutex_;
  Tensor value_;
  std::vector<std::weak_ptr<Observer>> observers_;
};

// Locks initialised variables, in one global order, for an update in place. A variable may repeat.
class VariableUpdate {
 public:
  explicit VariableUpdate(TensorSpan handles);
  VariableUpdate(const VariableUpdate&) = delete;
  VariableUpdate& operator=(const VariableUpdate&) = delete;
  ~VariableUpdate();

  // The value of variable i, to check or read. It copies nothing.
  const Tensor& Peek(int i) const { return variables_[i]->value_; }
  // The value of variable i, safe to write. Keep the reference and make no copy of it.
  const Tensor& Writable(int i);

 private:
  SmallVector<Variable*, 4> variables_;
  SmallVector<Variable*, 4> locked_;
  // Replaced values are freed after the locks, since that may call the host's deallocator.
  Tensors replaced_;
};

}  // namespace capstan
