#pragma once

#include <optional>

#include "runtime/context.h"
#include "runtime/frame.h"

// Low-rank adapters, as far as variables and ops know of them. nn/adapters/ has the rest.

namespace capstan {

// What follows a weight's name or path in those of its adapter's variables.
inline constexpr char kAdapterASuffix[] = ".lora_a";
inline constexpr char kAdapterBSuffix[] = ".lora_b";

// While a variable has one, the ops that read it see its value plus scale * a * b.
struct Adapter final : Object {
  // The handles of variables, [rows, rank] and [rank, columns]. The weight has rows * columns
  // elements, and may be of a narrower type.
  Tensor a;
  Tensor b;
  double scale = 1;

  // These read the variables, in the current frame, as values of the weight's type.
  Tensor ScaledA(DType dtype) const;
  Tensor B(DType dtype) const;
  // Whether a function that takes these inputs was traced with this adapter, and so has it inside.
  bool IsAmong(TensorSpan inputs) const;
};

// Null unless `tensor` is the handle of a variable that has one.
Ref<const Adapter> AdapterOf(const Tensor& tensor);
// The variable keeps it alive, and traces that read the variable are made again. Null removes it.
void SetAdapter(const Tensor& variable, Ref<const Adapter> adapter);

// What a read gives: the stored value, with any adapter added. No tape or trace sees this.
Tensor MergedValueOf(const Tensor& variable);

// How the host and the library's own logic call an op: Execute, with adapters taking effect. A
// function's instructions do not come this way, since tracing has already put the adapters in them.
Tensors ExecuteAdapted(const Frame& frame, Context& context, const Op& op, TensorSpan inputs,
                       uint32_t donated = 0);

// Runs other ops in place of one that an adapter concerns, and gives nothing for any other.
using Substitution = std::optional<Tensors> (*)(const Frame&, Context&, const Op&, TensorSpan);
// It is consulted only while some variable has an adapter.
void SetSubstitution(Substitution substitution);

// While one lives, this thread's ops read and write variables as if they had no adapters.
class WithoutAdapters {
 public:
  WithoutAdapters();
  WithoutAdapters(const WithoutAdapters&) = delete;
  WithoutAdapters& operator=(const WithoutAdapters&) = delete;
  ~WithoutAdapters();

 private:
  bool outer_;
};

}  // namespace capstan
