/* The short way to lay out a view's tiles. Most lie in a square group of them that one camera fills
 * plainly, and nine probes then serve the whole group: its nodes lie on the biquadratic through
 * those. It is the C reference and the body of the CUDA kernel alike. */
#pragma once

#include "kernels/view_layout.h"

/* Source pixels by which the biquadratic may miss a lens that bends as a tangent does. */
#define ST_GROUP_TOLERANCE 0.008F

enum {
    ST_GROUP_STEP = 32, /* pixels between its probes */
    ST_GROUP_COLUMNS = 2 * ST_GROUP_STEP / ST_TILE_WIDTH,
    ST_GROUP_ROWS = 2 * ST_GROUP_STEP / ST_TILE_HEIGHT,
    ST_GROUP_NODES = 2 * ST_GROUP_STEP / ST_PROBE_STEP + 1, /* a side */
};

struct st_group {
    int camera; /* negative if it is not plain */
    struct st_patch_filter filter;
    struct st_node nodes[ST_GROUP_NODES][ST_GROUP_NODES];

    /* Scratch for judging it. */
    struct st_xyz corners[4], turned[4];
    struct st_xy probes[9];
};

/* Whether meshes with the largest cells are true to the probes, @at, row by row. */
ST_DEVICE int st_group_is_smooth(const struct st_xy at[9])
{
    float rows = 0, columns = 0, total = 0;

    ST_UNROLL
    for (int i = 0; i < 3; i++) {
        rows = st_maxf(rows, st_square_bend(at[3 * i], at[3 * i + 1], at[3 * i + 2]));
        columns = st_maxf(columns, st_square_bend(at[i], at[i + 3], at[i + 6]));
        total += at[i].x + at[i + 3].x + at[i + 6].x;
    }
    return st_is_source(st_xy_of(total, 0)) &&
           (sqrtf(rows) + sqrtf(columns)) / 32 <= ST_VIEW_TOLERANCE;
}

/* The nodes along one side, on the parabola through three probes. */
ST_DEVICE void st_fill_parabola(struct st_xy before, struct st_xy at, struct st_xy after,
                                struct st_xy nodes[ST_GROUP_NODES])
{
    const struct st_xy back = st_xy_less(before, at), on = st_xy_less(after, at);

    nodes[0] = before;
    nodes[1] =
        st_xy_of(at.x + 0.375F * back.x - 0.125F * on.x, at.y + 0.375F * back.y - 0.125F * on.y);
    nodes[2] = at;
    nodes[3] =
        st_xy_of(at.x + 0.375F * on.x - 0.125F * back.x, at.y + 0.375F * on.y - 0.125F * back.y);
    nodes[4] = after;
}

/* Sets its filter and its nodes, if it is clear of all edges and masks. The nodes are then within
 * the picture by more than their taps reach, and clamping them to that proves it. */
ST_DEVICE int st_place_group(const struct st_view_pass *pass, int camera, const struct st_xy at[9],
                             struct st_group *group)
{
    const struct st_view_camera *own = &pass->rig.cameras[camera];
    const struct st_xy across = st_xy_less(at[5], at[3]), down = st_xy_less(at[7], at[1]);
    const struct st_picture_sample middle = st_picture_at(pass, camera, at[4]);
    const float part = 0.5F / ST_GROUP_STEP;
    struct st_xy columns[3][ST_GROUP_NODES], row[ST_GROUP_NODES];

    group->filter = st_filter_for(pass, camera, st_xy_of(across.x * part, across.y * part),
                                  st_xy_of(down.x * part, down.y * part));

