/* The first half of making a view's tables: one thread lays out a tile. From a few probes it
 * chooses the cameras, the size of their cells and their filters, and takes room for them. A tile
 * that one camera fills plainly is finished here, and view_mesh.h fills in the others.
 *
 * It is the C reference and the body of the CUDA kernel alike. Whatever the probes find, a patch
 * lies within the tables, its nodes are positions, and it clamps unless its box lies inside. */
#pragma once

#include "kernels/blur.h"
#include "kernels/view_lookup.h"

/* Source pixels. Of the 1/8 promised, the rest is for the lens's table and for rounding. */
#define ST_VIEW_TOLERANCE 0.06F

#define ST_LARGE_TILE 0.6F /* radians across; its corners then say little of what lies between */

enum {
    /* The nodes of the coarsest mesh, and the tile's middle. */
    ST_MIDDLE_PROBE = ST_COARSE_NODES,
    ST_PROBES,
    ST_PROBE_STEP = 1 << ST_MAX_CELL_SHIFT,

    ST_KEPT_CANDIDATES = 2,
    ST_MAX_SURVEYED_TILES = 128, /* of the panorama, under one of the view */
    ST_MASKED_CELL = 3,          /* source pixels; a mask's guard grows by about this */
    ST_NODE_SHARE_BITS = 4,      /* beyond a weight's */

    /* A node's clearance is in so many parts of a cell, and so limited that 16 bits can hold
     * fifteen times a difference. */
    ST_CELL_PARTS = 256,
    ST_MAX_NODE_CLEARANCE = 1000,

    ST_LEAST_WARP_SHIFT = 2, /* as in a panorama */
    ST_TAP_PIXELS = 4,       /* from a position to beyond the last pixel of its chroma taps */
};

struct st_probes {
    struct st_xyz rays[ST_PROBES];
    float step;  /* radians: no pixel lies further than this from a probe */
    int is_torn; /* the tile lies on several faces of a cube */
};

/* Negative if the tile at @left, @top lies on several. */
ST_DEVICE int st_tile_face(const struct st_canvas *view, int left, int top)
{
    const int face = st_face_at(view, left, top);

    return face == st_face_at(view, left + ST_TILE_WIDTH - 1, top + ST_TILE_HEIGHT - 1) ? face : -1;
}

ST_DEVICE float st_square_between(struct st_xyz a, struct st_xyz b)
{
    const struct st_xyz way = st_xyz_plus(a, -1, b);

    return st_xyz_dot(way, way);
}

ST_DEVICE void st_probe_tile(const struct st_canvas *view, int left, int top,
                             struct st_probes *probes)
{
    const int face = st_tile_face(view, left, top);
    const struct st_xyz *rays = probes->rays;

    probes->is_torn = face < 0;
    ST_NO_UNROLL
    for (int i = 0; i < ST_COARSE_NODES; i++)
        probes->rays[i] =
            st_canvas_ray(view, face, left + i % 3 * ST_PROBE_STEP - (face < 0 && i % 3 == 2),
                          top + i / 3 * (ST_PROBE_STEP - (face < 0)));
    probes->rays[ST_MIDDLE_PROBE] =
        st_canvas_ray(view, face, left + ST_TILE_WIDTH / 2, top + ST_TILE_HEIGHT / 2);

    /* A pixel is widest at a canvas's middle. In a tiny view, chords tell nothing. */
    probes->step = ST_PROBE_STEP * view->unit;
    if (face >= 0 && probes->step < ST_LARGE_TILE)
        probes->step = sqrtf(st_maxf(
            st_maxf(st_square_between(rays[0], rays[1]), st_square_between(rays[4], rays[5])),
            st_square_between(rays[1], rays[4])));
}

/* What the panorama has under a tile */

struct st_survey {
    uint32_t cameras, warped; /* as bits */
    int has_offsets;
    int is_inside; /* the panorama has all the say */
    int is_known;  /* else it may have anything there */
};

ST_DEVICE void st_survey_tile(const struct st_view_pass *pass, int tile, struct st_survey *survey)
{
    uint32_t index = tile, cameras = 0;

    do {
        const struct st_patch patch = st_load(pass->panorama.patches + index);

        if (patch.source < pass->rig.camera_count) {
            cameras |= 1u << patch.source;
            if (pass->panorama.values)
                survey->has_offsets |= st_load(pass->panorama.patch_filters + index).offsets != 0;
        }
        index = patch.next;
    } while (index);
    survey->cameras |= cameras;
    if (!pass->lookup.first_rest_mesh)
        return;

    const uint32_t end = st_load(pass->lookup.first_rest_mesh + tile + 1);
    for (uint32_t i = st_load(pass->lookup.first_rest_mesh + tile); i < end; i++)
        survey->warped |= cameras & 1u << st_load(pass->lookup.rest_meshes + i).camera;
}

