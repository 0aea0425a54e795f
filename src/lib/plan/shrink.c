#include "lib/plan/shrink.h"

#include <math.h>

#include "kernels/shrink_marks.h"
#include "lib/plan/shrink_filter.h"
#include "lib/util/image.h"

#define SCALE_STEP 1.03 /* from one filter to the next */
#define MAX_EXCESS 1.08 /* of a block's scale over the least that is asked of it */

enum {
    SCALE_STEPS = 64,
    COLUMN_STEP = 32, /* pixels to a cache line */
};

/* The blocks round some requests of one camera and period. */
struct st_level_grid {
    int camera, period;
    struct st_rect blocks;
    struct st_node corner; /* in the shrunk picture's pixels */
    uint32_t first_cell;
};

/* A place for a block. */
struct st_shrink_cell {
    struct st_point scale, least; /* the sum of those that are asked, and then what it gets */
    uint32_t requests, block;
    bool is_home; /* to some request; only those then have a say */
};

static int divide_down(int value, int by)
{
    return (int)floor((double)value / by);
}

static struct st_rect blocks_under(struct st_rect box)
{
    return (struct st_rect){ divide_down(box.left, ST_SHRINK_WIDTH),
                             divide_down(box.right - 1, ST_SHRINK_WIDTH) + 1,
                             divide_down(box.top, ST_SHRINK_HEIGHT),
                             divide_down(box.bottom - 1, ST_SHRINK_HEIGHT) + 1 };
}

/* Levels */

