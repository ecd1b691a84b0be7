#pragma once

#include <memory>

#include "cpu/random/random.h"
#include "nn/fit/plan.h"
#include "nn/fit/ranks.h"

namespace capstan::nn::fit {

// Batches: a model's inputs, then the labels of each objective, and then any weights.
struct Source {
  // Fails if an element turns out to be one example. `other` is its labels, or the model's output.
  void RequireBatch(const Tensor& input, const Tensor& other) const;

  Dataset batches;
  std::optional<int64_t> inputs;  // How many they are, if that is known.
  bool is_shared_out;             // Whether the ranks are to take its batches in turn.
  std::string description;        // Of what the batches do not show at once.
};

struct Sources {
  Source training;
  std::optional<Source> validation;
};

// Every rank must call these. The first is for Evaluate and Predict.
Source SourceOf(const Plan& plan, const Ranks& ranks);
Sources SourcesForTraining(const Plan& plan, const Ranks& ranks);

// From the process's stream. It is the leading rank's.
uint64_t DrawSeed(const Ranks& ranks);

struct Batch {
  Tensors tensors;
  cpu::Philox randomness;  // For what the model draws. It follows from the batch's place alone.
};

// One rank's batches, pass after pass.
class Feed {
 public:
  // How far it has come.
  struct Place {
    void Visit(Archive& archive) { archive(pass, taken, last_pass, last_index, last_digest); }

    int64_t pass = 0;
    int64_t taken = 0;
    // The latest batch, by which a resumed run knows its data again.
    int64_t last_pass = -1;
    int64_t last_index = 0;
    std::string last_digest = {};
  };

  Feed(Source source, const Ranks& ranks, uint64_t seed);

  const Source& source() const { return source_; }
  int64_t pass() const { return place_.pass; }
  // The most batches that a rank has in a pass. Negative if that is not known.
  int64_t length() const;

  // Nothing at the end of the pass.
  std::optional<Batch> Next(const Frame& frame);
  void BeginPass(int64_t pass);
  // The latest batch, or else the next. Empty if there is neither.
  const Tensors& Sample(const Frame& frame);

  Place place() const;
  // Returns whether the batch before that place is what it was.
  bool Resume(const Frame& frame, const Place& place);

 private:
  bool Fetch(const Frame& frame, Tensors& tensors);

  const Source source_;
  const uint64_t seed_;
  const int64_t shards_;
  const int64_t shard_;
  const Ranks ranks_;
  Place place_;
  std::unique_ptr<Pass> pass_;
  bool has_ended_ = false;
  Tensors last_;
  Tensors peeked_;
};

}  // namespace capstan::nn::fit
