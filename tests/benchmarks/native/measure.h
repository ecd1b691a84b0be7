#pragma once

// The method that every benchmark program shares, whatever its language: warm up, time batches of
// calls, and print the median batch as `NAME<TAB>nanoseconds for one call`.
//   PROGRAM [--threads N] [ROW...]
// The native ones also print `NAME.bytes`: how far the calls raised the peak of resident memory,
// and `NAME.peak`: that peak. Both mean most in a process that runs one row.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <limits>
#include <string>
#include <vector>

namespace bench {

using Step = std::function<void()>;

// `make` builds the inputs, outside the timing.
struct Row {
  std::string name;
  std::function<Step()> make;
};

struct Options {
  Options(int argc, char** argv) {
    for (int i = 1; i < argc; ++i) {
      if (std::string(argv[i]) == "--threads" && i + 1 < argc) {
        threads = std::stoi(argv[++i]);
      } else {
        rows.emplace_back(argv[i]);
      }
    }
  }
  bool Wants(const std::string& row) const {
    return rows.empty() || std::find(rows.begin(), rows.end(), row) != rows.end();
  }

  int threads = 1;
  std::vector<std::string> rows;
};

inline double Seconds(const Step& step, long calls) {
  const auto start = std::chrono::steady_clock::now();
  for (long i = 0; i < calls; ++i) step();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The step must have been called once. After three batches, `enough_seconds` of them will do.
inline double WarmNanoseconds(const Step& step, double enough_seconds) {
  constexpr double kBatchSeconds = 0.02;
  constexpr size_t kBatches = 11;
  long calls = 1;
  while (Seconds(step, calls) < kBatchSeconds) calls *= 2;
  std::vector<double> batches;
  for (double spent = 0;
       batches.size() < kBatches && (batches.size() < 3 || spent < enough_seconds);
       spent += batches.back()) {
    batches.push_back(Seconds(step, calls));
  }
  std::sort(batches.begin(), batches.end());
  return batches[(batches.size() - 1) / 2] / static_cast<double>(calls) * 1e9;
}

inline double Nanoseconds(const Step& step) {
  step();
  return WarmNanoseconds(step, std::numeric_limits<double>::infinity());
}

inline void Report(const std::string& name, double value) {
  std::printf("%s\t%.1f\n", name.c_str(), value);
  std::fflush(stdout);
}

// `field` is VmRSS for the present, or VmHWM for the peak.
inline double ResidentBytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field + ":") {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

inline void ResetPeak() { std::ofstream("/proc/self/clear_refs") << "5"; }

inline void Run(const Options& options, const std::vector<Row>& rows) {
  for (const Row& row : rows) {
    if (!options.Wants(row.name)) continue;
    const Step step = row.make();
    ResetPeak();
    const double before = ResidentBytes("VmRSS");
    Report(row.name, Nanoseconds(step));
    Report(row.name + ".bytes", ResidentBytes("VmHWM") - before);
    Report(row.name + ".peak", ResidentBytes("VmHWM"));
  }
}

}  // namespace bench
