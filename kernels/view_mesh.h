/* The second half of making a view's tables: a block of threads fills in the nodes, weights and
 * offsets of a tile that view_layout.h has laid out. It is the C reference and the body of the CUDA
 * kernel alike.
 *
 * A patch's weights are its shares at its nodes, interpolated, and nothing where its camera does
 * not see. The panorama's pixels may be far larger than the view's, so that is judged anew. */
#pragma once

#include "kernels/view_layout.h"

enum {
    ST_RUN_PIXELS = 16, /* pixels that a thread weighs */
    ST_TILE_RUNS = ST_TILE_PIXELS / ST_RUN_PIXELS,
    ST_MAX_RINGS = 4,
};

struct ST_ALIGNED(16) st_byte_run {
    uint8_t at[ST_RUN_PIXELS];
};

/* What a block keeps while it fills in a tile. Each run is touched by one thread alone. */
struct st_tile_work {
    struct st_byte_run left[ST_TILE_RUNS]; /* of ST_WEIGHT_ONE, by the patches so far */

    /* In a tile with gaps: of the patches that see a pixel, the place in the chain of the heaviest,
     * and its weight plus 2. That is 1 for a lost camera's, and 0 if there is none. */
    struct st_byte_run heaviest[ST_TILE_RUNS], ranks[ST_TILE_RUNS];

    int16_t shares[ST_MAX_NODES], clearances[ST_MAX_NODES]; /* of the patch in hand */
};

/* One patch, and where its tile lies. */
struct st_view_patch {
    struct st_patch patch;
    struct st_patch_note note;
    struct st_patch_filter filter;
    int left, top, face;
};

/* Of the panorama's tiles, that a cell of the view can span. */
ST_DEVICE int st_rings_for(const struct st_view_pass *pass, int cell_shift)
{
    const float cell = (float)(1 << cell_shift) * pass->view.unit * pass->rig.panorama.scale;

    return (int)st_clampf(1 + cell / ST_TILE_HEIGHT, 1, ST_MAX_RINGS);
}

/* A node moves no further than its clearance from the masks, so the pixels between stay clear. */
ST_DEVICE struct st_xy st_warped_source(const struct st_view_pass *pass,
                                        const struct st_view_patch *own, struct st_xy at,
                                        struct st_panorama_place place)
{
    const int camera = own->patch.source;
    const struct st_xy way =
        st_panorama_displacement(pass, camera, place.at, st_rings_for(pass, own->patch.cell_shift));
    float part = place.say;

    if (pass->rig.cameras[camera].has_masks)
        part = st_clampf((st_picture_at(pass, camera, at).mask -
                          st_mask_guard(own->filter, own->note.pitch, own->patch.cell_shift)) /
                             st_xy_length(way),
                         0, part);
    return st_xy_of(at.x + way.x * part, at.y + way.y * part);
}

ST_DEVICE void st_keep_share(struct st_tile_work *work, int node, struct st_node_share share)
{
    work->shares[node] = share.share;
    work->clearances[node] = share.clearance;
}

/* @x and @y count the mesh's columns and rows. */
ST_DEVICE void st_fill_node(const struct st_view_pass *pass, const struct st_view_patch *own, int x,
                            int y)
{
    const int camera = own->patch.source, shift = own->patch.cell_shift;
    const struct st_xyz ray =
        st_canvas_ray(&pass->view, own->face, own->left + (x << shift), own->top + (y << shift));
    struct st_xy at = st_source_at(pass, camera, ray);

    if (!st_is_source(at))
        at = st_xy_of(own->note.x, own->note.y);
    else if (own->note.flags & ST_PATCH_WARPED)
        at = st_warped_source(pass, own, at, st_panorama_place_of(&pass->rig.panorama, ray));
    st_write_node(pass, camera, own->patch.mesh + y * st_mesh_columns(shift) + x, st_node_at(at));
}

/* Shares have a mesh of their own, so that a seam's coming near leaves the positions alone. */
ST_DEVICE void st_fill_share(const struct st_view_pass *pass, const struct st_view_patch *own,
                             int x, int y, struct st_tile_work *work)
{
    const int camera = own->patch.source, shift = own->note.share_shift;
    const struct st_xyz ray =
        st_canvas_ray(&pass->view, own->face, own->left + (x << shift), own->top + (y << shift));
    struct st_node_share share = st_node_share_of(st_share_at(
        pass, own->note.cameras, camera, ray, st_panorama_place_of(&pass->rig.panorama, ray)));

    if (!(own->note.flags & ST_PATCH_WHOLE))
        share.clearance = st_node_clearance(pass, camera, own->note, own->filter,
                                            st_source_at(pass, camera, ray));
    st_keep_share(work, y * st_mesh_columns(shift) + x, share);
}

