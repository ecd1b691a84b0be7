#include "formats/numpy/arrays.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "core/allocator.h"
#include "core/tstring.h"
#include "formats/archive/zip.h"
#include "formats/files/spool.h"
#include "formats/media/byte_order.h"

namespace capstan::numpy {
namespace {

// Copies `rows` rows of `dims`, from the first index changing fastest to the last one doing so.
void TransposeSlab(const char* in, int64_t rows, const Dims& dims, int64_t item_bytes, char* out) {
  constexpr int64_t kRowsAtOnce = 32;  // So that both sides stay in the cache.
  const Dims strides = StridesOf(dims);
  const int64_t width = dims[0] * strides[0];
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    Dims index(dims.size(), 0);
    for (int64_t column = 0, place = 0; column < width; ++column) {
      for (int64_t row = first; row < std::min(first + kRowsAtOnce, rows); ++row) {
        std::memcpy(out + (row * width + place) * item_bytes,
                    in + (column * rows + row) * item_bytes, item_bytes);
      }
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        place += strides[axis];
        if (++index[axis] < dims[axis]) break;
        place -= std::exchange(index[axis], 0) * strides[axis];
      }
    }
  }
}

// A row of such a file is spread over all of it, so reading them one by one would never end.
File RewrittenByRows(const File& file, const Header& header) {
  constexpr int64_t kSlabBytes = 32 << 20;
  const Shape row_shape = header.shape.Slice(1);
  const int64_t rows = header.shape[0];
  const int64_t width = row_shape.NumElements();
  const int64_t item = header.item_bytes;
  const int64_t slab = std::clamp<int64_t>(kSlabBytes / (width * item), 1, rows);
  const Scratch<char> in(slab * width * item);
  const Scratch<char> out(slab * width * item);
  Spool spool(rows * width * item);
  for (int64_t first = 0; first < rows; first += slab) {
    const int64_t count = std::min(slab, rows - first);
    const int64_t columns_at_once = count == rows ? width : 1;
    for (int64_t column = 0; column < width; column += columns_at_once) {
      file.ReadAt(header.offset + (column * rows + first) * item, in.data() + column * count * item,
                  columns_at_once * count * item);
    }
    TransposeSlab(in.data(), count, row_shape.dims(), item, out.data());
    spool.Append({out.data(), static_cast<size_t>(count * width * item)});
  }
  return spool.Finish(file.path());
}

std::string Utf8OfCodes(std::string_view codes, const std::string& path) {
  std::string text;
  for (size_t at = 0; at < codes.size(); at += 4) {
    const auto code = static_cast<utf8proc_int32_t>(LittleEndianAt(codes, at, 4));
    Check(utf8proc_codepoint_valid(code), "'{}' has a string that is not Unicode", path);
    utf8proc_uint8_t bytes[4];
    text.append(bytes, bytes + utf8proc_encode_char(code, bytes));
  }
  return text;
}

}  // namespace

Array::Array(const File& file) : file_(file), header_(Header::Of(file)) {
  if (!header_.is_fortran || shape().rank() < 2 || shape().NumElements() == 0) return;
  file_ = RewrittenByRows(file, header_);
  header_.offset = 0;
}

Tensor Array::Decoded(const Shape& shape, const std::function<void(char*)>& fill) const {
  Tensor tensor = Tensor::Allocate(header_.dtype, shape);
  if (tensor.size() == 0) return tensor;
  const bool is_text = header_.dtype == DType::kString;
  const Tensor stored =
      is_text ? Tensor::Allocate(DType::kUInt8, {tensor.size(), header_.item_bytes}) : tensor;
  const std::span<char> bytes(stored.data<char>(), stored.bytes());
  fill(bytes.data());
  file_.RequireUnchangedSince(file_.first_status());
  for (size_t at = 0; header_.swapped_bytes > 1 && at < bytes.size(); at += header_.swapped_bytes) {
    std::ranges::reverse(bytes.subspan(at, header_.swapped_bytes));
  }
  if (header_.dtype == DType::kBool) {
    for (char& byte : bytes) byte = byte != 0 ? 1 : 0;
  }
  for (int64_t i = 0; is_text && i < tensor.size(); ++i) {
    std::string text(&bytes[i * header_.item_bytes], header_.item_bytes);
    if (header_.is_utf32) text = Utf8OfCodes(text, path());
    tensor.data<TString>()[i] = std::string_view(text).substr(0, text.find_last_not_of('\0') + 1);
  }
  return tensor;
}

Tensor Array::ReadAll() const {
  return Decoded(shape(), [&](char* out) {
    file_.ReadAt(header_.offset, out, shape().NumElements() * header_.item_bytes);
  });
}

Tensor Array::ReadRows(std::span<const int64_t> rows) const {
  const Shape row_shape = shape().Slice(1);
  return Decoded(Shape{std::ssize(rows)}.Concat(row_shape), [&](char* out) {
    const int64_t row_bytes = row_shape.NumElements() * header_.item_bytes;
    for (size_t first = 0, end = 1; first < rows.size(); first = end++) {
      while (end < rows.size() && rows[end] == rows[end - 1] + 1) ++end;
      file_.ReadAt(header_.offset + rows[first] * row_bytes, out + first * row_bytes,
                   (end - first) * row_bytes);
    }
  });
}

std::vector<NamedArray> OpenArchive(const File& file, const std::vector<std::string>& names) {
  Check(StartsAsZip(file), "'{}' is not a .npz file", file.path());
  try {
    const Zip zip(file);
    std::map<std::string, Zip::Member> members;
    std::vector<std::string> all;
    std::string listed;
    for (const Zip::Member& member : zip.members()) {
      // Finder's zips have such a file beside each real one.
      if (!member.name.ends_with(".npy") || BaseNameOf(member.name).starts_with("._")) continue;
      const std::string& name = all.emplace_back(member.name.substr(0, member.name.size() - 4));
      Check(members.emplace(name, member).second, "it has two arrays named '{}'", name);
      if (all.size() <= 20) listed += (listed.empty() ? "" : ", ") + name;
    }
    Check(!all.empty(), "it has no arrays");
    const std::vector<std::string>& wanted = names.empty() ? all : names;
    std::set<std::string> distinct;
    std::vector<Zip::Member> chosen;
    for (const std::string& name : wanted) {
      if (!members.contains(name)) {
        Fail(Code::kNotFound, "it has no array '{}'. Among its {} are {}", name, all.size(),
             listed);
      }
      if (distinct.insert(name).second) chosen.push_back(members.at(name));
    }
    zip.RequireModestSizes(chosen);
    std::vector<NamedArray> arrays;
    arrays.reserve(wanted.size());
    for (const std::string& name : wanted) {
      const Zip::Member& member = members.at(name);
      arrays.push_back({name, Array(zip.Extract(member, JoinPath(file.path(), member.name)))});
    }
    return arrays;
  } catch (Error& error) {
    error.Prefix(fmt::format("the archive '{}'", file.path()));
    throw;
  }
}

}  // namespace capstan::numpy
