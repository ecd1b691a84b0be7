#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "graph/traced_function.h"
#include "model/parts.h"

namespace capstan {

inline constexpr char kDefaultSignature[] = "serving_default";

// A signature or function of a model, with named inputs and outputs.
class ModelFunction final : public Object {
 public:
  // One trace of it. Python makes one for each set of input types and other arguments.
  struct Overload {
    Names input_names;
    std::vector<TensorType> input_types;
    Names output_names;
    // Run at the first call, so an op that we lack fails only the calls that need it.
    std::function<Trace::Closure()> bind = nullptr;
    std::map<std::string, std::string> constants = {};  // The other arguments, as Python prints.
    int surprises = 0;                                  // How many are not at their defaults.
    // What TensorFlow calls each input, which a call may too. Empty if it is the same.
    Names keywords = {};
    // What a sparse input's dense shape must fit, by the name of that part.
    std::map<std::string, Shape> sparse_shapes = {};
    // In place of `bind`, for one that is not a single trace.
    std::function<Tensors(const Frame&, TensorSpan)> run = nullptr;
  };

  // There is at least one overload.
  ModelFunction(std::string name, std::vector<Overload> overloads);

  // The one that calls prefer.
  const Overload& first() const { return overloads_[0]; }
  // Without `names`, the inputs are in order.
  Tensors Call(const Frame& frame, const std::optional<Names>& names, TensorSpan inputs) const;
  // The one that such a call runs.
  const Overload& For(const std::optional<Names>& names, TensorSpan inputs) const;
  bool HasFlag(const std::string& flag, bool value) const;
  Ref<const ModelFunction> WithFlag(const std::string& flag, bool value) const;

 private:
  struct Bound : Object {
    Ref<const Op> call;
    Tensors captures;
  };

  Ref<const Bound> Bind(size_t overload) const;

  const std::string name_;
  std::vector<Overload> overloads_;
  mutable std::mutex mutex_;
  mutable std::vector<Ref<const Bound>> bound_;
};

// Variables, and the signatures and functions that use them. Safe on any thread.
class Model : public Object {
 public:
  using Functions = std::map<std::string, Ref<const ModelFunction>>;
  struct Contents {
    Names keys;
    Tensors variables;
    Functions signatures;
    Functions functions;
    std::map<std::string, Tensor> tables;  // The mutable ones, by key.
  };

  // A SavedModel or an ONNX file. With no `tags`, the only meta graph, or else the one tagged
  // "serve".
  static Ref<Model> Load(const std::string& path, const std::optional<Names>& tags = {});
  static Ref<Model> Empty();

  // Its name as a layer.
  virtual std::string format() const { return "SavedModel"; }
  Contents contents() const;
  // These fail with kNotFound, and list what there is.
  Tensor GetVariable(const std::string& key_or_name) const;
  Ref<const ModelFunction> GetSignature(const std::string& name) const;
  Ref<const ModelFunction> GetFunction(const std::string& name) const;

  // These fail for a loaded model.
  void AddVariable(const std::string& key, const Tensor& variable);
  // Adds all or none. Those that it already has are skipped if they `may_be_shared`.
  virtual void AddVariables(const Names& keys, TensorSpan variables, bool may_be_shared);
  virtual void AddFunction(const std::string& name, TracedFunction& function,
                           const std::optional<Names>& input_names,
                           const std::optional<Names>& output_names);
  // As a SavedModel.
  virtual void Save(const std::string& directory) const = 0;

 protected:
  mutable std::mutex mutex_;
  Contents contents_;
};

}  // namespace capstan
