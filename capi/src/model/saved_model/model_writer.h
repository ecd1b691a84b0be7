#pragma once

#include <map>
#include <string>

#include "model/model.h"

namespace capstan {

struct ExportedFunction {
  Trace::Closure closure;
  Names input_names;
  Names output_names;
  bool returns_dict = false;  // In Python. Otherwise it returns a tensor, or a tuple.
};

// What a new model holds. A key is a path, whose parts become Python's attributes.
struct ModelDraft {
  Names keys;
  Tensors variables;
  std::map<std::string, Tensor> tables;  // The mutable ones.
  std::map<std::string, ExportedFunction> functions;
  std::string default_function;  // Also saved as kDefaultSignature, if not empty.
};

// Writes an object graph for tf.saved_model.load, and a graph with a saver for sessions.
void WriteModel(const ModelDraft& draft, const std::string& directory);

}  // namespace capstan
