#include "platform/posix/control_groups.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string_view>
#include <vector>

#include "platform/process.h"

namespace capstan {
namespace {

using Words = std::vector<std::string>;

Words WordsOf(std::istream&& text) { return {std::istream_iterator<std::string>(text), {}}; }

bool Lists(const std::string& list, std::string_view item) {
  return ("," + list + ",").find("," + std::string(item) + ",") != std::string::npos;
}

// The table of mounts writes a space in a path as \040.
std::string Unescaped(std::string path) {
  for (size_t i = 0; i + 3 < path.size(); ++i) {
    if (path[i] != '\\') continue;
    const int code = (path[i + 1] - '0') * 64 + (path[i + 2] - '0') * 8 + (path[i + 3] - '0');
    path.replace(i, 4, 1, static_cast<char>(code));
  }
  return path;
}

// A directory that shows the group `root` and those inside it.
struct Mount {
  std::string root;
  std::string directory;
  bool is_version2;
  std::string options;  // With version 1, these name the controllers.
};

std::vector<Mount> GroupMounts(std::istream& table) {
  std::vector<Mount> mounts;
  for (std::string line; std::getline(table, line);) {
    const size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    const Words place = WordsOf(std::istringstream(line.substr(0, dash)));
    const Words kind = WordsOf(std::istringstream(line.substr(dash + 3)));
    if (place.size() < 5) continue;
    mounts.push_back({place[3] == "/" ? "" : Unescaped(place[3]), Unescaped(place[4]),
                      kind.front() == "cgroup2", kind.back()});
  }
  return mounts;
}

// 0 for no limit, which is written as "max" or -1.
int64_t LimitAt(const Words& words, size_t position) {
  int64_t value = 0;
  if (position < words.size()) std::istringstream(words[position]) >> value;
  return std::max<int64_t>(value, 0);
}

void Tighten(GroupLimits& limits, const std::string& group) {
  const auto read = [&](const char* name) { return WordsOf(std::ifstream(group + "/" + name)); };
  const auto lower = [](int64_t& limit, int64_t value) {
    if (value > 0) limit = std::min(limit, value);
  };
  const auto lower_cores = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) lower(limits.cores, (quota - 1) / period + 1);
  };
  lower(limits.memory, LimitAt(read("memory.max"), 0));
  lower(limits.soft_memory, LimitAt(read("memory.high"), 0));
  const Words bandwidth = read("cpu.max");
  lower_cores(LimitAt(bandwidth, 0), LimitAt(bandwidth, 1));

  // The rest is version 1's.
  lower_cores(LimitAt(read("cpu.cfs_quota_us"), 0), LimitAt(read("cpu.cfs_period_us"), 0));
  const int64_t memory = LimitAt(read("memory.limit_in_bytes"), 0);
  if (memory == 0) return;
  lower(limits.memory, memory);
  // This also covers the enclosing groups that a container cannot see.
  const Words statistics = read("memory.stat");
  const auto inherited = std::ranges::find(statistics, "hierarchical_memory_limit");
  lower(limits.memory, LimitAt(statistics, inherited - statistics.begin() + 1));
}

bool Shows(const Mount& mount, const std::string& controllers, const std::string& group) {
  const auto both_have = [&](std::string_view controller) {
    return Lists(controllers, controller) && Lists(mount.options, controller);
  };
  const bool is_same_tree =
      mount.is_version2 ? controllers.empty() : both_have("memory") || both_have("cpu");
  const std::string path = group + "/";
  return is_same_tree && path.starts_with(mount.root + "/") &&
         path.find("/../", mount.root.size()) == std::string::npos;
}

}  // namespace

std::optional<GroupLimits> ReadControlGroups(const std::string& process) {
  std::ifstream groups(process + "/cgroup");
  std::ifstream table(process + "/mountinfo");
  if (!groups || !table) return std::nullopt;
  const std::vector<Mount> mounts = GroupMounts(table);
  GroupLimits limits;
  // Each line is number:controllers:group, with no controllers for version 2.
  for (std::string number, controllers, group; std::getline(groups, number, ':') &&
                                               std::getline(groups, controllers, ':') &&
                                               std::getline(groups, group);) {
    if (!group.starts_with('/')) continue;
    if (group == "/") group.clear();
    for (const Mount& mount : mounts) {
      if (!Shows(mount, controllers, group)) continue;
      for (std::string path = group.substr(mount.root.size());; path.resize(path.rfind('/'))) {
        Tighten(limits, mount.directory + path);
        if (path.empty()) break;
      }
    }
  }
  return limits;
}

// With CAPSTAN_PROC_SELF, a test names a directory to stand in for /proc/self.
std::optional<GroupLimits> ReadGroupLimits() {
  return ReadControlGroups(EnvironmentVariable("CAPSTAN_PROC_SELF").value_or("/proc/self"));
}

}  // namespace capstan
