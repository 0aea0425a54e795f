/* Making a view's tables on the CPU. Any thread. */
#pragma once

#include "kernels/view.h"

/* Does the pass's work for one @row of tiles. Different rows may run at the same time. */
void st_view_make_row(const struct st_view_pass *pass, int row);
