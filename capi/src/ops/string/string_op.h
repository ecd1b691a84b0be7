#pragma once

// What the files of string ops share.

#include <optional>
#include <string>
#include <string_view>

#include "core/tstring.h"
#include "ops/op_family.h"  // IWYU pragma: export

namespace capstan {

// For ParallelFor: the rough cycles that one of the strings takes.
int64_t CostPerString(const Tensor& strings, int64_t cost_per_byte);

// Fills output 0, whose elements are Results, with `function` of each string of input 0.
template <typename Result, typename Function>
void MapStrings(KernelContext& c, const Function& function) {
  const Tensor& input = c.input(0);
  auto* const out = c.Allocate(0).data<Result>();
  cpu::ParallelFor(input.size(), CostPerString(input, 2), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = function(input.data<TString>()[i].view());
  });
}

inline constexpr std::string_view kWhitespace = " \t\n\v\f\r";

std::string_view Stripped(std::string_view text);

// `text` for an error message: in quotes, cut short if long, and with odd bytes escaped.
std::string Quoted(std::string_view text);

// For float, double and the 32-bit and 64-bit integers, in no locale. Whitespace may surround the
// number. A float may be hexadecimal, and one out of range becomes 0 or infinity.
template <typename T>
std::optional<T> ParseNumber(std::string_view text);

}  // namespace capstan
