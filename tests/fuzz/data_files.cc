#include "data_files.h"

#include <algorithm>

#include "archives.h"
#include "formats/media/photo.h"
#include "formats/numpy/arrays.h"
#include "media.h"
#include "safetensors.h"

namespace capstan::fuzz {
namespace {

void ReadWholeAndByRows(const numpy::Array& array) {
  if (array.ReadAll().shape() != array.shape()) ReportFinding("an array has another shape");
  if (array.shape().rank() == 0 || array.shape()[0] == 0) return;
  array.ReadRows(std::vector<int64_t>{array.shape()[0] - 1, 0});
}

}  // namespace

void ReadAnyPhoto(std::string_view file) {
  for (const PhotoOptions& options : {PhotoOptions{3, 2}, {5, 7, 1, true}, {}}) {
    const Tensor photo = DecodePhoto(file, options);
    if (!std::ranges::all_of(photo.elements<float>(), [](float x) { return x >= 0 && x <= 255; })) {
      ReportFinding("a pixel is out of range");
    }
  }
}

std::string MutatePhoto(std::string_view file, Dice& dice) {
  return file.starts_with("\x89PNG") ? MutatePng(file, dice) : MutateFile(file, dice);
}

void ReadNumPy(std::string_view bytes) {
  const File file = File::InMemory("fuzzed", std::string(bytes));
  if (!bytes.starts_with("PK")) return ReadWholeAndByRows(numpy::Array(file));
  for (const numpy::NamedArray& each : numpy::OpenArchive(file, {})) ReadWholeAndByRows(each.array);
}

std::string MutateNumPy(std::string_view file, Dice& dice) {
  if (file.starts_with("PK")) return MutateArchive(file, dice);
  if (dice.OneIn(2)) return MutateFile(file, dice);
  // The header is text like that of safetensors. It keeps its length by giving up padding.
  const size_t end = std::min(file.find('\n'), file.size());
  std::string header = MutateSafetensors(file.substr(0, end), dice);
  header.resize(end, ' ');
  return header.append(file.substr(end));
}

}  // namespace capstan::fuzz
