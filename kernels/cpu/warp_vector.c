/* warp_entry.h, step for step, with an entry or four weights in each lane. */
#include "kernels/cpu/warp_vector.h"

#include "kernels/cpu/lanes.h"

/* Looking things up */

struct points {
    lanes x, y;
};

/* The cells of a grid that hold some places. */
struct cells {
    struct offsets at; /* of their top left corners */
    lanes across, down;
};

struct grid {
    int32_t columns, rows;
    int32_t origin;  /* the place of its first sample */
    int bits, bytes; /* of a fraction of a cell, and of a sample */
};

ST_STEP struct points plus(struct points a, struct points b)
{
    return (struct points){ a.x + b.x, a.y + b.y };
}

ST_STEP lanes within(lanes value, int32_t low, int32_t high)
{
    return clamp_lanes(value, each_lane(low), each_lane(high));
}

ST_STEP lanes rounded_shift(lanes value, int bits)
{
    return (value + (1 << (bits - 1))) >> bits;
}

ST_STEP lanes scaled_mix(lanes a, lanes b, lanes weight, int bits)
{
    return shift_left(a, bits) + (b - a) * weight;
}

/* @is_second is all ones where the place is in the second of two such grids. */
ST_STEP void find_cells(struct cells *cells, struct grid grid, struct points place, lanes is_second)
{
    const lanes x = within(place.x - grid.origin, 0, (grid.columns - 1) << grid.bits);
    const lanes y = within(place.y - grid.origin, 0, (grid.rows - 1) << grid.bits);
    const lanes column = least(x >> grid.bits, each_lane(grid.columns - 2));
    const lanes row = least(y >> grid.bits, each_lane(grid.rows - 2));

    store_lanes(cells->at.of,
                ((row + (is_second & grid.rows)) * grid.columns + column) * grid.bytes);
    cells->across = x - shift_left(column, grid.bits);
    cells->down = y - shift_left(row, grid.bits);
}

/* For dot_halves(): the weights of the sample before a place, and of the one after. */
ST_STEP lanes weight_halves(lanes weight, int bits)
{
    return shift_left(weight, 16) + ((1 << bits) - weight);
}

ST_STEP void find_flow_cells(struct cells *cells, const struct st_atlas *atlas, struct points place)
{
    const struct grid grid = { atlas->width / ST_FLOW_CELL, atlas->height / ST_FLOW_CELL,
                               ST_ATLAS_ONE / 2, ST_FLOW_CELL_BITS, sizeof(struct st_flow_vector) };

    find_cells(cells, grid, place, each_lane(0));
}

/* Between the vector of each cell's corner in @flow, and the next. */
ST_STEP struct points flow_across(const struct st_flow_vector *flow, const struct cells *cells)
{
    const struct duet two = gather_even_words(flow, &cells->at);
    const lanes weights = weight_halves(cells->across, ST_FLOW_CELL_BITS);

    return (struct points){ dot_halves(low_halves(two.word[0], two.word[1]), weights),
                            dot_halves(high_halves(two.word[0], two.word[1]), weights) };
}

ST_STEP struct points flow_in(const struct st_parallax *parallax, const struct cells *cells)
{
    const int bits = ST_FLOW_CELL_BITS;
    const struct points top = flow_across(parallax->memory.flow, cells);
    const struct points bottom =
        flow_across(parallax->memory.flow + parallax->atlas.width / ST_FLOW_CELL, cells);

    return (
        struct points){ rounded_shift(scaled_mix(top.x, bottom.x, cells->down, bits), 2 * bits),
                        rounded_shift(scaled_mix(top.y, bottom.y, cells->down, bits), 2 * bits) };
}

/* For values of 15 bits. */
ST_STEP lanes short_mix(lanes a, lanes b, lanes weight, int bits)
{
    return shift_left(a, bits) + short_product(b - a, weight);
}

ST_STEP void find_pixel_cells(struct cells *cells, const struct st_atlas *atlas, lanes is_second,
                              struct points place)
{
    find_cells(cells, (struct grid){ atlas->width, atlas->height, 0, ST_ATLAS_BITS, 1 }, place,
               is_second);
}

