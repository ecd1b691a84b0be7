// The steps that choose and order elements.

#include <algorithm>
#include <cmath>

#include "nn/catalog/bounds.h"
#include "nn/datasets/recipe.h"

namespace capstan::nn {
namespace {

// From an element's pick to that of the input's element which it is.
using Renumbering = std::function<Pick(const Pick&)>;

Recipe Renumbered(const Dataset& input, int64_t count, bool keeps_order,
                  const std::function<Renumbering(const Opening&)>& bind) {
  Recipe recipe = Recipe::After(input);
  recipe.count = recipe.most = count;
  recipe.open = [=](const Opening& opening, const Picks& picks) {
    const auto at = [outer = picks.at, renumber = bind(opening)](int64_t i) {
      return renumber(outer(i));
    };
    return OpenPicks(input, opening, {picks.count, at, picks.rises && keeps_order});
  };
  if (!input.recipe().gather) return recipe;
  recipe.gather = [=](const Opening& opening) -> Gather {
    return
        [renumber = bind(opening), gather = input.recipe().gather(opening)](std::span<Pick> picks) {
          for (Pick& pick : picks) pick = renumber(pick);
          return gather(picks);
        };
  };
  return recipe;
}

// Some of the elements, in their order. `amend` finishes the recipe.
Dataset Subset(const Dataset& input, int64_t count,
               const std::function<int64_t(int64_t)>& source_of,
               const std::function<void(Recipe&)>& amend = nullptr) {
  const Recipe& before = input.recipe();
  if (before.decodes) return before.again(Subset(*before.input, count, source_of, amend));
  Recipe recipe = Renumbered(input, count, true, [=](const Opening&) -> Renumbering {
    return [=](const Pick& pick) { return Pick{source_of(pick.index), pick.round}; };
  });
  recipe.is_cached = before.is_cached;
  if (amend) amend(recipe);
  return Dataset(std::move(recipe));
}

// Whether a shuffle would mix its input better, or hold less, than it would the dataset itself.
bool IsBetterShuffledBefore(const Dataset& dataset) {
  const Recipe& recipe = dataset.recipe();
  if ((recipe.is_indexed && recipe.count >= 0) || !recipe.input || recipe.is_shuffle) return false;
  const Recipe& before = recipe.input->recipe();
  return recipe.decodes || before.is_indexed || before.is_cached || before.open_shuffled ||
         before.round || IsBetterShuffledBefore(*recipe.input);
}

Recipe ShuffledByNumber(const Dataset& input, const DiceRef& dice) {
  const int64_t count = input.count();
  return Renumbered(input, count, false, [=](const Opening& opening) -> Renumbering {
    const uint64_t key = opening.KeyOf(dice);
    return [count, key, first = PermutationOf(count, Mixed(key, 0))](const Pick& pick) {
      if (pick.round == 0) return Pick{first(pick.index), 0};
      return Pick{Permuted(pick.index, count, Mixed(key, pick.round)), pick.round};
    };
  });
}

Recipe ShuffledInBuffer(const Dataset& input, const DiceRef& dice, int64_t buffer) {
  // These are not fitted to the machine, since the order depends on them.
  constexpr int64_t kUsualElements = 100'000;
  constexpr int64_t kUsualBytes = 128 << 20;
  const bool is_whole = buffer == 0 && input.recipe().is_cached;
  const int64_t elements = buffer > 0 ? buffer : kUsualElements;
  const int64_t bytes = buffer > 0 ? INT64_MAX : kUsualBytes;
  Recipe recipe = Recipe::After(input);
  recipe.is_indexed = false;
  recipe.open = [=](const Opening& opening, const Picks& picks) {
    const uint64_t key = opening.KeyOf(dice);
    const auto& open_shuffled = input.recipe().open_shuffled;
    const data::DatasetRef all =
        open_shuffled ? open_shuffled(key) : OpenPicks(input, opening, Picks::All());
    if (is_whole) return Picked(ShuffledWhole(all, key), picks);
    const auto seeds = New<data::SeedGenerator>(cpu::Philox{key}, false);
    return Picked(data::Shuffle(all, elements, seeds, bytes), picks);
  };
  return recipe;
}

Dataset ShuffledWith(const Dataset& input, const DiceRef& dice, int64_t buffer) {
  const Recipe& before = input.recipe();
  if (IsBetterShuffledBefore(input)) return before.again(ShuffledWith(*before.input, dice, buffer));
  if (before.round) return ShuffledWith(*before.round, dice, buffer).Repeat();
  Recipe recipe = before.is_indexed && input.count() >= 0 ? ShuffledByNumber(input, dice)
                                                          : ShuffledInBuffer(input, dice, buffer);
  recipe.heritage.Add({.dice = {dice}, .is_shuffled = true, .lacks_seed = !dice->seed});
  recipe.is_shuffle = true;
  recipe.input = input;
  recipe.again = [=](const Dataset& other) { return ShuffledWith(other, dice, buffer); };
  return Dataset(std::move(recipe));
}

// Cuts every `total` elements into `held` runs of about one length, and holds back one of each run.
// So both parts keep their order, and each class of a sorted dataset gives its share.
struct Strata {
  int64_t Begin(int64_t run) const { return Saturated(run, total, 0) / held; }
  int64_t HeldOf(int64_t run) const {
    const auto length =
        static_cast<uint64_t>(std::max<int64_t>(Begin(Saturated(run, 1, 1)) - Begin(run), 1));
    return Saturated(Begin(run), 1, static_cast<int64_t>(Mixed(seed, run) % length));
  }
  int64_t Kept(int64_t i) const {
    const int64_t run = Saturated(i, held, held - 1) / (total - held);
    const int64_t index = Saturated(i, 1, run);
    return Saturated(index, 1, index >= HeldOf(run) ? 1 : 0);
  }

