#include "nn/fit/steps/inference.h"

#include "ops/random/streams.h"
#include "runtime/call.h"
#include "runtime/masks.h"

namespace capstan::nn::fit {
namespace {

// Rows of tensors are taken in order, so those calls leave the process's random stream alone.
uint64_t SeedFor(const Plan& plan, const Ranks& ranks) {
  return plan.data.dataset ? DrawSeed(ranks) : 0;
}

// Tracing and compiling would cost more than so few batches do.
bool IsTooShortToTrace(const Source& source) {
  const int64_t count = source.batches.count();
  return count >= 0 && count <= 2;
}

class Predictor {
 public:
  Predictor(const Plan& plan, const Source& source)
      : source_(source),
        first_call_(plan.model->label().first_call()),
        inputs_(source.inputs),
        forward_(
            "predict", plan,
            [&plan](TensorSpan inputs) {
              Tensors outputs = plan.model->Call(inputs, false);
              for (Tensor& output : outputs) output = WithMask(output, {});
              return outputs;
            },
            IsTooShortToTrace(source)) {}

  void Add(const Frame& frame, TensorSpan batch) {
    // A layer with optional inputs, such as attention, would take the labels for one.
    if (!inputs_ && first_call_ != nullptr && first_call_->inputs.size() < batch.size()) {
      inputs_ = std::ssize(first_call_->inputs);
    }
    const Tensors outputs = inputs_ ? Forward(frame, batch) : FindInputs(frame, batch);
    parts_.resize(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      Tensors& parts = parts_[i];
      const Tensor& first = parts.empty() ? outputs[i] : parts[0];
      source_.RequireBatch(batch[0], outputs[i]);
      Check(outputs[i].shape().Slice(1) == first.shape().Slice(1),
            "output {} is {} for the first batch and {} for batch {}, so they cannot be joined: "
            "pad the batches to one length, or call the model on each",
            i, first, outputs[i], parts.size() + 1);
      parts.push_back(outputs[i]);
    }
  }

  Tensors Joined() {
    Check(!parts_.empty(), "there are no examples to predict");
    Tensors joined;
    for (Tensors& each : parts_) {
      Tensors parts = std::move(each);
      parts.push_back(Int(0));
      joined.push_back(parts.size() == 2 ? parts[0] : Call<"ConcatV2">(parts));
    }
    return joined;
  }

 private:
  Tensors Forward(const Frame& frame, TensorSpan batch) {
    Check(*inputs_ <= std::ssize(batch), "the input count is {}, but a batch has {} tensors",
          *inputs_, batch.size());
    return forward_.Call(frame, batch.first(*inputs_));
  }

  // A dataset that was made for Fit ends with labels, which the model refuses.
  Tensors FindInputs(const Frame& frame, TensorSpan batch) {
    inputs_ = std::ssize(batch);
    std::string refusal;
    try {
      return Forward(frame, batch);
    } catch (const Error& error) {
      if (batch.size() == 1 || error.code() == Code::kCancelled) throw;
      refusal = error.what();
    }
    --*inputs_;
    try {
      return Forward(frame, batch);
    } catch (const Error& error) {
      Fail(error.code(), "{}\nThat is without the last tensor of the batch. With it: {}",
           error.what(), refusal);
    }
  }

  const Source& source_;
  const debug::LayerLabel::Call* first_call_;  // Or null.
  std::optional<int64_t> inputs_;
  ShapedFunction forward_;
  std::vector<Tensors> parts_;  // For each output.
};

}  // namespace

Evaluator::Evaluator(const Plan& plan, const Source& source, const Ranks& ranks)
    : source_(source),
      ranks_(ranks),
      scorer_(plan, source, false),
      score_(
          "evaluate", plan, [this](TensorSpan batch) { return scorer_.Score(batch); },
          IsTooShortToTrace(source)) {}

Figures Evaluator::Run(const Frame& frame, uint64_t seed, Meter& meter) {
  const bool had_examples = ranks_.Any("evaluating", [&] {
    Feed feed(source_, ranks_, seed);
    meter.BeginPass(Stage::kEvaluating, feed.length());
    bool any = false;
    while (const std::optional<Batch> batch = feed.Next(frame)) {
      const int64_t examples = scorer_.ExamplesIn(batch->tensors);
      {
        const OwnRandomStream stream(batch->randomness);
        scorer_.Add(score_.Call(frame, batch->tensors), examples);
      }
      // The other ranks are taken to keep pace.
      meter.Advance(examples * ranks_.size(), [&] { return scorer_.figures(); });
      any |= examples > 0;
    }
    return any;
  });
  Check(had_examples, "there are no examples to evaluate");
  return scorer_.Conclude(ranks_);
}

Figures Evaluate(const Plan& plan, const Frame& frame) {
  const Frame own = FrameFor(plan, frame);
  const FrameScope scope(own);
  const Ranks ranks(plan.settings.local);
  Meter meter(plan.audience, ranks);
  Evaluator evaluator(plan, SourceOf(plan, ranks), ranks);
  Figures figures = evaluator.Run(own, SeedFor(plan, ranks), meter);
  ranks.Together("reporting", [&] { meter.Finish(Stage::kEnd, figures); });
  return figures;
}

Tensors Predict(const Plan& plan, const Frame& frame) {
  const Frame own = FrameFor(plan, frame);
  const FrameScope scope(own);
  const Ranks alone(true);
  Feed feed(SourceOf(plan, alone), alone, SeedFor(plan, alone));
  Predictor predictor(plan, feed.source());
  Meter meter(plan.audience, alone);
  meter.BeginPass(Stage::kPredicting, feed.length());
  while (const std::optional<Batch> batch = feed.Next(own)) {
    predictor.Add(own, batch->tensors);
    meter.Advance(batch->tensors[0].dim(0), [] { return Figures(); });
  }
  Tensors outputs = predictor.Joined();
  meter.Finish(Stage::kEnd, {});
  return outputs;
}

}  // namespace capstan::nn::fit
