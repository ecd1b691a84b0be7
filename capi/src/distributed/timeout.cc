#include "distributed/timeout.h"

#include <charconv>

#include "core/error.h"
#include "platform/process.h"

namespace capstan::distributed {
namespace {

// Long enough for one rank to save or evaluate while the others wait.
constexpr double kDefaultSeconds = 30 * 60;

std::atomic<double> timeout = 0;  // Until it is set or first read.

double FromEnvironment() {
  const std::optional<std::string> text = EnvironmentVariable("CAPSTAN_DISTRIBUTED_TIMEOUT");
  if (!text) return kDefaultSeconds;
  double seconds = 0;
  const char* end = text->data() + text->size();
  const bool is_number = std::from_chars(text->data(), end, seconds).ptr == end;
  Check(is_number && seconds > 0,
        "CAPSTAN_DISTRIBUTED_TIMEOUT must be a positive number of seconds, or inf, got '{}'",
        *text);
  return seconds;
}

}  // namespace

const std::atomic<double>& Timeout() {
  if (double unset = 0; timeout == unset) timeout.compare_exchange_strong(unset, FromEnvironment());
  return timeout;
}

void SetTimeout(double seconds) {
  Check(seconds > 0, "the timeout must be a positive number of seconds, got {}", seconds);
  timeout = seconds;
}

}  // namespace capstan::distributed
