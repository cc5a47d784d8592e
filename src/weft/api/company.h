#pragma once

namespace weft {

// Under a launcher, lets the first process speak for all, and has this one take its leave when the program exits.
void JoinCompany();

// After a fault the others may be waiting for this process. It then exits without leave, which ends them all.
void DesertCompany();

}  // namespace weft
