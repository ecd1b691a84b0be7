#include "formats/safetensors/header.h"

#include <algorithm>

#include "formats/safetensors/json.h"
#include "formats/tensorflow/foreign_files.h"

namespace capstan::safetensors {
namespace {

using Kind = JsonItem::Kind;

constexpr int kLengthBytes = 8;
constexpr std::string_view kMetadataKey = "__metadata__";
// Each takes several times the bytes of its text, and real files have a few thousand.
constexpr size_t kMostItems = 1'000'000;
constexpr size_t kMostAxes = 4 * kMostItems;

struct ElementKind {
  std::string_view name;
  DType dtype;
  int bits;
};

constexpr ElementKind kElementKinds[] = {
    {"BOOL", DType::kBool, 8},
    {"U8", DType::kUInt8, 8},
    {"I8", DType::kInt8, 8},
    {"U16", DType::kUInt16, 16},
    {"I16", DType::kInt16, 16},
    {"F16", DType::kFloat16, 16},
    {"BF16", DType::kBFloat16, 16},
    {"U32", DType::kUInt32, 32},
    {"I32", DType::kInt32, 32},
    {"F32", DType::kFloat32, 32},
    {"U64", DType::kUInt64, 64},
    {"I64", DType::kInt64, 64},
    {"F64", DType::kFloat64, 64},
    {"C64", DType::kComplex64, 64},
    {"F8_E4M3", DType::kInvalid, 8},
    {"F8_E5M2", DType::kInvalid, 8},
    {"F8_E4M3FNUZ", DType::kInvalid, 8},
    {"F8_E5M2FNUZ", DType::kInvalid, 8},
    {"F8_E8M0", DType::kInvalid, 8},
    {"F6_E2M3", DType::kInvalid, 6},
    {"F6_E3M2", DType::kInvalid, 6},
    {"F4", DType::kInvalid, 4},
};

// A name from a file may be of any length.
std::string_view Clipped(std::string_view text) { return text.substr(0, 200); }

template <typename... Args>
void RequireSound(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) Fail(Code::kDataLoss, format, args...);
}

struct EntryDraft {
  std::string name;
  const ElementKind* kind = nullptr;
  std::optional<Dims> shape;
  std::optional<Dims> offsets;
};

// Gathers the items of a header's JSON.
class HeaderBuilder {
 public:
  void Take(const JsonPath& path, const JsonItem& item) {
    if (path.empty()) return;
    if (path.size() == 1) FinishEntry();
    RequireSound(header_.entries.size() + header_.metadata.size() <= kMostItems,
                 "it has more than {} tensors and notes", kMostItems);
    if (path[0] == kMetadataKey) return TakeMetadata(path, item);
    if (path.size() > 1) return TakeField(path, item);
    RequireSound(item.kind == Kind::kObject, "'{}' is not described by an object",
                 Clipped(path[0]));
    draft_.emplace().name = path[0];
  }

  Header Finish() {
    FinishEntry();
    return std::move(header_);
  }

 private:
  void TakeMetadata(const JsonPath& path, const JsonItem& item) {
    const bool is_sound = path.size() == 1 ? item.kind == Kind::kObject || item.kind == Kind::kNull
                                           : item.kind == Kind::kText;
    RequireSound(is_sound, "its metadata is not a map from strings to strings");
    if (path.size() > 1) header_.metadata[path[1]] = item.text;
  }

  void TakeField(const JsonPath& path, const JsonItem& item) {
    const std::string& field = path[1];
    const std::string_view name = Clipped(draft_->name);
    if (field == "dtype") {
      RequireSound(draft_->kind == nullptr, "'{}' has two dtypes", name);
      draft_->kind = std::ranges::find(kElementKinds, item.text, &ElementKind::name);
      RequireSound(draft_->kind != std::end(kElementKinds), "'{}' has the unknown dtype '{}'", name,
                   Clipped(item.text));
    } else if (field == "shape" || field == "data_offsets") {
      std::optional<Dims>& list = field == "shape" ? draft_->shape : draft_->offsets;
      RequireSound(
          path.size() == 2 ? item.kind == Kind::kArray && !list : item.kind == Kind::kCount,
          "the {} of '{}' is not one list of sizes", field, name);
      if (path.size() == 2) {
        list.emplace();
        return;
      }
      RequireSound(std::ssize(*list) < kMaxRank && (field != "shape" || ++num_axes_ <= kMostAxes),
                   "the {} of '{}' is too long", field, name);
      list->push_back(item.count);
    }
  }

  void FinishEntry() {
    if (!draft_) return;
    const auto& [name, kind, shape, offsets] = *draft_;
    RequireSound(kind != nullptr && shape && offsets && offsets->size() == 2,
                 "'{}' lacks a dtype, a shape or two offsets", Clipped(name));
    const Entry entry{kind->dtype, kind->name, *shape, (*offsets)[0], (*offsets)[1]};
    int64_t bits = -1;
    Attempt([&] { bits = CheckedMultiply(entry.shape.NumElements(), kind->bits); });
    RequireSound(bits >= 0 && bits % 8 == 0 && bits / 8 == entry.end - entry.begin,
                 "'{}' is {}, which does not fit its bytes {} to {}", Clipped(name), entry,
                 entry.begin, entry.end);
    RequireSound(header_.entries.emplace(name, entry).second, "it has two tensors named '{}'",
                 Clipped(name));
    draft_.reset();
  }

