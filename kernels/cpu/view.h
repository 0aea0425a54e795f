/* Making a view's tables on the CPU. Any thread. */
#pragma once

#include "kernels/view.h"

int st_view_items(const struct st_view_pass *pass);

/* Does the pass's work for one of those. Different items may run at the same time. */
void st_view_run(const struct st_view_pass *pass, int item);
