#include "nn/checkpoint.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/tstring.h"
#include "formats/tensorflow/checkpoint/bundle.h"
#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "nn/random_state.h"
#include "nn/tree/survey.h"
#include "nn/tree/table_holder.h"
#include "ops/lookup/table.h"

namespace capstan::nn {
namespace {

// A variable with several keys is stored under the first. Each row here is another, and that one.
constexpr char kAliasesKey[] = "_CAPSTAN_ALIASES";
constexpr char kRandomStateKey[] = "/random_state";

std::string SlotKey(const std::string& optimizer, const NamedVariable& owner,
                    const std::string& slot) {
  return fmt::format("{}/{}/{}", optimizer, owner.path, slot);
}

// Gathers what a save writes.
struct Contents {
  void Add(const std::string& key, const Tensor& value) {
    const auto [first, is_new] = first_keys.try_emplace(value.id(), key);
    if (is_new) {
      keys.push_back(key);
      values.push_back(value);
    } else {
      aliases.insert(aliases.end(), {key, first->second});
    }
  }

  void AddAliases() {
    if (aliases.empty()) return;
    const Tensor table = Tensor::Allocate(DType::kString, {std::ssize(aliases) / 2, 2});
    for (size_t i = 0; i < aliases.size(); ++i)
      table.data<TString>()[i] = std::string_view(aliases[i]);
    Add(kAliasesKey, table);
  }

  std::vector<std::string> keys;
  Tensors values;
  std::unordered_map<uint64_t, std::string> first_keys;
  std::vector<std::string> aliases;
};

}  // namespace

// Works out what to assign, and refuses a file that does not fit, before anything changes.
class Checkpoint::Restoration {
 public:
  explicit Restoration(const std::string& prefix) : reader_(prefix) {
    for (std::string& key : reader_.Keys()) unused_.insert(std::move(key));
    if (!reader_.Has(kAliasesKey)) return;
    const Tensor table = reader_.Read(kAliasesKey);
    if (table.dtype() != DType::kString || table.rank() != 2 || table.dim(1) != 2) {
      Fail(Code::kDataLoss, "'{}' is {} in the checkpoint '{}'", kAliasesKey, table, prefix);
    }
    for (const TString* row = table.data<TString>(); row != table.data<TString>() + table.size();
         row += 2) {
      aliases_[*unused_.emplace(row[0].view()).first] = row[1].view();
    }
  }

  void Take(const std::string& key, const Tensor& variable) {
    unused_.erase(key);
    const auto alias = aliases_.find(key);
    keys_.push_back(alias != aliases_.end() ? alias->second : key);
    variables_.push_back(variable);
  }

  // A layer's table may be missing, as it is from checkpoints of the layer's variables alone.
  void TakeTable(const SavedTable& saved) {
    const std::string stem = reader_.Has(saved.key + kTableAttribute + kTableKeysSuffix)
                                 ? saved.key + kTableAttribute
                                 : saved.key;
    if (!saved.is_required && !reader_.Has(stem + kTableKeysSuffix)) return;
    const auto take = [&](const char* suffix) {
      unused_.erase(stem + suffix);
      return reader_.Read(stem + suffix);
    };
    const auto& [table, entries] = tables_.emplace_back(
        &Table::Of(saved.handle), Table::Entries{take(kTableKeysSuffix), take(kTableValuesSuffix)});
    try {
      table->CheckImport(entries);
    } catch (Error& error) {
      error.Prefix(fmt::format("'{}' in the checkpoint '{}'", stem, reader_.prefix()));
      throw;
    }
  }

  void TakeSlots(const OptimizerState& state) {
    Optimizer& optimizer = *state.optimizer;
    const NamedVariable* lacking = nullptr;
    bool found_any = false;
    for (const NamedVariable& owner : state.variables) {
      const std::vector<std::string> names = optimizer.slots().NamesFor(owner.variable);
      const bool is_state = Variable::Of(owner.variable).role() == Variable::Role::kState;
      const auto is_saved = [&](const std::string& slot) {
        return Has(SlotKey(state.name, owner, slot));
      };
      if (std::ranges::none_of(names, is_saved)) {
        fresh_.emplace_back(&optimizer.slots(), owner.variable);
        if (Variable::Of(owner.variable).trainable() && !names.empty()) lacking = &owner;
      } else if (is_state) {
        for (const std::string& slot : names) unused_.erase(SlotKey(state.name, owner, slot));
      } else {
        const Tensors slots = optimizer.SlotsOf(owner.variable);
        for (size_t i = 0; i < names.size(); ++i)
          Take(SlotKey(state.name, owner, names[i]), slots[i]);
        found_any = true;
      }
    }
    if (const std::string key = state.name + kRandomStateKey; unused_.erase(key) > 0) {
      random_state_ = reader_.Read(key);
      Check(random_state_.type() == RandomState().type(), "'{}' is {} in the checkpoint '{}'", key,
            random_state_, reader_.prefix());
    }
    if (lacking != nullptr) gaps_.push_back({&state, lacking, found_any});
  }

  // A variable that was frozen has no slots. Neither has one in another optimizer's or model's
  // file.
  void RequireGapsToBeFrozenVariables() const {
    for (const auto& [state, lacking, found_any] : gaps_) {
      const std::string* other = UnusedUnder(state->name);
      const std::string steps = state->name + "/iterations";
      if (other == nullptr &&
          (found_any || !reader_.Has(steps) || reader_.Read(steps).ToInt() == 0))
        continue;
      Fail(Code::kNotFound,
           "the checkpoint '{}' has no '{}'{}: it is of another optimizer or model",
           reader_.prefix(),
           SlotKey(state->name, *lacking, state->optimizer->slots().NamesFor(lacking->variable)[0]),
           other != nullptr ? ", but has '" + *other + "'" : "");
    }
  }

