// Each folder lists its descriptors, one OPERATOR(NAME) a line.
#include "ops/contrib/list.inc"
#include "ops/general/list.inc"
#include "ops/machine/list.inc"
#include "ops/neural/list.inc"
