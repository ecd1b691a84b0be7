#include "runtime/debug/place.h"

#include <algorithm>

namespace capstan::debug {
namespace {

// An origin is read and freed recursively, even when the stack is nearly spent. So one that would
// be any deeper forgets what is outside it, and the tree supplies the layers' path.
constexpr int kDeepestOrigin = 64;

class Link : public OpOrigin {
 public:
  explicit Link(Origin outer, int inner_depth = 0)
      : outer_(DepthOf(outer) < kDeepestOrigin ? std::move(outer) : nullptr),
        depth_(1 + std::max(DepthOf(outer_), inner_depth)) {}

  static int DepthOf(const Origin& origin) {
    return origin ? static_cast<const Link&>(*origin).depth_ : 0;
  }
  const Origin& outer() const { return outer_; }
  virtual void AddTo(Place& place) const = 0;

 private:
  const Origin outer_;
  const int depth_;
};

class CallLink final : public Link {
 public:
  CallLink(Origin outer, LayerCall call) : Link(std::move(outer)), call_(std::move(call)) {}

  void AddTo(Place& place) const override {
    place.calls.push_back(&call_);
    place.scope = {};
  }

 private:
  const LayerCall call_;
};

class TextLink final : public Link {
 public:
  TextLink(Origin outer, std::string_view Place::* field, std::string text)
      : Link(std::move(outer)), field_(field), text_(std::move(text)) {}

  void AddTo(Place& place) const override { place.*field_ = text_; }

 private:
  std::string_view Place::* const field_;
  const std::string text_;
};

class NestedLink final : public Link {
 public:
  NestedLink(Origin outer, Origin inner)
      : Link(std::move(outer), DepthOf(inner)), inner_(std::move(inner)) {}

  void AddTo(Place& place) const override { place.Add(inner_); }

 private:
  const Origin inner_;
};

// The calls tell which of its paths a shared layer has here. The tree fills in the layers that the
// host called by itself.
std::string PathOfLast(std::span<const LayerCall* const> calls) {
  const LayerCall* inner = calls.back();
  std::string rest;
  for (size_t i = calls.size() - 1; i-- > 0;) {
    if (const auto step = inner->label->PathIn(*calls[i]->label, inner->position)) {
      rest.insert(0, *step);
      inner = calls[i];
    }
  }
  return inner->label->Path() + rest;
}

}  // namespace

Origin InLayerCall(Origin outer, LayerCall call) {
  return New<CallLink>(std::move(outer), std::move(call));
}

Origin InGradient(Origin forward, std::string op) {
  return New<TextLink>(std::move(forward), &Place::gradient_of, std::move(op));
}

Origin AtLine(std::string line) { return New<TextLink>(nullptr, &Place::line, std::move(line)); }

Origin InScopeOfNode(std::string_view name) {
  if (name.starts_with('/')) name.remove_prefix(1);  // As PyTorch's exporter writes them.
  const size_t end = name.rfind('/');
  if (end == name.npos) return nullptr;
  return New<TextLink>(nullptr, &Place::scope, std::string(name.substr(0, end)));
}

Origin Inside(Origin outer, Origin inner) {
  if (!outer || Link::DepthOf(inner) >= kDeepestOrigin) return inner;
  if (!inner) return outer;
  return New<NestedLink>(std::move(outer), std::move(inner));
}

void Place::Add(const Origin& origin) {
  if (!origin) return;
  const auto& link = static_cast<const Link&>(*origin);
  Add(link.outer());
  link.AddTo(*this);
}

std::string Place::LayerName() const {
  if (calls.empty()) return "";
  const std::string& kind = calls.back()->label->kind();
  const std::string path = PathOfLast(calls);
  return path == kind ? path : fmt::format("{} ({})", path, kind);
}

}  // namespace capstan::debug
