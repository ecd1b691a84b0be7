#pragma once

#include <map>
#include <set>
#include <string>

#include "model/saved_model/model_writer.h"
#include "proto/saved_model.pb.h"

namespace capstan {

// Writes the half of a meta graph that sessions use: its nodes, signatures and saver.
class ServingGraph {
 public:
  explicit ServingGraph(proto::MetaGraphDef& meta) : meta_(meta) {}

  // The name of the node for a variable, a table or a constant, which is added the first time.
  const std::string& NodeFor(const Tensor& captured);
  // What functions and sessions find a captured variable or table by.
  std::string SharedNameFor(const Tensor& captured);
  // Before NodeFor is asked for the path. `name` is the file's, in the assets folder.
  void AddAsset(const Tensor& path, const std::string& name);
  // `library_name` is that of the function's FunctionDef.
  void AddSignature(const std::string& name, const ExportedFunction& function,
                    const std::string& library_name);
  // Adds to the init op, which a loader runs once.
  void FillOnLoad(const Tensor& table, const Tensor& keys, const Tensor& values);
  // `object_graph` is saved with the variables, so that tf.saved_model.load can read the result.
  // The tables are mutable ones, by the stem of their keys.
  void AddSaver(const Names& keys, TensorSpan variables,
                const std::map<std::string, Tensor>& tables, const Tensor& object_graph);

 private:
  // Returns the node's name: `stem`, made legal and unique.
  std::string Add(const std::string& stem, const char* op, const Names& inputs, const Attrs& attrs);
  proto::NodeDef& LastNode() { return *meta_.mutable_graph_def()->mutable_node()->rbegin(); }
  void AddToInit(const std::string& node);
  std::string AddConstant(const std::string& stem, const Tensor& value);

  proto::MetaGraphDef& meta_;
  std::set<std::string> names_;
  std::map<std::string, int> last_suffix_;
  std::map<uint64_t, std::string> captured_;
  proto::NodeDef* init_op_ = nullptr;
};

}  // namespace capstan