  void RequireAllUsed(const std::string& layer) const {
    if (const std::string* key = UnusedUnder(layer)) {
      Fail(
          Code::kInvalidArgument,
          "'{}' has '{}', which its layer lacks: it is of another model, or the layer is not built",
          reader_.prefix(), *key);
    }
  }

  void Assign() const {
    RestoreCheckpoint(reader_, keys_, variables_);
    for (const auto& [table, entries] : tables_) table->Import(entries);
    for (const auto& [slots, variable] : fresh_) slots->Restart(variable);
    if (random_state_) SetRandomState(random_state_);
  }

 private:
  struct Gap {
    const OptimizerState* state;
    const NamedVariable* lacking;
    bool found_any;
  };

  bool Has(const std::string& key) const {
    return reader_.Has(key) || reader_.Has(key + std::string(kVariableKeySuffix)) ||
           aliases_.contains(key);
  }

  // Python's keys, with parts such as .ATTRIBUTES, include much that is no variable of a layer.
  const std::string* UnusedUnder(const std::string& name) const {
    const std::string start = name + "/";
    for (auto key = unused_.lower_bound(start); key != unused_.end() && key->starts_with(start);
         ++key) {
      if (key->find("/.") == key->npos) return &*key;
    }
    return nullptr;
  }

  const BundleReader reader_;
  std::set<std::string> unused_;
  std::map<std::string, std::string> aliases_;
  std::vector<std::string> keys_;
  Tensors variables_;
  std::vector<std::pair<Table*, Table::Entries>> tables_;
  std::vector<std::pair<const Slots*, Tensor>> fresh_;
  Tensor random_state_;
  std::vector<Gap> gaps_;
};

void Checkpoint::AddKey(std::string key, const Tensor& variable) {
  Variable::Of(variable);
  Check(keys_.insert(key).second, "two variables of the checkpoint have the key '{}'", key);
  variables_.push_back({std::move(key), variable});
}

void Checkpoint::AddTable(SavedTable table) {
  for (const char* suffix : {kTableKeysSuffix, kTableValuesSuffix}) {
    Check(keys_.insert(table.key + suffix).second,
          "two parts of the checkpoint have the key '{}{}'", table.key, suffix);
  }
  tables_.push_back(std::move(table));
}

void Checkpoint::Add(const std::string& name, const Tensor& variable) {
  Check(!name.empty(), "a variable of a checkpoint needs a name");
  Table::IfMutable(variable) != nullptr ? AddTable({name, variable, true}) : AddKey(name, variable);
}

void Checkpoint::Add(const std::string& name, const Layer& layer) {
  Check(!name.empty(), "a layer of a checkpoint needs a name");
  for (const auto& [path, variable] : layer.NamedVariables()) {
    AddKey(fmt::format("{}/{}", name, path), variable);
  }
  const Survey survey = Survey::Of(layer, true);
  for (size_t i = 0; i < survey.layers.size(); ++i) {
    const auto* holder = dynamic_cast<const TableHolder*>(survey.layers[i]);
    if (holder == nullptr) continue;
    const std::string& path = survey.layer_paths[i];
    for (const auto& [key, table] : holder->Tables()) {
      AddTable({fmt::format("{}/{}{}{}", name, path, path.empty() ? "" : "/", key), table});
    }
  }
  layer_names_.push_back(name);
}

void Checkpoint::Add(const std::string& name, Ref<Optimizer> optimizer,
                     std::vector<NamedVariable> variables) {
  Check(!name.empty(), "an optimizer of a checkpoint needs a name");
  Tensors owners;
  for (const NamedVariable& each : variables) owners.push_back(each.variable);
  RequireDistinct(owners);
  for (const Tensor& counter : optimizer->Counters()) {
    AddKey(name + "/" + Variable::Of(counter).name(), counter);
  }
  optimizers_.push_back({name, std::move(optimizer), std::move(variables)});
}

void Checkpoint::Save(const std::string& prefix) const {
  Contents contents;
  for (const auto& [key, variable] : variables_) contents.Add(key, variable);
  for (const auto& [name, optimizer, variables] : optimizers_) {
    for (const NamedVariable& owner : variables) {
      const std::vector<std::string> names = optimizer->slots().NamesFor(owner.variable);
      const Tensors slots = Variable::Of(owner.variable).trainable()
                                ? optimizer->SlotsOf(owner.variable)
                                : optimizer->slots().Find(owner.variable);
      for (size_t i = 0; i < slots.size(); ++i)
        contents.Add(SlotKey(name, owner, names[i]), slots[i]);
    }
    contents.Add(name + kRandomStateKey, RandomState());
  }
  for (const SavedTable& table : tables_) {
    const Table::Entries entries = Table::Of(table.handle).Export();
    contents.Add(table.key + kTableKeysSuffix, entries.keys);
    contents.Add(table.key + kTableValuesSuffix, entries.values);
  }
  contents.AddAliases();
  SaveCheckpoint(prefix, contents.keys, contents.values);
}

void Checkpoint::Restore(const std::string& prefix) const {
  Restoration restoration(prefix);
  for (const auto& [key, variable] : variables_) restoration.Take(key, variable);
  for (const SavedTable& table : tables_) restoration.TakeTable(table);
  for (const OptimizerState& state : optimizers_) restoration.TakeSlots(state);
  for (const std::string& layer : layer_names_) restoration.RequireAllUsed(layer);
  restoration.RequireGapsToBeFrozenVariables();
  restoration.Assign();
}

}  // namespace capstan::nn
