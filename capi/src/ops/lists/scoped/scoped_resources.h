#pragma once

#include <string_view>

#include "runtime/frame.h"
#include "runtime/table/op_context.h"

namespace capstan {

// Leaves `resource` to the frame's scope, if there is an open one, and returns its handle.
inline Tensor HandleInScope(const Frame& frame, Ref<ScopedResource> resource) {
  if (frame.resources) frame.resources->Own(resource);
  return Tensor::OfHandle(DType::kResource, std::move(resource));
}

// What input 0 refers to.
template <typename Resource>
Resource& ResourceOf(const KernelContext& c) {
  auto* resource = c.input(0).As<Resource>();
  Check(resource != nullptr, "expected the handle of a {}, got another {}", Resource::kKind,
        c.input(0));
  return *resource;
}

[[noreturn]] inline void FailEnded(std::string_view kind, std::string_view name) {
  Fail(Code::kFailedPrecondition, "{} '{}' was closed, or the step that made it has ended", kind,
       name);
}

}  // namespace capstan
