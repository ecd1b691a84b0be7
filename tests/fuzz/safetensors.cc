#include "safetensors.h"

#include <algorithm>

#include "formats/files/crc32c.h"
#include "formats/safetensors/reader.h"

namespace capstan::fuzz {

void ReadSafetensors(std::string_view input) {
  const std::string header(input.substr(0, input.find('\n')));
  if (header.find("weight_map") != header.npos) {
    for (const auto& [name, shard] : safetensors::ReadIndex(File::InMemory("index", header))) {
      if (BaseNameOf(shard) != shard || shard == "..") ReportFinding("a shard is elsewhere");
    }
    return;
  }
  // With the true length in front, or no mutant's JSON would be looked at.
  const std::string data(input.substr(std::min(header.size() + 1, input.size())));
  const safetensors::Reader reader(File::InMemory(
      "fuzzed", std::string(BytesOfInteger(uint64_t{header.size()})) + header + data));
  size_t bytes = 0;
  for (const std::string& name : reader.Names()) bytes += reader.Read(name).bytes();
  if (bytes != data.size()) ReportFinding("the tensors are not the file's bytes");
}

std::string MutateSafetensors(std::string_view input, Dice& dice) {
  constexpr std::string_view kPieces[] = {"{",  "}",    "[",   "]",       ",",   ":",  "\"",  "-",
                                          "0,", "null", "1e9", "\\u0000", "../", "F4", "BOOL"};
  std::string text(input);
  const size_t at = dice.Below(text.size() + 1);
  const size_t number = text.find_first_of("0123456789", at);
  if (dice.OneIn(2) && number != text.npos) {
    const size_t end = std::min(text.find_first_not_of("0123456789", number), text.size());
    return text.replace(number, end - number, std::to_string(dice.Integer()));
  }
  return text.replace(at, dice.Below(4), dice.Pick(kPieces));
}

}  // namespace capstan::fuzz
