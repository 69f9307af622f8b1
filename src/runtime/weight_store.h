// One Constant per distinct view, so that plans and tied weights share its packed copies.
#pragma once

#include "ops/constant.h"
#include "runtime/plan.h"

// Thread-safe. The hold lasts until the arena is freed; copies go with the last hold, because
// the memory behind a view may belong to the holder.
Status weight_store_hold(WeightStore *store, const Weight *weight, Arena *holder,
                         Constant **constant);