/* Of the pixels from @low to @high, which may run past a wrap. */
ST_DEVICE void st_survey_box(const struct st_view_pass *pass, struct st_xy low, struct st_xy high,
                             struct st_survey *survey)
{
    const struct st_canvas *canvas = &pass->rig.panorama;
    const float last_x = (float)(canvas->width - 1), last_y = (float)(canvas->height - 1);
    const int top = (int)st_clampf(low.y, 0, last_y) / ST_TILE_HEIGHT;
    const int bottom = (int)st_clampf(high.y, 0, last_y) / ST_TILE_HEIGHT;
    const int columns = pass->panorama.columns;
    const int before = canvas->wraps && low.x < 0, after = canvas->wraps && high.x > last_x;
    const int left = (int)st_clampf(before ? low.x + last_x : low.x, 0, last_x) / ST_TILE_WIDTH -
                     before * columns;
    const int right = (int)st_clampf(after ? high.x - last_x : high.x, 0, last_x) / ST_TILE_WIDTH +
                      after * columns;

    survey->is_known &= (right - left + 1) * (bottom - top + 1) <= ST_MAX_SURVEYED_TILES;
    ST_NO_UNROLL
    for (int row = top; row <= bottom && survey->is_known; row++)
        for (int column = left; column <= right; column++)
            st_survey_tile(pass,
                           row * columns + column + ((column < 0) - (column >= columns)) * columns,
                           survey);
}

/* Under the box round the tile's @corners, which are the panorama's own rays, on one @face. */
ST_DEVICE void st_survey_face(const struct st_view_pass *pass, int face,
                              const struct st_xyz corners[4], float step, struct st_survey *survey)
{
    const struct st_canvas *canvas = &pass->rig.panorama;
    const struct st_xy first = st_canvas_pixel(canvas, face, corners[0]);
    struct st_xy low = first, high = first;

    ST_NO_UNROLL
    for (int i = 1; i < 4; i++) {
        const struct st_xy at = st_canvas_pixel(canvas, face, corners[i]);
        const float x = st_column_near(canvas, at.x, first.x);

        low = st_xy_of(st_minf(low.x, x), st_minf(low.y, at.y));
        high = st_xy_of(st_maxf(high.x, x), st_maxf(high.y, at.y));
    }

    /* The tile's sides bend, and the more so the more longitudes they span. */
    const float spread = canvas->circle > 0 ? (high.x - low.x) * canvas->unit : 0;
    const float margin = 1 + step * canvas->scale * (spread / 2 + step);

    survey->is_known &= spread < ST_PI / 2;
    survey->is_inside &= st_beyond_panorama(canvas, high, low) <= 0;
    if (st_beyond_panorama(canvas, low, high) < margin + ST_FADE_ANGLE * canvas->scale)
        st_survey_box(pass, st_xy_of(low.x - margin, low.y - margin),
                      st_xy_of(high.x + margin, high.y + margin), survey);
}

/* Between the rays at four corners, row by row, that lie up to twice @step apart. @corners is
 * scratch. */
ST_DEVICE struct st_survey st_survey_of(const struct st_view_pass *pass,
                                        const struct st_xyz rays[4], float step,
                                        struct st_xyz corners[4])
{
    const struct st_canvas *canvas = &pass->rig.panorama;
    struct st_survey survey = { 0, 0, 0, 1, 2 * step < ST_LARGE_TILE };
    unsigned faces = 0;

    ST_UNROLL
    for (int i = 0; i < 4; i++) {
        corners[i] = st_xyz_leave(canvas->turn, rays[i]);
        faces |= 1u << st_face_towards(canvas, corners[i]);
    }
    ST_NO_UNROLL
    for (int face = 0; faces >> face && survey.is_known; face++)
        if (faces >> face & 1)
            st_survey_face(pass, face, corners, step, &survey);
    if (!survey.is_known) {
        survey.is_inside = 0;
        survey.warped = pass->lookup.first_rest_mesh ? ~0u : 0;
        survey.has_offsets = pass->panorama.values != 0;
    }
    return survey;
}

/* What a camera has there */

struct st_candidate {
    struct st_patch_filter filter;
    struct st_patch_note note;
    int camera, cell_shift;
    struct st_xy at[ST_PROBES];
    float shares[ST_COARSE_NODES], share; /* at each node, and at all together */
};

