#include "kernels/cpu/view.h"

#include "kernels/view_mesh.h"

void st_view_make_row(const struct st_view_pass *pass, int row)
{
    for (int column = 0; column < pass->tiles.columns; column++) {
        if (pass->work == ST_VIEW_REMAKE)
            st_lay_out_tile(pass, column, row);
        if (st_tile_is_due(pass, row * pass->tiles.columns + column))
            st_fill_tile(pass, column, row);
    }
}
