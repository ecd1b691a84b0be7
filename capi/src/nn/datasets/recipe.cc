#include "nn/datasets/recipe.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace capstan::nn {

Picks Picks::All() {
  return {Dataset::kEndless, [](int64_t i) { return Pick{i}; }, true};
}

Picks Picks::Of(std::vector<Pick> listed) {
  const auto shared = std::make_shared<const std::vector<Pick>>(std::move(listed));
  return {std::ssize(*shared), [shared](int64_t i) { return (*shared)[i]; }, false};
}

Opening Opening::For(const Dataset& dataset, uint64_t seed, std::optional<int64_t> epoch,
                     std::shared_ptr<HostFailures> failures) {
  Opening opening{seed, dataset.recipe().heritage.dice, {}, std::move(failures)};
  uint64_t number = 0;
  for (const DiceRef& dice : opening.order) {
    opening.keys.push_back(dice->seed ? Mixed(*dice->seed, epoch ? *epoch : dice->passes++)
                                      : Mixed(Mixed(seed, number++), epoch.value_or(0)));
  }
  return opening;
}

uint64_t Opening::KeyOf(const DiceRef& dice) const {
  return Mixed(keys.at(std::ranges::find(order, dice) - order.begin()), round);
}

void Heritage::Add(const Heritage& other) {
  for (const DiceRef& each : other.dice) {
    if (std::ranges::find(dice, each) == dice.end()) dice.push_back(each);
  }
  is_shuffled |= other.is_shuffled;
  lacks_seed |= other.lacks_seed;
  repeats |= other.repeats;
  is_sharded |= other.is_sharded;
  runs_host_code |= other.runs_host_code;
  depth = std::max(depth, other.depth);
  batch_size = std::max(batch_size, other.batch_size);
  if (!start_thread) start_thread = other.start_thread;
  if (!class_names) class_names = other.class_names;
}

Recipe Recipe::After(const Dataset& input) {
  const Recipe& before = input.recipe();
  return {.count = before.count, .is_indexed = before.is_indexed, .heritage = before.heritage};
}

Dataset::Dataset(Recipe recipe) {
  // Opening one recurses through all of them.
  constexpr int kMostSteps = 100;
  Check(++recipe.heritage.depth <= kMostSteps, "a dataset may have a chain of at most {} steps",
        kMostSteps);
  recipe_ = std::make_shared<const Recipe>(std::move(recipe));
}

int64_t Dataset::count() const { return recipe_->count; }

int64_t Dataset::batch_size() const { return recipe_->heritage.batch_size; }

bool Dataset::is_sharded() const { return recipe_->heritage.is_sharded; }

bool Dataset::runs_host_code() const { return recipe_->heritage.runs_host_code; }

data::DatasetRef OpenPicks(const Dataset& dataset, const Opening& opening, Picks picks) {
  RequireStackRoom();
  const int64_t most = dataset.recipe().most;
  if (picks.rises && most >= 0) {
    int64_t within = 0;
    for (int64_t beyond = picks.count < 0 ? most : std::min(picks.count, most); within < beyond;) {
      const int64_t middle = within + (beyond - within) / 2;
      if (picks.at(middle).index < most) {
        within = middle + 1;
      } else {
        beyond = middle;
      }
    }
    picks.count = within;
  }
  if (picks.count == 0) return data::FromElements(data::AnyElements(), {});
  return dataset.recipe().open(opening, picks);
}

void RequireComponents(TensorSpan tensors, const char* name) {
  for (const Tensor& tensor : tensors) {
    Check(static_cast<bool>(tensor), "one of {} is null", name);
    Check(tensor.has_data(), "{} must have values, but a {} is being traced", name, tensor);
    Check(!kHandle.Contains(tensor.dtype()), "{} must be numbers or strings, got a {}", name,
          tensor);
  }
}

std::optional<Dataset> Unshuffled(const Dataset& dataset, Steps& shuffles) {
  const Recipe& recipe = dataset.recipe();
  if (!recipe.heritage.is_shuffled) return dataset;
  if (!recipe.input) return {};
  std::optional<Dataset> input = Unshuffled(*recipe.input, shuffles);
  if (input && !recipe.is_shuffle) return recipe.again(*input);
  shuffles.push_back(recipe.again);
  return input;
}

Dataset Applied(const Steps& steps, Dataset dataset) {
  for (const auto& step : steps) dataset = step(dataset);
  return dataset;
}