/* The filter along one axis of the view, on which a pixel goes @way. Returns its further taps. */
ST_DEVICE uint8_t st_fit_taps(struct st_xy way, float most_blur, int16_t *x, int16_t *y)
{
    const float square = way.x * way.x + way.y * way.y;
    const float excess = square - (float)(ST_MAX_UNFILTERED_SCALE * ST_MAX_UNFILTERED_SCALE);
    int taps = 2;

    if (!(excess > (float)(ST_MIN_BLUR * ST_MIN_BLUR / (ST_BLUR * ST_BLUR))))
        return 0;

    const float variance = 12 * st_minf((float)(ST_BLUR * ST_BLUR) * excess, most_blur * most_blur);
    while (taps < ST_MAX_TAPS &&
           variance > (float)(ST_MAX_TAP_STEP * ST_MAX_TAP_STEP) * (float)st_tap_variance(taps))
        taps++;

    const float scale =
        sqrtf(variance / (float)st_tap_variance(taps) / square) * ST_POSITION_ONE / 2;
    *x = (int16_t)st_whole(way.x * scale, -0x7fff, 0x7fff);
    *y = (int16_t)st_whole(way.y * scale, -0x7fff, 0x7fff);
    return (uint8_t)(taps - 1);
}

ST_DEVICE struct st_patch_filter st_no_filter(void)
{
    const struct st_patch_filter none = { { 0, 0, 0, 0 }, 0, 0, 0, 0 };

    return none;
}

ST_DEVICE struct st_patch_filter st_filter_for(const struct st_view_pass *pass, int camera,
                                               struct st_xy across, struct st_xy down)
{
    const float most = st_most_blur(&pass->rig.cameras[camera], pass->view.unit);
    struct st_patch_filter filter = st_no_filter();
    struct st_tap_step *step = &filter.tap_step;

    if (pass->rig.antialias) {
        filter.more_across = st_fit_taps(across, most, &step->across_x, &step->across_y);
        filter.more_down = st_fit_taps(down, most, &step->down_x, &step->down_y);
    }
    return filter;
}

/* In source pixels. */
ST_DEVICE float st_filter_radius(struct st_patch_filter filter)
{
    if (!(filter.more_across | filter.more_down))
        return 0;

    const struct st_node reach = st_patch_filter_reach(filter);
    return st_xy_length(st_xy_of((float)reach.x, (float)reach.y)) / ST_POSITION_ONE;
}

/* The largest, up to @cell_shift, whose cells are no more than @most where a pixel is @pitch. */
ST_DEVICE int st_shift_within(int cell_shift, float pitch, float most)
{
    while (cell_shift > 0 && pitch * (float)(1 << cell_shift) > most)
        cell_shift--;
    return cell_shift;
}

/* The square of the second difference. */
ST_DEVICE float st_square_bend(struct st_xy before, struct st_xy at, struct st_xy after)
{
    const struct st_xy bend = st_xy_less(st_xy_less(after, at), st_xy_less(at, before));

    return bend.x * bend.x + bend.y * bend.y;
}

/* Source pixels by which the coarsest mesh may miss: the bend of its rows, that of its columns, and
 * what a bend that changes its sign at the probes can hide. */
ST_DEVICE float st_coarse_error(const struct st_xy at[ST_PROBES], float step, float scale)
{
    const float rows =
        st_maxf(st_square_bend(at[0], at[1], at[2]), st_square_bend(at[3], at[4], at[5]));
    const struct st_xy middle = st_xy_of((at[1].x + at[4].x) / 2, (at[1].y + at[4].y) / 2);
    const float error = sqrtf(rows) / 8 + st_xy_length(st_xy_less(at[ST_MIDDLE_PROBE], middle)) +
                        scale * step * step * step / 2;

    /* The more it bends, the less evenly. */
    return error * st_clampf(error / (2 * ST_VIEW_TOLERANCE), 1, 3);
}

/* For a tile with a probe at which the lens has no table, or one that is torn. Returns whether the
 * camera may see some of it. */
