// The steps that hold elements: tensors' rows, caches and buffers.

#include <algorithm>
#include <deque>
#include <mutex>
#include <unordered_set>

#include "cpu/copy/rows.h"
#include "nn/catalog/bounds.h"
#include "nn/datasets/element_store.h"
#include "nn/datasets/recipe.h"
#include "ops/data/engine/stacking.h"

namespace capstan::nn {
namespace {

Tensor GatheredRows(const Tensor& table, std::span<const int64_t> rows) {
  Tensor batch =
      Tensor::Allocate(table.dtype(), Shape{std::ssize(rows)}.Concat(table.shape().Slice(1)));
  cpu::GatherRows(table, cpu::AxisSplit::Of(table.shape().dims(), 0), rows, batch);
  return batch;
}

// What the passes over one cache share.
class Shelf {
 public:
  // Its input always has the random numbers of the first pass, or elements would not fit together.
  Opening Frozen(const Dataset& input, const Opening& opening, const DiceRef& dice) {
    const std::lock_guard lock(mutex_);
    const auto place = std::distance(opening.order.begin(), std::ranges::find(opening.order, dice));
    if (!seed_) seed_ = Mixed(opening.seed, ~static_cast<uint64_t>(place));
    return Opening::For(input, *seed_, 0, opening.failures);
  }

  // The elements of a dataset that is not indexed, once a pass has read them all.
  std::shared_ptr<const ElementStore> whole() const {
    const std::lock_guard lock(mutex_);
    return whole_;
  }

  void SetWhole(std::shared_ptr<const ElementStore> elements) {
    const std::lock_guard lock(mutex_);
    if (!whole_) whole_ = std::move(elements);
  }

  ElementStore indexed;

 private:
  mutable std::mutex mutex_;
  std::optional<uint64_t> seed_;
  std::shared_ptr<const ElementStore> whole_;
};

data::DatasetRef StreamThroughShelf(const std::shared_ptr<Shelf>& shelf,
                                    const data::DatasetRef& input) {
  return Opened([=] {
    if (const std::shared_ptr<const ElementStore> whole = shelf->whole()) {
      return data::NewStage([whole, next = int64_t{0}](const data::Pull&, Tensors& out) mutable {
        if (next == whole->size()) return false;
        out = whole->Get(next++);
        return true;
      });
    }
    return data::NewStage(
        [shelf, it = data::Iterator(input), seen = std::make_shared<ElementStore>()](
            const data::Pull& pull, Tensors& out) mutable {
          const bool found = it.Next(pull, out);
          found ? seen->Keep(seen->size(), out) : shelf->SetWhole(seen);
          return found;
        });
  });
}

// The input is asked for all that some picks lack at once, so that it can work ahead.
data::DatasetRef ThroughShelf(const std::shared_ptr<Shelf>& shelf, const Dataset& input,
                              const Opening& frozen, const Picks& picks) {
  return InParts([=, next = int64_t{0}]() mutable -> data::DatasetRef {
    constexpr int64_t kPicksAtOnce = 4096;
    std::deque<int64_t> wanted;
    std::vector<Pick> lacking;
    std::unordered_set<int64_t> unread;
    while (next != picks.count && std::ssize(wanted) < kPicksAtOnce) {
      const int64_t index = wanted.emplace_back(picks.at(next++).index);
      if (!shelf->indexed.Has(index) && unread.insert(index).second) lacking.push_back({index});
    }
    if (wanted.empty()) return nullptr;
    const data::DatasetRef rest = OpenPicks(input, frozen, Picks::Of(lacking));
    return Opened([=] {
      return data::NewStage([shelf, left = wanted, missing = unread, it = data::Iterator(rest)](
                                const data::Pull& pull, Tensors& out) mutable {
        if (left.empty()) return false;
        if (missing.contains(left.front())) {
          if (!it.Next(pull, out)) return false;
          shelf->indexed.Keep(left.front(), out);
          missing.erase(left.front());
        }
        out = shelf->indexed.Get(left.front());
        left.pop_front();
        return true;
      });
    });
  });
}

Dataset Cached(const Dataset& input) {
  const auto shelf = std::make_shared<Shelf>();
  const DiceRef dice = std::make_shared<Dice>();
  Recipe recipe = Recipe::After(input);
  recipe.heritage.dice.clear();
  if (!input.recipe().heritage.dice.empty()) recipe.heritage.dice.push_back(dice);
  recipe.is_cached = true;
  recipe.open = [=](const Opening& opening, const Picks& picks) {
    const Opening frozen = shelf->Frozen(input, opening, dice);
    if (input.recipe().is_indexed) return Unforgiving(ThroughShelf(shelf, input, frozen, picks));
    return Picked(Unforgiving(StreamThroughShelf(shelf, OpenPicks(input, frozen, Picks::All()))),
                  picks);
  };
  return Dataset(std::move(recipe));
}

}  // namespace

data::DatasetRef ShuffledWhole(const data::DatasetRef& input, uint64_t key) {
  return Unforgiving(Opened([=] {
    return data::NewStage([key, it = data::Iterator(input), all = std::make_shared<ElementStore>(),
                           next = int64_t{0}](const data::Pull& pull, Tensors& out) mutable {
      while (it.Next(pull, out)) all->Keep(all->size(), out);
      if (next == all->size()) return false;
      out = all->Get(Permuted(next++, all->size(), key));
      return true;
    });
  }));
}

Dataset OfTable(int64_t count, const std::function<Tensors(std::span<const int64_t>)>& read) {
  Recipe recipe{.count = count, .is_indexed = true};
  recipe.open = [=](const Opening&, const Picks& picks) {
    return Loaded(picks,
                  [=](const Pick& pick) { return data::ViewRow(read({&pick.index, 1}), 0); });
  };
  recipe.gather = [=](const Opening&) -> Gather {
    return [=](std::span<Pick> picks) {
      std::vector<int64_t> rows(picks.size());
      std::ranges::transform(picks, rows.begin(), &Pick::index);
      return read(rows);
    };
  };
  return Dataset(std::move(recipe));
}

Dataset Dataset::OfRows(TensorSpan tensors) {
  Check(!tensors.empty(), "a dataset needs at least one tensor");
  RequireComponents(tensors, "the tensors of a dataset");
  return OfTable(data::CountRows(tensors),
                 [tables = Tensors(tensors.begin(), tensors.end())](std::span<const int64_t> rows) {
                   Tensors batch;
                   for (const Tensor& table : tables) batch.push_back(GatheredRows(table, rows));
                   return batch;
                 });
}

Dataset Dataset::Cache() const {
  Check(count() != kEndless, "an endless dataset cannot be cached. Cache it before it is repeated");
  Steps shuffles;
  const std::optional<Dataset> input = Unshuffled(*this, shuffles);
  return input ? Applied(shuffles, Cached(*input)) : Cached(*this);
}

Dataset Dataset::Prefetch(int64_t elements, const Ref<const Callback>& start_thread) const {
  RequireNotNegative("the number of elements to prefetch", elements);
  Recipe recipe = Recipe::After(*this);
  if (runs_host_code()) recipe.heritage.Add({.start_thread = start_thread});
  recipe.open = [elements, input = *this](const Opening& opening, const Picks& picks) {
    return data::Prefetch(OpenPicks(input, opening, picks),
                          elements > 0 ? elements : data::kAutotune);
  };
  recipe.input = *this;
  recipe.again = [=](const Dataset& other) { return other.Prefetch(elements, start_thread); };
  return Dataset(std::move(recipe));
}

}  // namespace capstan::nn
