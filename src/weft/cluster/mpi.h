#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

namespace weft::cluster {

// Open MPI, loaded at run time so that neither the build nor a lone process needs it. Any thread may call it: calls
// take turns, and none waits for another process.
class Mpi {
 public:
  using Request = void*;

  // Starts the library. A process does that once.
  Mpi();

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Between two ranks, messages with one tag arrive in order. A message may be of any size.
  void Send(int to, int tag, std::span<const std::byte> bytes, std::vector<Request>& requests);
  void Receive(int from, int tag, std::span<std::byte> bytes, std::vector<Request>& requests);

  // Returns once all are complete, and empties the list.
  void Wait(std::vector<Request>& requests);

  // A note is a short message that its receiver does not expect. Its request is complete once it has been read.
  Request SendNote(int to, std::string_view note);

  // Moves every message along, and hands over a note if one has come.
  bool ReadNote(void (*read)(std::string_view note));

  bool IsComplete(Request& request);

  // How many messages have been started, notes aside.
  int64_t started() const { return started_; }
  bool is_waiting() const { return waiting_ > 0; }

  void Finalize();
  void Abort(int status);

 private:
  struct Status;
  using Handle = void*;

  std::mutex mutex_;
  std::atomic<int64_t> started_ = 0;
  std::atomic<int> waiting_ = 0;
  int rank_ = 0, size_ = 1;
  Handle world_, byte_;
  int (*isend_)(const void*, int, Handle, int, int, Handle, Request*);
  int (*issend_)(const void*, int, Handle, int, int, Handle, Request*);
  int (*irecv_)(void*, int, Handle, int, int, Handle, Request*);
  int (*recv_)(void*, int, Handle, int, int, Handle, Status*);
  int (*iprobe_)(int, int, Handle, int*, Status*);
  int (*test_)(Request*, int*, Status*);
  int (*finalize_)();
  int (*abort_)(Handle, int);
};

// That of a cluster of more than one process. The functions in cluster.h use tags 0 and 1.
Mpi& TheMpi();

}  // namespace weft::cluster
