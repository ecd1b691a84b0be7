#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/onnx/node_call.h"
#include "nn/catalog/catalog.h"

namespace capstan::onnx {

// What an ONNX op means in stock ops, in every opset. It calls them in the current frame, so the
// one function runs the node, traces it and puts it on a tape. In a trace, a length may be unknown.
class Translator {
 public:
  static constexpr char kKind[] = "ONNX op";

  // The signature is as "Conv(X, W, B) auto_pad group": the name, after its domain and a dot if it
  // has one; the most inputs, where the last may end in "..."; and every attribute that is heeded
  // or cannot matter. A node with any other is refused, and never run with a part of it ignored.
  Translator(std::string_view signature, std::string_view doc);

  // `translate` takes a NodeCall, and returns a Tensor, a Value, Tensors or Values. It may leave
  // out the outputs that are not wanted.
  template <typename Translate>
  Translator& As(Translate translate) {
    translate_ = [translate = std::move(translate)](const NodeCall& call) {
      return AsValues(translate(call));
    };
    return *this;
  }
  // Two runs on the same constants may differ.
  Translator& Random() {
    is_random = true;
    return *this;
  }

  // It takes quantized integers as they come, which may be in floats. See held_integers.h.
  Translator& TakesHeld() {
    takes_held_ = true;
    return *this;
  }

  Values operator()(const NodeCall& call) const;

  std::string name;
  std::vector<std::string> inputs;
  bool is_variadic = false;
  std::vector<std::string> attributes;
  bool is_random = false;

 private:
  static Values AsValues(Value only) { return {std::move(only)}; }
  static Values AsValues(const Tensors& all) { return {all.begin(), all.end()}; }
  static Values AsValues(Values all) { return all; }

  std::function<Values(const NodeCall&)> translate_;
  bool takes_held_ = false;
};

using Translators = nn::Catalog<Translator>;

// What a family adds its ops to.
class TranslatorTable {
 public:
  explicit TranslatorTable(Translators& all) : all_(all) {}

  template <typename Translate>
  Translator& Add(std::string_view signature, Translate translate) {
    return all_.Add(signature, "").As(std::move(translate));
  }

 private:
  Translators& all_;
};

// Follow it with a body that calls ops.Add.
#define CAPSTAN_ONNX_FAMILY(name)                                  \
  static void Fill##name(::capstan::onnx::TranslatorTable ops);    \
  CAPSTAN_CATALOG_FAMILY(::capstan::onnx::Translator, all, name) { \
    Fill##name(::capstan::onnx::TranslatorTable(all));             \
  }                                                                \
  static void Fill##name(::capstan::onnx::TranslatorTable ops)

}  // namespace capstan::onnx