ST_DEVICE int st_judge_roughly(const struct st_view_pass *pass, const struct st_probes *probes,
                               const struct st_xy at[ST_PROBES], struct st_candidate *candidate)
{
    const int camera = candidate->camera;
    const struct st_view_camera *own = &pass->rig.cameras[camera];
    const float cell = probes->step * own->scale, pitch = cell / ST_PROBE_STEP;
    const float angle = own->reach + 2 * probes->step;
    const float cosine = angle < 3 ? st_sine_cosine(angle).y : -2;
    int may_see = 0;

    ST_NO_UNROLL
    for (int i = 0; i < ST_PROBES; i++) {
        if (cell > st_lens_margin(own) || probes->step > ST_LARGE_TILE / 6)
            may_see |= st_xyz_unit(st_camera_way(&pass->rig, camera, probes->rays[i])).z >= cosine;
        else if (st_is_source(at[i]))
            may_see |= st_picture_at(pass, camera, at[i]).edge > -4 * cell;
        if (st_is_source(at[i])) {
            candidate->note.x = (int16_t)st_whole(at[i].x, 0, own->width);
            candidate->note.y = (int16_t)st_whole(at[i].y, 0, own->height);
        }
    }
    candidate->note.pitch = pitch;
    candidate->cell_shift = 0;
    candidate->filter = st_filter_for(pass, camera, st_xy_of(pitch, 0), st_xy_of(0, pitch));
    return may_see;
}

/* Finds whether the camera sees all of a tile whose mesh may miss by @error. Returns whether it may
 * see any. The clearance from the edges is concave, so the least of it is at a node. */
ST_DEVICE int st_judge_cover(const struct st_view_pass *pass, const struct st_xy at[ST_PROBES],
                             float error, struct st_candidate *candidate)
{
    const float cell = ST_PROBE_STEP * candidate->note.pitch + error,
                reach = st_filter_radius(candidate->filter);
    const struct st_picture_sample middle =
        st_picture_at(pass, candidate->camera, at[ST_MIDDLE_PROBE]);
    float edge = middle.edge, mask = middle.mask, most = st_minf(edge, mask);

    if (st_minf(edge, mask - reach) > 2 * cell) {
        candidate->note.flags |= ST_PATCH_WHOLE;
        return 1;
    }
    ST_NO_UNROLL
    for (int i = 0; i < ST_COARSE_NODES; i++) {
        const struct st_picture_sample sample = st_picture_at(pass, candidate->camera, at[i]);

        edge = st_minf(edge, sample.edge);
        mask = st_minf(mask, sample.mask);
        most = st_maxf(most, st_minf(sample.edge, sample.mask));
    }
    if (mask < reach + cell)
        candidate->note.share_shift =
            (uint16_t)st_shift_within(candidate->cell_shift, candidate->note.pitch, ST_MASKED_CELL);
    else if (edge > error)
        candidate->note.flags |= ST_PATCH_WHOLE;
    return most > -cell;
}

/* The mapping has a crease at the horizon of a camera's plane. */
ST_DEVICE int st_crosses_horizon(const struct st_view_camera *camera,
                                 const struct st_probes *probes)
{
    if (!camera->has_plane)
        return 0;
    return fabsf(st_xyz_dot(st_xyz_unit(camera->plane), probes->rays[ST_MIDDLE_PROBE])) <
           2 * probes->step;
}

/* Returns whether @camera may see some of the tile. */
ST_DEVICE int st_judge_camera(const struct st_view_pass *pass, const struct st_probes *probes,
                              int camera, struct st_candidate *candidate)
{
    struct st_xy *at = candidate->at;
    const struct st_patch_note blank = { 0, 0, 0, 0, 0, 0 };
    int is_smooth = !probes->is_torn && probes->step < ST_LARGE_TILE &&
                    !st_crosses_horizon(&pass->rig.cameras[camera], probes);

    candidate->camera = camera;
    candidate->note = blank;
    candidate->share = 0;
    ST_NO_UNROLL
    for (int i = 0; i < ST_PROBES; i++) {
        at[i] = st_source_at(pass, camera, probes->rays[i]);
        is_smooth &= st_is_source(at[i]);
    }
    if (!is_smooth)
        return st_judge_roughly(pass, probes, at, candidate);

    const struct st_xy across = st_xy_of((at[2].x - at[0].x + at[5].x - at[3].x) / 64,
                                         (at[2].y - at[0].y + at[5].y - at[3].y) / 64);
    const struct st_xy down = st_xy_of((at[4].x - at[1].x) / 16, (at[4].y - at[1].y) / 16);
    const float error = st_coarse_error(at, probes->step, pass->rig.cameras[camera].scale);

    /* Halving a cell quarters its error. */
    candidate->cell_shift = ST_MAX_CELL_SHIFT;
    while (candidate->cell_shift > 0 &&
           error > ST_VIEW_TOLERANCE * (float)(256 >> 2 * candidate->cell_shift))
        candidate->cell_shift--;
    candidate->note.pitch = sqrtf(
        st_maxf(across.x * across.x + across.y * across.y, down.x * down.x + down.y * down.y));
    if (!(error < ST_PROBE_STEP / 4.F * candidate->note.pitch)) /* it breaks, or nearly so */
        return st_judge_roughly(pass, probes, at, candidate);
    candidate->note.share_shift = (uint16_t)candidate->cell_shift;
    candidate->filter = st_filter_for(pass, camera, across, down);
    return st_judge_cover(pass, at, error, candidate);
}

