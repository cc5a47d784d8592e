#include "weft/cluster/cluster.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/cluster/cores.h"
#include "weft/cluster/courier.h"

namespace weft::cluster {
namespace {

constexpr int64_t kLeaving = -1;  // In place of a length.

thread_local int channel = 0;  // The tag of its messages.

// How many processes a launcher says it started: mpirun, srun, or that of another MPI.
int Launched() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "PMI_SIZE"}) {
    if (const char* count = std::getenv(name)) return static_cast<int>(std::strtol(count, nullptr, 10));
  }
  return 1;
}

std::vector<int64_t> GatherLengths(Mpi& mpi, int64_t mine) {
  std::vector<int64_t> lengths(mpi.size(), mine);
  std::vector<Mpi::Request> requests;
  for (int rank = 0; rank < mpi.size(); ++rank) {
    if (rank == mpi.rank()) continue;
    mpi.Receive(rank, channel, std::as_writable_bytes(std::span(&lengths[rank], 1)), requests);
    mpi.Send(rank, channel, std::as_bytes(std::span(&mine, 1)), requests);
  }
  mpi.Wait(requests);
  for (int rank = 0; rank < mpi.size(); ++rank) {
    if ((lengths[rank] == kLeaving) == (mine == kLeaving)) continue;
    Abort(1, fmt::format("rank {} has finished while others go on. Give every rank the same command and files",
                         mine == kLeaving ? mpi.rank() : rank));
  }
  return lengths;
}

std::vector<std::string> Gather(Mpi& mpi, std::string_view mine) {
  const std::vector<int64_t> lengths = GatherLengths(mpi, std::ssize(mine));
  std::vector<std::string> all(mpi.size());
  std::vector<Mpi::Request> requests;
  all[mpi.rank()] = mine;
  for (int rank = 0; rank < mpi.size(); ++rank) {
    if (rank == mpi.rank()) continue;
    all[rank].resize(lengths[rank]);
    mpi.Receive(rank, channel, std::as_writable_bytes(std::span(all[rank])), requests);
    mpi.Send(rank, channel, std::as_bytes(std::span(mine)), requests);
  }
  mpi.Wait(requests);
  return all;
}

struct World {
  World() {
    const bool by_mpirun = StartedByMpirun();
    const int launched = Launched();
    if (launched <= 1) {
      if (by_mpirun) TakeShare({FindBinding(true)}, 0);
      return;
    }
    mpi = std::make_unique<Mpi>();
    // Otherwise each would train alone, and all would write to one folder.
    Require(mpi->size() == launched,
            "{} processes were started, but Open MPI sees {}. Use its mpirun, or srun --mpi=pmix", launched,
            mpi->size());

    const Binding binding = FindBinding(by_mpirun);
    const std::vector<std::string> hosts = Gather(*mpi, HostName());
    const std::vector<std::string> own = Gather(*mpi, binding.own);
    const std::vector<std::string> launcher = Gather(*mpi, binding.launcher);
    std::vector<Binding> neighbours;
    for (int rank = 0; rank < launched; ++rank) {
      if (rank == mpi->rank()) rank_on_machine = static_cast<int>(neighbours.size());
      if (hosts[rank] == hosts[mpi->rank()]) neighbours.push_back({own[rank], launcher[rank]});
    }
    size_on_machine = static_cast<int>(neighbours.size());
    TakeShare(neighbours, rank_on_machine);
    courier = std::make_unique<Courier>(*mpi);
  }

  std::unique_ptr<Mpi> mpi;          // Null in a cluster of one.
  std::unique_ptr<Courier> courier;  // Null then too, and after leaving.
  int rank_on_machine = 0, size_on_machine = 1;
};

// It is never destroyed: a process that exits without leaving must not wait for the others.
World& TheWorld() {
  static auto* const world = new World;
  return *world;
}

}  // namespace

Mpi& TheMpi() { return *TheWorld().mpi; }
Courier& TheCourier() { return *TheWorld().courier; }

int Rank() { return TheWorld().mpi ? TheMpi().rank() : 0; }
int Size() { return TheWorld().mpi ? TheMpi().size() : 1; }
bool StartedByMpirun() { return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr; }
int RankOnMachine() { return TheWorld().rank_on_machine; }
int SizeOnMachine() { return TheWorld().size_on_machine; }

std::string HostName() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return host.data();
}

bool IsWaiting() { return Size() > 1 && TheMpi().is_waiting(); }

void Barrier() { AllGather({}); }

std::vector<std::string> AllGather(std::string_view mine) {
  return Size() > 1 ? Gather(TheMpi(), mine) : std::vector{std::string(mine)};
}

std::string Broadcast(std::string_view from_first) { return std::move(AllGather(Rank() == 0 ? from_first : "")[0]); }

void UseSecondChannel() { channel = 1; }

void Leave() {
  if (!TheWorld().courier) return;
  GatherLengths(TheMpi(), kLeaving);
  TheWorld().courier = nullptr;
  TheMpi().Finalize();
}

void Abort(int status, std::string_view cause) {
  if (TheWorld().courier) TheCourier().Abort(status, cause);
  if (!cause.empty()) Log("error: {}", cause);
  SyncLog();
  static_cast<void>(std::fflush(nullptr));
  _exit(status);
}

}  // namespace weft::cluster
