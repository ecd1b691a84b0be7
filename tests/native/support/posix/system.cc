#include "support/system.h"

#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __APPLE__
#include <libproc.h>
#endif

#include <cstdlib>
#include <fstream>

#include "platform/files.h"
#include "platform/process.h"
#include "support/catch.h"

namespace capstan::testing {
namespace {

std::string ThisProgram() {
  std::string path;
#ifdef __APPLE__
  path.resize(PROC_PIDPATHINFO_MAXSIZE);
  path.resize(proc_pidpath(getpid(), path.data(), path.size()));
#else
  REQUIRE(!os::ReadLink("/proc/self/exe", path));
#endif
  return path;
}

}  // namespace

int64_t ResidentBytes() {
#ifdef __APPLE__
  rusage_info_v0 usage = {};
  proc_pid_rusage(getpid(), RUSAGE_INFO_V0, reinterpret_cast<rusage_info_t*>(&usage));
  return static_cast<int64_t>(usage.ri_phys_footprint);
#else
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "RssAnon:";) {
  }
  int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes << 10;
#endif
}

void SetVariable(const std::string& name, const std::string& value) {
  REQUIRE((value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1)) == 0);
}

int RunTestsInAChild(const std::string& tag) {
  const std::string emulator = EnvironmentVariable("CAPSTAN_TEST_EMULATOR").value_or("");
  const int status = std::system((emulator + " '" + ThisProgram() + "' '" + tag + "'").c_str());
  REQUIRE(WIFEXITED(status));
  return WEXITSTATUS(status);
}

void CapThisProcess() {
#ifdef __linux__
  const rlimit memory = {size_t{1} << 30, RLIM_INFINITY};
  REQUIRE(setrlimit(RLIMIT_DATA, &memory) == 0);
#endif
  const rlimit seconds = {60, RLIM_INFINITY};
  REQUIRE(setrlimit(RLIMIT_CPU, &seconds) == 0);
}

void RunOnStackOf(size_t bytes, std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread = {};
  REQUIRE(pthread_create(&thread, &attributes, run, &body) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

std::string FolderForTemporaryFiles() {
  return EnvironmentVariable("TMPDIR").value_or(access("/dev/shm", W_OK) == 0 ? "/dev/shm"
                                                                              : "/tmp");
}

}  // namespace capstan::testing