static bool grid_meets(const struct st_level_grid *grid, const struct st_level_grid *other)
{
    const struct st_rect a = grid->blocks, b = other->blocks;

    return grid->camera == other->camera && grid->period == other->period && a.left < b.right &&
           b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

static struct st_level_grid grid_of(const struct st_shrink_request *request)
{
    return (struct st_level_grid){ request->camera, request->period, blocks_under(request->box) };
}

/* The number of the first of @count @grids that meets @grid, from 1; or 0. */
static int find_grid(const struct st_level_grid grids[], uint32_t count, struct st_level_grid grid)
{
    for (uint32_t i = 0; i < count; i++)
        if (grid_meets(&grids[i], &grid))
            return (int)i + 1;
    return 0;
}

/* Those that meet are merged, so no block is made twice; those that lie apart take no room between.
 */
static void add_grid(GArray *grids, struct st_level_grid grid)
{
    int met;

    while ((met = find_grid((void *)grids->data, grids->len, grid))) {
        grid.blocks =
            st_rect_union(grid.blocks, g_array_index(grids, struct st_level_grid, met - 1).blocks);
        g_array_remove_index_fast(grids, met - 1);
    }
    g_array_append_val(grids, grid);
}

/* Whether its requests save more than its blocks cost. A narrow level shrinks mostly margins. */
static bool is_worth_its_blocks(const struct st_level_grid *grid,
                                const struct st_shrink_request requests[], uint32_t count)
{
    const struct st_rect all = grid->blocks;
    const int columns = all.right - all.left;
    g_autofree bool *is_read = g_new0(bool, (size_t)columns *(all.bottom - all.top));
    double worth = 0;

    for (uint32_t i = 0; i < count; i++) {
        const struct st_level_grid own = grid_of(&requests[i]);

        if (!grid_meets(grid, &own))
            continue;
        worth += requests[i].worth;
        for (int row = own.blocks.top; row < own.blocks.bottom; row++)
            for (int column = own.blocks.left; column < own.blocks.right; column++) {
                bool *flag = &is_read[(row - all.top) * columns + column - all.left];

                worth -= *flag ? 0 : ST_SHRINK_WIDTH * ST_SHRINK_HEIGHT;
                *flag = true;
            }
    }
    return worth > 0;
}

static struct st_size size_of(const struct st_level_grid *grid)
{
    const struct st_rect blocks = grid->blocks;

    return (struct st_size){
        st_shrunk_length((blocks.right - blocks.left) * ST_SHRINK_WIDTH, grid->period),
        st_shrunk_length((blocks.bottom - blocks.top) * ST_SHRINK_HEIGHT, grid->period),
    };
}

static int tallest_first(const void *a, const void *b)
{
    return size_of(b).height - size_of(a).height;
}

/* Packs them in shelves, and drops those that find no room. */
static struct st_size place_grids(GArray *grids)
{
    struct st_size picture = { 0, 0 };
    struct st_node place = { 0, 0 };
    double area = 0;

    g_array_sort(grids, tallest_first);
    for (guint i = 0; i < grids->len; i++) {
        const struct st_size size = size_of(&g_array_index(grids, struct st_level_grid, i));

        area += (double)size.width * size.height;
    }
    for (guint i = 0; i < grids->len;) {
        struct st_level_grid *grid = &g_array_index(grids, struct st_level_grid, i);
        const struct st_size size = size_of(grid);
        const int room = ST_MAX_SHRUNK_SIDE - 2 * ST_SUPERBLOCK_WIDTH;

        if (place.x + size.width > fmin(fmax(sqrt(area), picture.width), room))
            place = (struct st_node){ 0, (int)st_round_up(picture.height, ST_SUPERBLOCK_HEIGHT) };
        if (size.width > room || place.y + size.height > room || i == UINT16_MAX) {
            g_array_remove_index(grids, i);
            continue;
        }
        grid->corner = place;
        place.x += (int)st_round_up(size.width, ST_SUPERBLOCK_WIDTH);
        picture = (struct st_size){ MAX(picture.width, place.x),
                                    MAX(picture.height, place.y + size.height) };
        i++;
    }

    /* An odd number of cache lines, so that a column's rows do not compete for a few of a cache's
     * sets. */
    picture.width |= COLUMN_STEP;
    return picture;
}

static int32_t offset_of(int corner, int first_pixel, int period)
{
    const double factor = period / 2.0;

    /* The half is for the product, which is rounded down. */
    return (int32_t)lrint((corner + (0.5 - first_pixel) / factor - 0.5) * ST_POSITION_ONE + 0.49);
}

static struct st_level level_of(const struct st_level_grid *grid)
{
    return (struct st_level){
        { offset_of(grid->corner.x, grid->blocks.left * ST_SHRINK_WIDTH, grid->period),
          offset_of(grid->corner.y, grid->blocks.top * ST_SHRINK_HEIGHT, grid->period) },
        (int32_t)lrint(2.0 * (1 << ST_LEVEL_SCALE_BITS) / grid->period),
        grid->period,
    };
}

/* Blocks */

static struct st_shrink_cell *cell_at(const struct st_shrink_plan *plan, int level, int column,
                                      int row)
{
    const struct st_level_grid *grid = &plan->grids[level - 1];
    const struct st_rect blocks = grid->blocks;

    return &plan->cells[grid->first_cell + (row - blocks.top) * (blocks.right - blocks.left) +
                        column - blocks.left];
}

static void ask_cells(const struct st_shrink_plan *plan, const struct st_shrink_request *request,
                      bool is_home)
{
    const struct st_rect blocks = blocks_under(is_home ? request->home : request->box);
    const struct st_point asked = request->scale;

    for (int row = blocks.top; row < blocks.bottom; row++)
        for (int column = blocks.left; column < blocks.right; column++) {
            struct st_shrink_cell *cell = cell_at(plan, request->level, column, row);

            if (cell->requests == 0 || (is_home && !cell->is_home))
                *cell = (struct st_shrink_cell){ .least = asked, .is_home = is_home };
            if (cell->is_home != is_home)
                continue;
            cell->scale = (struct st_point){ cell->scale.x + asked.x, cell->scale.y + asked.y };
            cell->least =
                (struct st_point){ fmin(cell->least.x, asked.x), fmin(cell->least.y, asked.y) };
            cell->requests++;
        }
}

static struct st_point mean_scale(const struct st_shrink_plan *plan,
                                  const struct st_shrink_request *request)
{
    const struct st_rect blocks = blocks_under(request->home);
    const double share = 1.0 / ((blocks.right - blocks.left) * (blocks.bottom - blocks.top));
    struct st_point mean = { 0, 0 };

    for (int row = blocks.top; row < blocks.bottom; row++)
        for (int column = blocks.left; column < blocks.right; column++) {
            const struct st_point own = cell_at(plan, request->level, column, row)->scale;

            mean = (struct st_point){ mean.x + own.x * share, mean.y + own.y * share };
        }
    return mean;
}

/* The tables while they grow. */
struct builder {
    GArray *blocks, *filters;
    uint16_t numbers[ST_MAX_PERIOD + 1][SCALE_STEPS]; /* of the filters, from 1 */
};

/* Turns the @sum of a cell's scales along one axis into its filter's. Too little blur is made up by
 * taps, but too much cannot be undone. */
static uint16_t choose_filter(struct builder *builder, int period, uint32_t requests, double least,
                              double *sum)
{
    const double asked = fmin(*sum / requests, least * MAX_EXCESS);
    const int step =
        (int)lrint(log(CLAMP(asked, period / 2.0, ST_MAX_SHRINK_SCALE)) / log(SCALE_STEP));
    uint16_t *number = &builder->numbers[period][step];

    *sum = pow(SCALE_STEP, step);
    if (*number == 0) {
        const struct st_shrink_filter filter = st_shrink_filter_for(period, *sum);

        *number = g_array_append_vals(builder->filters, &filter, 1)->len;
    }
    return *number - 1;
}

static void add_blocks(struct builder *builder, const struct st_shrink_plan *plan, int level)
{
    const struct st_level_grid *grid = &plan->grids[level - 1];
    const struct st_rect blocks = grid->blocks;
    const int period = grid->period;

    for (int row = blocks.top; row < blocks.bottom; row++)
        for (int column = blocks.left; column < blocks.right; column++) {
            struct st_shrink_cell *cell = cell_at(plan, level, column, row);
            struct st_shrink_block block = {
                (int16_t)column,
                (int16_t)row,
                grid->corner.x + st_shrunk_length((column - blocks.left) * ST_SHRINK_WIDTH, period),
                grid->corner.y + st_shrunk_length((row - blocks.top) * ST_SHRINK_HEIGHT, period),
                .camera = grid->camera,
                period,
            };

            if (cell->requests == 0)
                continue;
            block.across =
                choose_filter(builder, period, cell->requests, cell->least.x, &cell->scale.x);
            block.down =
                choose_filter(builder, period, cell->requests, cell->least.y, &cell->scale.y);
            cell->block = builder->blocks->len;
            g_array_append_val(builder->blocks, block);
        }
}

/* The plan */

/* Returns the number of cells that they have. */
static uint32_t add_levels(struct st_shrink_plan *plan)
{
    struct st_level *levels = g_new(struct st_level, plan->tables.level_count);
    uint32_t cells = 0;

    for (uint32_t i = 0; i < plan->tables.level_count; i++) {
        const struct st_rect blocks = plan->grids[i].blocks;

        levels[i] = level_of(&plan->grids[i]);
        plan->grids[i].first_cell = cells;
        cells += (blocks.right - blocks.left) * (blocks.bottom - blocks.top);
    }
    plan->tables.levels = levels;
    return cells;
}

static void add_tables(struct st_shrink_plan *plan)
{
    struct builder builder = { g_array_new(FALSE, FALSE, sizeof(struct st_shrink_block)),
                               g_array_new(FALSE, FALSE, sizeof(struct st_shrink_filter)) };

    for (uint32_t level = 1; level <= plan->tables.level_count; level++)
        add_blocks(&builder, plan, (int)level);
    plan->tables.block_count = builder.blocks->len;
    plan->tables.blocks = (void *)g_array_free(builder.blocks, FALSE);
    plan->tables.filter_count = builder.filters->len;
    plan->tables.filters = (void *)g_array_free(builder.filters, FALSE);
}

struct st_shrink_plan *st_shrink_plan_new(struct st_shrink_request requests[], uint32_t count)
{
    g_autoptr(GArray) grids = g_array_new(FALSE, FALSE, sizeof(struct st_level_grid));

    for (uint32_t i = 0; i < count; i++)
        if (requests[i].period)
            add_grid(grids, grid_of(&requests[i]));
    for (guint i = grids->len; i-- > 0;)
        if (!is_worth_its_blocks(&g_array_index(grids, struct st_level_grid, i), requests, count))
            g_array_remove_index(grids, i);

    const struct st_size size = place_grids(grids);
    if (grids->len == 0)
        return NULL;

    struct st_shrink_plan *plan = g_new0(struct st_shrink_plan, 1);
    plan->tables = (struct st_shrink){ .level_count = grids->len, size.width, size.height };
    plan->grids = (void *)g_array_free(g_steal_pointer(&grids), FALSE);

    const uint32_t cells = add_levels(plan);
    plan->cells = g_new0(struct st_shrink_cell, cells);
    for (struct st_shrink_request *each = requests; each < requests + count; each++)
        if ((each->level = find_grid(plan->grids, plan->tables.level_count, grid_of(each)))) {
            ask_cells(plan, each, true);
            ask_cells(plan, each, false);
        }
    add_tables(plan);
    for (struct st_shrink_request *each = requests; each < requests + count; each++)
        if (each->level)
            each->scale = mean_scale(plan, each);
    return plan;
}

void st_shrink_plan_free(struct st_shrink_plan *plan)
{
    if (!plan)
        return;
    g_free((void *)plan->tables.blocks);
    g_free((void *)plan->tables.filters);
    g_free((void *)plan->tables.levels);
    g_free(plan->grids);
    g_free(plan->cells);
    g_free(plan);
}

size_t st_shrink_plan_bytes(const struct st_shrink_plan *plan)
{
    const struct st_shrink *tables = &plan->tables;

    return tables->block_count * (sizeof(*tables->blocks) + sizeof(*plan->cells)) +
           tables->filter_count * sizeof(*tables->filters) +
           tables->level_count * (sizeof(*tables->levels) + sizeof(*plan->grids));
}

void st_shrink_plan_mark(const struct st_shrink_plan *plan, int level, struct st_rect box,
                         bool flags[])
{
    const struct st_rect blocks = blocks_under(box);

    for (int row = blocks.top; row < blocks.bottom; row++)
        for (int column = blocks.left; column < blocks.right; column++)
            flags[cell_at(plan, level, column, row)->block] = true;
}
