#include "formats/numpy/header.h"

#include <charconv>

#include "formats/media/byte_order.h"

namespace capstan::numpy {
namespace {

// The header is a Python dictionary, such as {'descr': '<f4', 'fortran_order': False, 'shape':
// (3,)}.
class HeaderText {
 public:
  explicit HeaderText(std::string_view text) : rest_(text) {}

  bool Take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) { Check(Take(token), "its header lacks a {}", token); }

  std::string_view TakeText() {
    const bool is_double = Take("\"");
    if (!is_double) Expect("'");
    const size_t length = rest_.find(is_double ? '"' : '\'');
    Check(length != rest_.npos, "its header ends within a text");
    return std::exchange(rest_, rest_.substr(length + 1)).substr(0, length);
  }

  Shape TakeShape() {
    Dims dims;
    for (Expect("("); !Take(")"); Take(",")) {
      int64_t dim = -1;
      rest_.remove_prefix(std::from_chars(rest_.data(), rest_.data() + rest_.size(), dim).ptr -
                          rest_.data());
      Check(dim >= 0 && dims.size() < kMaxRank, "its header has a bad shape");
      dims.push_back(dim);
      Take("L");  // Python 2 wrote these.
    }
    return dims;
  }

 private:
  std::string_view rest_;
};

void SetElementType(std::string_view text, Header& header) {
  const bool is_big_endian = text.starts_with('>');
  std::string_view name = text;
  if (name.find_first_of("<>|=") == 0) name.remove_prefix(1);
  Check(!name.starts_with('O'),
        "it holds pickled Python objects. Save an array of numbers or strings, with rows of one "
        "length");
  if (name.starts_with('S') || name.starts_with('U')) {
    int32_t length = 0;
    const char* const end = name.data() + name.size();
    Check(std::from_chars(name.data() + 1, end, length).ptr == end && length > 0,
          "its strings have a bad length");
    header.dtype = DType::kString;
    header.is_utf32 = name[0] == 'U';
    header.item_bytes = int64_t{length} * (header.is_utf32 ? 4 : 1);
    header.swapped_bytes = is_big_endian && header.is_utf32 ? 4 : 1;
    return;
  }
  constexpr std::pair<char, DTypeSet> kKinds[] = {
      {'b', {DType::kBool}},
      {'i', kSigned},
      {'u', kUnsigned},
      {'f', {DType::kFloat16, DType::kFloat32, DType::kFloat64}},
      {'c', kComplex}};
  for (const auto& [kind, dtypes] : kKinds) {
    for (const DType dtype : dtypes.Members()) {
      if (name != kind + std::to_string(SizeOf(dtype))) continue;
      header.dtype = dtype;
      header.item_bytes = static_cast<int64_t>(SizeOf(dtype));
      header.swapped_bytes = is_big_endian ? static_cast<int64_t>(SizeOf(RealPartOf(dtype))) : 1;
      return;
    }
  }
  Fail(Code::kUnimplemented, "no tensor has its dtype '{}'. Convert it with astype",
       text.substr(0, 32));
}

void ParseDictionary(HeaderText text, Header& header) {
  std::optional<Shape> shape;
  std::optional<bool> is_fortran;
  for (text.Expect("{"); !text.Take("}"); text.Take(",")) {
    const std::string_view key = text.TakeText();
    text.Expect(":");
    if (key == "descr") {
      Check(!text.Take("["), "it is a structured array. Save each field as an array of its own");
      SetElementType(text.TakeText(), header);
    } else if (key == "shape") {
      shape = text.TakeShape();
    } else {
      Check(key == "fortran_order", "its header has an unknown key");
      is_fortran = text.Take("True");
      if (!*is_fortran) text.Expect("False");
    }
  }
  Check(shape && is_fortran && header.item_bytes > 0, "its header lacks a dtype, order or shape");
  header.shape = *shape;
  header.is_fortran = *is_fortran;
}

Header ReadHeaderOf(const File& file) {
  constexpr uint64_t kLongestHeader = 1 << 16;
  const std::string start = file.ReadUpTo(0, 12);
  Check(start.size() == 12 && start.starts_with("\x93NUMPY"), "it is not a .npy file{}",
        start.starts_with("PK") ? ", but a zip file such as a .npz" : "");
  Check(start[6] >= 1 && start[6] <= 3, "it is of the unknown version {}", int{start[6]});
  const size_t length_bytes = start[6] == 1 ? 2 : 4;
  const uint64_t length = LittleEndianAt(start, 8, length_bytes);
  Check(length <= kLongestHeader, "its header has {} bytes, and the limit is {}", length,
        kLongestHeader);
  Header header;
  header.offset = static_cast<int64_t>(8 + length_bytes + length);
  const int64_t held = file.Size() - header.offset;
  if (held < 0) Fail(Code::kDataLoss, "it is truncated within its header");
  ParseDictionary(HeaderText(file.ReadUpTo(static_cast<int64_t>(8 + length_bytes), length)),
                  header);
  const int64_t needed = CheckedMultiply(header.shape.NumElements(), header.item_bytes);
  if (held != needed) {
    Fail(Code::kDataLoss, "its shape {} takes {} bytes, but it has {}: {}", header.shape, needed,
         held, held < needed ? "it is truncated" : "were several arrays saved to it?");
  }
  return header;
}

}  // namespace

Header Header::Of(const File& file) {
  try {
    return ReadHeaderOf(file);
  } catch (Error& error) {
    error.Prefix(fmt::format("cannot read '{}'", file.path()));
    throw;
  }
}

}  // namespace capstan::numpy
