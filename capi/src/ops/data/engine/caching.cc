#include <optional>

#include "formats/tensorflow/checkpoint/bundle.h"
#include "ops/data/engine/datasets.h"

namespace capstan::data {
namespace {

// TensorFlow's, so that either library reads the other's files.
std::string CacheKey(int64_t element, size_t component, size_t components) {
  return fmt::format("{:7}_{:{}}", element, component, std::to_string(components - 1).size());
}

// Passes its input on, and commits the file at the end. Left unfinished, it leaves no trace.
class CacheWriter final : public Stage {
 public:
  CacheWriter(const DatasetRef& input, std::string prefix)
      : it_(input), prefix_(std::move(prefix)) {}

  bool Next(const Pull& pull, Element& out) override {
    const bool found = it_.Next(pull, out);
    try {
      if (!has_failed_) Write(out);
    } catch (Error& error) {
      has_failed_ = true;
      writer_.reset();
      transaction_.reset();
      error.Prefix(fmt::format("caching in '{}'", prefix_));
      throw;
    }
    return found;
  }

 private:
  void Write(const Element& element) {
    if (!writer_) {
      const BundlePlace place(prefix_);
      writer_.emplace(transaction_.emplace(place.directory), place.name);
    }
    for (size_t i = 0; i < element.size(); ++i) {
      writer_->Add(CacheKey(written_, i, element.size()), element[i]);
    }
    ++written_;
    if (!element.empty()) return;
    writer_->Finish();
    transaction_->Commit();
  }

  Iterator it_;
  const std::string prefix_;
  std::optional<Transaction> transaction_;
  std::optional<BundleWriter> writer_;
  int64_t written_ = 0;
  bool has_failed_ = false;
};

Ref<Stage> ReadCache(const std::string& prefix, size_t components) {
  return NewStage([=, reader = std::unique_ptr<BundleReader>(), next = int64_t{0}](
                      const Pull&, Element& out) mutable {
    const int64_t element = next++;
    if (element == 0) {
      auto opened = std::make_unique<BundleReader>(prefix);
      const size_t count = opened->Keys().size();
      Check(count == 0 ||
                (count % components == 0 && opened->Has(CacheKey(0, components - 1, components)) &&
                 !opened->Has(CacheKey(0, components, components))),
            "'{}' is not a cache of elements with {} components", prefix, components);
      reader = std::move(opened);
    }
    if (!reader || !reader->Has(CacheKey(element, 0, components))) return false;
    for (size_t i = 0; i < components; ++i) {
      out.push_back(reader->Read(CacheKey(element, i, components)));
    }
    return true;
  });
}

}  // namespace

DatasetRef ElementCache::Get() const {
  const std::lock_guard lock(mutex_);
  return elements_;
}

void ElementCache::SetIfEmpty(const DatasetRef& elements) {
  const std::lock_guard lock(mutex_);
  if (!elements_) elements_ = elements;
}

DatasetRef CacheInMemory(const DatasetRef& input, const Ref<ElementCache>& cache) {
  return NewDataset(input->spec(), input->cardinality(), [=] {
    if (const DatasetRef cached = cache->Get()) return cached->Open();
    return NewStage([=, it = Iterator(input), seen = std::vector<Element>()](const Pull& pull,
                                                                             Element& out) mutable {
      const bool found = it.Next(pull, out);
      if (found) seen.push_back(out);
      // A consumer that knows the count may never ask past the last element.
      if (!found || std::ssize(seen) == input->cardinality()) {
        cache->SetIfEmpty(FromElements(input->spec(), std::exchange(seen, {})));
      }
      return found;
    });
  });
}

DatasetRef CacheInFile(const DatasetRef& input, const std::string& prefix) {
  for (const TensorType& type : input->spec()) {
    if (!kHandle.Contains(type.dtype)) continue;
    Fail(Code::kUnimplemented, "sparse, ragged and nested elements can be cached only in memory");
  }
  return NewDataset(input->spec(), input->cardinality(), [=, path = LocalPath(prefix)] {
    return NewStage([=, chosen = Ref<Stage>()](const Pull& pull, Element& out) mutable {
      if (!chosen && Exists(IndexFileOf(path))) chosen = ReadCache(path, input->spec().size());
      if (!chosen) chosen = New<CacheWriter>(input, path);
      return chosen->Next(pull, out);
    });
  });
}

}  // namespace capstan::data
