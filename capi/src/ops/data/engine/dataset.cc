#include "ops/data/engine/dataset.h"

#include <algorithm>
#include <string>

#include "autodiff/callback.h"
#include "core/teardown.h"
#include "core/tstring.h"
#include "ops/data/engine/lookahead.h"
#include "runtime/cancellation.h"

namespace capstan::data {
namespace {

// A chain of stages goes on in another thread after this many, so it fits any stack.
constexpr int kStagesPerThread = 64;

thread_local int stages_entered = 0;

struct InsideStage {
  InsideStage() { ++stages_entered; }
  InsideStage(const InsideStage&) = delete;
  ~InsideStage() { --stages_entered; }
};

// Only a call with more stack can get past this, so it must not count as a bad element.
void RequireRoomForStage() {
  try {
    RequireStackRoom();
  } catch (const Error&) {
    Fail(Code::kAborted, "datasets are nested too deeply for this thread's stack");
  }
}

std::string Listed(const ElementSpec& spec) {
  std::string text;
  for (const TensorType& type : spec) text += (text.empty() ? "" : ", ") + ToString(type);
  return "(" + text + ")";
}

[[noreturn]] void FailToFit(const ElementSpec& wanted, const ElementSpec& given) {
  Fail(Code::kInvalidArgument, "expected elements of {}, got {}", Listed(wanted), Listed(given));
}

}  // namespace

bool IsInterruption(const Error& error) {
  return error.code() == Code::kCancelled || error.code() == Code::kDeadlineExceeded ||
         error.code() == Code::kAborted;
}

Dataset::Dataset(ElementSpec spec, int64_t cardinality, Ref<const Opener> opener)
    : spec_(std::move(spec)), cardinality_(cardinality), opener_(std::move(opener)) {
  Check(!spec_.empty(), "an element needs at least one component");
}

Dataset::~Dataset() { ReleaseLink(std::move(opener_)); }

DatasetRef Dataset::Of(const Tensor& handle) {
  const auto* const dataset = handle.As<Dataset>();
  Check(dataset != nullptr, "expected a dataset, got a {} that holds none", handle);
  return dataset;
}

Tensor Dataset::NewHandle() const {
  return Tensor::OfHandle(DType::kVariant, const_cast<Dataset*>(this));
}

Iterator::Iterator(const DatasetRef& dataset) : dataset_(dataset) {
  const InsideStage inside;
  stage_ = stages_entered > kStagesPerThread ? OpenOnOwnThread(dataset) : dataset->Open();
}

Iterator::Iterator(DatasetRef dataset, Ref<Stage> stage)
    : dataset_(std::move(dataset)), stage_(std::move(stage)) {}

Iterator::Iterator(Iterator&& other) noexcept = default;

Iterator& Iterator::operator=(Iterator other) noexcept {
  std::swap(dataset_, other.dataset_);
  std::swap(stage_, other.stage_);
  returned_ = std::move(other.returned_);
  return *this;
}

Iterator::~Iterator() { ReleaseLink(std::move(stage_)); }

bool Iterator::Next(const Pull& pull, Element& out) {
  StopCheck(pull.frame).Before();
  out = std::move(returned_);
  if (!out.empty()) return true;
  if (!stage_) return false;
  RequireRoomForStage();
  const InsideStage inside;
  if (!stage_->Next(pull, out)) {
    out.clear();
    *this = Iterator();
    return false;
  }
  if (dataset_->spec()[0].dtype != DType::kInvalid) RequireFit(dataset_->spec(), out, false);
  return true;
}

Tensors Iterator::Apply(const ElementFn& function, const Pull& pull, const Element& element) {
  return Using(element, [&] { return function(pull, element); });
}

ElementSpec SpecOf(TensorSpan element) {
  ElementSpec spec;
  for (const Tensor& component : element) spec.push_back({component.dtype(), component.shape()});
  return spec;
}

int64_t BytesIn(const Element& element) {
  size_t bytes = 0;
  for (const Tensor& component : element) {
    bytes += component.bytes();
    if (component.dtype() != DType::kString) continue;
    for (const TString& text : component.elements<TString>()) bytes += text.view().size();
  }
  return static_cast<int64_t>(bytes);
}

void RequireFit(const ElementSpec& wanted, TensorSpan element, bool shapes) {
  const auto fits = [&](const TensorType& type, const Tensor& component) {
    return type.dtype == component.dtype() && (!shapes || type.shape.Covers(component.shape()));
  };
  if (!std::ranges::equal(wanted, element, fits)) FailToFit(wanted, SpecOf(element));
}

void RequireFit(const ElementSpec& wanted, const ElementSpec& given, bool shapes) {
  const auto fits = [&](const TensorType& a, const TensorType& b) {
    return a.dtype == b.dtype && (!shapes || a.shape.IsCompatibleWith(b.shape));
  };
  if (!std::ranges::equal(wanted, given, fits)) FailToFit(wanted, given);
}

const Tensor& OnlyScalar(const Tensors& results, DType dtype, const char* role) {
  if (results.size() != 1 || results[0].dtype() != dtype || results[0].size() != 1) {
    Fail(Code::kInvalidArgument, "{} must give one {} scalar, got {}", role, dtype,
         Listed(SpecOf(results)));
  }
  return results[0];
}

}  // namespace capstan::data
