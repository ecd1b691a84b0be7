#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace capstan {

enum class Compression : uint8_t { kNone, kZlib, kGzip };

// From TensorFlow's "", "ZLIB" or "GZIP". Fails for any other name.
Compression ParseCompression(std::string_view name);

// Expands a zlib or gzip stream piece by piece. Gzip streams that follow one another count as one.
class Inflater {
 public:
  explicit Inflater(Compression compression);
  // Goes on from the same place.
  Inflater(const Inflater& other);
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater();

  // Removes what it uses from `input`, and returns how many bytes it wrote: fewer than `size` only
  // if it needs more input. Fails with kDataLoss if the stream is corrupt.
  size_t Inflate(std::string_view& input, char* out, size_t size);
  // Whether the input may end here. If it ends anywhere else, it was cut short.
  bool at_end() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Makes a zlib or gzip stream piece by piece. Each call appends to `out`.
class Deflater {
 public:
  // `level` is 0 to 9, or -1 for the usual one.
  explicit Deflater(Compression compression, int level = -1);
  ~Deflater();

  void Deflate(std::string_view input, std::string& out);
  // Makes all the input so far readable.
  void Flush(std::string& out);
  void Finish(std::string& out);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// All of a stream. Fails with kDataLoss if it is corrupt or cut short, and with kResourceExhausted
// if it holds more than `limit` bytes, or more than 256 MiB at over 100 to 1, having allocated
// little.
std::string Inflated(std::string_view input, Compression compression, size_t limit);

}  // namespace capstan