    const float low = st_filter_radius(group->filter) + ST_TAP_PIXELS;
    const struct st_xy high = st_xy_of((float)own->width - low, (float)own->height - low);
    if (!(st_minf(middle.edge, middle.mask) >
          (st_xy_length(across) + st_xy_length(down)) / 2 + 2 * low) ||
        st_minf(high.x, high.y) < low)
        return 0;
    ST_UNROLL
    for (int x = 0; x < 3; x++)
        st_fill_parabola(at[x], at[x + 3], at[x + 6], columns[x]);
    ST_UNROLL
    for (int y = 0; y < ST_GROUP_NODES; y++) {
        st_fill_parabola(columns[0][y], columns[1][y], columns[2][y], row);
        ST_UNROLL
        for (int x = 0; x < ST_GROUP_NODES; x++) {
            /* NOLINTBEGIN(bugprone-incorrect-roundings): they are positive */
            group->nodes[y][x].x =
                (int32_t)(st_clampf(row[x].x, low, high.x) * ST_POSITION_ONE + 0.5F);
            group->nodes[y][x].y =
                (int32_t)(st_clampf(row[x].y, low, high.y) * ST_POSITION_ONE + 0.5F);
            /* NOLINTEND(bugprone-incorrect-roundings) */
        }
    }
    return 1;
}

/* @column and @row count groups. */
ST_DEVICE void st_judge_group(const struct st_view_pass *pass, int column, int row,
                              struct st_group *group)
{
    const struct st_canvas *view = &pass->view;
    const int side = 2 * ST_GROUP_STEP, left = column * side, top = row * side;
    const int face = st_face_at(view, left, top);
    const float step = ST_GROUP_STEP * view->unit;
    struct st_xyz *corners = group->corners;
    struct st_xy *at = group->probes;
    int camera = 0;

    group->camera = -1;
    if (face != st_face_at(view, left + side - 1, top + side - 1))
        return;
    ST_NO_UNROLL
    for (int i = 0; i < 4; i++)
        corners[i] = st_canvas_ray(view, face, left + i % 2 * side, top + i / 2 * side);

    const struct st_survey survey = st_survey_of(pass, corners, step, group->turned);
    if (!survey.is_inside || survey.warped || survey.has_offsets ||
        (survey.cameras & (survey.cameras - 1)) || !(survey.cameras & pass->live))
        return;
    while (survey.cameras >> camera != 1)
        camera++;
    if (pass->rig.cameras[camera].has_plane ||
        pass->rig.cameras[camera].scale * step * step * step / 8 > ST_GROUP_TOLERANCE)
        return;
    ST_NO_UNROLL
    for (int y = 0; y < 3; y++) {
        ST_NO_UNROLL
        for (int x = 0; x < 3; x++)
            at[3 * y + x] =
                st_source_at(pass, camera,
                             x == 1 || y == 1 ? st_canvas_ray(view, face, left + x * ST_GROUP_STEP,
                                                              top + y * ST_GROUP_STEP)
                                              : corners[y + x / 2]);
    }
    if (st_group_is_smooth(at) && st_place_group(pass, camera, at, group))
        group->camera = camera;
}

ST_DEVICE void st_write_grouped(const struct st_view_pass *pass, const struct st_group *group,
                                unsigned column, unsigned row)
{
    const uint32_t tile = row * pass->tiles.columns + column;
    const struct st_patch_note note = { 0, 0, 0, 0, ST_PATCH_WHOLE, 0 };
    const struct st_patch patch = { tile * ST_COARSE_NODES, 0, 0, (uint8_t)group->camera,
                                    ST_MAX_CELL_SHIFT,      0, 0 };
    const struct st_node *top = &group->nodes[row % ST_GROUP_ROWS][column % ST_GROUP_COLUMNS * 2];
    const struct st_node *bottom =
        &group->nodes[row % ST_GROUP_ROWS + 1][column % ST_GROUP_COLUMNS * 2];

    ST_NO_UNROLL
    for (int x = 0; x < 3; x++) {
        st_write_node(pass, group->camera, patch.mesh + x, top[x]);
        st_write_node(pass, group->camera, patch.mesh + 3 + x, bottom[x]);
    }
    st_write_patch(pass, tile, patch, group->filter, note);
}

/* For a tile of @group. Any tiles may be laid out at the same time. @choice is scratch, and may
 * share the memory of a group that serves only this tile. */
ST_DEVICE void st_lay_out_tile(const struct st_view_pass *pass, const struct st_group *group,
                               int column, int row, struct st_tile_choice *choice)
{
    if (group->camera >= 0)
        st_write_grouped(pass, group, column, row);
    else
        st_lay_out_alone(pass, column, row, choice);
}
