#include "formats/files/compression.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <new>

#include "core/error.h"
#include "formats/files/bomb.h"

namespace capstan {
namespace {

// zlib counts in 32 bits.
constexpr size_t kLargestPiece = size_t{1} << 30;
constexpr size_t kScratchBytes = size_t{1} << 16;

int WindowBitsOf(Compression compression) {
  Check(compression != Compression::kNone, "expected ZLIB or GZIP compression");
  return compression == Compression::kGzip ? MAX_WBITS + 16 : MAX_WBITS;
}

void RequireStarted(int status) {
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  Check(status == Z_OK, "zlib cannot start: {}", zError(status));
}

// Runs inflate or deflate once, and moves past what it has read and written.
int Pump(int (*step)(z_streamp, int), z_stream& stream, int flush, std::string_view& input,
         char*& out, size_t& room) {
  const size_t offered = std::min(input.size(), kLargestPiece);
  const size_t space = std::min(room, kLargestPiece);
  stream.next_in = reinterpret_cast<const Bytef*>(input.data());
  stream.avail_in = static_cast<uInt>(offered);
  stream.next_out = reinterpret_cast<Bytef*>(out);
  stream.avail_out = static_cast<uInt>(space);
  const int status = step(&stream, flush);
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  input.remove_prefix(offered - stream.avail_in);
  out += space - stream.avail_out;
  room -= space - stream.avail_out;
  return status;
}

}  // namespace

Compression ParseCompression(std::string_view name) {
  if (name.empty()) return Compression::kNone;
  Check(name == "ZLIB" || name == "GZIP",
        "the compression type must be '', 'ZLIB' or 'GZIP', got '{}'", name);
  return name == "ZLIB" ? Compression::kZlib : Compression::kGzip;
}

struct Inflater::State {
  ~State() { inflateEnd(&stream); }

  z_stream stream = {};
  bool is_gzip = false;
  bool at_end = false;
};

Inflater::Inflater(Compression compression) : state_(std::make_unique<State>()) {
  state_->is_gzip = compression == Compression::kGzip;
  RequireStarted(inflateInit2(&state_->stream, WindowBitsOf(compression)));
}

Inflater::Inflater(const Inflater& other) : state_(std::make_unique<State>()) {
  state_->is_gzip = other.state_->is_gzip;
  state_->at_end = other.state_->at_end;
  RequireStarted(inflateCopy(&state_->stream, &other.state_->stream));
}

Inflater::~Inflater() = default;

bool Inflater::at_end() const { return state_->at_end; }

size_t Inflater::Inflate(std::string_view& input, char* out, size_t size) {
  z_stream& stream = state_->stream;
  size_t room = size;
  while (room > 0 && !(state_->at_end && input.empty())) {
    if (state_->at_end) {
      if (!state_->is_gzip) Fail(Code::kDataLoss, "there are bytes after the end of the ZLIB data");
      inflateReset(&stream);
    }
    const int status = Pump(inflate, stream, Z_NO_FLUSH, input, out, room);
    state_->at_end = status == Z_STREAM_END;
    if (status == Z_BUF_ERROR) break;
    if (status != Z_OK && !state_->at_end) {
      Fail(Code::kDataLoss, "the data is corrupt, or not compressed with {}: {}",
           state_->is_gzip ? "GZIP" : "ZLIB", stream.msg != nullptr ? stream.msg : zError(status));
    }
  }
  return size - room;
}

struct Deflater::State {
  ~State() { deflateEnd(&stream); }

  void Run(std::string_view input, int flush, std::string& out) {
    size_t room = 0;
    while (room == 0 || !input.empty()) {
      char* next = scratch;
      room = kScratchBytes;
      Check(Pump(deflate, stream, flush, input, next, room) != Z_STREAM_ERROR,
            "the compressed stream is already finished");
      out.append(scratch, next);
    }
  }

  z_stream stream = {};
  char scratch[kScratchBytes];
};

Deflater::Deflater(Compression compression, int level) : state_(std::make_unique<State>()) {
  RequireStarted(deflateInit2(&state_->stream, level, Z_DEFLATED, WindowBitsOf(compression),
                              MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY));
}

Deflater::~Deflater() = default;

void Deflater::Deflate(std::string_view input, std::string& out) {
  state_->Run(input, Z_NO_FLUSH, out);
}

void Deflater::Flush(std::string& out) { state_->Run({}, Z_SYNC_FLUSH, out); }

void Deflater::Finish(std::string& out) { state_->Run({}, Z_FINISH, out); }

std::string Inflated(std::string_view input, Compression compression, size_t limit) {
  // Beyond this much it is only measured at first, so that a bomb is refused before it is held.
  constexpr size_t kTrustedBytes = size_t{64} << 20;
  Inflater inflater(compression);
  std::string_view rest = input;
  std::string piece(std::clamp<size_t>(input.size() * 4, 256, kScratchBytes), '\0');
  std::string bytes;
  size_t total = 0;
  while (const size_t count = inflater.Inflate(rest, piece.data(), piece.size())) {
    total += count;
    if (total > limit) {
      Fail(Code::kResourceExhausted, "{} compressed bytes expand beyond the limit of {}",
           input.size(), limit);
    }
    // Measuring takes time too.
    RefuseBomb(input.size() - rest.size(), total);
    if (total <= kTrustedBytes) bytes.append(piece, 0, count);
  }
  if (!inflater.at_end()) Fail(Code::kDataLoss, "the compressed data is truncated");
  if (total > kTrustedBytes) {
    bytes.resize(total);
    Inflater(compression).Inflate(input, bytes.data(), total);
  }
  return bytes;
}

}  // namespace capstan
