#pragma once

#include <string_view>

// What a command prints when several processes may run it. Every process calls these.
//
// mpirun (with PMIx 5.0) holds back an unfinished line, and puts it before whatever it next reads from that rank, on
// either stream. A line is also unfinished if it is cut by a read. So a log line that follows output from the same rank
// can carry a part of that output off to standard error.
namespace weft::cluster {

// The first process writes `text` to standard output. Throws if it cannot.
void Print(std::string_view text);

// Logs a remark that follows output. Under mpirun the last rank makes it, or nobody if there is only one.
void LogAfterOutput(std::string_view line);

}  // namespace weft::cluster
