#pragma once

#include "model/saved_model/model_writer.h"
#include "ops/lookup/table.h"
#include "proto/saved_model.pb.h"

// The functions by which Python makes, fills, saves and restores a table of a new model.

namespace capstan {

ExportedFunction TableMaker(const Tensor& table, const std::string& shared_name);
// With no entries it does nothing.
ExportedFunction TableFiller(const Tensor& table, const Table::Entries* entries);

// From the stem of the checkpoint's keys, it gives a name, a slice and a tensor for the table's
// keys, and then for its values.
ExportedFunction TableSaver(const Tensor& table);
// Makes the results of that function's trace two dicts, as Python expects.
void NestAsSaveSpecs(proto::SavedConcreteFunction& trace);
ExportedFunction TableRestorer(const Tensor& table);

}  // namespace capstan