/* Choosing among several */

/* Sets its share from its shares, and makes their cells small enough. */
ST_DEVICE void st_weigh_candidate(const struct st_view_pass *pass, const struct st_probes *probes,
                                  struct st_candidate *candidate)
{
    const float pitch = probes->step * pass->rig.panorama.scale / ST_PROBE_STEP;
    const float *shares = candidate->shares;
    float rise = 0;

    ST_UNROLL
    for (int i = 0; i < 3; i++) {
        candidate->share += shares[i] + shares[i + 3];
        rise = st_maxf(rise, fabsf(shares[i + 3] - shares[i]));
        if (i < 2)
            rise = st_maxf(rise, st_maxf(fabsf(shares[i + 1] - shares[i]),
                                         fabsf(shares[i + 4] - shares[i + 3])));
    }

    /* In a narrow overlap, or near a pole, the weights rise faster than the feather says. */
    candidate->note.share_shift = (uint16_t)st_shift_within(
        st_shift_within(candidate->note.share_shift, pitch, st_maxf(pass->rig.feather / 6, 1)),
        rise / ST_PROBE_STEP, 0.2F);
}

/* Where the panorama has two cameras and one of them sees all, the second has the first's rest. */
ST_DEVICE void st_find_shares(const struct st_view_pass *pass, const struct st_probes *probes,
                              int is_pair, uint32_t cameras, struct st_candidate candidates[],
                              int count)
{
    ST_NO_UNROLL
    for (int node = 0; node < ST_COARSE_NODES; node++) {
        const struct st_xyz ray = probes->rays[node];
        const struct st_panorama_place place = st_panorama_place_of(&pass->rig.panorama, ray);

        ST_NO_UNROLL
        for (int i = 0; i < count; i++)
            candidates[i].shares[node] =
                is_pair && i == 1 ? 1 - candidates[0].shares[node]
                                  : st_share_at(pass, cameras, candidates[i].camera, ray, place);
    }
}

/* Whether a camera with no share at the probes has none between them. A seam that moves has detail
 * as fine as a tile of the panorama, and the flow can take a share away for one frame. */
ST_DEVICE int st_probes_suffice(const struct st_view_pass *pass, const struct st_probes *probes,
                                const struct st_survey *survey)
{
    return survey->is_known && !(survey->warped && (survey->warped & (survey->warped - 1))) &&
           (!pass->rig.dynamic_seams ||
            probes->step * pass->rig.panorama.scale <= ST_TILE_HEIGHT + 1);
}

/* Its cells are about as large as those of the panorama's warped meshes. */
ST_DEVICE void st_follow_warp(const struct st_view_pass *pass, const struct st_probes *probes,
                              struct st_candidate *candidate)
{
    const int fine =
        st_shift_within(ST_MAX_CELL_SHIFT, probes->step / ST_PROBE_STEP, pass->rig.warp_cell);

    candidate->note.flags |= ST_PATCH_WARPED;
    candidate->cell_shift =
        st_clamp(st_clamp(fine, ST_LEAST_WARP_SHIFT, ST_MAX_CELL_SHIFT), 0, candidate->cell_shift);
}

/* The cameras that may see a tile, in the order of their finding. A GPU's thread has little memory
 * of its own, so all but the first two are judged again whenever they are needed. */
struct st_tile_choice {
    struct st_probes probes;
    struct st_survey survey;
    struct st_xyz turned[4]; /* the survey's scratch */
    uint32_t cameras, whole; /* as bits: all of them, and those that can be last */
    int count;
    uint8_t found[ST_MAX_CAMERAS];
    struct st_candidate candidates[ST_KEPT_CANDIDATES + 1];
};

ST_DEVICE int st_try_camera(const struct st_view_pass *pass, const struct st_tile_choice *choice,
                            int camera, struct st_candidate *candidate)
{
    if (!st_judge_camera(pass, &choice->probes, camera, candidate))
        return 0;
    if (choice->survey.warped >> camera & 1)
        st_follow_warp(pass, &choice->probes, candidate);
    return 1;
}

