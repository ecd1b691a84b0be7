#include "nn/tree/listings.h"

#include <atomic>
#include <optional>
#include <unordered_map>

#include "nn/tree/survey.h"
#include "runtime/variable.h"

namespace capstan::nn {
namespace {

std::atomic<uint64_t> tree_changes = 0;

// Each layer that gave a list, and the last generation in which that list was known to be whole.
using Givers = std::unordered_map<const Layer*, uint64_t>;

struct Listings {
  std::unordered_map<const Layer*, uint64_t> hash_of;
  std::unordered_map<uint64_t, Givers> givers_by_hash;
};

// Guarded by TreeMutex, and like it never destroyed.
Listings& AllListings() {
  static auto* const listings = new Listings;
  return *listings;
}

uint64_t HashOf(TensorSpan variables) {
  uint64_t hash = variables.size();
  for (const Tensor& variable : variables) {
    hash = (hash ^ (hash >> 29) ^ variable.id()) * 0x9e3779b97f4a7c15;
  }
  return hash;
}

Givers* GiversOf(TensorSpan variables) {
  const auto found = AllListings().givers_by_hash.find(HashOf(variables));
  return found != AllListings().givers_by_hash.end() ? &found->second : nullptr;
}

void RequireAllListed(const Layer& layer, TensorSpan variables) {
  Survey survey(true);
  survey.Visit(layer);
  survey.RequireNoStrays();
  std::unordered_set<uint64_t> listed;
  for (const Tensor& variable : variables) listed.insert(variable.id());
  for (size_t i = 0; i < survey.variables.size(); ++i) {
    const Tensor& variable = survey.variables[i];
    if (listed.contains(variable.id()) || !Variable::Of(variable).trainable()) continue;
    Fail(Code::kFailedPrecondition,
         "these were the trainable variables of {0} before '{1}' became one, so '{1}' would not be "
         "trained: ask {0} for its trainable variables again",
         layer.name(), survey.variable_paths[i]);
  }
}

}  // namespace

uint64_t TreeGeneration() { return tree_changes + Setting::Generation(); }

void NoteTreeChange() { ++tree_changes; }

void RememberListing(const Layer& layer, TensorSpan trainable, uint64_t generation) {
  const uint64_t hash = HashOf(trainable);
  const std::lock_guard lock(TreeMutex());
  Listings& listings = AllListings();
  const auto last = listings.hash_of.find(&layer);
  if (last != listings.hash_of.end() && last->second != hash) ForgetListing(layer);
  listings.hash_of[&layer] = hash;
  listings.givers_by_hash[hash][&layer] = generation;
}

void ForgetListing(const Layer& layer) {
  Listings& listings = AllListings();
  const auto last = listings.hash_of.extract(&layer);
  if (last.empty()) return;
  const auto givers = listings.givers_by_hash.find(last.mapped());
  if (givers == listings.givers_by_hash.end()) return;
  givers->second.erase(&layer);
  if (givers->second.empty()) listings.givers_by_hash.erase(givers);
}

void RequireCurrentListing(TensorSpan variables) {
  if (variables.empty()) return;
  const uint64_t generation = TreeGeneration();
  const std::lock_guard lock(TreeMutex());
  Givers* givers = GiversOf(variables);
  if (givers == nullptr) return;
  // A head gives the same list as its model does while the rest is frozen, so one will do.
  std::optional<Error> outdated;
  for (auto& [layer, known_whole] : *givers) {
    try {
      if (known_whole != generation) RequireAllListed(*layer, variables);
      known_whole = generation;
      return;
    } catch (const Error& error) {
      outdated = error;
    }
  }
  if (outdated) throw Error(*outdated);
}

std::vector<std::string> NamesOfListed(TensorSpan variables) {
  std::unordered_map<uint64_t, std::string> paths;
  {
    Survey survey(true);
    const std::lock_guard lock(TreeMutex());
    if (const Givers* givers = GiversOf(variables)) survey.Visit(*givers->begin()->first);
    for (size_t i = 0; i < survey.variables.size(); ++i) {
      paths[survey.variables[i].id()] = survey.variable_paths[i];
    }
  }
  std::vector<std::string> names;
  for (const Tensor& handle : variables) {
    const auto* variable = handle.As<Variable>();
    const auto path = paths.find(handle.id());
    names.push_back(path != paths.end() ? path->second : variable ? variable->name() : "");
  }
  return names;
}

}  // namespace capstan::nn
