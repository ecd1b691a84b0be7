#include "distributed/mpi.h"

#include <algorithm>

#include "platform/loading.h"

namespace capstan::distributed {
namespace {

struct LibraryName {
  Mpi::Family family;
  const char* name;
  int version;
};

constexpr std::array<LibraryName, 3> kLibraries = {{{Mpi::Family::kOpenMpi, "mpi", 40},
                                                    {Mpi::Family::kMpich, "mpi", 12},
                                                    {Mpi::Family::kMpich, "mpich", 12}}};

class Binder {
 public:
  explicit Binder(SharedLibrary library) : library_(library) {}

  template <typename Slot>
  void operator()(Slot& slot, const char* symbol) {
    // The host may hold its own copy of a constant, which the library then uses too.
    void* address = SharedLibrary::OfProcess().Find(symbol);
    if (address == nullptr) address = library_.Find(symbol);
    if (address == nullptr) missing_ = symbol;
    slot = reinterpret_cast<Slot>(address);
  }

  const char* missing() const { return missing_; }

 private:
  SharedLibrary library_;
  const char* missing_ = nullptr;
};

void BindFunctions(Mpi& mpi, Binder& bind) {
  bind(mpi.Get_library_version, "MPI_Get_library_version");
  bind(mpi.Error_string, "MPI_Error_string");
  bind(mpi.Initialized, "MPI_Initialized");
  bind(mpi.Finalized, "MPI_Finalized");
  bind(mpi.Init_thread, "MPI_Init_thread");
  bind(mpi.Finalize, "MPI_Finalize");
  bind(mpi.Comm_idup, "MPI_Comm_idup");
  bind(mpi.Comm_set_errhandler, "MPI_Comm_set_errhandler");
  bind(mpi.Comm_rank, "MPI_Comm_rank");
  bind(mpi.Comm_size, "MPI_Comm_size");
  bind(mpi.Test, "MPI_Test");
  bind(mpi.Ibcast, "MPI_Ibcast");
  bind(mpi.Iallreduce, "MPI_Iallreduce");
  bind(mpi.Iallgather, "MPI_Iallgather");
  bind(mpi.Iallgatherv, "MPI_Iallgatherv");
}

void BindOpenMpiConstants(Mpi& mpi, Binder& bind) {
  bind(mpi.world, "ompi_mpi_comm_world");
  bind(mpi.errors_return, "ompi_mpi_errors_return");
  bind(mpi.errors_are_fatal, "ompi_mpi_errors_are_fatal");
  bind(mpi.sum, "ompi_mpi_op_sum");
  bind(mpi.byte, "ompi_mpi_byte");
  bind(mpi.int64, "ompi_mpi_int64_t");
  bind(mpi.numbers[0], "ompi_mpi_float");
  bind(mpi.numbers[1], "ompi_mpi_double");
  bind(mpi.numbers[2], "ompi_mpi_uint32_t");
  bind(mpi.numbers[3], "ompi_mpi_uint64_t");
  mpi.in_place = reinterpret_cast<void*>(1);
}

void SetMpichConstants(Mpi& mpi) {
  mpi.world = 0x44000000;
  mpi.errors_are_fatal = 0x54000000;
  mpi.errors_return = 0x54000001;
  mpi.sum = 0x58000003;
  mpi.byte = 0x4c00010d;
  mpi.int64 = 0x4c00083a;
  mpi.numbers = {0x4c00040a, 0x4c00080b, 0x4c00043d, 0x4c00083e};
  mpi.in_place = reinterpret_cast<void*>(-1);
  mpi.status_ignore = reinterpret_cast<void*>(1);
}

std::optional<Mpi> Bind(SharedLibrary library, std::string& reason) {
  Mpi mpi;
  Binder bind(library);
  BindFunctions(mpi, bind);
  if (library.Find("ompi_mpi_comm_world") != nullptr) {
    BindOpenMpiConstants(mpi, bind);
    mpi.ompi_init = reinterpret_cast<decltype(mpi.ompi_init)>(library.Find("ompi_mpi_init"));
  } else if (library.Find("MPIR_Dup_fn") != nullptr) {
    SetMpichConstants(mpi);
  } else {
    reason = "the one in this process has neither Open MPI's binary interface nor MPICH's";
    return std::nullopt;
  }
  if (bind.missing() == nullptr) return mpi;
  reason = std::string("it is older than MPI 3, and lacks ") + bind.missing();
  return std::nullopt;
}

}  // namespace

std::optional<Mpi> Mpi::Load(Family preferred, std::string& reason) {
  if (const auto host = SharedLibrary::OfProcess(); host.Find("MPI_Init_thread") != nullptr) {
    return Bind(host, reason);
  }
  auto candidates = kLibraries;
  std::ranges::stable_partition(candidates, [&](const auto& c) { return c.family == preferred; });
  for (const LibraryName& candidate : candidates) {
    // Open MPI's plugins look for its symbols in the global scope.
    std::string refusal;
    if (const auto library = SharedLibrary::Load(candidate.name, candidate.version, refusal)) {
      return Bind(library, reason);
    }
    if (reason.empty()) reason = refusal;
  }
  return std::nullopt;
}

}  // namespace capstan::distributed
