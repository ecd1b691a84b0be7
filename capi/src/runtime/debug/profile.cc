#include "runtime/debug/profile.h"

#include <algorithm>

#include "core/error.h"
#include "runtime/debug/text_table.h"

namespace capstan::debug {
namespace {

std::string Milliseconds(int64_t nanoseconds) { return fmt::format("{:.3f}", nanoseconds / 1e6); }
std::string Megabytes(int64_t bytes) { return fmt::format("{:.2f}", bytes / 1e6); }

std::string TableOf(const char* title, std::vector<Profile::Row> rows, size_t most_rows) {
  Profile::Row total{"Total"};
  Profile::Row others;
  for (size_t i = 0; i < rows.size(); ++i) {
    total.Add(rows[i]);
    if (i >= most_rows) others.Add(rows[i]);
  }
  if (rows.size() > most_rows) {
    others.name = fmt::format("({} more)", rows.size() - most_rows);
    rows.resize(most_rows);
    rows.push_back(others);
  }
  TextTable table({title, "Calls", "Time ms", "Share", "Backward ms", "Allocated MB", "Peak MB"},
                  1);
  const auto add = [&](const Profile::Row& row) {
    const double share = 100.0 * row.nanoseconds / std::max<int64_t>(total.nanoseconds, 1);
    table.Add({row.name, WithCommas(row.calls), Milliseconds(row.nanoseconds),
               fmt::format("{:.1f}%", share), Milliseconds(row.backward_nanoseconds),
               Megabytes(row.allocated_bytes), Megabytes(row.peak_bytes)});
  };
  std::ranges::for_each(rows, add);
  add(total);
  return table.Text();
}

}  // namespace

void Profile::Row::Add(const Row& other) {
  calls += other.calls;
  nanoseconds += other.nanoseconds;
  backward_nanoseconds += other.backward_nanoseconds;
  allocated_bytes += other.allocated_bytes;
  peak_bytes = std::max(peak_bytes, other.peak_bytes);
}

void Profile::Record(Event event) {
  const int64_t time = event.own_time.count();
  const Row added{
      {}, 1, time, event.is_backward ? time : 0, event.allocated_bytes, event.live_bytes};
  const auto add_to = [&](Rows& rows, std::string_view& name) {
    auto row = rows.find(name);
    if (row == rows.end()) row = rows.emplace(name, Row{std::string(name)}).first;
    row->second.Add(added);
    name = row->first;
  };
  const std::lock_guard lock(mutex_);
  add_to(ops_, event.op);
  add_to(layers_, event.layer);
  if (timeline_.events.size() == kMostEvents) {
    ++timeline_.left_out;
    return;
  }
  const int next_thread = static_cast<int>(threads_.size());
  event.thread = threads_.try_emplace(std::this_thread::get_id(), next_thread).first->second;
  timeline_.events.push_back(event);
}

std::vector<Profile::Row> Profile::Sorted(const Rows& rows) const {
  std::vector<Row> sorted;
  const std::lock_guard lock(mutex_);
  sorted.reserve(rows.size());
  for (const auto& [name, row] : rows) sorted.push_back(row);
  std::ranges::sort(sorted, std::greater(), &Row::nanoseconds);
  return sorted;
}

std::vector<Profile::Row> Profile::ByOp() const { return Sorted(ops_); }

std::vector<Profile::Row> Profile::ByLayer() const { return Sorted(layers_); }

std::string Profile::Tables(size_t most_rows) const {
  return TableOf("Op", ByOp(), most_rows) + "\n\n" + TableOf("Layer", ByLayer(), most_rows);
}

Profile::Timeline Profile::timeline() const {
  const std::lock_guard lock(mutex_);
  return timeline_;
}

}  // namespace capstan::debug
