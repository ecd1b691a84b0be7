#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "core/tensor.h"

// The processes that a launcher started together. With only one, nothing here loads MPI.

namespace capstan::distributed {

// Like an Exchange, these join the job if this process has not yet.
int Rank();
int Size();

// One collective call, during which no other thread of this process communicates.
//
// MPI hangs or corrupts data when ranks make calls that differ, so each exchange opens with the
// ranks comparing what they are about to do. After that, they must call the same methods on the
// same dtypes and shapes.
class Exchange {
 public:
  // `describe` checks the call and returns its name, with any details on further lines. If it
  // throws on any rank, or the texts differ, or another thread is in an exchange, this throws
  // on every rank.
  explicit Exchange(const std::function<std::string()>& describe);

  // The same on every rank, and different for each exchange.
  int64_t serial() const { return serial_; }

  // For numbers of 32 bits or more.
  Tensor Sum(const Tensor& value) const;
  // For plain dtypes.
  Tensor Broadcast(const Tensor& value, int root) const;
  // Joins along the first axis, whose length may differ. Scalars make a vector.
  Tensor Gather(const Tensor& value) const;

 private:
  std::unique_lock<std::mutex> lock_;
  int64_t serial_ = 0;
};

}  // namespace capstan::distributed
