#include "kernels/kernels.h"

#ifdef __aarch64__
#define HAS_DOT_QUADS
#include "kernels/vec_neon.h"

#define TABLE KERNELS_NEON_DOT
#define TABLE_NAME "neon_dot"
#include "kernels/table.inc"
#endif