Recipe Mapped(const Dataset& input, int threads,
              const std::function<PickedFn(const Opening&)>& bind) {
  Recipe recipe = Recipe::After(input);
  recipe.input = input;
  recipe.open = [=](const Opening& opening, const Picks& picks) {
    const auto apply = [picks, function = bind(opening)](const data::Pull& pull, TensorSpan both) {
      return function(pull, picks.at(both.back().ToInt()), both.first(both.size() - 1));
    };
    return data::Map(data::Zip({OpenPicks(input, opening, picks), data::Range(0, INT64_MAX, 1)}),
                     {apply, data::AnyElements()}, threads);
  };
  return recipe;
}

data::DatasetRef Loaded(const Picks& picks, const std::function<Tensors(const Pick&)>& load,
                        int threads) {
  const auto load_at = [=](const data::Pull&, TensorSpan position) {
    return load(picks.at(position[0].ToInt()));
  };
  return data::Map(data::Range(0, picks.count < 0 ? INT64_MAX : picks.count, 1),
                   {load_at, data::AnyElements()}, threads);
}

data::DatasetRef Picked(const data::DatasetRef& all, const Picks& picks) {
  return Opened([=] {
    return data::NewStage([picks, it = data::Iterator(all), seen = int64_t{0}, given = int64_t{0}](
                              const data::Pull& pull, Tensors& out) mutable {
      if (given == picks.count) return false;
      for (const int64_t wanted = picks.at(given).index; seen <= wanted; ++seen) {
        if (!it.Next(pull, out)) return false;
      }
      ++given;
      return true;
    });
  });
}

data::DatasetRef InParts(const std::function<data::DatasetRef()>& next) {
  return Opened([=] {
    return data::NewStage(
        [next_part = next, it = data::Iterator()](const data::Pull& pull, Tensors& out) mutable {
          while (!it.Next(pull, out)) {
            const data::DatasetRef part = next_part();
            if (!part) return false;
            it = data::Iterator(part);
          }
          return true;
        });
  });
}

data::DatasetRef Unforgiving(const data::DatasetRef& input) {
  return Opened([=] {
    return data::NewStage([it = data::Iterator(input), first = std::optional<Error>()](
                              const data::Pull& pull, Tensors& out) mutable {
      if (first) throw Error(*first);
      try {
        return it.Next(pull, out);
      } catch (const Error& error) {
        if (!data::IsInterruption(error)) first = error;
        throw;
      } catch (const std::bad_alloc&) {
        first = Error(Code::kResourceExhausted, "out of memory");
        throw;
      }
    });
  });
}

uint64_t Mixed(uint64_t a, uint64_t b) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;  // The golden ratio's bits.
  const auto stirred = [](uint64_t x) {
    for (int i = 0; i < 2; ++i) x = (x ^ x >> 31) * kOdd;
    return x ^ x >> 31;
  };
  return stirred(stirred(a + kOdd) + b);
}

namespace {

constexpr uint64_t kFeistelRounds = 8;

int HalfBitsFor(int64_t count) {
  return std::max((static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1))) + 1) / 2, 4);
}

// A Feistel cipher, applied until the number is in range.
int64_t Enciphered(int64_t index, int64_t count, const auto& scramble) {
  const int half = HalfBitsFor(count);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  auto block = static_cast<uint64_t>(index);
  do {
    for (uint64_t round = 0; round < kFeistelRounds; ++round) {
      const uint64_t low = block & mask;
      block = low << half | ((block >> half ^ scramble(low * kFeistelRounds + round)) & mask);
    }
  } while (std::cmp_greater_equal(block, count));
  return static_cast<int64_t>(block);
}

}  // namespace

int64_t Permuted(int64_t index, int64_t count, uint64_t key) {
  return Enciphered(index, count, [=](uint64_t word) { return Mixed(key, word); });
}

std::function<int64_t(int64_t)> PermutationOf(int64_t count, uint64_t key) {
  constexpr int kMostTabulatedBits = 12;
  if (HalfBitsFor(count) > kMostTabulatedBits) {
    return [=](int64_t index) { return Permuted(index, count, key); };
  }
  std::vector<uint16_t> table(kFeistelRounds << HalfBitsFor(count));
  for (size_t word = 0; word < table.size(); ++word) {
    table[word] = static_cast<uint16_t>(Mixed(key, word));
  }
  return [count, table = std::move(table)](int64_t index) {
    return Enciphered(index, count, [&](uint64_t word) { return table[word]; });
  };
}

int64_t Saturated(int64_t a, int64_t b, int64_t c) {
  int64_t result = 0;
  const bool overflows =
      __builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result);
  return overflows ? INT64_MAX : result;
}

}  // namespace capstan::nn