/* Those that the panorama has there, and only if they leave a gap, the others. */
ST_DEVICE void st_find_cameras(const struct st_view_pass *pass, struct st_tile_choice *choice)
{
    choice->cameras = choice->whole = 0;
    choice->count = 0;
    ST_NO_UNROLL
    for (int round = 0; round < 2 && !(choice->whole && choice->survey.is_inside); round++) {
        ST_NO_UNROLL
        for (int i = 0; i < pass->rig.camera_count; i++) {
            struct st_candidate *own =
                &choice->candidates[st_clamp(choice->count, 0, ST_KEPT_CANDIDATES)];

            if ((int)(choice->survey.cameras >> i & 1) == round ||
                !st_try_camera(pass, choice, i, own))
                continue;
            choice->found[choice->count++] = (uint8_t)i;
            choice->cameras |= 1u << i;
            choice->whole |= own->note.flags & ST_PATCH_WHOLE ? pass->live & 1u << i : 0;
        }
    }
}

/* Weighs @count of its candidates, from the @first. */
ST_DEVICE void st_weigh_candidates(const struct st_view_pass *pass, struct st_tile_choice *choice,
                                   int first, int count)
{
    const int is_pair = choice->count == 2 && choice->whole && choice->survey.is_inside &&
                        choice->survey.cameras == choice->cameras;

    st_find_shares(pass, &choice->probes, is_pair, choice->cameras, choice->candidates + first,
                   count);
    ST_NO_UNROLL
    for (int i = first; i < first + count; i++)
        st_weigh_candidate(pass, &choice->probes, &choice->candidates[i]);
}

/* The one that was found as number @i. It is valid until the next call. */
ST_DEVICE const struct st_candidate *st_candidate_at(const struct st_view_pass *pass,
                                                     struct st_tile_choice *choice, int i)
{
    if (i < ST_KEPT_CANDIDATES)
        return &choice->candidates[i];
    st_try_camera(pass, choice, choice->found[i], &choice->candidates[ST_KEPT_CANDIDATES]);
    st_weigh_candidates(pass, choice, ST_KEPT_CANDIDATES, 1);
    return &choice->candidates[ST_KEPT_CANDIDATES];
}

/* Candidates are given by their numbers. */
struct st_chain {
    uint32_t weighted; /* as bits: those that have weights */
    int last;          /* takes what they leave; negative if none can, and a black patch does */
    uint32_t links, nodes;
};

/* The last is the heaviest of those that see all. One that has no share is left out. */
ST_DEVICE struct st_chain st_choose_chain(const struct st_view_pass *pass,
                                          struct st_tile_choice *choice)
{
    const int drops = choice->whole && st_probes_suffice(pass, &choice->probes, &choice->survey);
    struct st_chain chain = { 0, -1, 0, 0 };
    float most = -1;
    int last_nodes = 0, is_last_counted = 0;

    if (choice->count > 1 || !choice->whole)
        st_weigh_candidates(pass, choice, 0, st_clamp(choice->count, 1, ST_KEPT_CANDIDATES));
    ST_NO_UNROLL
    for (int i = 0; i < choice->count; i++) {
        const struct st_candidate *own = st_candidate_at(pass, choice, i);
        const int is_kept = own->share > 0 || !drops, nodes = st_mesh_nodes(own->cell_shift);

        if (is_kept) {
            chain.weighted |= 1u << i;
            chain.links++;
            chain.nodes += nodes;
        }
        if ((choice->whole >> own->camera & 1) && (chain.last < 0 || own->share > most)) {
            chain.last = i;
            most = own->share;
            last_nodes = nodes;
            is_last_counted = is_kept;
        }
    }
    if (is_last_counted) {
        chain.weighted &= ~(1u << chain.last);
        chain.links--;
    } else {
        chain.nodes += last_nodes;
    }
    return chain;
}

/* Writing the chain */

/* Takes @count of table @which, and sets @first. Returns false if it has no room for them. */
ST_DEVICE int st_take_room(const struct st_view_pass *pass, int which, uint32_t count,
                           uint32_t *first)
{
    *first = count ? st_atomic_add(pass->tiles.used + which, count) : 0;
    return *first <= pass->tiles.room[which] && count <= pass->tiles.room[which] - *first;
}

ST_DEVICE void st_write_patch(const struct st_view_pass *pass, uint32_t index,
                              struct st_patch patch, struct st_patch_filter filter,
                              struct st_patch_note note)
{
    st_store(pass->tiles.patches + index, patch);
    st_store(pass->tiles.notes + index, note);
    if (pass->tiles.patch_filters)
        st_store(pass->tiles.patch_filters + index, filter);
}

