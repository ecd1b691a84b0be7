#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "formats/files/file.h"

namespace capstan {

namespace proto {
class Event;
}

// An event file behind a resource handle. Each event goes to the file at once, as one whole record
// or not at all. Safe on any thread.
class SummaryWriter final : public HandleTarget {
 public:
  SummaryWriter();

  Tensor NewHandle() { return Tensor::OfHandle(DType::kResource, this, id_); }
  Ref<const HandleData> Describe() const override { return nullptr; }

  // Starts a new file. One that is open already stays so, as in TensorFlow.
  void Open(const std::string& directory, std::string_view suffix);
  std::string path() const;
  // An integer scalar, a variable that holds one, or absent.
  void SetDefaultStep(Tensor step);
  // Fails if there is none.
  int64_t DefaultStep() const;

  // Stamps the event with the time.
  void Write(proto::Event& event);
  void Flush();
  void Close();

 private:
  void WriteLocked(proto::Event& event);
  void SyncLocked();

  const uint64_t id_;
  mutable std::mutex mutex_;
  File file_;
  std::string path_;
  std::vector<std::string> unsynced_folders_;
  int64_t size_ = 0;
  Tensor default_step_;
};

}  // namespace capstan
