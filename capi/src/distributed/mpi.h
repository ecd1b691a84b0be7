#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace capstan::distributed {

// The user's MPI, found when it is needed, so that the library links none. There are two binary
// interfaces: Open MPI's, and the one that MPICH shares with Intel MPI, MVAPICH and Cray's.
struct Mpi {
  // A pointer in the first and an int in the second. Each argument has a word to itself on every
  // machine that we run on, and the low half comes first, so one type passes both.
  using Handle = uintptr_t;

  enum class Family : uint8_t { kOpenMpi, kMpich };

  static constexpr int kSuccess = 0;
  static constexpr int kThreadSerialized = 2;
  // The longer of the two interfaces' limits.
  static constexpr int kLongestText = 8192;

  // The one that the host has loaded, or else whichever is installed. Otherwise nothing, and why.
  static std::optional<Mpi> Load(Family preferred, std::string& reason);

  Handle world = 0, errors_return = 0, errors_are_fatal = 0, sum = 0, byte = 0, int64 = 0;
  std::array<Handle, 4> numbers = {};  // float, double, uint32_t, uint64_t.
  const void* in_place = nullptr;
  void* status_ignore = nullptr;

  int (*Get_library_version)(char*, int*) = nullptr;
  int (*Error_string)(int, char*, int*) = nullptr;
  int (*Initialized)(int*) = nullptr;
  int (*Finalized)(int*) = nullptr;
  int (*Init_thread)(int*, char***, int, int*) = nullptr;
  int (*Finalize)() = nullptr;
  int (*Comm_idup)(Handle, Handle*, Handle*) = nullptr;
  int (*Comm_set_errhandler)(Handle, Handle) = nullptr;
  int (*Comm_rank)(Handle, int*) = nullptr;
  int (*Comm_size)(Handle, int*) = nullptr;
  int (*Test)(Handle*, int*, void*) = nullptr;
  int (*Ibcast)(void*, int, Handle, int, Handle, Handle*) = nullptr;
  int (*Iallreduce)(const void*, void*, int, Handle, Handle, Handle, Handle*) = nullptr;
  int (*Iallgather)(const void*, int, Handle, void*, int, Handle, Handle, Handle*) = nullptr;
  int (*Iallgatherv)(const void*, int, Handle, void*, const int*, const int*, Handle, Handle,
                     Handle*) = nullptr;
  // Open MPI's MPI_Init_thread calls this, and ends the process if it fails. No error handler can
  // be set sooner. Null in any other.
  int (*ompi_init)(int, char**, int, int*, bool) = nullptr;
};

}  // namespace capstan::distributed