  int64_t total;
  int64_t held;
  uint64_t seed;
};

std::pair<Dataset, Dataset> SplitInOrder(const Dataset& input, double fraction, uint64_t seed) {
  // After a filter that draws at random, an element would have another place in each pass.
  if (const Recipe& last = input.recipe(); !last.is_indexed && last.input) {
    const auto [kept, held] = SplitInOrder(*last.input, fraction, seed);
    return {last.again(kept), last.again(held)};
  }
  constexpr int64_t kTotalOfStream = 1'000'000;
  const bool is_counted = input.count() >= 0;
  const int64_t total = is_counted ? input.count() : kTotalOfStream;
  const Strata strata{total, std::llround(fraction * static_cast<double>(total)), seed};
  Check(strata.held > 0 && strata.held < total,
        "a share of {} of {} elements leaves one part empty", fraction, total);
  Check(Saturated(total, strata.held, total) < INT64_MAX, "{} elements are too many to split",
        total);
  return {Subset(input, is_counted ? total - strata.held : input.count(),
                 [=](int64_t i) { return strata.Kept(i); }),
          Subset(input, is_counted ? strata.held : input.count(),
                 [=](int64_t i) { return strata.HeldOf(i); })};
}

Recipe RepeatedInOrder(const Dataset& input, int64_t times, int64_t count) {
  Recipe recipe = Recipe::After(input);
  recipe.count = recipe.most = count;
  recipe.is_indexed = false;
  recipe.open = [=](const Opening& opening, const Picks& picks) {
    const auto has_any = std::make_shared<bool>(false);
    const auto note = [=](const data::Pull&, TensorSpan element) {
      *has_any = true;
      return Tensors(element.begin(), element.end());
    };
    const auto next = [=, round = int64_t{0}]() mutable -> data::DatasetRef {
      if (round == times) return nullptr;
      if (round > 0 && !std::exchange(*has_any, false)) {
        Check(times >= 0, "an empty dataset cannot be repeated for ever");
        return nullptr;
      }
      Opening again = opening;
      again.round = Mixed(opening.round, round++);
      return data::Map(OpenPicks(input, again, Picks::All()), {note, data::AnyElements()});
    };
    return Picked(InParts(next), picks);
  };
  return recipe;
}

}  // namespace

Dataset Dataset::Shuffle(std::optional<uint64_t> seed, int64_t buffer) const {
  RequireNotNegative("the size of a shuffle's buffer", buffer);
  const auto dice = std::make_shared<Dice>();
  dice->seed = seed;
  return ShuffledWith(*this, dice, buffer);
}

Dataset Dataset::Take(int64_t count) const {
  RequireNotNegative("the count to take", count);
  const int64_t held = this->count();
  const int64_t most = recipe_->most >= 0 ? std::min(recipe_->most, count) : count;
  return Subset(*this, held == kUnknown ? held : most, std::identity(),
                [=](Recipe& recipe) { recipe.most = most; });
}

Dataset Dataset::Skip(int64_t count) const {
  RequireNotNegative("the count to skip", count);
  // Skipping into repetitions is how a run goes on, and no split.
  Check(count == 0 || !recipe_->heritage.is_shuffled || recipe_->heritage.repeats,
        "each pass would skip other elements, so the rest would overlap a part that was taken. "
        "Use Split, or skip before the dataset is shuffled");
  const int64_t held = this->count();
  return Subset(*this, held < 0 ? held : std::max<int64_t>(held - count, 0),
                [=](int64_t i) { return Saturated(i, 1, count); });
}

Dataset Dataset::Repeat(int64_t times) const {
  Check(times >= kEndless, "a dataset cannot be repeated {} times", times);
  if (times == 0) return Take(0);
  const int64_t each = count();
  if (times == 1 || each == 0 || each == kEndless) return *this;
  const int64_t total = times < 0 ? kEndless : each < 0 ? each : CheckedMultiply(each, times);
  const auto bind = [=](const Opening&) -> Renumbering {
    return [=](const Pick& pick) {
      return Pick{pick.index % each, Mixed(pick.round, pick.index / each)};
    };
  };
  Recipe recipe = recipe_->is_indexed ? Renumbered(*this, total, false, bind)
                                      : RepeatedInOrder(*this, times, total);
  recipe.heritage.repeats = true;
  if (times < 0) recipe.round = *this;
  return Dataset(std::move(recipe));
}

Dataset Dataset::Shard(int64_t shards, int64_t index) const {
  RequirePositive("the number of shards", shards);
  Check(index >= 0 && index < shards, "the index of one of {} shards must be from 0 to {}, got {}",
        shards, shards - 1, index);
  Steps shuffles;
  const std::optional<Dataset> input =
      recipe_->heritage.lacks_seed ? Unshuffled(*this, shuffles) : *this;
  Check(input.has_value(),
        "each shard would come from another order, so they would overlap. Shard the dataset "
        "before it is shuffled, or give the shuffle a seed");
  const int64_t n = input->count();
  return Applied(shuffles, Subset(
                               *input, n < 0 ? n : n / shards + (index < n % shards ? 1 : 0),
                               [=](int64_t i) { return Saturated(i, shards, index); },
                               [](Recipe& recipe) { recipe.heritage.is_sharded = true; }));
}

std::pair<Dataset, Dataset> Dataset::Split(double fraction, uint64_t seed) const {
  Check(fraction > 0 && fraction < 1, "the validation share must be between 0 and 1, got {}",
        fraction);
  Steps shuffles;
  const std::optional<Dataset> input = Unshuffled(*this, shuffles);
  Check(input && !recipe_->heritage.repeats,
        "the same examples would be in both parts. Split the dataset before it is {}",
        input ? "repeated" : "shuffled");
  const auto [kept, held] = SplitInOrder(*input, fraction, seed);
  return {Applied(shuffles, kept), Applied(shuffles, held)};
}

}  // namespace capstan::nn
