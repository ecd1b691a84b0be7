#pragma once

#include "runtime/frame.h"

namespace capstan {

// One call of a callback.
struct Invocation {
  Frame frame;
  Tensors inputs;
  Tensors results;
  Tensors saved;      // For custom gradients: from the forward function to the backward one.
  Tensors variables;  // For custom gradients: those that the forward function read.
  Tensor of_node;     // For a graph's custom gradient: an output of the node.
};

// Code of the host's, or of the library's own, that maps tensors to tensors under a frame.
class Callback : public Object {
 public:
  // Runs it with `invocation.frame` as the current frame.
  void Invoke(Invocation& invocation) const;
  // The same, for a callback whose results must all be present. `role` names it in errors.
  Tensors Call(const Frame& frame, TensorSpan inputs, const char* role) const;

 private:
  virtual void Run(Invocation& invocation) const = 0;
};

Ref<const Callback> NewCallback(std::function<void(Invocation&)> body);

// Fails with kResourceExhausted before nested calls can overflow the thread's stack.
void RequireStackRoom();

}  // namespace capstan
