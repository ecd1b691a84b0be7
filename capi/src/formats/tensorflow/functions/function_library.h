#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "graph/function.h"

namespace capstan {

class FillBudget;
namespace proto {
class FunctionDef;
class FunctionDefLibrary;
}  // namespace proto

// A custom gradient in a SavedModel, for the IdentityN nodes whose _gradient_op_type is `op_type`.
// `function` takes the gradient of each of the node's outputs, and then `captures`.
struct SavedGradient {
  struct Capture {
    Tensor value;               // A variable or a constant, or else absent for:
    std::string function = {};  // the function that has the node,
    std::string tensor = {};    // and a value in it, as in "mul:0" or "argument:0".
  };

  std::string op_type;
  std::string function;
  std::vector<int> input_of_result;  // Which of the node's inputs each result is the gradient of.
  std::vector<Capture> captures;
};

// The ops that something needs and we lack, each with the first place that uses it.
class MissingOps {
 public:
  void Add(const std::string& op, const std::string& place) { places_.try_emplace(op, place); }
  // Fails with kNotFound, naming them all, if there are any.
  void RequireNone(std::string_view needer) const;

 private:
  std::map<std::string, std::string> places_;
};

// FunctionDefs by name. Each becomes a Function when it is first needed, so they may be added in
// any order, and one that cannot run does no harm until then. Safe on any thread. Make it with
// std::make_shared, and keep it while its recursive functions may run.
class FunctionLibrary : public std::enable_shared_from_this<FunctionLibrary> {
 public:
  static constexpr int kMaxNesting = 500;

  // Adding the same definition again does nothing; a different one under that name is an error.
  void Add(proto::FunctionDef def);
  // All or nothing. It takes the GradientDefs, but only a SavedModel can explain the registered
  // gradients: see AddSavedGradient.
  void Add(proto::FunctionDefLibrary library);
  // `gradient` maps the function's inputs, and then its outputs' gradients, to its inputs'.
  void SetGradient(const std::string& function, const std::string& gradient);
  void AddSavedGradient(SavedGradient gradient);
  // Adds the library, and counts one more owner of the function of that name.
  void Register(const std::string& name, const proto::FunctionDefLibrary& library);
  // The function stays until its last owner removes it. False if there is none.
  bool Remove(const std::string& name);

  std::vector<std::string> Names() const;
  // Null if there is none.
  std::shared_ptr<const proto::FunctionDef> Find(const std::string& name) const;
  std::optional<SavedGradient> FindSavedGradient(const std::string& op_type) const;
  void ToProto(proto::FunctionDefLibrary* out) const;
  // Whether `ref` is one of ours, so that its definition is the FunctionDef of that name.
  bool Defines(const FunctionRef& ref) const;

  // Fails with kNotFound if it, or anything that it calls, is missing or has ops that we lack.
  Ref<const Function> Get(const std::string& name);
  void FindMissingOps(const std::string& name, MissingOps& missing) const;
  // A reference that Resolve turns into Get(name) when it is run.
  FunctionRef Deferred(const std::string& name);

  // What to do about a function that Get fails for.
  enum class OnFailure : uint8_t { kFail, kDeferIfUnsupported, kDefer };
  // The op for a node. `type` names an op or a function. Func attrs get their bodies.
  Ref<const Op> PrepareOp(const std::string& type, Attrs attrs, OnFailure on_failure);

 private:
  struct Entry {
    std::shared_ptr<const proto::FunctionDef> def;
    std::shared_ptr<FillBudget> budget;
    Ref<const Function> function = nullptr;
    int nesting = 0;
    std::optional<Error> error = {};  // Kept until a function is added.
  };

  void AddAll(const std::vector<std::shared_ptr<const proto::FunctionDef>>& defs);
  void Build(const std::string& name, Entry& entry);
  void Bind(FunctionRef& ref, OnFailure on_failure);
  Ref<const GradientOverride> GradientOf(const OpDef& def, const Attrs& attrs);
  void ForgetBuilt();

  // Held while a function is built, which calls nothing of the host's.
  mutable std::recursive_mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, int64_t> owners_;
  std::vector<Entry*> building_;
  bool has_errors_ = false;
  std::map<std::string, std::string> gradients_;
  std::map<std::string, SavedGradient> saved_gradients_;
};

}  // namespace capstan
