#pragma once

#include <map>
#include <string>
#include <utility>

#include "core/error.h"
#include "nn/catalog/arguments.h"

namespace capstan::nn {

// The built-in things of one kind, such as layers. The C API makes them by name, and the bindings'
// classes and the reference page are generated from them. `Entry` is a Description with a kKind.
template <typename Entry>
class Catalog {
 public:
  using Entries = std::map<std::string, Entry, std::less<>>;

  // A file's entries. They enter the catalog when it is first used, not when the library loads.
  struct Family {
    explicit Family(void (*add_entries)(Catalog&)) noexcept
        : add(add_entries), next(std::exchange(families_, this)) {}

    void (*add)(Catalog&);
    const Family* next;
  };

  Entry& Add(std::string_view signature, std::string_view doc) {
    Entry entry(signature, doc);
    const auto [place, is_new] = entries_.try_emplace(entry.name, entry);
    if (!is_new) Fail(Code::kInternal, "the {} {} is listed twice", Entry::kKind, entry.name);
    return place->second;
  }

  static const Entries& All() {
    // Never destroyed: the host's threads may still use it while the process exits.
    static const Catalog* const catalog = [] {
      auto* filled = new Catalog;
      for (const Family* family = families_; family != nullptr; family = family->next) {
        family->add(*filled);
      }
      return filled;
    }();
    return catalog->entries_;
  }

  // Fails with kNotFound, and lists what there is.
  static const Entry& Find(std::string_view name) {
    if (const auto found = All().find(name); found != All().end()) return found->second;
    std::string known;
    for (const auto& [other, entry] : All()) known += (known.empty() ? "" : ", ") + other;
    Fail(Code::kNotFound, "there is no {} '{}'; there are {}", Entry::kKind, name, known);
  }

 private:
  static inline constinit const Family* families_ = nullptr;

  Entries entries_;
};

// Follow it with a body that calls `table`.Add.
#define CAPSTAN_CATALOG_FAMILY(Entry, table, name)                       \
  static void Add##name(::capstan::nn::Catalog<Entry>&);                 \
  static const ::capstan::nn::Catalog<Entry>::Family k##name(Add##name); \
  static void Add##name(::capstan::nn::Catalog<Entry>& table)  // NOLINT(bugprone-macro-parentheses)

}  // namespace capstan::nn