/* Each load has two bytes to spare: after the upper two, and before the lower. */
ST_STEP lanes clearance_in(const struct st_atlas *atlas, const struct cells *cells)
{
    const lanes top = gather_fours(atlas->clearances, &cells->at);
    const lanes bottom = gather_fours(atlas->clearances + atlas->width - 2, &cells->at);
    const ushort_lanes bytes = (ushort_lanes)((top & 0xffff) | (bottom & ~0xffff));
    const ushort_lanes left = bytes & 0xff, right = bytes >> 8;
    const ushort_lanes across = (ushort_lanes)low_halves(cells->across, cells->across);

    return dot_halves((lanes)((left << ST_ATLAS_BITS) + (right - left) * across),
                      weight_halves(cells->down, ST_ATLAS_BITS)) >>
           ST_ATLAS_BITS;
}

ST_STEP lanes between(lanes a, lanes b, lanes weight)
{
    return a + rounded_shift((b - a) * weight, ST_ATLAS_CELL_BITS);
}

ST_STEP lanes node_axis(struct quartet top, struct quartet bottom, int axis,
                        const struct cells *cells)
{
    return between(between(top.word[axis], top.word[2 + axis], cells->across),
                   between(bottom.word[axis], bottom.word[2 + axis], cells->across), cells->down);
}

ST_STEP void find_mesh_cells(struct cells *cells, const struct st_atlas *atlas, lanes is_second,
                             struct points place)
{
    const struct grid grid = { st_atlas_node_columns(atlas), st_atlas_node_rows(atlas),
                               -ST_ATLAS_ONE / 2, ST_ATLAS_CELL_BITS, sizeof(struct st_node) };

    find_cells(cells, grid, place, is_second);
}

ST_STEP struct points source_position_in(const struct st_atlas *atlas, const struct cells *cells)
{
    const struct quartet top = gather_quartets(atlas->nodes, &cells->at);
    const struct quartet bottom =
        gather_quartets(atlas->nodes + st_atlas_node_columns(atlas), &cells->at);

    return (struct points){ node_axis(top, bottom, 0, cells), node_axis(top, bottom, 1, cells) };
}

/* Entries */

/* Some entries on their way. Each step is done for all of a batch before the next: a step's
 * look-ups depend on the step before, and would otherwise be waited for. */
struct entries {
    struct quartet halves[2];
    struct points place, displacement;
    lanes is_second;
    struct cells cells[2]; /* for the next step to look up */
};

#define WORD_OF(entries, member)                               \
    ((entries)                                                 \
         ->halves[offsetof(struct st_warp_entry, member) / 16] \
         .word[offsetof(struct st_warp_entry, member) % 16 / 4])
#define FIELD_OF(kind, entries, member)                                                    \
    kind##_field(WORD_OF(entries, member), offsetof(struct st_warp_entry, member) % 4 * 8, \
                 sizeof(((struct st_warp_entry *)NULL)->member) * 8)

/* Lanes beyond the @count repeat the last. */
ST_STEP void load_entries(const struct st_atlas *atlas, const struct st_warp_entry *from, int count,
                          struct entries *out)
{
    const int32_t edge = -ST_ATLAS_ONE / 2;
    struct offsets at;

    store_lanes(at.of, least(lane_numbers(), each_lane(count - 1)) * (int32_t)sizeof(*from));
    out->halves[0] = gather_quartets(from, &at);
    out->halves[1] = gather_quartets((const uint8_t *)from + sizeof(*from) / 2, &at);
    out->place.x = within(WORD_OF(out, x), edge, edge + atlas->width * ST_ATLAS_ONE);
    out->place.y = within(FIELD_OF(signed, out, y), edge, edge + atlas->height * ST_ATLAS_ONE);
    out->is_second = -FIELD_OF(unsigned, out, side);
    find_flow_cells(out->cells, atlas, out->place);
}

ST_STEP lanes negate_where(lanes mask, lanes value)
{
    return (value ^ mask) - mask;
}

/* A flow fits 16 bits. */
ST_STEP struct points share_of(struct points flow, lanes share)
{
    return (struct points){ rounded_shift(dot_halves(flow.x, share & 0xffff), ST_SHARE_BITS),
                            rounded_shift(dot_halves(flow.y, share & 0xffff), ST_SHARE_BITS) };
}

ST_STEP void find_halfway(const struct st_parallax *parallax, struct entries *own)
{
    const lanes from_half = FIELD_OF(unsigned, own, share) - (int32_t)ST_SHARE_ONE / 2;

    own->displacement =
        share_of(flow_in(parallax, own->cells), negate_where(own->is_second, from_half));
}

ST_STEP void find_displacement(const struct st_parallax *parallax, struct entries *own)
{
    const struct points part =
        share_of(flow_in(parallax, own->cells), FIELD_OF(unsigned, own, share));

    own->displacement = (struct points){ negate_where(own->is_second, part.x),
                                         negate_where(own->is_second, part.y) };
}