ST_DEVICE void st_write_fill(const struct st_view_pass *pass, uint32_t index, uint8_t source)
{
    const struct st_patch patch = { 0, 0, 0, source, 0, 0, 0 };
    const struct st_patch_note note = { 0, 0, 0, 0, 0, 0 };

    st_write_patch(pass, index, patch, st_no_filter(), note);
}

ST_DEVICE struct st_node st_node_at(struct st_xy at)
{
    const struct st_node node = {
        st_whole(at.x * ST_POSITION_ONE, -ST_POSITION_LIMIT, ST_POSITION_LIMIT),
        st_whole(at.y * ST_POSITION_ONE, -ST_POSITION_LIMIT, ST_POSITION_LIMIT),
    };

    return node;
}

ST_DEVICE int16_t st_shading_of(const struct st_view_pass *pass, int camera, struct st_node node)
{
    const struct st_xy at =
        st_xy_of((float)node.x / ST_POSITION_ONE, (float)node.y / ST_POSITION_ONE);

    return (int16_t)st_whole(st_picture_at(pass, camera, at).shading, 0, 0x7fff);
}

ST_DEVICE void st_write_node(const struct st_view_pass *pass, int camera, uint32_t index,
                             struct st_node node)
{
    st_store(pass->tiles.nodes + index, node);
    if (pass->tiles.shading_gains)
        st_store(pass->tiles.shading_gains + index, st_shading_of(pass, camera, node));
}

/* For a tile of one camera whose probes are its nodes. */
ST_DEVICE void st_write_plain(const struct st_view_pass *pass, uint32_t tile,
                              const struct st_candidate *candidate)
{
    const struct st_view_camera *own = &pass->rig.cameras[candidate->camera];
    const struct st_node reach = st_patch_filter_reach(candidate->filter);
    const int32_t x = reach.x + ST_TAP_PIXELS * ST_POSITION_ONE;
    const int32_t y = reach.y + ST_TAP_PIXELS * ST_POSITION_ONE;
    struct st_patch patch = { tile * ST_COARSE_NODES, 0, 0, (uint8_t)candidate->camera,
                              ST_MAX_CELL_SHIFT,      0, 0 };

    ST_NO_UNROLL
    for (int i = 0; i < ST_COARSE_NODES; i++) {
        const struct st_node node = st_node_at(candidate->at[i]);

        patch.clamps |= (node.x < x) | (node.y < y) | (node.x + x > own->width * ST_POSITION_ONE) |
                        (node.y + y > own->height * ST_POSITION_ONE);
        st_write_node(pass, candidate->camera, patch.mesh + i, node);
    }
    st_write_patch(pass, tile, patch, candidate->filter, candidate->note);
}

/* Source pixels by which a node keeps clear of the masks, so that the pixels of its cells do. */
ST_DEVICE float st_mask_guard(struct st_patch_filter filter, float pitch, int cell_shift)
{
    return st_filter_radius(filter) +
           (cell_shift > 0 ? 1.5F * pitch * (float)(1 << cell_shift) : 0);
}

/* Of a camera that sees all of the tile. */
ST_DEVICE struct st_node_share st_node_share_of(float share)
{
    const struct st_node_share result = {
        /* NOLINTNEXTLINE(bugprone-incorrect-roundings): it is not negative */
        (int16_t)(st_clampf(share, 0, 1) * (ST_WEIGHT_ONE << ST_NODE_SHARE_BITS) + 0.5F), 1
    };

    return result;
}

/* Positive where the camera sees. */
ST_DEVICE int16_t st_node_clearance(const struct st_view_pass *pass, int camera,
                                    struct st_patch_note note, struct st_patch_filter filter,
                                    struct st_xy at)
{
    if (!st_is_source(at))
        return -ST_MAX_NODE_CLEARANCE;

    const struct st_picture_sample sample = st_picture_at(pass, camera, at);
    const float pixels =
        st_minf(sample.edge, sample.mask - st_mask_guard(filter, note.pitch, note.share_shift));
    const float parts = pixels / note.pitch * (float)(ST_CELL_PARTS >> note.share_shift);
    return (int16_t)(parts > 0 ? st_clampf(parts, 1, ST_MAX_NODE_CLEARANCE)
                               : st_clampf(parts, -ST_MAX_NODE_CLEARANCE, -1));
}

/* Writes those of a patch's meshes whose nodes are its probes, so that they need not be looked up
 * again. Returns the flags that say which. */
