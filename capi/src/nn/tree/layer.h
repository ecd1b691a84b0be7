#pragma once

#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "core/tensor.h"
#include "runtime/debug/layer_label.h"
#include "runtime/setting.h"

namespace capstan::nn {

struct NamedVariable {
  std::string path;
  Tensor variable;
};

// A penalty of l1 * sum(|w|) + l2 * sum(w^2) on some weights of a layer.
struct Regularizer {
  double l1 = 0;
  double l2 = 0;
  // Of their paths in the layer, or names. None stands for its kernels and embeddings.
  std::vector<std::string> patterns = {};
};

class Survey;

// A node of a model: a forward function, with variables and other layers as its ordered parts. One
// may be a part of several, and lives while any needs it. Safe on any thread.
class Layer : public Object {
 public:
  static constexpr int kMaxDepth = 500;

  // Either a variable or a layer.
  struct Part {
    std::string name;
    Tensor variable = {};
    Ref<Layer> layer = nullptr;
  };

  // A weight that a call read, and a few words on where.
  struct Use {
    Tensor variable;
    std::string place;
  };

  ~Layer() override;

  // Its kind, or its class in the host.
  const std::string& name() const { return name_; }
  const debug::LayerLabel& label() const { return *label_; }

  // In the current frame. An absent input stands for an optional one that is not given.
  Tensors Call(TensorSpan inputs, bool training);
  // How many of its outputs go on to the next layer of a Sequential, at most.
  virtual size_t outputs_passed_on() const { return SIZE_MAX; }
  // Makes the variables by a call on zeros, or by a trace if more than the batch size is unknown.
  void Build(const std::vector<TensorType>& inputs);
  // Whether it and every layer in it have all of their variables.
  virtual bool IsBuilt() const;

  // Refuses a name that is taken and a layer that holds this one. In a frozen layer, it freezes.
  void Add(const Part& part);

  bool trainable() const { return trainable_->Get() != 0; }
  // For it, every layer in it, and their weights, those that are made later included.
  void SetTrainable(bool trainable);
  // For the layer at a path, or else the weights whose paths or names start with it.
  void SetTrainable(std::string_view path, bool trainable);

  // A weight takes that of the innermost layer whose regularizer chooses it.
  std::optional<Regularizer> regularizer() const;
  void SetRegularizer(std::optional<Regularizer> regularizer);
  // The penalties of the trainable weights in it, as a scalar in the current frame: float64 if one
  // of them is, or else float32. Absent if none has a penalty. Call the layer first.
  Tensor RegularizationLoss() const;

  // Each variable once, in the order of the parts. These never give part of the truth: they fail
  // with kFailedPrecondition if a layer is not built, or uses weights that are not in the tree.
  Tensors Variables() const;
  std::vector<NamedVariable> NamedVariables() const;
  // A frozen layer need not be built for this.
  Tensors TrainableVariables() const;

  // Fails in the same way if this layer would silently leave `other` untrained. `other` is what
  // the host found in the field that has its name.
  void RequireAccountedFor(const Part& other) const;

 protected:
  explicit Layer(std::string name) : name_(std::move(name)) {}

  virtual Tensors Forward(TensorSpan inputs, bool training) = 0;
  // These two are about this node alone. No lock is held, so they may call the host.
  virtual bool HasOwnVariables() const { return true; }
  virtual void InspectFields() const {}

  // For a layer whose parts are all variables.
  void ReplaceVariables(std::vector<Part> variables);
  // Remembers those that are not in the tree, for the lists above to refuse.
  void NoteUses(const std::vector<Use>& uses);

 private:
  friend class Survey;

  Survey CompleteSurvey(bool with_paths, bool frozen_may_be_unbuilt) const;
  std::vector<Ref<Layer>> LayersAt(std::string_view path) const;
  void GrowTo(int height);

  const std::string name_;
  const Ref<debug::LayerLabel> label_ = New<debug::LayerLabel>(name_);
  const Ref<Setting> trainable_ = New<Setting>(1);
  const Ref<Setting> regularizer_version_ = New<Setting>(0);
  // TreeMutex guards these.
  std::optional<Regularizer> regularizer_;
  std::vector<Part> parts_;
  std::unordered_set<std::string> part_names_;
  std::unordered_set<Layer*> parents_;
  std::vector<Use> strays_;
  int height_ = 1;
};

}  // namespace capstan::nn
