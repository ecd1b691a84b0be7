#include "ops/sparse/coordinates.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "cpu/copy/rows.h"

namespace capstan {
namespace {

// Negative, zero or positive, as `a` comes before, with or after `b`.
int CompareAlong(const Dims& axes, const int64_t* a, const int64_t* b) {
  for (const int64_t axis : axes) {
    if (a[axis] != b[axis]) return a[axis] < b[axis] ? -1 : 1;
  }
  return 0;
}

bool IsSortedAlong(const Coordinates& entries, const Dims& axes) {
  for (int64_t i = 1; i < entries.count; ++i) {
    if (CompareAlong(axes, entries[i - 1], entries[i]) > 0) return false;
  }
  return true;
}

struct KeyedEntry {
  uint64_t key;
  int64_t entry;
};

// A stable radix sort, which makes only the passes that the keys' size calls for.
void SortByKey(std::vector<KeyedEntry>& items, std::vector<KeyedEntry>& spare) {
  uint64_t used = 0;
  for (const KeyedEntry& item : items) used |= item.key;
  const int bits = std::clamp(static_cast<int>(std::bit_width(items.size())), 4, 11);
  const uint64_t mask = (uint64_t{1} << bits) - 1;
  for (int shift = 0; shift < 64 && used >> shift != 0; shift += bits) {
    Positions starts(mask + 2, 0);
    for (const KeyedEntry& item : items) ++starts[(item.key >> shift & mask) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const KeyedEntry& item : items) spare[starts[item.key >> shift & mask]++] = item;
    items.swap(spare);
  }
}

}  // namespace

Dims FirstAxes(int64_t count) {
  Dims axes(count, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Positions SortedOrder(const Coordinates& entries, const Dims& axes) {
  Positions order(entries.count);
  std::iota(order.begin(), order.end(), int64_t{0});
  if (IsSortedAlong(entries, axes)) return order;
  std::vector<KeyedEntry> items(order.size());
  std::vector<KeyedEntry> spare(order.size());
  for (const int64_t i : order) items[i].entry = i;
  for (size_t k = axes.size(); k-- > 0;) {
    int64_t lowest = INT64_MAX;
    for (int64_t i = 0; i < entries.count; ++i) lowest = std::min(lowest, entries[i][axes[k]]);
    for (KeyedEntry& item : items) {
      item.key = static_cast<uint64_t>(entries[item.entry][axes[k]]) - lowest;
    }
    SortByKey(items, spare);
  }
  for (size_t i = 0; i < order.size(); ++i) order[i] = items[i].entry;
  return order;
}

Groups GroupBy(const Coordinates& entries, const Dims& axes) {
  Groups groups{Positions(entries.count), {}};
  Positions& firsts = groups.firsts;
  for (const int64_t i : SortedOrder(entries, axes)) {
    if (firsts.empty() || CompareAlong(axes, entries[firsts.back()], entries[i]) != 0) {
      firsts.push_back(i);
    }
    groups.of_entry[i] = std::ssize(firsts) - 1;
  }
  return groups;
}

Pairing PairUp(const Coordinates& a, const Coordinates& b) {
  const Dims axes = FirstAxes(a.rank);
  const Positions order_a = SortedOrder(a, axes);
  const Positions order_b = SortedOrder(b, axes);
  Pairing pairs;
  pairs.in_a.reserve(a.count + b.count);
  pairs.in_b.reserve(a.count + b.count);
  for (int64_t i = 0, j = 0; i < a.count || j < b.count;) {
    int side = i < a.count ? -1 : 1;
    if (i < a.count && j < b.count) side = CompareAlong(axes, a[order_a[i]], b[order_b[j]]);
    pairs.in_a.push_back(side <= 0 ? order_a[i++] : -1);
    pairs.in_b.push_back(side >= 0 ? order_b[j++] : -1);
  }
  return pairs;
}

Positions Matches(const Coordinates& wanted, const Coordinates& among) {
  const Pairing pairs = PairUp(wanted, among);
  Positions matches(wanted.count);
  for (size_t i = 0; i < pairs.in_a.size(); ++i) {
    if (pairs.in_a[i] >= 0) matches[pairs.in_a[i]] = pairs.in_b[i];
  }
  return matches;
}

Tensor Picked(const Tensor& from, std::span<const int64_t> rows) {
  const Shape shape = Shape{std::ssize(rows)}.Concat(from.shape().Slice(1));
  Tensor picked = std::ranges::find(rows, -1) == rows.end() ? Tensor::Allocate(from.dtype(), shape)
                                                            : Tensor::Zeros(from.dtype(), shape);
  cpu::GatherRows(from, cpu::AxisSplit::Of(from.shape().dims(), 0), rows, picked);
  return picked;
}

Positions RowsOfValues(const Dims& splits) {
  Positions rows(splits.back());
  for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
    std::fill(rows.begin() + splits[row], rows.begin() + splits[row + 1], row);
  }
  return rows;
}

Positions RowsOfValues(int64_t count, int64_t width) {
  Positions rows(count);
  for (int64_t i = 0, row = 0; i < count; i += width) std::fill_n(rows.begin() + i, width, row++);
  return rows;
}

}  // namespace capstan
