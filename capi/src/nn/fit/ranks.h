#pragma once

#include <functional>

#include "nn/fit/archive.h"

namespace capstan::nn::fit {

// The processes that work on one call. Whatever may fail on one of them alone goes through here, so
// that it fails on all, and none is left waiting.
class Ranks {
 public:
  // If `is_local`, this process is on its own, whatever launched it.
  explicit Ranks(bool is_local);

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool leads() const { return rank_ == 0; }

  // Runs `body` on every rank, and gives each one's result. `what` names it in errors.
  template <typename Body>
  auto Share(const char* what, const Body& body) const {
    using Result = decltype(body());
    std::vector<Result> results;
    if (size_ == 1) {
      results.push_back(body());
      return results;
    }
    for (const std::string& bytes : ShareBytes(what, [&] { return Packed(body()); })) {
      results.push_back(Unpacked<Result>(bytes));
    }
    return results;
  }

  void Together(const char* what, const std::function<void()>& body) const;
  // Whether it is true on any rank.
  bool Any(const char* what, const std::function<bool()>& body) const;

 private:
  std::vector<std::string> ShareBytes(const char* what,
                                      const std::function<std::string()>& body) const;

  int rank_ = 0;
  int size_ = 1;
};

}  // namespace capstan::nn::fit