ST_STEP lanes limited(lanes value, lanes least_pixels, lanes most_pixels)
{
    return clamp_lanes(value, shift_left(least_pixels, ST_ATLAS_BITS),
                       shift_left(most_pixels, ST_ATLAS_BITS));
}

ST_STEP struct points allowed_displacement(const struct entries *own)
{
    return (struct points){
        limited(own->displacement.x, FIELD_OF(signed, own, least_x), FIELD_OF(signed, own, most_x)),
        limited(own->displacement.y, FIELD_OF(signed, own, least_y), FIELD_OF(signed, own, most_y)),
    };
}

ST_STEP void find_ends_in_mesh(const struct st_atlas *atlas, struct entries *own)
{
    find_mesh_cells(own->cells, atlas, own->is_second, own->place);
    find_mesh_cells(own->cells + 1, atlas, own->is_second,
                    plus(own->place, allowed_displacement(own)));
}

ST_STEP void follow_flow(const struct st_atlas *atlas, const struct entries *own,
                         struct st_node *positions)
{
    const struct points from = source_position_in(atlas, own->cells);
    const struct points to = source_position_in(atlas, own->cells + 1);
    const lanes radius = shift_left(FIELD_OF(unsigned, own, radius), ST_POSITION_BITS);

    store_duets(
        positions,
        (struct duet){ { WORD_OF(own, base.x) + clamp_lanes(to.x - from.x, -radius, radius),
                         WORD_OF(own, base.y) + clamp_lanes(to.y - from.y, -radius, radius) } });
}

ST_STEP lanes shading_of(const struct entries *own)
{
    const lanes change =
        rounded_shift(FIELD_OF(signed, own, shading_slope) * allowed_displacement(own).y,
                      ST_ATLAS_BITS + ST_SHADING_SLOPE_BITS);

    return within(FIELD_OF(signed, own, shading) + change, 0, INT16_MAX);
}

ST_STEP void find_ends_in_pixels(const struct st_atlas *atlas, struct entries *own)
{
    find_pixel_cells(own->cells, atlas, own->is_second, own->place);
    find_pixel_cells(own->cells + 1, atlas, own->is_second, plus(own->place, own->displacement));
}

ST_STEP lanes validity_of(const struct st_atlas *atlas, const struct entries *own)
{
    const struct points by = own->displacement;
    const lanes before = clearance_in(atlas, own->cells),
                after = clearance_in(atlas, own->cells + 1);
    const lanes kept = quotient(after * (int32_t)ST_VALID, most(before, each_lane(ST_ATLAS_ONE)));
    const lanes length = most(by.x, -by.x) + most(by.y, -by.y);

    return within(most(kept, (int32_t)ST_VALID - length * (int32_t)ST_VALIDITY_FALL), 1, ST_VALID);
}

ST_STEP void store_results(const struct st_parallax *parallax, uint32_t first, int count,
                           const struct entries batch[], const struct st_node positions[])
{
    const struct st_warp_entry *entries = parallax->warp.entries + first;
    int32_t shadings[ST_WARP_BATCH];

    if (!parallax->memory.shading_gains && first + count <= parallax->warp.first_point) {
        for (int i = 0; i < count; i++)
            parallax->memory.nodes[entries[i].target] = positions[i];
        return;
    }
    for (int i = 0; i < count; i += LANE_COUNT)
        store_lanes(shadings + i, shading_of(&batch[i / LANE_COUNT]));
    for (int i = 0; i < count; i++)
        st_store_warped(parallax, first + i, entries[i].target, positions[i], (int16_t)shadings[i]);
}

