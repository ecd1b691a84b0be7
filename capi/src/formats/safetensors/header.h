#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "core/shape.h"
#include "formats/files/file.h"

// A safetensors file is the length of its header in 8 bytes, the header in JSON, and then each
// tensor's bytes, with no gaps. An index tells which of several files has each tensor.

namespace capstan::safetensors {

// The format's own limit.
inline constexpr int64_t kLargestHeader = 100'000'000;
inline constexpr char kIndexSuffix[] = ".index.json";

using Metadata = std::map<std::string, std::string>;

struct Entry {
  DType dtype = DType::kInvalid;  // So too for one of the format's that we lack.
  std::string_view dtype_name;
  Shape shape;
  // Counted from the end of the header.
  int64_t begin = 0;
  int64_t end = 0;
};

std::string ToString(const Entry& entry);  // float32[2,3]

struct Header {
  std::map<std::string, Entry> entries;
  Metadata metadata;
  int64_t data_offset = 0;
};

// Fails with kDataLoss unless the tensors fill the rest of the file exactly.
Header ReadHeader(const File& file);
// With its length in front. Fails for a dtype that the format lacks.
std::string EncodeHeader(const Header& header);

// The name of each tensor's file, which is in the index's own folder.
using Index = std::map<std::string, std::string>;

Index ReadIndex(const File& file);
std::string EncodeIndex(const Index& index, int64_t total_bytes);

}  // namespace capstan::safetensors
