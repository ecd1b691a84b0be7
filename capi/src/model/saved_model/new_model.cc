#include <algorithm>
#include <set>

#include "formats/tensorflow/model_files.h"
#include "model/saved_model/model_writer.h"
#include "ops/lookup/table.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

// Python refuses to load a function whose parameter has any other name.
bool IsPythonName(const std::string& name) {
  constexpr std::string_view kKeywords =
      " False None True and as assert async await break class continue def del elif else except"
      " finally for from global if import in is lambda nonlocal not or pass raise return try while"
      " with yield ";
  const auto is_letter = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c > 127;
  };
  return !name.empty() && name != "self" && (name[0] < '0' || name[0] > '9') &&
         std::ranges::all_of(name, is_letter) && kKeywords.find(" " + name + " ") == kKeywords.npos;
}

Names NamesOrNumbers(const std::optional<Names>& given, int count, const char* kind) {
  if (!given) {
    Names names(count);
    for (int i = 0; i < count; ++i) names[i] = fmt::format("{}_{}", kind, i);
    return names;
  }
  Check(std::ssize(*given) == count, "there are {} names for {} {}s", given->size(), count, kind);
  std::set<std::string_view> seen;
  for (const std::string& name : *given) {
    Check(!name.empty() && seen.insert(name).second, "the {} name '{}' is empty or repeated", kind,
          name);
  }
  return *given;
}

Trace::Closure OnlyTrace(TracedFunction& function) {
  if (const auto signature = function.signature()) {
    return function.ClosureFor(EmptyFrame(), *signature);
  }
  const std::vector<Trace::Closure> closures = function.closures();
  if (closures.size() != 1) {
    Fail(Code::kFailedPrecondition,
         "function '{}' has {} traces: give it a fixed signature, to say which one to save",
         function.name(), closures.size());
  }
  return closures[0];
}

class NewModel final : public Model {
 public:
  void AddVariables(const Names& keys, TensorSpan variables, bool may_be_shared) override {
    const std::lock_guard lock(mutex_);
    std::set<std::string> taken = taken_;
    std::map<uint64_t, std::string> key_of = key_of_;
    std::vector<size_t> added;
    for (size_t i = 0; i < keys.size(); ++i) {
      Variable::Of(variables[i]);
      const auto [entry, is_new] = key_of.try_emplace(variables[i].id(), keys[i]);
      if (is_new) {
        Claim(taken, keys[i]);
        added.push_back(i);
      } else if (!may_be_shared) {
        Fail(Code::kAlreadyExists, "cannot add a variable as '{}': it is already there as '{}'",
             keys[i], entry->second);
      }
    }
    taken_ = std::move(taken);
    key_of_ = std::move(key_of);
    for (const size_t i : added) {
      draft_.keys.push_back(keys[i]);
      draft_.variables.push_back(variables[i]);
    }
    Publish();
  }

  void AddFunction(const std::string& name, TracedFunction& function,
                   const std::optional<Names>& input_names,
                   const std::optional<Names>& output_names) override {
    Trace::Closure closure = OnlyTrace(function);
    const int num_inputs =
        closure.function->num_arguments() - static_cast<int>(closure.captures.size());
    const ExportedFunction exported{
        closure, NamesOrNumbers(input_names, num_inputs, "input"),
        NamesOrNumbers(output_names, closure.function->num_results(), "output"),
        output_names.has_value()};
    ModelFunction::Overload overload{
        exported.input_names, {}, exported.output_names, [closure] { return closure; }};
    overload.keywords = NamesOrNumbers(KeywordsFor(exported.input_names), num_inputs, "input");
    for (int i = 0; i < num_inputs; ++i) {
      Check(IsPythonName(overload.keywords[i]),
            "the input name '{}' is not one that a Python parameter can have",
            exported.input_names[i]);
      overload.input_types.push_back(closure.function->value(i).type());
    }
    for (const Tensor& capture : closure.captures) {
      if (kHandle.Contains(capture.dtype()) && capture.As<Variable>() == nullptr &&
          capture.As<Table>() == nullptr) {
        Fail(Code::kUnimplemented,
             "cannot save '{}': it captures a {} that is not a variable or a table, such as a "
             "summary writer or a list",
             name, capture.dtype());
      }
    }

    const std::lock_guard lock(mutex_);
    Claim(taken_, name);
    if (draft_.functions.empty() || name == kDefaultSignature) draft_.default_function = name;
    draft_.functions[name] = exported;
    contents_.functions[name] = New<ModelFunction>(name, std::vector{overload});
    contents_.signatures = contents_.functions;
    contents_.signatures[kDefaultSignature] = contents_.functions[draft_.default_function];
    Publish();
  }

  void Save(const std::string& directory) const override {
    std::unique_lock lock(mutex_);
    ModelDraft draft = draft_;
    draft.keys = contents_.keys;
    draft.variables = contents_.variables;
    draft.tables = contents_.tables;
    lock.unlock();
    WriteModel(draft, directory);
  }

 private:
  // Whether the path is well formed, and neither is, holds nor lies under one that is taken.
  static bool IsFree(const std::set<std::string>& taken, const std::string& path) {
    const auto inner = taken.lower_bound(path + "/");
    if (inner != taken.end() && inner->starts_with(path + "/")) return false;
    for (size_t slash = 0; (slash = path.find('/', slash)) != path.npos; ++slash) {
      if (taken.contains(path.substr(0, slash))) return false;
    }
    return !taken.contains(path) && ("/" + path + "/").find("//") == path.npos;
  }

  static void Claim(std::set<std::string>& taken, const std::string& path) {
    Check(IsFree(taken, path), "the name '{}' has an empty part, or clashes with one in the model",
          path);
    taken.insert(path);
  }

  // Lists the variables that were added, and then those that only a function knows, and the tables.
  void Publish() {
    contents_.keys = draft_.keys;
    contents_.variables = draft_.variables;
    if (draft_.functions.empty()) return;
    contents_.tables.clear();
    std::set<std::string> taken = taken_;
    std::set<uint64_t> seen;
    for (const auto& [name, function] : draft_.functions) {
      for (const Tensor& capture : function.closure.captures) {
        const bool is_table = Table::IfMutable(capture) != nullptr;
        if ((!is_table && capture.As<Variable>() == nullptr) || key_of_.contains(capture.id()) ||
            !seen.insert(capture.id()).second) {
          continue;
        }
        std::string key = is_table ? "mutable_table" : Variable::Of(capture).name();
        for (size_t n = is_table ? 1 : seen.size() - contents_.tables.size() - 1;
             !IsFree(taken, key); ++n)
          key = fmt::format("{}_{}", is_table ? "mutable_table" : "variable", n);
        taken.insert(key);
        if (is_table) {
          contents_.tables[key] = capture;
        } else {
          contents_.keys.push_back(key);
          contents_.variables.push_back(capture);
        }
      }
    }
  }

  ModelDraft draft_;
  std::map<uint64_t, std::string> key_of_;
  std::set<std::string> taken_ = {"signatures", kInitSignature};
};

}  // namespace

Ref<Model> Model::Empty() { return New<NewModel>(); }

}  // namespace capstan
