#include "graph/draw_site.h"

#include <algorithm>

#include "core/allocator.h"
#include "cpu/random/random.h"
#include "graph/calls.h"
#include "graph/dataflow/dataflow.h"

namespace capstan {
namespace {

// Its prefix keeps it from files and clients.
constexpr char kSiteAttr[] = "_capstan_draw_site";

thread_local const DrawSite* running_call = nullptr;

struct SiteHolder final : HandleTarget {
  explicit SiteHolder(DrawSite held) : site(std::move(held)) {}
  Ref<const HandleData> Describe() const override { return nullptr; }

  DrawSite site;
};

Ref<const Op> WithSite(const Op& op, DrawSite site) {
  Attrs attrs = GivenAttrs(op);
  attrs.insert(attrs.begin(),
               {kSiteAttr, Tensor::OfHandle(DType::kVariant, New<SiteHolder>(std::move(site)))});
  return New<Op>(op.def(), attrs, op.gradient_override());
}

bool NeedsSite(const Op& op) {
  if (CallKindOf(op) != CallKind::kNone) {
    return std::ranges::any_of(FunctionsOf(op), [](const FunctionRef* ref) {
      return BodyOf(*ref) == nullptr || BodyOf(*ref)->has_seeded_ops();
    });
  }
  // It counts its calls by site, as a seeded op counts its draws.
  if (op.name() == "Print") return op.attr<int64_t>("first_n") >= 0;
  // These keep a table of weights for each node.
  if (op.name().ends_with("UnigramCandidateSampler")) return true;
  return op.def().stateful && op.def().IndexOf("seed2") >= 0 &&
         (op.attr<int64_t>("seed") != 0 || op.attr<int64_t>("seed2") != 0);
}

}  // namespace

bool MayDrawWithSeeds(const Op& op) { return NeedsSite(op) || op.name() == kDataflowOp; }

DrawSite SiteOf(const Op& op) {
  const AttrValue* value = FindAttr(op.extra_attrs(), kSiteAttr);
  if (value == nullptr || value->kind() != AttrKind::kTensor) return {};
  const auto* holder = value->get<Tensor>().As<SiteHolder>();
  return holder != nullptr ? holder->site : DrawSite();
}

Ref<const Op> WithOwnSite(const Ref<const Op>& op) {
  if (!NeedsSite(*op) || SiteOf(*op).owner) return op;
  return WithSite(*op, {std::make_shared<char>(), cpu::ScrambleSeeds(NewId(), 0).key});
}

Ref<const Op> WithSiteInside(const Ref<const Op>& op, const DrawSite& call) {
  return call.owner && MayDrawWithSeeds(*op) ? WithSite(*op, SiteOf(*op).Inside(call)) : op;
}

DrawSite RunningSiteOf(const Op& op) {
  return running_call != nullptr ? SiteOf(op).Inside(*running_call) : SiteOf(op);
}

RunningCall::RunningCall(const Op& call) {
  if (!SiteOf(call).owner) return;
  site_ = RunningSiteOf(call);
  outer_ = std::exchange(running_call, &site_);
}

RunningCall::~RunningCall() {
  if (site_.owner) running_call = outer_;
}

}  // namespace capstan