ST_DEVICE void st_fill_offset(const struct st_view_pass *pass, const struct st_view_patch *own,
                              uint32_t first, int node)
{
    const int columns = st_mesh_columns(ST_OFFSET_SHIFT);
    const struct st_xyz ray =
        st_canvas_ray(&pass->view, own->face, own->left + (node % columns << ST_OFFSET_SHIFT),
                      own->top + (node / columns << ST_OFFSET_SHIFT));

    st_store(pass->tiles.values + first + node,
             st_panorama_offset(pass, own->patch.source,
                                st_panorama_place_of(&pass->rig.panorama, ray),
                                st_rings_for(pass, ST_OFFSET_SHIFT)));
}

/* Interpolates @mesh along a @run, whose cells are 2^@cell_shift pixels. */
ST_DEVICE void st_interpolate_cells(const int16_t *mesh, int cell_shift, int run,
                                    int16_t out[ST_RUN_PIXELS])
{
    const int x = run % 2 * ST_RUN_PIXELS, y = run / 2, side = 1 << cell_shift;
    const int16_t *top = mesh + (y >> cell_shift) * st_mesh_columns(cell_shift) + (x >> cell_shift);
    const int16_t *bottom = top + st_mesh_columns(cell_shift);
    const int down = st_cell_sixteenths(y, cell_shift);

    ST_UNROLL
    for (int cell = 0; cell < ST_RUN_PIXELS >> cell_shift; cell++) {
        /* NOLINTBEGIN(clang-analyzer-core.CallAndMessage): it loses count of the nodes */
        const int16_t left = (int16_t)(st_mesh_mix(top[cell], bottom[cell], down) >> 4);
        const int16_t right = (int16_t)(st_mesh_mix(top[cell + 1], bottom[cell + 1], down) >> 4);
        /* NOLINTEND(clang-analyzer-core.CallAndMessage) */
        const int16_t rise = (int16_t)(right - left);

        ST_UNROLL
        for (int i = 0; i < side; i++)
            out[cell * side + i] = (int16_t)(left + ((int16_t)(rise * i) >> cell_shift));
    }
}

/* The sizes are constants, so that a CPU's compiler vectorises and a GPU's needs no stack. */
ST_DEVICE void st_interpolate_run(const int16_t *mesh, int cell_shift, int run,
                                  int16_t out[ST_RUN_PIXELS])
{
    if (cell_shift == 4)
        st_interpolate_cells(mesh, 4, run, out);
    else if (cell_shift == 3)
        st_interpolate_cells(mesh, 3, run, out);
    else if (cell_shift == 2)
        st_interpolate_cells(mesh, 2, run, out);
    else if (cell_shift == 1)
        st_interpolate_cells(mesh, 1, run, out);
    else
        st_interpolate_cells(mesh, 0, run, out);
}

/* Notes patch number @place of the chain where it is the heaviest so far. */
ST_DEVICE void st_rank_run(int place, int is_live, struct st_byte_run weights,
                           struct st_byte_run seen, int run, struct st_tile_work *work)
{
    ST_UNROLL
    for (int i = 0; i < ST_RUN_PIXELS; i++) {
        const uint8_t rank = (uint8_t)((is_live ? weights.at[i] + 2 : 1) & seen.at[i]);

        if (rank > work->ranks[run].at[i]) {
            work->ranks[run].at[i] = rank;
            work->heaviest[run].at[i] = (uint8_t)place;
        }
    }
}

ST_DEVICE void st_weigh_run(const struct st_view_pass *pass, const struct st_view_patch *own,
                            int place, int has_gaps, int run, struct st_tile_work *work)
{
    const int is_live = pass->live >> own->patch.source & 1;
    struct st_byte_run weights, seen, left = work->left[run];
    int16_t values[ST_RUN_PIXELS];

    ST_UNROLL
    for (int i = 0; i < ST_RUN_PIXELS; i++)
        seen.at[i] = 0xff;
    if (!(own->note.flags & ST_PATCH_WHOLE)) {
        st_interpolate_run(work->clearances, own->note.share_shift, run, values);
        ST_UNROLL
        for (int i = 0; i < ST_RUN_PIXELS; i++)
            seen.at[i] = values[i] > 0 ? 0xff : 0;
    }
    st_interpolate_run(work->shares, own->note.share_shift, run, values);
    ST_UNROLL
    for (int i = 0; i < ST_RUN_PIXELS; i++) {
        const uint8_t share =
            (uint8_t)((int16_t)(values[i] + (1 << (ST_NODE_SHARE_BITS - 1))) >> ST_NODE_SHARE_BITS);

        weights.at[i] = (uint8_t)((share < left.at[i] ? share : left.at[i]) & seen.at[i]);
        left.at[i] = (uint8_t)(left.at[i] - weights.at[i]);
    }
    work->left[run] = left;
    st_store((struct st_byte_run *)pass->tiles.weights +
                 (uint64_t)own->patch.weights * ST_TILE_RUNS + run,
             weights);
    if (has_gaps)
        st_rank_run(place, is_live, weights, seen, run, work);
}

