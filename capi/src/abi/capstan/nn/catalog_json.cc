#include "abi/boundary.h"
#include "abi/capstan/json.h"
#include "capstan/runtime.h"
#include "nn/catalog/choice.h"
#include "nn/layers/built_in.h"
#include "nn/losses.h"
#include "nn/metrics/tally.h"
#include "nn/optimizers/schedule.h"
#include "nn/optimizers/update_method.h"

namespace capstan::abi {
namespace {

std::string TextField(const char* name, const std::string& text) {
  return text.empty() ? "" : Field(name, Json(text));
}

std::string TextsField(const char* name, const std::vector<std::string>& texts) {
  return Field(name, JsonArray(texts, [](const std::string& text) { return Json(text); }));
}

std::string ParameterJson(const nn::Parameter& parameter) {
  return Named(parameter.name, TextField("kind", parameter.kind) +
                                   TextField("default", nn::TextOf(parameter.default_value)) +
                                   TextField("default_from", parameter.default_from));
}

std::string OwnFields(const nn::Description& /*entry*/) { return ""; }

std::string OwnFields(const nn::Choice& choice) {
  return Field("options", JsonArray(choice.options, [](const nn::Choice::Option& option) {
                 return Named(option.name, TextField("doc", option.doc));
               }));
}

std::string MethodFields(const nn::LayerEntry::Method& method) {
  return TextField("method", method.name) + TextField("method_doc", method.doc) +
         TextsField("inputs", method.inputs) + TextsField("outputs", method.outputs);
}

std::string OwnFields(const nn::LayerEntry& layer) {
  if (layer.methods.empty()) return MethodFields({"", "", {"input"}, {"output"}});
  const auto named = [](const auto& method) { return Named(method.name, MethodFields(method)); };
  return MethodFields(layer.methods[0]) +
         Field("more_methods", JsonArray(std::span(layer.methods).subspan(1), named));
}

std::string OwnFields(const nn::LossEntry& loss) {
  return TextsField("inputs",
                    {"labels", loss.labels == nn::LabelKind::kAuto ? "predictions" : "logits"});
}

template <typename Entry>
std::string CatalogJson() {
  return JsonArray(nn::Catalog<Entry>::All(), [](const auto& item) {
    const Entry& entry = item.second;
    return Named(entry.name, TextField("doc", entry.doc) +
                                 Field("parameters", JsonArray(entry.parameters, ParameterJson)) +
                                 OwnFields(entry));
  });
}

}  // namespace
}  // namespace capstan::abi

TF_Buffer* Capstan_Catalog(TF_Status* status) {
  using namespace capstan::abi;
  using namespace capstan::nn;
  return Guard(status, [] {
    return ToBuffer(fmt::format(
        R"({{"choices":{},"layers":{},"losses":{},"metrics":{},"optimizers":{},"schedules":{}}})",
        CatalogJson<Choice>(), CatalogJson<LayerEntry>(), CatalogJson<LossEntry>(),
        CatalogJson<MetricEntry>(), CatalogJson<OptimizerEntry>(), CatalogJson<ScheduleEntry>()));
  });
}