/* At most a batch. @validities may be NULL; if not, it has room for whole vectors. */
static void warp_entries(const struct st_parallax *shared, uint32_t first, int count,
                         int32_t *validities)
{
    const struct st_parallax copy = *shared, *parallax = &copy; /* no store can change that */
    const struct st_atlas *atlas = &parallax->atlas;
    const struct st_warp_entry *entries = parallax->warp.entries + first;
    const int vectors = (count + LANE_COUNT - 1) / LANE_COUNT;
    struct entries batch[ST_WARP_BATCH / LANE_COUNT];
    struct st_node positions[ST_WARP_BATCH];

    for (int i = 0; i < count / LANE_COUNT; i++)
        load_entries(atlas, entries + i * LANE_COUNT, LANE_COUNT, &batch[i]);
    if (count % LANE_COUNT)
        load_entries(atlas, entries + count - count % LANE_COUNT, count % LANE_COUNT,
                     &batch[vectors - 1]);
    for (int i = 0; i < vectors; i++) {
        for (size_t byte = 0; byte < LANE_COUNT * sizeof(*entries); byte += ST_CACHE_LINE)
            st_prefetch((uintptr_t)entries + (count + i * LANE_COUNT) * sizeof(*entries) + byte);
        find_halfway(parallax, &batch[i]);
    }
    for (int i = 0; i < vectors; i++)
        find_flow_cells(batch[i].cells, atlas, plus(batch[i].place, batch[i].displacement));
    for (int i = 0; i < vectors; i++) {
        st_prefetch((uintptr_t)parallax->memory.nodes +
                    entries[i * LANE_COUNT].target * sizeof(struct st_node));
        find_displacement(parallax, &batch[i]);
    }
    for (int i = 0; i < vectors; i++)
        find_ends_in_mesh(atlas, &batch[i]);
    for (int i = 0; i < vectors; i++)
        follow_flow(atlas, &batch[i], positions + i * LANE_COUNT);
    for (int i = 0; i < vectors && validities; i++)
        find_ends_in_pixels(atlas, &batch[i]);
    for (int i = 0; i < vectors && validities; i++)
        store_lanes(validities + i * LANE_COUNT, validity_of(atlas, &batch[i]));
    store_results(parallax, first, count, batch, positions);
}

/* Weights */

enum {
    LANE_PIXELS = sizeof(int32_t),
    LEAST_CELL_SHIFT = 2, /* at which a lane's pixels share a cell */
};

/* A mesh of validities, on its way down some columns of the tile. */
struct column {
    const int32_t *next_row;
    int cell_shift;
    lanes cell, across;
    lanes bottom[LANE_PIXELS];                 /* of the cell, mixed across */
    lanes sum[LANE_PIXELS], step[LANE_PIXELS]; /* st_mesh_finish() before its shift; to the next */
};

ST_STEP void enter_cell(struct column *column)
{
    const int shift = ST_MAX_CELL_SHIFT - column->cell_shift;
    const struct offsets at = offsets_of(column->cell * (int32_t)sizeof(int32_t));
    const struct quartet nodes = gather_quartets(column->next_row, &at);
    const lanes step = shift_left(nodes.word[1] - nodes.word[0], shift);
    lanes bottom = short_mix(nodes.word[0], nodes.word[1], column->across, 4);

    for (int i = 0; i < LANE_PIXELS; i++, bottom += step) {
        column->sum[i] = shift_left(column->bottom[i], 4) + 128;
        column->step[i] = shift_left(bottom - column->bottom[i], shift);
        column->bottom[i] = bottom;
    }
    column->next_row += st_mesh_columns(column->cell_shift);
}

ST_STEP void open_column(struct column *column, const int32_t *mesh, int cell_shift, int left)
{
    const lanes x = left + lane_numbers() * (int32_t)LANE_PIXELS;

    column->next_row = mesh;
    column->cell_shift = cell_shift;
    column->cell = x >> cell_shift;
    column->across = shift_left(x, ST_MAX_CELL_SHIFT - cell_shift) & 15;
    for (int i = 0; i < LANE_PIXELS; i++)
        column->bottom[i] = each_lane(0);
    enter_cell(column);
}

ST_STEP void enter_row(struct column *column, int y)
{
    if ((y & ((1 << column->cell_shift) - 1)) == 0)
        enter_cell(column);
}

/* Of pixel @i of each lane; moves on to the next row. */
ST_STEP lanes next_validity(struct column *column, int i)
{
    const lanes sum = column->sum[i];

    column->sum[i] = sum + column->step[i];
    return sum >> 8;
}

/* st_valid_weight() of pixel @i of each lane, in its place. */
ST_STEP lanes valid_weight(lanes firsts, lanes seconds, struct column columns[2], int i)
{
    const lanes first = unsigned_field(firsts, 8 * i, 8),
                second = unsigned_field(seconds, 8 * i, 8);
    const lanes own = short_product(first, next_validity(&columns[0], i));
    const lanes both = own + short_product(second, next_validity(&columns[1], i));

    return shift_left(quotient((first + second) * own + (both >> 1), most(both, each_lane(1))),
                      8 * i);
}

