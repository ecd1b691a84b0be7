#pragma once

#include <functional>

namespace capstan::testing {

// Runs `test` once under each instruction set that this machine has, from the plainest to the best.
void ForEachVectorTarget(const std::function<void()>& test);
// The same, with another thread count each time.
void ForEachTarget(const std::function<void()>& body);

// Sets cpu::ThreadCount() while it lives.
class UsingThreads {
 public:
  explicit UsingThreads(int count);
  UsingThreads(const UsingThreads&) = delete;
  UsingThreads& operator=(const UsingThreads&) = delete;
  ~UsingThreads();

 private:
  int previous_;
};

}  // namespace capstan::testing
