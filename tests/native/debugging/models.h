#pragma once

#include "autodiff/tape.h"
#include "model/model_layer.h"
#include "nn/layers/built_in.h"
#include "nn/tree/host_layer.h"
#include "nn/tree/sequential.h"
#include "runtime/call.h"
#include "runtime/debug/monitor.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {

using nn::Layer;
using nn::NewLayer;
using nn::NewSequential;

inline Ref<Layer> OwnLayer(const std::string& name, const Unary& forward) {
  return nn::NewHostLayer(
      name, CallbackOf([=](const Tensors& x) { return Tensors{forward(x[0])}; }), nullptr, nullptr);
}

inline Ref<Layer> DenseOf(int units) { return NewLayer("Dense", fmt::format("units={}", units)); }

inline Ref<Layer> Loaded(const std::string& path) {
  return New<ModelLayer>(Model::Load(CAPSTAN_TESTS_DIR "/" + path));
}

inline Unary Applying(const Ref<Layer>& layer) {
  return [layer](const Tensor& x) { return layer->Call(Tensors{x}, false)[0]; };
}

// The ways in which the same ops come to run.
enum class Way { kEager, kTraced, kNested, kTracedUnderTape, kInBranch };

inline Way AnyWay() {
  return GENERATE(Way::kEager, Way::kTraced, Way::kNested, Way::kTracedUnderTape, Way::kInBranch);
}

inline Unary InWay(Way way, const Unary& f) {
  switch (way) {
    case Way::kEager:
      return f;
    case Way::kTraced:
      return TracedUnary(f);
    case Way::kNested:
      return TracedUnary(TracedUnary(f));
    case Way::kTracedUnderTape:
      return [traced = TracedUnary(f)](const Tensor& x) {
        const auto tape = New<Tape>();
        const Frame frame = tape->Start(CurrentFrame());
        const FrameScope scope(frame);
        tape->Watch(x);
        return traced(x);
      };
    default:
      return TracedUnary([f](const Tensor& x) {
        const auto branch = [&] { return f(x); };
        return Cond(Call<"Equal">({SumAll(x), SumAll(x)}), branch, branch);
      });
  }
}

// The message of the failure, which must have that code.
inline std::string FailureOf(const std::function<void()>& action,
                             Code code = Code::kInvalidArgument) {
  try {
    action();
  } catch (const Error& error) {
    CHECK(error.code() == code);
    return error.what();
  }
  return "it did not fail";
}

}  // namespace capstan::testing
