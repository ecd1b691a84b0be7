#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/context.h"
#include "runtime/frame.h"
#include "runtime/variant.h"

// The input pipeline. A Dataset describes a sequence and never changes. Opening one gives a tree of
// Stages, each of which pulls from Iterators over its inputs. datasets.h has the sources and the
// transformations, and pipeline.h runs them.

namespace capstan::data {

// One tensor or more. A sparse tensor, a ragged one and a nested dataset are each one variant.
using Element = Tensors;
// The dtypes are enforced. The shapes are only what is known beforehand.
using ElementSpec = std::vector<TensorType>;
// For elements of which nothing is known beforehand, such as the host's. Any element fits it.
inline ElementSpec AnyElements() { return {{DType::kInvalid, Shape::Unknown()}}; }

// Cardinalities that are not counts.
inline constexpr int64_t kInfinite = -1;
inline constexpr int64_t kUnknownCount = -2;
// In place of a number of threads or the size of a buffer.
inline constexpr int64_t kAutotune = -1;

class Crew;

// Whom an element is made for: a consumer, or a thread that works ahead.
struct Pull {
  const Frame& frame;  // It has no tape and no trace.
  Context& context;
  Crew& crew;
};

// A user's function. Several threads may call it at once.
using ElementFn = std::function<Tensors(const Pull&, TensorSpan)>;

// Whether the error says that the call was stopped, and not that an element is bad. A stage that
// meets one keeps what it has gathered, so that the next call goes on from there.
bool IsInterruption(const Error& error);

// One pass over a dataset, for one thread at a time.
class Stage : public Object {
 public:
  // False at the end. After an error, the next call gives what follows the bad element.
  virtual bool Next(const Pull& pull, Element& out) = 0;
  // Starts whatever it does ahead of its consumer, as the first Next would.
  virtual void Begin(const Pull& /*pull*/) {}
};

class Dataset final : public Variant {
 public:
  class Opener : public Object {
   public:
    // It runs no function, opens no file and starts no thread.
    virtual Ref<Stage> Open() const = 0;
  };

  Dataset(ElementSpec spec, int64_t cardinality, Ref<const Opener> opener);
  ~Dataset() override;

  // Fails, with the reason, if the tensor does not hold a dataset.
  static Ref<const Dataset> Of(const Tensor& handle);
  Tensor NewHandle() const;

  const ElementSpec& spec() const { return spec_; }
  int64_t cardinality() const { return cardinality_; }
  const Opener& opener() const { return *opener_; }
  Ref<Stage> Open() const { return opener_->Open(); }

  // No gradient flows through a dataset, so it stands for its own.
  Ref<Variant> ZerosLike() const override { return const_cast<Dataset*>(this); }
  Ref<Variant> Add(const Variant& /*other*/) const override { return ZerosLike(); }
  Ref<const HandleData> Describe() const override { return nullptr; }

  bool is_shuffle = false;  // See Repeat.

 private:
  const ElementSpec spec_;
  const int64_t cardinality_;
  Ref<const Opener> opener_;
};

using DatasetRef = Ref<const Dataset>;

// A stage with what all of them need: it can be stopped, has its dtypes checked, keeps the stack
// short, and is freed at its end.
class Iterator {
 public:
  Iterator() = default;  // At its end.
  explicit Iterator(const DatasetRef& dataset);
  Iterator(DatasetRef dataset, Ref<Stage> stage);
  Iterator(Iterator&& other) noexcept;
  Iterator& operator=(Iterator other) noexcept;
  ~Iterator();

  // False once Next has been.
  explicit operator bool() const { return static_cast<bool>(stage_); }
  bool Next(const Pull& pull, Element& out);
  void Begin(const Pull& pull) { stage_->Begin(pull); }

  // Runs `use` on behalf of the last element. If that is interrupted, Next gives the element again.
  template <typename Use>
  auto Using(const Element& element, const Use& use) {
    try {
      return use();
    } catch (const Error& error) {
      if (IsInterruption(error)) returned_ = element;
      throw;
    }
  }
  Tensors Apply(const ElementFn& function, const Pull& pull, const Element& element);

 private:
  DatasetRef dataset_;
  Ref<Stage> stage_;
  Element returned_;
};

// `next` is a mutable lambda like Stage::Next.
template <typename NextFn>
Ref<Stage> NewStage(NextFn next) {
  struct Lambda final : Stage {
    explicit Lambda(NextFn&& given) : body(std::move(given)) {}
    bool Next(const Pull& pull, Element& out) override { return body(pull, out); }
    NextFn body;
  };
  return new Lambda(std::move(next));
}

// `open` is a lambda like Opener::Open.
template <typename OpenFn>
Ref<Dataset> NewDataset(const ElementSpec& spec, int64_t cardinality, OpenFn open) {
  struct Lambda final : Dataset::Opener {
    explicit Lambda(OpenFn&& given) : body(std::move(given)) {}
    Ref<Stage> Open() const override { return body(); }
    OpenFn body;
  };
  return New<Dataset>(spec, cardinality, Ref<const Dataset::Opener>(new Lambda(std::move(open))));
}

ElementSpec SpecOf(TensorSpan element);
// With the contents of its strings.
int64_t BytesIn(const Element& element);
// Fails unless the counts and dtypes are equal. With `shapes`, those must be compatible too.
void RequireFit(const ElementSpec& wanted, TensorSpan element, bool shapes);
void RequireFit(const ElementSpec& wanted, const ElementSpec& given, bool shapes);
// The only tensor of a function's results, which must be a scalar. `role` names it in errors.
const Tensor& OnlyScalar(const Tensors& results, DType dtype, const char* role);

}  // namespace capstan::data
