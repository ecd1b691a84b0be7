#include "archives.h"

#include "media.h"
#include "model/storage.h"

namespace capstan::fuzz {

void ReadArchive(std::string_view file) { LoadModelFromBytes(file, std::nullopt); }

std::string MutateArchive(std::string_view file, Dice& dice) {
  // Most of an archive's structure is in the list at its end.
  const size_t header =
      file.rfind(dice.OneIn(4) ? "PK" : "PK\x01\x02", dice.Below(2 * file.size() + 1));
  const size_t kept = header == file.npos ? 0 : header;
  return std::string(file.substr(0, kept)) + MutateFile(file.substr(kept), dice);
}

}  // namespace capstan::fuzz
