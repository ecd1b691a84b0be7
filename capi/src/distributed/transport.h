#pragma once

#include <atomic>
#include <cstdint>

namespace capstan::distributed {

// All that the library asks of MPI. libcapstan_mpi implements it, and takes one call at a time.
// A call returns null, or else the reason that it failed, which is valid until the next call.
// After a failure MPI may still use the call's memory, so that must never be freed.
class Transport {
 public:
  enum class Number : uint8_t { kFloat32, kFloat64, kInteger32, kInteger64 };

  // Such as "Open MPI v4.1.4".
  virtual const char* Name() = 0;

  // Begins MPI, unless the host has. This waits for every rank, and nothing can cut it short.
  virtual const char* Start() = 0;
  // Whether Start began MPI, and did not find it running for the host, which then also ends it.
  virtual bool OwnsMpi() const = 0;
  virtual void Finish() = 0;

  // From here on a call gives up on a wait of more than `timeout` seconds, which may change.
  virtual const char* Join(const std::atomic<double>* timeout, int* rank, int* size) = 0;
  virtual bool HasTimedOut() const = 0;

  // Collects `count` integers from each rank.
  virtual const char* Meet(const int64_t* own, int64_t* all, int count) = 0;
  virtual const char* Sum(const void* own, void* total, int64_t count, Number number) = 0;
  virtual const char* Broadcast(void* data, int64_t bytes, int root) = 0;
  // Rank r's part of `all` is bytes[r] long, and this rank's is already in place.
  virtual const char* Gather(void* all, const int64_t* bytes) = 0;

 protected:
  ~Transport() = default;
};

// The name of a `Transport* ()`. Its number changes whenever the class does.
inline constexpr char kTransportSymbol[] = "CapstanMpiTransport2";

}  // namespace capstan::distributed
