#pragma once

#include "abi/boundary.h"
#include "session/session.h"
#include "tensorflow/c/c_api.h"

// Gives a function another's symbol, so that it can have a wider result than the header declares.
#ifdef __APPLE__
#define CAPSTAN_EXPORTED_AS(name) __asm__("_" #name)
#else
#define CAPSTAN_EXPORTED_AS(name) __asm__(#name)
#endif

// A TF_Operation* is the address of a visible Node of a TF_Graph.

struct TF_Graph : capstan::DefGraph {
  using DefGraph::DefGraph;

  // Whether it is the condition or the body of a TF_WhileParams.
  virtual bool IsLoopPart() const { return false; }
};

// Give one to the caller as New<TF_Session>(graph).Detach().
struct TF_Session : capstan::Session {
  using Session::Session;

  int64_t timeout_ms = 0;
};

struct TF_SessionOptions {
  std::string target;
  int64_t timeout_ms = 0;
};

namespace capstan::abi {

inline const Node& NodeOf(const TF_Operation* oper) {
  return Require(reinterpret_cast<const Node*>(oper), "the operation");
}

// Also checks that it is of `graph`.
const Node& NodeOf(const Graph& graph, const TF_Operation* oper);
std::vector<const Node*> NodesOf(const Graph& graph, const TF_Operation* const* opers, int count,
                                 const char* name);

// Fails unless the node has that output.
Endpoint EndpointOf(TF_Output output);
std::vector<Endpoint> EndpointsOf(const TF_Output* outputs, int count, const char* name);

// Both take a null node.
TF_Operation* ToOperation(const Node* node);
TF_Output ToOutput(Endpoint output);

}  // namespace capstan::abi