ST_DEVICE unsigned st_write_probes(const struct st_view_pass *pass, uint32_t index,
                                   struct st_patch patch, const struct st_candidate *own,
                                   int is_warped)
{
    const int has_nodes = !is_warped && own->cell_shift == ST_MAX_CELL_SHIFT;
    const int has_shares = !is_warped && patch.next && own->note.share_shift == ST_MAX_CELL_SHIFT;

    ST_NO_UNROLL
    for (int i = 0; i < ST_COARSE_NODES && has_nodes; i++)
        st_write_node(pass, own->camera, patch.mesh + i, st_node_at(own->at[i]));
    ST_NO_UNROLL
    for (int i = 0; i < ST_COARSE_NODES && has_shares; i++) {
        struct st_node_share share = st_node_share_of(own->shares[i]);

        if (!(own->note.flags & ST_PATCH_WHOLE))
            share.clearance =
                st_node_clearance(pass, own->camera, own->note, own->filter, own->at[i]);
        st_store(pass->tiles.shares + index * ST_COARSE_NODES + i, share);
    }
    return (has_nodes ? ST_PATCH_HAS_NODES : 0) | (has_shares ? ST_PATCH_HAS_SHARES : 0);
}

/* Its patches clamp, since their nodes may be yet to be found. Returns false for want of room. */
ST_DEVICE int st_write_chain(const struct st_view_pass *pass, uint32_t tile,
                             struct st_tile_choice *choice, struct st_chain chain)
{
    const struct st_survey *survey = &choice->survey;
    const uint32_t tiles = pass->tiles.columns * pass->tiles.rows;
    uint32_t mesh, next, weights, index = tile;
    uint32_t flags = ST_TILE_UNFILLED | (chain.last < 0 ? ST_TILE_HAS_GAPS : 0) |
                     (survey->has_offsets || survey->warped ? ST_TILE_FOLLOWS : 0);

    if (!st_take_room(pass, ST_USED_NODES, chain.nodes, &mesh) ||
        !st_take_room(pass, ST_USED_PATCHES, chain.links, &next) ||
        !st_take_room(pass, ST_USED_WEIGHTS, chain.links, &weights))
        return 0;
    mesh += tiles * ST_COARSE_NODES;
    next += tiles;
    ST_NO_UNROLL
    for (int i = 0; i <= choice->count; i++) {
        const int is_last = i == choice->count;

        if (is_last ? chain.last < 0 : !(chain.weighted >> i & 1))
            continue;

        const struct st_candidate *own = st_candidate_at(pass, choice, is_last ? chain.last : i);
        const struct st_patch patch = { mesh,
                                        is_last ? 0 : next++,
                                        is_last ? 0 : weights++,
                                        (uint8_t)own->camera,
                                        (uint8_t)own->cell_shift,
                                        1,
                                        0 };
        struct st_patch_filter filter = own->filter;
        struct st_patch_note note = own->note;

        filter.offsets = survey->has_offsets ? 1 + index * ST_OFFSET_NODES : 0;
        note.cameras = choice->cameras;
        note.flags |=
            (uint16_t)(flags | st_write_probes(pass, index, patch, own, survey->warped != 0));
        st_write_patch(pass, index, patch, filter, note);
        mesh += st_mesh_nodes(own->cell_shift);
        index = patch.next;
        flags = 0;
    }
    if (chain.last < 0)
        st_write_fill(pass, index, ST_SOURCE_BLACK);
    return 1;
}

/* @choice is scratch. */
ST_DEVICE void st_lay_out_alone(const struct st_view_pass *pass, int column, int row,
                                struct st_tile_choice *choice)
{
    const uint32_t tile = row * pass->tiles.columns + column;
    const struct st_xyz *rays = choice->probes.rays;

    st_probe_tile(&pass->view, column * ST_TILE_WIDTH, row * ST_TILE_HEIGHT, &choice->probes);

    const struct st_xyz corners[4] = { rays[0], rays[2], rays[3], rays[5] };
    choice->survey = st_survey_of(
        pass, corners, choice->probes.is_torn ? ST_PI : choice->probes.step, choice->turned);
    st_find_cameras(pass, choice);
    if (choice->count == 0) {
        st_write_fill(pass, tile, ST_SOURCE_BLACK);
        return;
    }

    const struct st_chain chain = st_choose_chain(pass, choice);
    if (chain.links == 0 && chain.last < ST_KEPT_CANDIDATES && chain.nodes == ST_COARSE_NODES &&
        !choice->survey.warped && !choice->survey.has_offsets)
        st_write_plain(pass, tile, &choice->candidates[chain.last]);
    else if (!st_write_chain(pass, tile, choice, chain))
        st_write_fill(pass, tile, ST_SOURCE_LOST);
}
