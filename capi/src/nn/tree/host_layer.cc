#include "nn/tree/host_layer.h"

#include <algorithm>

#include "nn/tree/variable_spy.h"

namespace capstan::nn {
namespace {

// The host answers a question about a layer by asking the library about it, or about another that
// refers back to it. The inner question then gets no second trip to the host.
class Question {
 public:
  explicit Question(const Callback& callback)
      : callback_(callback), outer_(std::exchange(innermost_, this)) {}
  Question(const Question&) = delete;
  Question& operator=(const Question&) = delete;
  ~Question() { innermost_ = outer_; }

  static bool IsOpen(const Callback& callback) {
    for (const Question* open = innermost_; open != nullptr; open = open->outer_) {
      if (&open->callback_ == &callback) return true;
    }
    return false;
  }

  Tensors Ask() const { return callback_.Call(EmptyFrame(), {}, "a layer's answer"); }

 private:
  static inline thread_local const Question* innermost_ = nullptr;

  const Callback& callback_;
  const Question* outer_;
};

class HostLayer final : public Layer {
 public:
  HostLayer(std::string name, Ref<const Callback> forward, Ref<const Callback> is_built,
            Ref<const Callback> inspect)
      : Layer(std::move(name)),
        forward_(std::move(forward)),
        is_built_(std::move(is_built)),
        inspect_(std::move(inspect)) {}

  // The library asks the layers inside for itself.
  bool IsBuilt() const override {
    return (is_built_ && Question::IsOpen(*is_built_)) || Layer::IsBuilt();
  }

 private:
  Tensors Forward(TensorSpan inputs, bool training) override {
    Tensors arguments(inputs.begin(), inputs.end());
    arguments.push_back(Tensor::Of(training));
    const std::string role = name() + "'s forward function";
    const Frame& frame = CurrentFrame();
    // A spy slows ops down as a tape does, so plain inference has one only in its first call.
    if ((was_called_ && frame.tapes.empty()) || VariableSpy::IsIn(frame)) {
      return forward_->Call(frame, arguments, role.c_str());
    }
    const auto spy = New<VariableSpy>();
    Tensors outputs = forward_->Call(frame.WithTape(spy), arguments, role.c_str());
    NoteUses(spy->Finish());
    was_called_ = true;
    return outputs;
  }

  bool HasOwnVariables() const override {
    if (!is_built_ || known_built_ || Question::IsOpen(*is_built_)) return true;
    const Tensors answer = Question(*is_built_).Ask();
    Check(answer.size() == 1, "{} must say with one tensor whether it is built", name());
    return known_built_ = answer[0].ToInt() != 0;
  }

  void InspectFields() const override {
    if (inspect_ && !Question::IsOpen(*inspect_)) Question(*inspect_).Ask();
  }

  const Ref<const Callback> forward_;
  const Ref<const Callback> is_built_;
  const Ref<const Callback> inspect_;
  std::atomic<bool> was_called_ = false;
  mutable std::atomic<bool> known_built_ = false;
};

}  // namespace

Ref<Layer> NewHostLayer(std::string name, Ref<const Callback> forward, Ref<const Callback> is_built,
                        Ref<const Callback> inspect) {
  return New<HostLayer>(std::move(name), std::move(forward), std::move(is_built),
                        std::move(inspect));
}

}  // namespace capstan::nn
