#pragma once

// What a new architecture (RegisterFamily) or a new objective (RegisterObjective) is written in: see docs/library.md.

#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/models/family.h"
#include "weft/nn/axes.h"
#include "weft/train/methods/method.h"
#include "weft/weft.h"