static void reweigh(const uint8_t *base, uint8_t *const out[2], struct st_warp_pair pair,
                    const int32_t *validities)
{
    typedef uint8_t as_bytes __attribute__((vector_size(sizeof(lanes))));
    struct column columns[2];

    for (int left = 0; left < ST_TILE_WIDTH; left += sizeof(lanes)) {
        open_column(&columns[0], validities, pair.cell_shifts[0], left);
        open_column(&columns[1], validities + st_mesh_nodes(pair.cell_shifts[0]),
                    pair.cell_shifts[1], left);
        for (int y = 0, pixel = left; y < ST_TILE_HEIGHT; y++, pixel += ST_TILE_WIDTH) {
            const lanes firsts = load_lanes(base + pixel);
            const lanes seconds = load_lanes(base + ST_TILE_PIXELS + pixel);

            enter_row(&columns[0], y);
            enter_row(&columns[1], y);

            const lanes weights = valid_weight(firsts, seconds, columns, 0) |
                                  valid_weight(firsts, seconds, columns, 1) |
                                  valid_weight(firsts, seconds, columns, 2) |
                                  valid_weight(firsts, seconds, columns, 3);
            if (out[0])
                store_lanes(out[0] + pixel, weights);
            if (out[1])
                store_lanes(out[1] + pixel,
                            (lanes)((as_bytes)firsts + (as_bytes)seconds - (as_bytes)weights));
        }
    }
}

/* Cells this small are rare. */
static void reweigh_plainly(const struct st_parallax *parallax, const uint8_t *base,
                            struct st_warp_pair pair, const int32_t *validities)
{
    uint16_t narrowed[2 * ST_MAX_NODES];

    for (int i = 0; i < st_pair_entries(pair); i++)
        narrowed[i] = (uint16_t)validities[i];
    for (int pixel = 0; pixel < ST_TILE_PIXELS; pixel += ST_WEIGHT_RUN)
        st_reweigh_run(parallax->memory.weights, pair, (const struct st_weight_run *)base, narrowed,
                       pixel);
}

static bool are_all_valid(const int32_t *validities, int count)
{
    for (int i = 0; i < count; i++)
        if (validities[i] != ST_VALID)
            return false;
    return true;
}

static uint8_t *block_of(const struct st_parallax *parallax, uint32_t block)
{
    return block == ST_NO_WEIGHTS ? NULL
                                  : parallax->memory.weights + (size_t)block * ST_TILE_PIXELS;
}

static void warp_two_patches(const struct st_parallax *parallax, uint32_t index)
{
    const struct st_warp_pair pair = parallax->warp.pairs[index];
    const int count = st_pair_entries(pair);
    const uint8_t *base = parallax->warp.weights + (size_t)index * 2 * ST_TILE_PIXELS;
    uint8_t *const out[2] = { block_of(parallax, pair.weights[0]),
                              block_of(parallax, pair.weights[1]) };
    int32_t validities[2 * ST_MAX_NODES + LANE_COUNT];

    st_prefetch_bytes(base, 2 * ST_TILE_PIXELS);
    for (int i = 0; i < 2 && out[i]; i++)
        st_prefetch_bytes(out[i], ST_TILE_PIXELS);
    for (int i = 0; i < count; i += ST_WARP_BATCH)
        warp_entries(parallax, pair.first_entry + i, st_clamp(count - i, 0, ST_WARP_BATCH),
                     validities + i);

    if (are_all_valid(validities, count)) {
        for (int i = 0; i < 2; i++)
            for (int pixel = 0; out[i] && pixel < ST_TILE_PIXELS; pixel += sizeof(lanes))
                store_lanes(out[i] + pixel, load_lanes(base + i * ST_TILE_PIXELS + pixel));
    } else if (pair.cell_shifts[0] < LEAST_CELL_SHIFT || pair.cell_shifts[1] < LEAST_CELL_SHIFT) {
        reweigh_plainly(parallax, base, pair, validities);
    } else {
        reweigh(base, out, pair, validities);
    }
}

void st_vector_warp_item(const struct st_tiles *tiles, uint32_t item)
{
    const struct st_warp *warp = &tiles->parallax.warp;

    if (item < warp->pair_count) {
        warp_two_patches(&tiles->parallax, item);
        return;
    }

    const uint32_t first = warp->first_single + (item - warp->pair_count) * ST_WARP_BATCH;
    const uint32_t end = st_warp_end(tiles);
    if (first < end)
        warp_entries(&tiles->parallax, first,
                     end - first < ST_WARP_BATCH ? (int)(end - first) : ST_WARP_BATCH, NULL);
}
