#include "kernels/cpu/view.h"

#include "kernels/view_group.h"
#include "kernels/view_mesh.h"

enum {
    GROUP_BATCH = 8 /* that a thread takes at once */
};

static int group_columns(const struct st_view_pass *pass)
{
    return (pass->tiles.columns + ST_GROUP_COLUMNS - 1) / ST_GROUP_COLUMNS;
}

static int count_groups(const struct st_view_pass *pass)
{
    return group_columns(pass) * ((pass->tiles.rows + ST_GROUP_ROWS - 1) / ST_GROUP_ROWS);
}

static void run_group(const struct st_view_pass *pass, int group_column, int group_row)
{
    const int left = group_column * ST_GROUP_COLUMNS, top = group_row * ST_GROUP_ROWS;
    const int is_remade = pass->work == ST_VIEW_REMAKE;
    struct st_group group = { .camera = -1 };
    struct st_tile_choice choice;

    if (is_remade)
        st_judge_group(pass, group_column, group_row, &group);
    for (int row = top; row < top + ST_GROUP_ROWS && row < pass->tiles.rows; row++)
        for (int column = left; column < left + ST_GROUP_COLUMNS && column < pass->tiles.columns;
             column++) {
            if (is_remade)
                st_lay_out_tile(pass, &group, column, row, &choice);
            if (st_tile_is_due(pass, row * pass->tiles.columns + column))
                st_fill_tile(pass, column, row);
        }
}

int st_view_items(const struct st_view_pass *pass)
{
    return (count_groups(pass) + GROUP_BATCH - 1) / GROUP_BATCH;
}

void st_view_run(const struct st_view_pass *pass, int item)
{
    for (int i = item * GROUP_BATCH; i < (item + 1) * GROUP_BATCH && i < count_groups(pass); i++)
        run_group(pass, i % group_columns(pass), i / group_columns(pass));
}
