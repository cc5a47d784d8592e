#pragma once

#include "weft/nn/scope.h"
#include "weft/train/methods/method.h"

namespace weft {

// A traced model again, with the output of each of its attention layers brought out of the scans, in their order.
Forward WithFeatures(Variables& variables, const Head& head);

}  // namespace weft
