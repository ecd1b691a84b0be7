// Examples a second on the Fashion-MNIST CNN: every rank together, against rank 0 alone while the
// others sleep. Each rank has one thread. The two take turns, and the medians are compared.

#include "library.h"
#include "measure.h"

namespace bench {
namespace {

constexpr int kRounds = 15;
constexpr int kStepsPerRound = 20;

Step CnnStep(Library& lib, int batch_size, bool distributed) {
  const std::shared_ptr<Capstan_Layer> model = lib.Cnn();
  const auto loss = [logits = Library::InTraining(model),
                     images = lib.Floats({batch_size, 28, 28, 1}),
                     labels = lib.Indices({batch_size}, 10)] {
    return Library::CrossEntropy(labels, logits(images));
  };
  loss();

  const auto adam = lib.Optimizer("Adam");
  if (distributed) lib.Distribute(adam.get(), model.get());
  return [&lib, adam, loss] { lib.Minimize(adam.get(), loss); };
}

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void Compare(Library& lib, int batch_alone, int batch_each) {
  const int rank = Capstan_DistributedRank(lib.status);
  const int size = Capstan_DistributedSize(lib.status);
  const Step alone = CnnStep(lib, batch_alone, false);
  const Step together = CnnStep(lib, batch_each, true);
  std::vector<double> one;
  std::vector<double> all;
  for (int round = 0; round < kRounds; ++round) {
    if (rank == 0) one.push_back(kStepsPerRound * batch_alone / Seconds(alone, kStepsPerRound));
    Capstan_Barrier(nullptr, lib.status);
    lib.Check();
    all.push_back(kStepsPerRound * batch_each * size / Seconds(together, kStepsPerRound));
  }
  if (rank != 0) return;
  std::printf("1 rank at batch %d: %.0f examples/s; %d ranks at %d each: %.0f examples/s; %.2fx\n",
              batch_alone, Median(one), size, batch_each, Median(all), Median(all) / Median(one));
}

}  // namespace
}  // namespace bench

int main() try {
  bench::Library library(1);
  const int size = Capstan_DistributedSize(library.status);
  library.Check();
  bench::Compare(library, 64, 64);
  bench::Compare(library, 64 * size, 64);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
