#include "weft/cluster/courier.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>

#include "weft/base/log.h"

namespace weft::cluster {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using Clock = std::chrono::steady_clock;

constexpr int kSilentSeconds = 20;
constexpr int kPasses = 8;  // Over TCP, one call of MPI moves too little to keep a link full.

// A note's first byte says what it is.
constexpr std::string_view kBeat = "b";
constexpr std::string_view kLastBeat = "l";  // MPI may only end once every note has been read.
constexpr char kValue = 'v';                 // Then the key's length, a space, the key and the value.
constexpr char kFailure = 'f';               // Then the status in a byte, and the cause.

// Only the courier's thread touches these.
int silent_seconds = 0;
bool heard_last_beat = false;
std::string failure;

void Read(std::string_view note) {
  if (note == kBeat || note == kLastBeat) {
    silent_seconds = 0;
    heard_last_beat = note == kLastBeat;
  } else if (note[0] == kFailure) {
    failure = note.substr(1);
  } else {
    const size_t key = note.find(' ') + 1;
    const size_t length = std::stoul(std::string(note.substr(1, key)));
    Store(note.substr(key, length), note.substr(key + length));
  }
}

}  // namespace

Courier::Courier(Mpi& mpi) : mpi_(mpi), thread_([this] { Work(); }) {}

Courier::~Courier() {
  stopping_ = true;
  thread_.join();
}

void Courier::Publish(std::string_view key, std::string_view value) {
  const std::string note = fmt::format("{}{} {}{}", kValue, key.size(), key, value);
  std::vector<Mpi::Request> requests;
  for (int rank = 0; rank < mpi_.size(); ++rank) {
    if (rank != mpi_.rank()) requests.push_back(mpi_.SendNote(rank, note));
  }
  mpi_.Wait(requests);
}

// Rank 0 keeps the log, so it tells the cause. Another rank does only if rank 0 does not answer.
void Courier::Abort(int status, std::string_view cause) {
  static std::mutex first;
  first.lock();
  const std::string signed_cause = cause.empty() ? "" : fmt::format("rank {}: {}", mpi_.rank(), cause);
  const std::string note = fmt::format("{}{}{}", kFailure, static_cast<char>(status), signed_cause);
  if (mpi_.rank() == 0) {
    ShowStatus("");
    if (!cause.empty()) Log("error: {}", cause);
    SyncLog();
  } else if (!cause.empty()) {
    Mpi::Request request = mpi_.SendNote(0, note);
    bool heard = false;
    for (int tick = 0; tick < (heard ? 500 : 300); ++tick) {
      heard = heard || mpi_.IsComplete(request);
      std::this_thread::sleep_for(milliseconds(10));
    }
    if (!heard) static_cast<void>(std::fputs(fmt::format("error: {}\n", signed_cause).c_str(), stderr));
  }
  static_cast<void>(std::fflush(nullptr));
  alarm(3);  // In case the launcher cannot be reached either.
  mpi_.Abort(status);
  _exit(status);
}

void Courier::Work() {
  const int size = mpi_.size();
  const int next = (mpi_.rank() + 1) % size;
  Mpi::Request beat = mpi_.SendNote(next, kBeat);
  bool sent_last_beat = false;
  int64_t started = 0;
  bool busy = false;
  for (Clock::time_point next_beat = Clock::now(); !(sent_last_beat && heard_last_beat && mpi_.IsComplete(beat));) {
    for (int pass = 0; busy && pass < kPasses; ++pass) mpi_.ReadNote(Read);
    while (mpi_.ReadNote(Read)) {
    }
    if (!failure.empty()) {
      // When all ranks meet the same error, rank 0's own words should win.
      std::this_thread::sleep_for(milliseconds(300));
      Abort(static_cast<unsigned char>(failure[0]), std::string_view(failure).substr(1));
    }
    if (stopping_ && !sent_last_beat && mpi_.IsComplete(beat)) {
      beat = mpi_.SendNote(next, kLastBeat);
      sent_last_beat = true;
    }
    // Silence is counted in this thread's own beats, so a job that was suspended as a whole goes on.
    if (Clock::now() >= next_beat) {
      next_beat = Clock::now() + seconds(1);
      if (!sent_last_beat && mpi_.IsComplete(beat)) beat = mpi_.SendNote(next, kBeat);
      if (++silent_seconds > kSilentSeconds) {
        Abort(1, fmt::format("rank {} has not answered for {} seconds: it has stopped, or the network to it is down",
                             (mpi_.rank() + size - 1) % size, kSilentSeconds));
      }
      busy = started != mpi_.started();
      started = mpi_.started();
    }
    std::this_thread::sleep_for(milliseconds(busy || started != mpi_.started() ? 1 : 10));
  }
}

}  // namespace weft::cluster
