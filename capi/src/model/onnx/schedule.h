#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/onnx/document.h"

// The order in which a graph's nodes run. Nearly all of it points into the document.

namespace capstan::onnx {

class Translator;
struct Schedule;

using NameViews = std::vector<std::string_view>;

struct Step {
  const Node* node = nullptr;
  std::shared_ptr<const Node> joined;  // Owns `node`, if that stands for several (joined_nodes.h).
  int64_t opset = 0;
  // The node is an op that we have, a call of a local function, or neither.
  const Translator* translator = nullptr;
  const LocalFunction* function = nullptr;
  std::shared_ptr<const Schedule> body;
  std::map<const Graph*, std::shared_ptr<const Schedule>> subgraphs;
  NameViews reads;  // The inputs, and what the subgraphs take from around them.
  std::vector<bool> wanted;
  NameViews last_reads;
};

struct Schedule {
  const Graph* graph = nullptr;
  std::vector<const ValueInfo*> inputs;  // Less those that have an initializer.
  std::unordered_map<std::string_view, const StoredTensor*> initializers;  // Those that are read.
  NameViews captures;
  std::vector<Step> steps;  // Those that the outputs need.
  // What we cannot translate, at any depth, and whether every run would come upon some of it.
  std::set<std::string> lacks;
  bool is_blocked = false;
  int64_t inlined_steps = 0;
};

// Fails for a cycle, a name that is given twice or never, and functions that call themselves.
std::shared_ptr<const Schedule> ScheduleOf(const Document& document);

// "node 'name' (Op)", or with its output's name if it has none.
std::string ToString(const Node& node);

}  // namespace capstan::onnx
