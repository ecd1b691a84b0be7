#include "platform/posix/control_groups.h"

#include <filesystem>
#include <fstream>

#include "platform/process.h"
#include "support/catch.h"

namespace capstan::testing {
namespace {

namespace fs = std::filesystem;

// A stand-in for /proc/self, with its control groups mounted beside it.
class MockTree {
 public:
  explicit MockTree(const std::string& groups) { Write("cgroup", groups); }
  ~MockTree() { fs::remove_all(root_); }

  void Mount(const std::string& group, const std::string& directory, const std::string& kind) {
    mounts_ +=
        "36 27 0:32 " + group + " " + (root_ / directory).string() + " rw shared:9 - " + kind;
    Write("mountinfo", mounts_ += "\n");
  }
  void Write(const std::string& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << "\n";
  }
  GroupLimits Limits() const { return ReadControlGroups(root_).value(); }

 private:
  fs::path root_ = fs::temp_directory_path() / ("capstan-groups-" + std::to_string(ProcessId()));
  std::string mounts_ = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n";
};

}  // namespace

TEST_CASE("the tightest limit of a version 2 group and its ancestors binds") {
  MockTree tree("0::/pods/pod:1/task");
  tree.Mount("/", "groups", "cgroup2 cgroup2 rw");
  tree.Write("groups/pods/pod:1/task/memory.max", "max");
  tree.Write("groups/pods/pod:1/task/cpu.max", "max 100000");
  CHECK(tree.Limits().memory == INT64_MAX);
  CHECK(tree.Limits().cores == INT64_MAX);

  tree.Write("groups/pods/pod:1/memory.max", "9000");
  tree.Write("groups/pods/memory.max", "5000");
  tree.Write("groups/pods/other/memory.max", "1");
  tree.Write("groups/memory.high", "4000");
  tree.Write("groups/pods/pod:1/cpu.max", "250000 100000");
  tree.Write("groups/pods/cpu.max", "800000 100000");
  CHECK(tree.Limits().memory == 5000);
  CHECK(tree.Limits().soft_memory == 4000);
  CHECK(tree.Limits().cores == 3);
}

TEST_CASE("each version 1 controller has a group and a mount of its own") {
  MockTree tree("4:memory:/job/step\n3:cpuset:/other\n2:cpu,cpuacct:/slice/unit\n0::/");
  tree.Mount("/", "memory", "cgroup cgroup rw,memory");
  tree.Mount("/", "cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct");
  tree.Mount("/", "unified", "cgroup2 cgroup2 rw");
  tree.Write("memory/job/step/memory.limit_in_bytes", "9223372036854771712");
  tree.Write("memory/job/memory.limit_in_bytes", "7000");
  tree.Write("memory/slice/memory.limit_in_bytes", "1");
  for (const auto& [group, quota] :
       {std::pair{"slice/unit", "-1"}, {"slice", "100000"}, {"other", "1"}, {"job", "1"}}) {
    tree.Write(std::string("cpu,cpuacct/") + group + "/cpu.cfs_quota_us", quota);
    tree.Write(std::string("cpu,cpuacct/") + group + "/cpu.cfs_period_us", "50000");
  }
  CHECK(tree.Limits().memory == 7000);
  CHECK(tree.Limits().cores == 2);
}

TEST_CASE("a container that sees only its own group still finds the limits above it") {
  MockTree tree("4:memory:/docker/abc/inner");
  tree.Mount("/docker/abc", "my\\040groups", "cgroup cgroup rw,memory");
  tree.Write("my groups/inner/memory.limit_in_bytes", "8000");
  CHECK(tree.Limits().memory == 8000);
  tree.Write("my groups/inner/memory.stat", "cache 1\nhierarchical_memory_limit 6000\nswap 2");
  CHECK(tree.Limits().memory == 6000);
}

TEST_CASE("a mount of another group lends no limit") {
  MockTree tree(GENERATE("0::/docker/abcd", "0::/docker/abc/../x", "0::docker", "nonsense"));
  tree.Mount("/docker/abc", "groups", "cgroup2 cgroup2 rw");
  tree.Write("groups/memory.max", "1");
  CHECK(tree.Limits().memory == INT64_MAX);
  CHECK(!ReadControlGroups("/no/such/directory"));
}

}  // namespace capstan::testing
