#include "weft/cluster/mpi.h"

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "weft/base/error.h"
#include "weft/base/find_program.h"

namespace weft::cluster {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""us;

// The number in this name stands for the binary interface that Open MPI has kept since version 3.
#ifdef __APPLE__
constexpr const char* kLibrary = "libmpi.40.dylib";
#else
constexpr const char* kLibrary = "libmpi.so.40";
#endif
constexpr int kAnySource = -1;
constexpr int kThreadSerialized = 2;

constexpr int kNoteTag = 0;             // The callers' tags follow it.
constexpr size_t kMostBytes = 1 << 30;  // MPI counts in an int.

// An Open MPI from conda or under /opt is not on the loader's path, but lies beside its launcher.
void* LoadMpi() {
  constexpr int kMode = RTLD_NOW | RTLD_GLOBAL;
  if (void* library = dlopen(kLibrary, kMode)) return library;
  const std::string fault = dlerror();
  if (const std::optional<Path> launcher = FindProgram("mpirun")) {
    const Path beside = std::filesystem::canonical(*launcher).parent_path() / "../lib" / kLibrary;
    if (void* library = dlopen(beside.c_str(), kMode)) return library;
  }
  Fail("several processes need Open MPI: {}. Install it, put its folder in LD_LIBRARY_PATH, or use devices=N in one",
       fault);
}

template <class Pointer>
void Find(void* library, const char* name, Pointer& pointer) {
  pointer = reinterpret_cast<Pointer>(dlsym(library, name));
  Require(pointer != nullptr, "{} has no {}: it is not Open MPI 3 or newer", kLibrary, name);
}

}  // namespace

struct Mpi::Status {
  int source, tag, error, cancelled;
  size_t bytes;
};

// No result is checked after the start, as MPI itself ends all processes on an error.
Mpi::Mpi() {
  void* library = LoadMpi();
  int (*init)(int*, char***, int, int*) = nullptr;
  int (*rank)(Handle, int*) = nullptr;
  int (*size)(Handle, int*) = nullptr;
  Find(library, "MPI_Init_thread", init);
  Find(library, "MPI_Comm_rank", rank);
  Find(library, "MPI_Comm_size", size);
  Find(library, "ompi_mpi_comm_world", world_);
  Find(library, "ompi_mpi_byte", byte_);
  Find(library, "MPI_Isend", isend_);
  Find(library, "MPI_Issend", issend_);
  Find(library, "MPI_Irecv", irecv_);
  Find(library, "MPI_Recv", recv_);
  Find(library, "MPI_Iprobe", iprobe_);
  Find(library, "MPI_Test", test_);
  Find(library, "MPI_Finalize", finalize_);
  Find(library, "MPI_Abort", abort_);
  int level = 0;
  Require(init(nullptr, nullptr, kThreadSerialized, &level) == 0 && level >= kThreadSerialized,
          "Open MPI did not start with support for threads");
  rank(world_, &rank_);
  size(world_, &size_);
}

void Mpi::Send(int to, int tag, std::span<const std::byte> bytes, std::vector<Request>& requests) {
  const std::scoped_lock lock(mutex_);
  for (size_t at = 0; at < bytes.size(); at += kMostBytes, ++started_) {
    const auto count = static_cast<int>(std::min(kMostBytes, bytes.size() - at));
    isend_(&bytes[at], count, byte_, to, kNoteTag + 1 + tag, world_, &requests.emplace_back());
  }
}

void Mpi::Receive(int from, int tag, std::span<std::byte> bytes, std::vector<Request>& requests) {
  const std::scoped_lock lock(mutex_);
  for (size_t at = 0; at < bytes.size(); at += kMostBytes, ++started_) {
    const auto count = static_cast<int>(std::min(kMostBytes, bytes.size() - at));
    irecv_(&bytes[at], count, byte_, from, kNoteTag + 1 + tag, world_, &requests.emplace_back());
  }
}

// MPI's own wait would spin, and keep the other threads out.
void Mpi::Wait(std::vector<Request>& requests) {
  const auto start = std::chrono::steady_clock::now();
  ++waiting_;
  for (Request& request : requests) {
    while (!IsComplete(request)) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited < 5ms) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(waited < 2000ms ? 50us : 2000us);
      }
    }
  }
  --waiting_;
  requests.clear();
}

Mpi::Request Mpi::SendNote(int to, std::string_view note) {
  Require(note.size() <= kMostBytes, "{} bytes are too many to send to every process", note.size());
  const std::scoped_lock lock(mutex_);
  Request request = nullptr;
  issend_(note.data(), static_cast<int>(note.size()), byte_, to, kNoteTag, world_, &request);
  return request;
}

bool Mpi::ReadNote(void (*read)(std::string_view note)) {
  const std::scoped_lock lock(mutex_);  // Held until it is read, so no later message can be seen before it.
  int found = 0;
  Status status{};
  iprobe_(kAnySource, kNoteTag, world_, &found, &status);
  if (found == 0) return false;
  std::string note(status.bytes, '\0');
  recv_(note.data(), static_cast<int>(note.size()), byte_, status.source, kNoteTag, world_, nullptr);
  read(note);
  return true;
}

bool Mpi::IsComplete(Request& request) {
  const std::scoped_lock lock(mutex_);
  int complete = 0;
  test_(&request, &complete, nullptr);
  return complete != 0;
}

void Mpi::Finalize() {
  const std::scoped_lock lock(mutex_);
  finalize_();
}

void Mpi::Abort(int status) {
  const std::scoped_lock lock(mutex_);
  abort_(world_, status);
}

}  // namespace weft::cluster