  Header header_;
  std::optional<EntryDraft> draft_;
  size_t num_axes_ = 0;
};

// Otherwise a small file could fill any memory, or hide something.
void RequireExactCover(const Header& header, int64_t data_bytes) {
  std::vector<std::tuple<int64_t, int64_t, std::string_view>> spans;
  spans.reserve(header.entries.size());
  for (const auto& [name, entry] : header.entries) spans.emplace_back(entry.begin, entry.end, name);
  std::ranges::sort(spans);
  int64_t covered = 0;
  for (const auto& [begin, end, name] : spans) {
    RequireSound(begin >= covered, "the bytes of '{}' overlap another tensor's", Clipped(name));
    RequireSound(begin == covered, "the {} bytes before '{}' belong to no tensor", begin - covered,
                 Clipped(name));
    covered = end;
  }
  RequireSound(covered == data_bytes, "its header describes {} bytes of data, and it has {}",
               covered, data_bytes);
}

std::string HeaderTextOf(const File& file) {
  const std::string head = file.ReadUpTo(0, kLengthBytes + 1);
  if (!head.ends_with('{') || head.size() <= kLengthBytes) {
    Fail(Code::kInvalidArgument, "it does not start as a safetensors file does");
  }
  uint64_t length = 0;
  for (int i = kLengthBytes; i-- > 0;) length = length << 8 | static_cast<uint8_t>(head[i]);
  RequireSound(length <= uint64_t{kLargestHeader},
               "its header is said to have {} bytes, and the format allows {}", length,
               kLargestHeader);
  RequireSound(static_cast<int64_t>(length) <= file.Size() - kLengthBytes,
               "its header is said to have {} bytes, and the file has {}", length, file.Size());
  std::string text(length, ' ');
  file.ReadAt(kLengthBytes, text.data(), text.size());
  return text;
}

template <typename Body>
auto Reading(const File& file, const Body& body) {
  RefusePointerFile(file);
  try {
    return body();
  } catch (Error& error) {
    error.Prefix(fmt::format("reading '{}'", file.path()));
    throw;
  }
}

std::string JsonMap(const std::map<std::string, std::string>& map, std::string_view space) {
  std::string text;
  for (const auto& [key, value] : map) {
    text += fmt::format("{}{}{}:{}", text.empty() ? "" : ",", space, JsonString(key),
                        JsonString(value));
  }
  return "{" + text + "}";
}

}  // namespace

std::string ToString(const Entry& entry) {
  if (entry.dtype == DType::kInvalid) return fmt::format("{}{}", entry.dtype_name, entry.shape);
  return fmt::format("{}{}", entry.dtype, entry.shape);
}

Header ReadHeader(const File& file) {
  return Reading(file, [&] {
    const std::string text = HeaderTextOf(file);
    HeaderBuilder builder;
    WalkJson(text, [&](const JsonPath& path, const JsonItem& item) { builder.Take(path, item); });
    Header header = builder.Finish();
    header.data_offset = kLengthBytes + std::ssize(text);
    RequireExactCover(header, file.Size() - header.data_offset);
    return header;
  });
}

std::string EncodeHeader(const Header& header) {
  std::string text = "{";
  if (!header.metadata.empty()) {
    text += fmt::format(R"("{}":{})", kMetadataKey, JsonMap(header.metadata, ""));
  }
  for (const auto& [name, entry] : header.entries) {
    Check(name != kMetadataKey, "a tensor cannot be named '{}'", name);
    const auto* kind = std::ranges::find(kElementKinds, entry.dtype, &ElementKind::dtype);
    Check(kind != std::end(kElementKinds), "'{}' is {}, a type that safetensors lacks", name,
          entry);
    text += fmt::format(R"({}{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                        text.size() > 1 ? "," : "", JsonString(name), kind->name,
                        entry.shape.dims(), entry.begin, entry.end);
  }
  text += '}';
  // So that a reader who maps the file finds the data aligned.
  text.resize(CeilDivide(std::ssize(text), kLengthBytes) * kLengthBytes, ' ');
  Check(std::ssize(text) <= kLargestHeader, "the header has {} bytes, and the format allows {}",
        text.size(), kLargestHeader);
  std::string length;
  for (int i = 0; i < kLengthBytes; ++i)
    length += static_cast<char>(uint64_t{text.size()} >> 8 * i);
  return length + text;
}

Index ReadIndex(const File& file) {
  return Reading(file, [&] {
    Index index;
    bool has_map = false;
    WalkJson(file.ReadAll(kLargestHeader), [&](const JsonPath& path, const JsonItem& item) {
      if (path.empty() || path[0] != "weight_map") return;
      RequireSound(item.kind == (path.size() == 1 ? Kind::kObject : Kind::kText),
                   "its weight_map is not a map from names to files");
      has_map = true;
      if (path.size() == 1) return;
      const std::string shard(item.text);
      if (shard.empty() || !StaysInside(shard) ||
          shard.find_first_of("/\\\0", 0, 3) != shard.npos) {
        Fail(Code::kPermissionDenied, "'{}' is said to be in '{}', which is not beside the index",
             Clipped(path[1]), Clipped(shard));
      }
      RequireSound(index.emplace(path[1], shard).second, "it lists '{}' twice", Clipped(path[1]));
      RequireSound(index.size() <= kMostItems, "it has more than {} tensors", kMostItems);
    });
    RequireSound(has_map, "it has no weight_map, as an index of safetensors files does");
    return index;
  });
}

std::string EncodeIndex(const Index& index, int64_t total_bytes) {
  return fmt::format("{{\"metadata\":{{\"total_size\":{}}},\n\"weight_map\":{}}}\n", total_bytes,
                     JsonMap(index, "\n  "));
}

}  // namespace capstan::safetensors
