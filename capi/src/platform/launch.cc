#include "platform/launch.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

namespace capstan {
namespace {

// 0 if the variable is not set to a number.
int NumberIn(const char* variable) {
  const char* text = std::getenv(variable);
  int number = 0;
  if (text != nullptr) std::from_chars(text, text + std::strlen(text), number);
  return number;
}

Launch ReadLaunch() {
  const int size = NumberIn("OMPI_COMM_WORLD_SIZE");
  if (size <= 1) return {};
  return {NumberIn("OMPI_COMM_WORLD_RANK"), size,
          std::max(NumberIn("OMPI_COMM_WORLD_LOCAL_SIZE"), 1),
          NumberIn("OMPI_MCA_orte_bound_at_launch") != 0};
}

}  // namespace

const Launch& ThisLaunch() {
  static const Launch launch = ReadLaunch();
  return launch;
}

}  // namespace capstan
