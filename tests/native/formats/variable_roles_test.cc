#include "model/saved_model/variable_roles.h"

#include "formats/models.h"

namespace capstan::testing {
namespace {

using Roles = std::map<std::string, proto::VariableRole>;

constexpr auto kTrainable = proto::ROLE_TRAINABLE;
constexpr auto kFrozen = proto::ROLE_FROZEN;
constexpr auto kFixed = proto::ROLE_FIXED;
constexpr auto kState = proto::ROLE_STATE;

// By name, without a Keras 3 model's own in front.
Roles RolesIn(const Model& model) {
  Roles roles;
  for (const Tensor& handle : model.contents().variables) {
    const std::string& name = Variable::Of(handle).name();
    roles[name.substr(name.starts_with("net/") ? 4 : 0)] = RoleOf(Variable::Of(handle));
  }
  return roles;
}

Ref<Model> Load(const std::string& name) { return Model::Load(TestFile("saving/" + name)); }

TEST_CASE("weights that Keras froze, before or after building them, load as frozen") {
  const std::string name = GENERATE("keras3_frozen", "tf_keras_frozen", "tf_keras_untraced");
  Roles wanted = {{"head/kernel", kTrainable}, {"head/bias", kTrainable}};
  for (const char* weight :
       {"early/kernel", "early/bias", "norm/gamma", "norm/beta", "late/kernel", "late/bias"}) {
    wanted[weight] = kFrozen;
  }
  for (const char* state : {"scale/mean", "scale/variance", "scale/count", "norm/moving_mean",
                            "norm/moving_variance"}) {
    wanted[state] = kState;
  }
  if (name == "keras3_frozen") {
    wanted["seed_generator/seed_generator_state"] = kState;
  } else {
    for (const char* state : {"iteration", "learning_rate", "Adam/m/head/kernel",
                              "Adam/v/head/kernel", "Adam/m/head/bias", "Adam/v/head/bias"}) {
      wanted[state] = kState;
    }
  }
  // The loss's metric.
  if (name == "tf_keras_frozen") wanted["total"] = wanted["count"] = kState;
  CHECK(RolesIn(*Load(name)) == wanted);
}

TEST_CASE(
    "a module's untrainable variable is state if a function updates it, and otherwise fixed") {
  CHECK(RolesIn(*Load("module")) == Roles{{"w", kTrainable}, {"bias", kFixed}, {"seen", kState}});
}

TEST_CASE("a TensorFlow 1 model's weights, statistics and slots are told apart") {
  CHECK(RolesIn(*Model::Load(TestFile("saving/tf1_two_graphs"), Names{"train"})) ==
        Roles{{"base/kernel", kFrozen},
              {"norm/moving_mean", kState},
              {"offset", kFixed},
              {"head/kernel", kTrainable},
              {"head/kernel/Adam", kState},
              {"head/kernel/Adam_1", kState},
              {"beta1_power", kState},
              {"beta2_power", kState}});
}

TEST_CASE("a loaded model is saved with the roles that its variables have by then") {
  const std::string name =
      GENERATE("keras3_frozen", "tf_keras_frozen", "tf_keras_untraced", "module", "tf1_two_graphs");
  const TemporaryDirectory directory;
  Ref<Model> model = Load(name);
  const Roles first = RolesIn(*model);
  model->Save(directory.path());
  CHECK(RolesIn(*Model::Load(directory.path())) == first);

  for (int round = 0; round < 2; ++round) {
    const Roles before = RolesIn(*model);
    for (const Tensor& handle : model->contents().variables) {
      Variable::Of(handle).set_trainable(!Variable::Of(handle).trainable());
    }
    const Roles changed = RolesIn(*model);
    REQUIRE(changed != before);
    model->Save(directory.path());
    model = Model::Load(directory.path());
    CHECK(RolesIn(*model) == changed);
  }
}

TEST_CASE("a new model is saved with its variables' roles, whatever their names") {
  const TemporaryDirectory directory;
  const Roles roles = {
      {"moving_mean", kTrainable}, {"mean", kFrozen}, {"kernel", kFixed}, {"bias", kState}};
  const Ref<Model> model = Model::Empty();
  for (const auto& [name, role] : roles) {
    const auto variable = New<Variable>(DType::kFloat32, Shape(), name);
    variable->Assign(Make(1));
    SetRole(*variable, role);
    model->AddVariable(name, variable->NewHandle());
  }
  model->Save(directory.path());
  CHECK(RolesIn(*Model::Load(directory.path())) == roles);
}

}  // namespace
}  // namespace capstan::testing