/* Only what no camera sees is left to the black patch. A chain's blocks follow the @first. */
ST_DEVICE void st_close_gaps(const struct st_view_pass *pass, uint32_t first, int run,
                             const struct st_tile_work *work)
{
    ST_UNROLL
    for (int i = 0; i < ST_RUN_PIXELS; i++) {
        const int rank = work->ranks[run].at[i], left = work->left[run].at[i];
        const uint64_t block = first + work->heaviest[run].at[i];

        if (rank > 0 && left > 0)
            st_store(pass->tiles.weights + block * ST_TILE_PIXELS + run * ST_RUN_PIXELS + i,
                     (uint8_t)((rank > 2 ? rank - 2 : 0) + left));
    }
}

ST_DEVICE void st_fill_patch(const struct st_view_pass *pass, struct st_view_patch *own,
                             uint32_t index, struct st_tile_work *work)
{
    own->note = st_load(pass->tiles.notes + index);
    own->filter =
        pass->tiles.patch_filters ? st_load(pass->tiles.patch_filters + index) : st_no_filter();

    const int cell_shift = own->patch.cell_shift, share_shift = own->note.share_shift;
    if (!(own->note.flags & ST_PATCH_HAS_NODES)) {
        ST_FOR_GRID (y, (ST_TILE_HEIGHT >> cell_shift) + 1, x, st_mesh_columns(cell_shift))
            st_fill_node(pass, own, x, y);
    }
    if (own->note.flags & ST_PATCH_HAS_SHARES) {
        ST_FOR_ITEMS (node, ST_COARSE_NODES)
            st_keep_share(work, node, st_load(pass->tiles.shares + index * ST_COARSE_NODES + node));
    } else if (own->patch.next) {
        ST_FOR_GRID (y, (ST_TILE_HEIGHT >> share_shift) + 1, x, st_mesh_columns(share_shift))
            st_fill_share(pass, own, x, y, work);
    }
    if (own->filter.offsets) {
        ST_FOR_ITEMS (node, ST_OFFSET_NODES)
            st_fill_offset(pass, own, own->filter.offsets, node);
    }
}

ST_DEVICE int st_tile_is_due(const struct st_view_pass *pass, uint32_t tile)
{
    return (st_load(pass->tiles.notes + tile).flags &
            (pass->work == ST_VIEW_REMAKE ? ST_TILE_UNFILLED : ST_TILE_FOLLOWS)) != 0;
}

/* For a tile that is due. On a GPU, all the threads of a block call this together. */
ST_DEVICE void st_fill_tile(const struct st_view_pass *pass, int column, int row)
{
    uint32_t index = row * pass->tiles.columns + column;
    const int has_gaps = st_load(pass->tiles.notes + index).flags & ST_TILE_HAS_GAPS;
    ST_SHARED struct st_tile_work work;
    struct st_view_patch own;

    own.patch = st_load(pass->tiles.patches + index);
    own.left = column * ST_TILE_WIDTH;
    own.top = row * ST_TILE_HEIGHT;
    own.face = st_tile_face(&pass->view, own.left, own.top);

    const uint32_t first_block = own.patch.weights;
    ST_FOR_ITEMS (run, ST_TILE_RUNS) {
        ST_UNROLL
        for (int i = 0; i < ST_RUN_PIXELS; i++) {
            work.left[run].at[i] = ST_WEIGHT_ONE;
            work.ranks[run].at[i] = work.heaviest[run].at[i] = 0;
        }
    }
    for (int place = 0; own.patch.source < ST_MAX_CAMERAS; place++) {
        st_fill_patch(pass, &own, index, &work);
        if (!own.patch.next)
            return;
        st_barrier();
        ST_FOR_ITEMS (run, ST_TILE_RUNS)
            st_weigh_run(pass, &own, place, has_gaps, run, &work);
        st_barrier();
        index = own.patch.next;
        own.patch = st_load(pass->tiles.patches + index);
    }
    ST_FOR_ITEMS (run, ST_TILE_RUNS)
        st_close_gaps(pass, first_block, run, &work);
}
