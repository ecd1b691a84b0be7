#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor.h"

namespace capstan::debug {

// An absent tensor has the dtype kInvalid.
using Types = SmallVector<TensorType, 1>;
Types TypesOf(TensorSpan tensors);
std::string ListTypes(const Types& types);

// What messages need to know of a layer. Traces and tapes hold this and not the layer, which may
// itself hold them. Safe on any thread.
class LayerLabel final : public Object {
 public:
  struct Part {
    std::string name;
    Ref<LayerLabel> label;
  };
  struct Call {
    Types inputs;
    Types outputs;
  };

  explicit LayerLabel(std::string kind) : kind_(std::move(kind)) {}
  ~LayerLabel() override;

  const std::string& kind() const { return kind_; }
  void AddPart(const std::string& name, LayerLabel& part);
  std::vector<Part> parts() const;

  // From the root of the first tree that it is in, as in "Sequential/0/inner".
  std::string Path() const;
  // As in "/0/inner", or nothing if it is not within `outer`. Of several names that `outer` has for
  // it, that of the part at `position` is preferred.
  std::optional<std::string> PathIn(const LayerLabel& outer, int position) const;

  void NoteCall(TensorSpan inputs, TensorSpan outputs) {
    if (!was_called_.load(std::memory_order_acquire)) NoteFirstCall(inputs, outputs);
  }
  // Null until a call has succeeded.
  const Call* first_call() const { return was_called_ ? &first_call_ : nullptr; }

 private:
  struct Holder {
    const LayerLabel* label;
    int position;
  };

  void NoteFirstCall(TensorSpan inputs, TensorSpan outputs);

  const std::string kind_;
  std::atomic<bool> was_called_ = false;
  Call first_call_;
  // One lock guards these in all labels.
  std::vector<Part> parts_;
  std::vector<Holder> holders_;
};

}  // namespace capstan::debug
