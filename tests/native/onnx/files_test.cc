#include "support/files.h"
#include "formats/onnx/field_numbers.h"
#include "formats/onnx/model_file.h"
#include "formats/onnx/writer.h"
#include "formats/tensorflow/wire.h"
#include "model/onnx/any_batch.h"
#include "model/onnx/cut.h"
#include "model/storage.h"
#include "onnx/cases.h"
#include "onnx/small_model.h"
#include "runtime/call.h"
#include "runtime/variable.h"
#include "support/catch.h"

namespace capstan::testing {
namespace {

std::string BytesField(uint32_t number, std::string_view bytes) {
  std::string field;
  AppendField({number, WireType::kBytes, 0, bytes}, field);
  return field;
}

std::string NumberField(uint32_t number, uint64_t value) {
  std::string field;
  AppendField({number, WireType::kVarint, value}, field);
  return field;
}

std::string ModelWithGraph(const std::string& graph) {
  return NumberField(onnx::ModelField::kIrVersion, 8) +
         BytesField(onnx::ModelField::kGraph, graph) +
         BytesField(onnx::ModelField::kOpsets, NumberField(onnx::OpsetField::kVersion, 18));
}

// An initializer of float32.
std::string InitializerField(const std::string& name, int64_t length, const std::string& data) {
  using Field = onnx::TensorField;
  return BytesField(onnx::GraphField::kInitializers, BytesField(Field::kName, name) +
                                                         NumberField(Field::kDims, length) +
                                                         NumberField(Field::kType, 1) + data);
}

std::string ExternalFields(const std::map<std::string, std::string>& entries) {
  std::string fields = NumberField(onnx::TensorField::kIsExternal, 1);
  for (const auto& [key, value] : entries) {
    fields +=
        BytesField(onnx::TensorField::kExternalEntries, BytesField(1, key) + BytesField(2, value));
  }
  return fields;
}

Tensor OutputOf(const Model& model) { return Serve(model, {Random({1, 32}, 3)})[0]; }

TEST_CASE("each ONNX case gives its outputs after it is saved and loaded") {
  const TemporaryDirectory directory;
  ForEachOnnxCase([](const OnnxCase& c) { return !c.Has("error"); },
                  [&](const OnnxCase& c) {
                    SaveModel(*c.Load(), directory / "model.onnx");
                    RequireOutputs(c, Serve(*Model::Load(directory / "model.onnx"), c.inputs));
                  });
}

TEST_CASE("a saved ONNX model has the new weights, and all else as it was") {
  const TemporaryDirectory directory;
  onnx::Document document = TwoProducts();
  document.rest = BytesField(14, BytesField(1, "labels") + BytesField(2, "cat,dog"));
  document.graph.rest = BytesField(10, "about the graph");
  document.graph.nodes[0].rest = BytesField(6, "about a node");
  document.graph.nodes.push_back({"Unheard", {"y"}, {"unused"}});
  onnx::WriteDocument(document, directory / "first.onnx");
  const Ref<Model> model = Model::Load(directory / "first.onnx");
  SaveModel(*model, directory / "new/Same.ONNX");
  CHECK(Contents(directory / "new/Same.ONNX") == Contents(directory / "first.onnx"));

  const Tensor before = OutputOf(*model);
  Variable& weight = Variable::Of(model->GetVariable("/first/weight"));
  weight.Assign(weight.Read() * 2);
  SaveModel(*model, directory / "first.onnx");
  CHECK(Difference(OutputOf(*Model::Load(directory / "first.onnx")), before * 2) < 1e-6);

  weight.Assign(Random({3}, 1));
  CHECK_THROWS_WITH(SaveModel(*model, directory / "first.onnx"),
                    ContainsSubstring("'/first/weight' is now float32[3]"));
  CHECK(Difference(OutputOf(*Model::Load(directory / "first.onnx")), before * 2) < 1e-6);
}

TEST_CASE("an old ONNX file that lists no initializer as an input is saved as version 4") {
  const TemporaryDirectory directory;
  onnx::Document document = TwoProducts();
  document.ir_version = 3;
  const auto saved_version = [&] {
    onnx::WriteDocument(document, directory / "old.onnx");
    return onnx::ReadModelFile(directory / "old.onnx").ir_version;
  };
  CHECK(saved_version() == 4);
  for (const onnx::StoredTensor& stored : document.graph.initializers) {
    document.graph.inputs.push_back({stored.name, stored.type, stored.value.shape()});
  }
  CHECK(saved_version() == 3);
}

TEST_CASE("an ONNX model past the largest size keeps its weights beside it") {
  const TemporaryDirectory directory;
  const std::string path = directory / "large.onnx";
  onnx::WriteDocument(TwoProducts(), path, 1000);
  CHECK(FilesUnder(directory.path()) == Names{"large.onnx", "large.onnx.data"});
  CHECK(Contents(path).size() < 1000);
  const Ref<Model> model = Model::Load(path);

  const std::string data = Contents(path + ".data");
  SetContents(path + ".data", data.substr(0, data.size() - 1));
  CHECK_THROWS_WITH(Model::Load(path),
                    ContainsSubstring("onnx::MatMul_7") && ContainsSubstring("bytes long"));
  SetContents(path + ".data", "version https://git-lfs.github.com/spec/v1\n");
  CHECK_THROWS_WITH(Model::Load(path), ContainsSubstring("git lfs pull"));
  RemoveFile(path + ".data");
  CHECK_THROWS_WITH(Model::Load(path), ContainsSubstring("large.onnx.data"));
  CHECK(Difference(OutputOf(*model), OutputOf(*onnx::OnnxModel::From(TwoProducts()))) == 0);
}

TEST_CASE("an ONNX model is known by its contents under any name") {
  const TemporaryDirectory directory;
  onnx::WriteDocument(TwoProducts(), directory / "model.bin");
  CHECK(OutputOf(*Model::Load(directory / "model.bin")).shape() == Shape{1, 20});
  SetContents(directory / "pointer.onnx", "version https://git-lfs.github.com/spec/v1\n");
  CHECK_THROWS_WITH(Model::Load(directory / "pointer.onnx"), ContainsSubstring("git lfs pull"));
  SetContents(directory / "page.onnx", "<!DOCTYPE html><title>Not found</title>");
  CHECK_THROWS_WITH(Model::Load(directory / "page.onnx"), ContainsSubstring("not an ONNX model"));
  CHECK(CodeOf([&] { Model::Load(directory / "absent.onnx"); }) == Code::kNotFound);
}

TEST_CASE("an ONNX file that is cut short anywhere is refused") {
  const TemporaryDirectory directory;
  onnx::WriteDocument(TwoProducts(), directory / "model.onnx");
  const std::string whole = Contents(directory / "model.onnx");
  size_t refused = 0;
  for (size_t size = 0; size < whole.size(); ++size) {
    refused += CodeOf([&] { ReadOnnx(whole.substr(0, size)); }) == Code::kDataLoss ? 1 : 0;
  }
  CHECK(refused == whole.size());
}

TEST_CASE("a size that lies in an ONNX file is refused before it is allocated") {
  using Field = onnx::TensorField;
  const int64_t length = GENERATE(int64_t{3}, int64_t{1} << 40, int64_t{1} << 62, int64_t{-1});
  const uint32_t field = GENERATE(Field::kRaw, Field::kFloats);
  const std::string model =
      ModelWithGraph(InitializerField("w", length, BytesField(field, "1234")));
  CHECK(CodeOf([&] { ReadOnnx(model); }) == Code::kDataLoss);
}

TEST_CASE("subgraphs that nest without end are refused") {
  std::string graph;
  for (int depth = 0; depth < 200; ++depth) {
    graph = BytesField(
        onnx::GraphField::kNodes,
        BytesField(onnx::NodeField::kAttributes, BytesField(onnx::AttributeField::kGraph, graph)));
  }
  CHECK_THROWS_WITH(ReadOnnx(ModelWithGraph(graph)), ContainsSubstring("nest more than"));
}

TEST_CASE("external data comes only from the model's folder, and is read once") {
  const TemporaryDirectory directory;
  SetContents(directory / "secret", "12345678");
  SetContents(directory / "model/inner/data", "12345678");
  const auto read = [&](const std::string& graph) {
    SetContents(directory / "model/m.onnx", ModelWithGraph(graph));
    return onnx::ReadModelFile(directory / "model/m.onnx").graph.initializers;
  };
  const auto at = [](const std::string& location, int64_t length, const char* offset = "0") {
    return InitializerField("w", length,
                            ExternalFields({{"location", location}, {"offset", offset}}));
  };
  for (const std::string& outside :
       Names{"../secret", "inner/../../secret", directory / "secret", ""}) {
    CHECK(CodeOf([&] { read(at(outside, 2)); }) == Code::kPermissionDenied);
  }
  const auto tied = read(at("inner/data", 2) + at("./inner/data", 2));
  CHECK(tied[0].value.raw() == tied[1].value.raw());
  CHECK_THROWS_WITH(read(at("inner/data", 2) + at("inner/data", 1, "4")),
                    ContainsSubstring("overlaps"));
  CHECK_THROWS_WITH(read(at("inner/data", 1, "-4")), ContainsSubstring("the offset '-4'"));
  CHECK_THROWS_WITH(read(at("inner/data", int64_t{1} << 40)), ContainsSubstring("8 bytes long"));
}

TEST_CASE("an inner value becomes an output of a model that shares the weights it needs") {
  const TemporaryDirectory directory;
  onnx::Document document = TwoProducts();
  document.graph.nodes[1].op = "Unheard";
  const Ref<Model> whole = onnx::OnnxModel::From(document);
  CHECK(onnx::ValueNamesOf(*whole) == Names{"input.1", "hidden", "y"});
  CHECK_THROWS_WITH(OutputOf(*whole), ContainsSubstring("lacks: Unheard"));
  CHECK_THROWS_WITH(onnx::WithOutputs(*whole, {"hid"}), ContainsSubstring("are 'hidden'"));

  const Ref<Model> backbone = onnx::WithOutputs(*whole, {"hidden"});
  CHECK(backbone->contents().keys == Names{"/first/weight"});
  Variable::Of(whole->GetVariable("/first/weight")).Assign(Random({32, 16}, 9));
  const Tensor hidden = Call<"MatMul">({Random({1, 32}, 3), Random({32, 16}, 9)});
  CHECK(Difference(OutputOf(*backbone), hidden) < 1e-6);

  SaveModel(*backbone, directory / "backbone.onnx");
  const onnx::Graph saved = onnx::ReadModelFile(directory / "backbone.onnx").graph;
  CHECK(saved.nodes.size() == 1);
  CHECK(saved.initializers.size() == 1);
  CHECK(saved.outputs[0].type == onnx::ElementType::kFloat32);
  CHECK(saved.outputs[0].shape == Shape{1, 16});
}

TEST_CASE("a length that an ONNX file fixes holds until it is freed") {
  const TemporaryDirectory directory;
  const Ref<Model> fixed = onnx::OnnxModel::From(TwoProducts());
  CHECK_THROWS_WITH(Serve(*fixed, {Random({5, 32}, 1)}), ContainsSubstring("float32[1,32]"));
  SaveModel(*onnx::WithInputShape(*fixed, "input.1", {-1, 32}), directory / "free.onnx");
  CHECK(Serve(*Model::Load(directory / "free.onnx"), {Random({5, 32}, 1)})[0].shape() ==
        Shape{5, 20});
  CHECK(onnx::ReadModelFile(directory / "free.onnx").graph.outputs[0].shape[0] == kUnknownDim);
}

// TwoProducts, with a node between them.
Ref<Model> TwoProductsAround(const onnx::Node& node, const Dims& shape = {}) {
  onnx::Document document = TwoProducts();
  onnx::Graph& graph = document.graph;
  graph.initializers.push_back(
      onnx::StoredTensor::Of("shape", Tensor::OfInts(shape, DType::kInt64)));
  graph.nodes[1].inputs[0] = "between";
  graph.nodes.insert(graph.nodes.begin() + 1, node);
  return onnx::OnnxModel::From(document);
}

TEST_CASE("a batch that an ONNX file fixes is freed, in its reshapes too") {
  const Dims shape = GENERATE(Dims{1, 16}, Dims{1, -1});
  const Ref<Model> fixed = TwoProductsAround({"Reshape", {"hidden", "shape"}, {"between"}}, shape);
  const Tensor x = Random({5, 32}, 1);
  CHECK_THROWS_WITH(Serve(*fixed, {x}), ContainsSubstring("WithAnyBatch"));

  const TemporaryDirectory directory;
  SaveModel(*onnx::WithAnyBatch(*onnx::WithAnyBatch(*fixed)), directory / "free.onnx");
  const Tensor wanted =
      Call<"MatMul">({Call<"MatMul">({x, Random({32, 16}, 1)}), Random({16, 20}, 2)});
  CHECK(Difference(Serve(*Model::Load(directory / "free.onnx"), {x})[0], wanted) < 1e-5);
}

TEST_CASE("a batch is not freed if its examples would mix") {
  const onnx::Attribute first_axis = {"axis", onnx::Attribute::Kind::kInt, {0}, {}, {}, {}, {}};
  const auto around = [&](const char* op) {
    return TwoProductsAround({op, {"hidden"}, {"between"}, {first_axis}});
  };
  CHECK_THROWS_WITH(onnx::WithAnyBatch(*around("Softmax")), ContainsSubstring("on the others"));
  CHECK_THROWS_WITH(onnx::WithAnyBatch(*around("Flatten")), ContainsSubstring("dynamic batch"));
}

TEST_CASE("an ONNX model saves as a SavedModel, with names that TensorFlow takes") {
  const TemporaryDirectory directory;
  const Ref<Model> model = onnx::OnnxModel::From(TwoProducts());
  SaveModel(*model, directory / "saved");
  const Ref<Model> saved = Model::Load(directory / "saved");
  CHECK(saved->GetSignature(kDefaultSignature)->first().input_names == Names{"input_1"});
  CHECK(saved->contents().keys == Names{"_first_weight", "onnx::MatMul_7"});
  CHECK(Difference(OutputOf(*saved), OutputOf(*model)) == 0);
}

}  // namespace
}  // namespace capstan::testing
