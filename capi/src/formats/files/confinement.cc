#include "formats/files/confinement.h"

#include <utility>

namespace capstan {
namespace {

thread_local const Confinement* confinement = nullptr;

}  // namespace

Confinement::Confinement(const std::string& root, Access access, const FileSources* held)
    : root_(RealPath(root)),
      access_(access),
      held_(held),
      outer_(std::exchange(confinement, this)) {}

Confinement::~Confinement() { confinement = outer_; }

bool Confinement::IsActive() { return confinement != nullptr; }

void Confinement::Require(const std::string& path, Access access) {
  if (confinement == nullptr) return;
  if (access > confinement->access_) {
    Fail(Code::kPermissionDenied, "a model may not write '{}' while it is loaded", path);
  }
  if (!IsWithin(RealPath(path), confinement->root_)) {
    Fail(Code::kPermissionDenied, "'{}' is outside the model's directory", path);
  }
}

const FileSource* Confinement::Held(const std::string& path) {
  if (confinement == nullptr || confinement->held_ == nullptr) return nullptr;
  const auto found = confinement->held_->find(path);
  return found != confinement->held_->end() ? &found->second : nullptr;
}

}  // namespace capstan
