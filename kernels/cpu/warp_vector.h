/* Warping in vector code, for warp.c. A build has it for its one instruction set, if any. */
#pragma once

#include "kernels/warp_entry.h"

/* As st_warp_item(), unchecked. */
void st_vector_warp_item(const struct st_tiles *tiles, uint32_t item);
