#include "onnx/cases.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>

#include "formats/files/compression.h"
#include "formats/onnx/reader.h"
#include "model/onnx/value.h"
#include "platform/process.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

std::string TakeBlock(std::string_view& stream) {
  uint32_t size = 0;
  std::memcpy(&size, stream.data(), sizeof(size));
  std::string block(stream.substr(sizeof(size), size));
  stream.remove_prefix(sizeof(size) + size);
  return block;
}

OnnxCase TakeCase(const std::string& family, std::string_view& stream) {
  OnnxCase c;
  std::istringstream header(TakeBlock(stream));
  std::getline(header, c.name);
  c.name = family + "/" + c.name;
  for (std::string trait; std::getline(header, trait, '=');) std::getline(header, c.traits[trait]);
  c.model = TakeBlock(stream);
  const onnx::Document data = ReadOnnx(TakeBlock(stream));
  for (const onnx::StoredTensor& stored : data.graph.initializers) {
    (stored.name == "input" ? c.inputs : c.outputs).push_back(onnx::Value::Of(stored).tensor());
  }
  return c;
}

std::vector<OnnxCase> ReadCases() {
  const std::string folder = TestFile("onnx/cases");
  std::vector<OnnxCase> cases;
  for (const std::string& file : FilesUnder(folder)) {
    const std::string all = Inflated(Contents(JoinPath(folder, file)), Compression::kGzip, 1 << 28);
    for (std::string_view stream = all; !stream.empty();) {
      cases.push_back(TakeCase(file.substr(0, file.rfind('.')), stream));
    }
  }
  return cases;
}

double ToleranceFor(const OnnxCase& c, DType dtype) {
  if (c.Has("tolerance")) return std::stod(c.traits.at("tolerance"));
  switch (dtype) {
    case DType::kBFloat16:
      return 2e-2;
    case DType::kFloat16:
      return 3e-3;
    case DType::kFloat32:
      return 2e-5;
    case DType::kFloat64:
      return 1e-7;  // Attributes are float32.
    default:
      return 0;
  }
}

void RequireOutput(const OnnxCase& c, size_t index, const Tensor& got) {
  const Tensor& want = c.outputs[index];
  Check(got.type() == want.type(), "output {} is {}, and should be {}", index, got, want);
  if (want.dtype() == DType::kString) {
    return Check(TextsOf(got) == TextsOf(want), "the strings of output {} differ", index);
  }
  if (want.size() == 0 || std::memcmp(got.raw(), want.raw(), want.bytes()) == 0) return;
  const Numbers wanted = Values(want);
  const Numbers gotten = Values(got);
  const double tolerance = ToleranceFor(c, want.dtype());
  double largest = 1e-3;
  for (const double x : wanted) largest = std::max(largest, std::isfinite(x) ? std::abs(x) : 0);
  for (size_t i = 0; i < wanted.size(); ++i) {
    Check(gotten[i] == wanted[i] || (std::isnan(gotten[i]) && std::isnan(wanted[i])) ||
              std::abs(gotten[i] - wanted[i]) <= tolerance * largest,
          "element {} of output {} is {}, and should be {}", i, index, gotten[i], wanted[i]);
  }
  Check(tolerance > 0, "output {} differs in bits that a float64 does not hold", index);
}

}  // namespace

onnx::Document ReadOnnx(std::string bytes) {
  return onnx::ReadDocument(
      File::InMemory("model.onnx", std::move(bytes)),
      [](const std::string& name) -> File { Fail(Code::kNotFound, "there is no '{}'", name); });
}

onnx::Document OnnxCase::Read() const { return ReadOnnx(model); }

Tensors Serve(const Model& model, const Tensors& inputs) {
  return model.GetSignature(kDefaultSignature)->Call(CurrentFrame(), std::nullopt, inputs);
}

Program ProgramOfNodes(std::vector<onnx::Node> nodes, std::vector<onnx::StoredTensor> stored) {
  onnx::Document document = {10, {{"", 22}}, {"nodes", std::move(nodes), std::move(stored)}};
  document.graph.inputs = {{"x", onnx::ElementType::kFloat32}};
  document.graph.outputs = {{"y"}};
  return [model = onnx::OnnxModel::From(std::move(document))](const Tensors& inputs) {
    return model->runnable().Call(CurrentFrame(), inputs, "the model");
  };
}

void ForEachOnnxCase(const std::function<bool(const OnnxCase&)>& applies,
                     const std::function<void(const OnnxCase&)>& check) {
  static const std::vector<OnnxCase> cases = ReadCases();
  const std::string part = EnvironmentVariable("CAPSTAN_ONNX_CASES").value_or("");
  int count = 0;
  for (const OnnxCase& c : cases) {
    if (c.name.find(part) == std::string::npos || !applies(c)) continue;
    ++count;
    try {
      check(c);
    } catch (const Error& error) {
      FAIL_CHECK(c.name << ": " << error.what());
    }
  }
  CHECK((count > 0 || !part.empty()));
}

void RequireOutputs(const OnnxCase& c, const Tensors& got) {
  Check(got.size() == c.outputs.size(), "there are {} outputs, and should be {}", got.size(),
        c.outputs.size());
  for (size_t i = 0; i < got.size(); ++i) RequireOutput(c, i, got[i]);
}

}  // namespace capstan::testing
