// Loads any model and times its default signature, or a traced training step on it.
//   model_bench [OPTION VALUE]... PATH SHAPE...       with a shape, as 1,224,224,3, for each input
// It prints, in measure.h's format, `NAME.first`: the time from loading to the first result;
// `NAME`: that of a later one; and `NAME.bytes`: how far all of that raised the peak of resident
// memory.
// ../peers/python/method.py does the same for the peers, on the same inputs.

#include <iostream>
#include <map>
#include <sstream>

#include "library.h"
#include "measure.h"

namespace bench {
namespace {

struct Arguments {
  Arguments(int argc, char** argv) {
    for (int i = 1; i < argc; ++i) {
      const auto option = options.find(argv[i]);
      if (option != options.end() && i + 1 < argc) {
        option->second = argv[++i];
      } else {
        positional.emplace_back(argv[i]);
      }
    }
    if (positional.size() < 2) throw std::runtime_error("give a model, and its inputs' shapes");
  }

  std::map<std::string, std::string> options = {
      {"--name", "model"},
      {"--threads", "1"},
      {"--seconds", "0.7"},
      {"--labels", ""},  // Their shape. With it, the model is trained.
      {"--optimizer", "Adam"},
      {"--products", "float32"},  // With bfloat16, it prints nothing if
                                  // the processor lacks that.
      {"--output", ""},  // A file for the first output's floats, or for the first two losses.
      {"--calls", "0"},  // Further calls, for a profiler.
  };
  std::vector<std::string> positional;
};

Dims ParseDims(const std::string& text) {
  Dims dims;
  std::istringstream stream(text);
  for (std::string dim; std::getline(stream, dim, ',');) dims.push_back(std::stoll(dim));
  return dims;
}

Handle Input(Library& lib, TF_DataType dtype, const Dims& dims) {
  int64_t i = -1;
  const auto label = [&] { return ++i % 3; };
  if (dtype == TF_INT32) return lib.Generate<int32_t>(dtype, dims, label);
  if (dtype == TF_INT64) return lib.Generate<int64_t>(dtype, dims, label);
  return lib.Generate<float>(TF_FLOAT, dims, [&] {
    ++i;
    return static_cast<float>(i * i % 65521 - 32768) / 32768;
  });
}

Program TrainingStep(Library& lib, const Program& model, const std::string& optimizer_kind) {
  return lib.Traced([&lib, model, optimizer = lib.Optimizer(optimizer_kind.c_str())](Handles in) {
    const Handle labels = in.back();
    in.pop_back();
    return Handles{
        lib.Minimize(optimizer.get(), [&] { return Library::CrossEntropy(labels, model(in)[0]); })};
  });
}

// Less the pages of shared libraries, which are read in as they are run.
double BytesOutsideLibraries(const std::string& field) {
  double bytes = ResidentBytes(field);
  std::ifstream mappings("/proc/self/smaps");
  bool in_library = false;
  for (std::string line; std::getline(mappings, line);) {
    const size_t space = line.find(' ');
    if (line[space - 1] != ':') {
      in_library = line.find(".so") != std::string::npos;
    } else if (in_library && line.starts_with("Rss:")) {
      bytes -= std::stod(line.substr(space)) * 1024;
    }
  }
  return bytes;
}

void Write(Library& lib, const Handles& values, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  for (const Handle& value : values) {
    TF_Tensor* tensor = TFE_TensorHandleResolve(value.get(), lib.status);
    lib.Check();
    file.write(static_cast<const char*>(TF_TensorData(tensor)),
               static_cast<std::streamsize>(TF_TensorByteSize(tensor)));
    TF_DeleteTensor(tensor);
  }
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

void Measure(const Arguments& arguments) {
  const auto& options = arguments.options;
  const std::string& name = options.at("--name");
  const bool trains = !options.at("--labels").empty();
  Library lib(std::stoi(options.at("--threads")));
  if (options.at("--products") == "bfloat16") {
    if (Capstan_HasBfloat16Products() == 0) return;
    Capstan_Frame* const frame = Capstan_FrameWithBfloat16Products(nullptr, 1);
    Capstan_SetThreadFrame(frame);
    Capstan_DeleteFrame(frame);
  }

  ResetPeak();
  // The first op fills the table of ops. That is start-up, as a peer's import is.
  lib.Op("Neg", {lib.Floats({})});
  const double bytes_before = BytesOutsideLibraries("VmRSS");
  LoadedModel model;
  const double loading = Seconds([&] { model = lib.Load(arguments.positional[0]); }, 1);
  if (model.input_types.size() != arguments.positional.size() - 1) {
    throw std::runtime_error("the model has " + std::to_string(model.input_types.size()) +
                             " inputs, and each needs a shape");
  }
  Handles inputs;
  for (const TF_DataType dtype : model.input_types)
    inputs.push_back(Input(lib, dtype, ParseDims(arguments.positional[inputs.size() + 1])));
  if (trains) inputs.push_back(Input(lib, TF_INT32, ParseDims(options.at("--labels"))));

  const Program program =
      trains ? TrainingStep(lib, model.serve, options.at("--optimizer")) : model.serve;
  Handles results;
  const Step keep_result = [&] { results.push_back(program(inputs)[0]); };
  Report(name + ".load", loading * 1e9);
  Report(name + ".first", (loading + Seconds(keep_result, 1)) * 1e9);
  if (!options.at("--output").empty()) {
    if (trains) keep_result();
    Write(lib, results, options.at("--output"));
  }
  results.clear();

  const Step step = [&] { program(inputs); };
  Report(name, WarmNanoseconds(step, std::stod(options.at("--seconds"))));
  Report(name + ".bytes", BytesOutsideLibraries("VmHWM") - bytes_before);
  Seconds(step, std::stoi(options.at("--calls")));
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    bench::Measure(bench::Arguments(argc, argv));
  } catch (const std::exception& error) {
    std::cerr << "model_bench: " << error.what() << '\n';
    return 1;
  }
}
