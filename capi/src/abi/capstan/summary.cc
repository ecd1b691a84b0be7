#include "capstan/summary.h"

#include "abi/boundary.h"
#include "abi/frames.h"
#include "formats/tensorflow/summary/summary.h"
#include "formats/tensorflow/summary/summary_writer.h"

using namespace capstan;
using namespace capstan::abi;

struct Capstan_SummaryWriter {
  Ref<SummaryWriter> writer;
};

namespace {

SummaryWriter& WriterOf(Capstan_SummaryWriter* writer) { return *Require(writer, "writer").writer; }

SummarySpec SpecOf(Capstan_SummaryWriter* writer, const char* tag, TFE_TensorHandle* value,
                   TFE_TensorHandle* step, const char* description) {
  return {writer != nullptr ? writer->writer->NewHandle() : Tensor(), &Require(tag, "tag"),
          RequireTensor(value, "value"), Borrow(step), description != nullptr ? description : ""};
}

}  // namespace

Capstan_SummaryWriter* Capstan_NewSummaryWriter(const char* directory, TF_Status* status) {
  return Guard(status, [&] {
    const auto writer = New<SummaryWriter>();
    writer->Open(&Require(directory, "directory"), ".v2");
    return new Capstan_SummaryWriter{writer};
  });
}

TF_Buffer* Capstan_SummaryWriterPath(Capstan_SummaryWriter* writer, TF_Status* status) {
  return Guard(status, [&] { return ToBuffer(WriterOf(writer).path()); });
}

void Capstan_SummaryWriterSetStep(Capstan_SummaryWriter* writer, TFE_TensorHandle* step,
                                  TF_Status* status) {
  Guard(status, [&] { WriterOf(writer).SetDefaultStep(Borrow(step)); });
}

void Capstan_SummaryWriterFlush(Capstan_SummaryWriter* writer, TF_Status* status) {
  Guard(status, [&] { WriterOf(writer).Flush(); });
}

void Capstan_SummaryWriterClose(Capstan_SummaryWriter* writer, TF_Status* status) {
  Guard(status, [&] { WriterOf(writer).Close(); });
}

void Capstan_DeleteSummaryWriter(Capstan_SummaryWriter* writer) { delete writer; }

Capstan_Frame* Capstan_FrameWithSummaryWriter(Capstan_Frame* frame, Capstan_SummaryWriter* writer) {
  return Guard(nullptr, [&] {
    Frame changed = FrameOf(frame);
    changed.summary_writer = writer != nullptr ? writer->writer.get() : nullptr;
    return new Capstan_Frame{std::move(changed)};
  });
}

void Capstan_WriteScalar(Capstan_Frame* frame, Capstan_SummaryWriter* writer, const char* tag,
                         TFE_TensorHandle* value, TFE_TensorHandle* step, const char* description,
                         TF_Status* status) {
  Guard(status,
        [&] { WriteScalar(FrameOf(frame), SpecOf(writer, tag, value, step, description)); });
}

void Capstan_WriteHistogram(Capstan_Frame* frame, Capstan_SummaryWriter* writer, const char* tag,
                            TFE_TensorHandle* value, TFE_TensorHandle* step, int num_buckets,
                            const char* description, TF_Status* status) {
  Guard(status, [&] {
    WriteHistogram(FrameOf(frame), SpecOf(writer, tag, value, step, description), num_buckets);
  });
}

void Capstan_WriteText(Capstan_Frame* frame, Capstan_SummaryWriter* writer, const char* tag,
                       TFE_TensorHandle* value, TFE_TensorHandle* step, const char* description,
                       TF_Status* status) {
  Guard(status, [&] { WriteText(FrameOf(frame), SpecOf(writer, tag, value, step, description)); });
}
