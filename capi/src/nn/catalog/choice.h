#pragma once

#include "nn/catalog/catalog.h"

namespace capstan::nn {

// A kind of argument that is one of a few named options. It is an enum in the bindings.
struct Choice : Description {
  static constexpr std::string_view kKind = "choice";

  struct Option {
    std::string name;
    std::string doc;
  };

  using Description::Description;

  // Each language's spelling of a name is taken. Fails, listing the options, for any other.
  size_t IndexOf(std::string_view option) const {
    for (size_t i = 0; i < options.size(); ++i) {
      if (IsSameWord(options[i].name, option)) return i;
    }
    std::string known;
    for (const Option& other : options) known += (known.empty() ? "" : ", ") + other.name;
    Fail(Code::kInvalidArgument, "'{}' is not a kind of {}; there are {}", option, name, known);
  }

  // Add new ones last, since C# numbers them in this order.
  std::vector<Option> options;
};

#define CAPSTAN_CHOICE_FAMILY(name) CAPSTAN_CATALOG_FAMILY(Choice, choices, name##Choices)

}  // namespace capstan::nn
