#include "nn/fit/ranks.h"

#include <algorithm>
#include <exception>

#include "distributed/job.h"

namespace capstan::nn::fit {

Ranks::Ranks(bool is_local) {
  if (is_local) return;
  rank_ = distributed::Rank();
  size_ = distributed::Size();
}

void Ranks::Together(const char* what, const std::function<void()>& body) const {
  Any(what, [&] {
    body();
    return false;
  });
}

bool Ranks::Any(const char* what, const std::function<bool()>& body) const {
  if (size_ == 1) return body();
  return std::ranges::count(Share(what, [&] { return body() ? 1 : 0; }), 1) > 0;
}

std::vector<std::string> Ranks::ShareBytes(const char* what,
                                           const std::function<std::string()>& body) const {
  uint8_t code = 0;
  std::string text;
  std::exception_ptr failure;
  try {
    text = body();
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    code = static_cast<uint8_t>(ours != nullptr ? ours->code() : Code::kResourceExhausted);
    text = error.what();
    failure = std::current_exception();
  }

  Archive own;
  own(code, text);
  const distributed::Exchange exchange([&] { return std::string(what); });
  const Tensor joined =
      exchange.Gather(Tensor::Copy(DType::kUInt8, {std::ssize(own.bytes())}, own.bytes().data()));
  if (failure) std::rethrow_exception(failure);

  Archive all(std::string_view(joined.data<char>(), joined.bytes()));
  std::vector<std::string> results(size_);
  for (int rank = 0; rank < size_; ++rank) {
    all(code, results[rank]);
    if (code != 0) Fail(static_cast<Code>(code), "on rank {}: {}", rank, results[rank]);
  }
  return results;
}

}  // namespace capstan::nn::fit
