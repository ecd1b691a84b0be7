#pragma once

#include <string>
#include <string_view>

#include "core/allocator.h"
#include "runtime/context.h"
#include "runtime/table/op_context.h"

namespace capstan {

// The shared_name by which clients ask for a new resource on each run.
inline constexpr std::string_view kAnonymousName = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

// An iterator, a queue or a reader, which ops may share through their context.
class NamedResource : public HandleTarget {
 public:
  // The one that the op's container and shared_name attrs name: `fresh`, unless there is one.
  template <typename Resource>
  static Ref<Resource> Shared(const KernelContext& c, const Ref<Resource>& fresh) {
    const auto& name = c.attr<std::string>("shared_name");
    if (name.empty() || name == kAnonymousName) return fresh;
    fresh->key_ = fmt::format("{}/{}/{}", Resource::kKind, c.attr<std::string>("container"), name);
    return static_cast<Resource*>(c.context().resources.Insert(fresh->key_, fresh).get());
  }

  // What a handle refers to.
  template <typename Resource>
  static Resource& Of(const Tensor& handle) {
    auto* const resource = handle.As<Resource>();
    Check(resource != nullptr, "expected the handle of one {}, got another {}", Resource::kKind,
          handle);
    return *resource;
  }

  Tensor NewHandle() { return Tensor::OfHandle(DType::kResource, this, id_); }
  // What a context keeps it under, if one does.
  const std::string& key() const { return key_; }
  // Frees the contents, and fails the calls that wait and all later ones.
  virtual void Destroy() = 0;

  Ref<const HandleData> Describe() const override { return nullptr; }

 private:
  const uint64_t id_ = NewId();
  std::string key_;
};

}  // namespace capstan
