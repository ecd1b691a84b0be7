#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "distributed/mpi.h"

namespace capstan::distributed {

// All that the library asks of MPI, one call at a time. MPI's blocking calls spin and cannot give
// up, so these are built on the other kind.
// A call returns null, or else the reason that it failed, which is valid until the next call.
// After a failure MPI may still use the call's memory, so that must never be freed.
class Transport {
 public:
  enum class Number : uint8_t { kFloat32, kFloat64, kInteger32, kInteger64 };

  explicit Transport(const Mpi& mpi) : mpi_(mpi) {}

  // Such as "Open MPI v4.1.4".
  std::string Name() const;

  // Begins MPI, unless the host has. This waits for every rank, and nothing can cut it short.
  const char* Start();
  // Whether Start began MPI, and did not find it running for the host, which then also ends it.
  bool OwnsMpi() const { return owns_mpi_; }
  void Finish() const { mpi_.Finalize(); }

  // From here on a call gives up on a wait of more than Timeout().
  const char* Join(int* rank, int* size);
  bool HasTimedOut() const { return has_timed_out_; }

  // Collects `count` integers from each rank.
  const char* Meet(const int64_t* own, int64_t* all, int count);
  const char* Sum(const void* own, void* total, int64_t count, Number number);
  const char* Broadcast(void* data, int64_t bytes, int root);
  // Rank r's part of `all` is bytes[r] long, and this rank's is already in place.
  const char* Gather(void* all, const int64_t* bytes);

 private:
  // `code` is that of the call which made the request.
  const char* Await(int code);
  int64_t PieceBytes() const;
  template <typename Send>
  const char* InPieces(int64_t count, int64_t width, const Send& send);

  const Mpi mpi_;
  Mpi::Handle world_ = 0;
  Mpi::Handle request_ = 0;
  std::vector<int> lengths_;
  std::vector<int> offsets_;
  int size_ = 0;
  bool has_timed_out_ = false;
  bool owns_mpi_ = false;
  char reason_[Mpi::kLongestText] = {};
};

}  // namespace capstan::distributed
