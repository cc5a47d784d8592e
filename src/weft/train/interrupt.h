#pragma once

namespace weft {

// From now on Ctrl-C, SIGTERM, SIGHUP and SIGUSR1 only ask the run to stop. A second Ctrl-C, a second later, ends it at
// once. SIGUSR1 is the one that mpirun passes on without killing the job soon after.
void DeferInterrupts(bool announce = true);

// Gives those signals back to whatever had them, and forgets the one that asked.
void RestoreInterrupts();

// The signal that asked, or 0.
int PendingInterrupt();

}  // namespace weft
