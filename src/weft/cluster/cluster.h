#pragma once

#include <string>
#include <string_view>
#include <vector>

// The processes that mpirun or srun started together. A process started by hand is a cluster of one.
// The first call joins the others, and narrows the calling thread to its share of the machine's cores.
namespace weft::cluster {

int Rank();
int Size();
bool StartedByMpirun();

// The same among the processes on this machine.
int RankOnMachine();
int SizeOnMachine();
std::string HostName();

// Whether some thread of this process is now waiting for another process.
bool IsWaiting();

// Every process must call these, in the same order. They wait for as long as it takes, mostly asleep.
void Barrier();
std::vector<std::string> AllGather(std::string_view mine);  // By rank.
std::string Broadcast(std::string_view from_first);

// From now on, the calling thread's three above meet those of the thread that called this in each other process. So
// two threads of a process can be in them at once.
void UseSecondChannel();

// Every process calls this last.
void Leave();

// Ends every process, from any thread of any of them. The first cause is logged, once.
[[noreturn]] void Abort(int status, std::string_view cause = {});

}  // namespace weft::cluster
