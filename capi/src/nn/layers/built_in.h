#pragma once

// What a file of layers needs. docs/architecture.md shows how to add one.

#include <functional>

#include "nn/catalog/catalog.h"  // IWYU pragma: export
#include "nn/tree/layer.h"
#include "runtime/call.h"   // IWYU pragma: export
#include "runtime/masks.h"  // IWYU pragma: export

namespace capstan::nn {

// One call of a built-in layer, as its entry sees it.
class LayerCall {
 public:
  LayerCall(const Arguments& arguments, TensorSpan inputs,
            const std::vector<NamedVariable>& variables, bool training, bool frozen)
      : args(arguments),
        inputs_(inputs),
        variables_(variables),
        training_(training),
        frozen_(frozen) {}

  // Absent for an optional one that was not given.
  Tensor input(size_t i = 0) const { return i < inputs_.size() ? inputs_[i] : Tensor(); }
  // Counting the absent ones.
  size_t input_count() const { return inputs_.size(); }
  bool training() const { return training_; }
  bool frozen() const { return frozen_; }
  // A variable's handle, and its value.
  const Tensor& variable(std::string_view name) const;
  Tensor operator[](std::string_view name) const;
  // Absent if there is no such variable.
  Tensor ValueIfAny(std::string_view name) const;

  const Arguments& args;

 private:
  TensorSpan inputs_;
  const std::vector<NamedVariable>& variables_;
  bool training_;
  bool frozen_;
};

// The same before its first call. It runs eagerly, so only the inputs' types are of use.
class LayerBuilder : public LayerCall {
 public:
  LayerBuilder(const Arguments& arguments, TensorSpan inputs, std::vector<NamedVariable>& made)
      : LayerCall(arguments, inputs, made, false, false), made_(made) {}

  void AddWeight(const std::string& name, const Tensor& value);
  void AddWeight(const std::string& name, std::string_view initializer, DType dtype,
                 const Dims& dims);
  // A variable that is never trained.
  void AddState(const std::string& name, const Tensor& value);

 private:
  std::vector<NamedVariable>& made_;
};

// What a layer does with a masked input.
enum class Masks : uint8_t {
  kRefused,
  kKept,    // Its steps are independent, so the output has the first input's mask.
  kHeeded,  // It reads them, and gives its outputs theirs.
};

struct LayerEntry : Description {
  static constexpr std::string_view kKind = "layer";

  // How the bindings offer further inputs or outputs. It passes the layer's first few inputs, of
  // which one with no name is absent, and gives its first few outputs.
  struct Method {
    std::string name;
    std::string doc;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
  };

  using Description::Description;

  // Checks the arguments against each other, when a layer is made.
  LayerEntry& Require(std::function<void(const Arguments&)> body);
  // Makes the variables. A layer that has none leaves this out.
  LayerEntry& Build(std::function<void(LayerBuilder&)> body);
  LayerEntry& Forward(std::function<Tensor(const LayerCall&)> body);
  // For a layer with optional further inputs or further outputs, which it offers through methods.
  // Only its first output goes on in a Sequential.
  LayerEntry& ForwardAll(std::function<Tensors(const LayerCall&)> body);
  LayerEntry& Offer(Method method);
  LayerEntry& With(Masks treatment);

  std::function<void(const Arguments&)> require;
  std::function<void(LayerBuilder&)> build;
  std::function<Tensors(const LayerCall&)> forward;
  size_t most_inputs = 1;
  std::vector<Method> methods;
  Masks masks = Masks::kRefused;
};

#define CAPSTAN_LAYER_FAMILY(name) CAPSTAN_CATALOG_FAMILY(LayerEntry, layers, name##Layers)

// As in NewLayer("Dense", "units=8, activation=relu"). A first call that fails leaves it unbuilt.
Ref<Layer> NewLayer(std::string_view kind, std::string_view arguments = "");
// Null unless it is built in.
const Arguments* ArgumentsOf(const Layer& layer);

}  // namespace capstan::nn
