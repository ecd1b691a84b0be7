#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/dtype.h"
#include "core/shape.h"

namespace capstan::nn {

// A choice is the name of one of its options. A size has a number for each of its axes.
using Value = std::variant<std::monostate, int64_t, double, bool, DType, std::string, Dims,
                           std::vector<double>>;

struct Parameter {
  std::string name;
  // int, long, float, bool, type, size, size3, list(long), list(float), or the name of a Choice.
  std::string kind;
  std::vector<std::string> bounds;  // Such as ">0", on each of its numbers.
  Value default_value;
  std::string default_from;  // An earlier parameter whose value is the default.
};

// What every entry of a catalog has. The signature's notation is:
//
//   Name(units: int > 0, rate: float >= 0 < 1 = 0.5, size: size, strides: size = size,
//        activation: Activation = none, factors: list(float), ignored: long = none)
//
// An integer whose default is `none` may be left without a value.
struct Description {
  Description(std::string_view signature, std::string_view documentation);

  std::string name;
  std::vector<Parameter> parameters;
  std::string doc;  // `Backticks` mark arguments and other code.
};

// A checked value for each parameter of an entry.
class Arguments {
 public:
  // From text such as "units=8, activation=relu, size=[3,2]". Errors name the entry.
  Arguments(const Description& entry, std::string_view text);

  int64_t Int(std::string_view name) const { return std::get<int64_t>(Find(name)); }
  std::optional<int64_t> OptionalInt(std::string_view name) const;
  double Float(std::string_view name) const { return std::get<double>(Find(name)); }
  bool Bool(std::string_view name) const { return std::get<bool>(Find(name)); }
  DType Type(std::string_view name) const { return std::get<DType>(Find(name)); }
  const std::string& Option(std::string_view name) const {
    return std::get<std::string>(Find(name));
  }
  const Dims& Ints(std::string_view name) const { return std::get<Dims>(Find(name)); }
  const std::vector<double>& Floats(std::string_view name) const {
    return std::get<std::vector<double>>(Find(name));
  }

  // As a call with every argument from `first` on, such as "Dropout(rate=0.5)".
  std::string Text(size_t first = 0) const;

 private:
  const Value& Find(std::string_view name) const;

  const Description* entry_;
  std::vector<Value> values_;
};

// As Arguments reads it. Empty for no value.
std::string TextOf(const Value& value);

// Whether two names differ only in case and underscores, as each language's spellings of one do.
bool IsSameWord(std::string_view a, std::string_view b);

}  // namespace capstan::nn
