/* The remap mesh: fits a mesh to what each camera sees of each tile. */
#include "lib/plan/remap.h"

#include "lib/plan/antialias.h"
#include "lib/plan/pyramid_levels.h"
#include "lib/plan/warp_tables.h"
#include "lib/util/thread.h"

/* Of the 1/8 pixel promised, the rest is for the kernels' rounding and for the pixels between those
 * that are tested. */
#define TOLERANCE 0.11

enum {
    COARSE_STEP = 8
};

struct mesh {
    bool whole; /* the camera is sure to see every pixel of the tile */
    int cell_shift;
    struct st_node nodes[ST_MAX_NODES];
};

/* Exact positions, projected when first asked for: most tiles need only a few. */
struct fitting {
    const struct st_camera_model *model;
    const struct st_tile_rays *tile;
    struct st_point positions[ST_APRON_PIXELS];
    bool projected[ST_APRON_PIXELS];
    bool seen[ST_APRON_PIXELS]; /* filled only for a tile that is seen in part */
    bool left_field;
};

static struct st_ray ray_at(const struct fitting *fitting, int index)
{
    return st_camera_model_ray_to(fitting->model, fitting->tile->points[index]);
}

static struct st_point exact_position(struct fitting *fitting, int x, int y)
{
    int index = st_apron_index(x, y);

    if (!fitting->projected[index]) {
        fitting->left_field |= !st_camera_model_project(fitting->model, ray_at(fitting, index),
                                                        &fitting->positions[index]);
        fitting->projected[index] = true;
    }
    return fitting->positions[index];
}

static void place_nodes(struct fitting *fitting, int cell_shift, struct mesh *mesh)
{
    struct st_node *node = mesh->nodes;

    mesh->cell_shift = cell_shift;
    for (int y = 0; y <= ST_TILE_HEIGHT; y += 1 << cell_shift)
        for (int x = 0; x <= ST_TILE_WIDTH; x += 1 << cell_shift)
            *node++ = st_node_near(exact_position(fitting, x, y));
}

/* Where the camera sees it all, the error is smooth, and four tests to a cell's side find its
 * peak. The last row and column are always tested, since they lie nearest the far nodes. */
static int next_test(int i, int step, int size)
{
    return i < size - 1 && i + step >= size ? size - 1 : i + step;
}

static bool is_close_enough(struct fitting *fitting, const struct mesh *mesh)
{
    int step = mesh->whole ? MAX(1, (1 << mesh->cell_shift) / 4) : 1;

    for (int y = 0; y < ST_TILE_HEIGHT; y = next_test(y, step, ST_TILE_HEIGHT)) {
        struct st_node row[ST_TILE_WIDTH];

        st_mesh_row(mesh->nodes, mesh->cell_shift, y, row);
        for (int x = 0; x < ST_TILE_WIDTH; x = next_test(x, step, ST_TILE_WIDTH)) {
            if (!mesh->whole && !fitting->seen[st_apron_index(x, y)])
                continue;

            struct st_point exact = exact_position(fitting, x, y);
            double dx = st_node_point(row[x]).x - exact.x, dy = st_node_point(row[x]).y - exact.y;
            if (!(dx * dx + dy * dy <= TOLERANCE * TOLERANCE))
                return false;
        }
    }
    return true;
}

static double second_difference(struct st_point before, struct st_point at, struct st_point after)
{
    return fabs(before.x - 2 * at.x + after.x) + fabs(before.y - 2 * at.y + after.y);
}

/* Classifies the tile by a few points, widening their box by how sharply the lines between them
 * bend. Near a lens's singularity that is a great deal, and the answer is "in part". */
static enum st_cover estimate_cover(struct fitting *fitting)
{
    struct st_box box = { INFINITY, -INFINITY, INFINITY, -INFINITY };
    double margin = 0;

    for (int y = 0; y <= ST_TILE_HEIGHT; y += COARSE_STEP)
        for (int x = 0; x <= ST_TILE_WIDTH; x += COARSE_STEP) {
            struct st_point at = exact_position(fitting, x, y);

            box = (struct st_box){ MIN(box.left, at.x), MAX(box.right, at.x), MIN(box.top, at.y),
                                   MAX(box.bottom, at.y) };
            if (x > 0 && x < ST_TILE_WIDTH)
                margin =
                    fmax(margin, second_difference(exact_position(fitting, x - COARSE_STEP, y), at,
                                                   exact_position(fitting, x + COARSE_STEP, y)));
            if (y > 0 && y < ST_TILE_HEIGHT)
                margin =
                    fmax(margin, second_difference(exact_position(fitting, x, y - COARSE_STEP), at,
                                                   exact_position(fitting, x, y + COARSE_STEP)));
        }
    if (fitting->left_field || !isfinite(margin))
        return ST_COVER_PART;
    return st_camera_model_cover(fitting->model,
                                 (struct st_box){ box.left - margin, box.right + margin,
                                                  box.top - margin, box.bottom + margin });
}

static bool find_seen_pixels(struct fitting *fitting)
{
    bool any = false;

    for (int y = 0; y < ST_TILE_HEIGHT; y++)
        for (int x = 0; x < ST_TILE_WIDTH; x++) {
            int i = st_apron_index(x, y);

            fitting->seen[i] = st_camera_model_quality(fitting->model, ray_at(fitting, i),
                                                       &fitting->positions[i]) > 0;
            fitting->projected[i] = true;
            any |= fitting->seen[i];
        }
    return any;
}

/* With a node on every pixel, those that the camera does not see may be anywhere. Left on another
 * face of a cube, they would make the patch read, and its footprint cover, most of the picture. */
static void gather_unseen_nodes(const struct fitting *fitting, struct mesh *mesh)
{
    struct st_node anchor = { 0, 0 };

    for (int pass = 0; pass < 2; pass++) {
        struct st_node *node = mesh->nodes;

        for (int y = 0; y <= ST_TILE_HEIGHT; y++)
            for (int x = 0; x <= ST_TILE_WIDTH; x++, node++)
                if (x < ST_TILE_WIDTH && y < ST_TILE_HEIGHT && fitting->seen[st_apron_index(x, y)])
                    anchor = *node;
                else
                    *node = anchor;
    }
}

static struct st_point4 tile_middle(const struct st_tile_rays *tile)
{
    return tile->points[st_apron_index(ST_TILE_WIDTH / 2, ST_TILE_HEIGHT / 2)];
}

/* How far from the point in the tile's middle the others lie, in their x, y and z. */
static double radius_of(const struct st_tile_rays *tile)
{
    struct st_point4 middle = tile_middle(tile);
    double square = 0;

    for (const struct st_point4 *point = tile->points; point < tile->points + ST_APRON_PIXELS;
         point++) {
        double dx = point->x - middle.x, dy = point->y - middle.y, dz = point->z - middle.z;

        square = MAX(square, dx * dx + dy * dy + dz * dz);
    }
    return sqrt(square);
}

/* Radians from the camera's ray to @middle within which it sees all points up to @radius away. */
static double apparent_radius(const struct st_camera_model *model, struct st_point4 middle,
                              double radius)
{
    struct st_vector from = model->position;

    if (model->has_plane) {
        middle.w = st_camera_model_inverse_depth(model, middle);
        radius *= 1 + st_vector_length(model->plane) * st_vector_length(from);
    }

    double range = st_vector_length((struct st_vector){
        middle.x - middle.w * from.x, middle.y - middle.w * from.y, middle.z - middle.w * from.z });
    double warp = st_ground_warp_size(model->camera->warp);
    return radius < range ? asin(radius / range) * (1 + warp) / (1 - warp) : M_PI;
}

/* The mapping has a crease at the horizon of a camera's plane, so a few points say little. */
static bool crosses_horizon(const struct st_camera_model *model, struct st_point4 middle,
                            double radius)
{
    return fabs(st_vector_along(model->plane, st_point4_ray(middle))) <
           radius * st_vector_length(model->plane);
}

/* Finds the coarsest mesh that is within 1/8 source pixel of the lens wherever the camera sees.
 * Returns false if it sees none of the tile. */
static bool fit_mesh(const struct st_camera_model *model, const struct st_tile_rays *tile,
                     double tile_radius, int max_cell_shift, struct mesh *mesh)
{
    struct st_point4 middle = tile_middle(tile);
    double off_axis = st_ray_angle(model->axes.ahead, st_camera_model_ray_to(model, middle));
    double spread = apparent_radius(model, middle, tile_radius);

    if (off_axis - spread > model->reach)
        return false;

    struct fitting fitting = { .model = model, .tile = tile };
    bool smooth = !tile->spans_faces && off_axis + spread < model->lens.field &&
                  !crosses_horizon(model, middle, tile_radius);
    enum st_cover cover = smooth ? estimate_cover(&fitting) : ST_COVER_PART;
    if (cover == ST_COVER_NONE || (cover == ST_COVER_PART && !find_seen_pixels(&fitting)))
        return false;

    mesh->whole = cover == ST_COVER_WHOLE;
    for (int cell_shift = max_cell_shift;; cell_shift--) {
        place_nodes(&fitting, cell_shift, mesh);
        if (cell_shift == 0 && tile->spans_faces)
            gather_unseen_nodes(&fitting, mesh);
        if (cell_shift == 0 || is_close_enough(&fitting, mesh))
            return true;
    }
}

/* The whole panorama */

void st_tile_rays_fill(struct st_tile_rays *rays, const struct st_remap *remap, int tile)
{
    const struct st_panorama *panorama = &remap->rig.panorama;
    int left = tile % remap->columns * ST_TILE_WIDTH, top = tile / remap->columns * ST_TILE_HEIGHT;
    struct st_rect own = { left, left + ST_TILE_WIDTH, top, top + ST_TILE_HEIGHT };
    struct st_rect apron = { own.left - 1, own.right + 1, own.top - 1, own.bottom + 1 };
    int face = st_panorama_face(panorama, own);

    /* The far nodes of a mesh lie in the apron, which must therefore keep to the tile's face. */
    st_panorama_face_points(panorama, face, apron, rays->points);
    rays->spans_faces = face == ST_SEVERAL_FACES;
    rays->cube_pitch = st_panorama_is_cube(panorama) ? 1 / st_panorama_scale(panorama) : 0;
}

/* A row of tiles before it joins the others. Its meshes and entries count from its own first. */
struct row {
    struct st_remap *remap;
    GArray *sources, *nodes, *entries;
};

/* The warp band at the nodes of one tile, worked out when first asked for. */
struct tile_band {
    const struct st_atlas_plan *plan;
    const struct st_tile_rays *rays;
    uint32_t cameras; /* those that see some of the tile */
    int cell_shift;   /* of its meshes that follow the flow, unless their lenses need finer ones */
    bool known[ST_APRON_PIXELS];
    uint32_t seeing[ST_APRON_PIXELS];
    struct st_band_part (*parts)[ST_MAX_CAMERAS]; /* for each pixel of the apron */
};

static int node_pixel(int cell_shift, int node)
{
    const int columns = st_mesh_columns(cell_shift);

    return st_apron_index(node % columns << cell_shift, node / columns << cell_shift);
}

/* NULL where @camera does not see. */
static const struct st_band_part *part_at(struct tile_band *band, int pixel, int camera)
{
    if (!band->known[pixel])
        band->seeing[pixel] = st_band_parts(&band->plan->band, band->cameras,
                                            band->rays->points[pixel], band->parts[pixel]);
    band->known[pixel] = true;
    return band->seeing[pixel] >> camera & 1 ? &band->parts[pixel][camera] : NULL;
}

static struct st_band_part part_near(struct tile_band *band, int pixel, int camera)
{
    const struct st_atlas_plan *plan = band->plan;
    const struct st_band_part *part = part_at(band, pixel, camera);

    return part ? *part
                : st_band_part_near(&plan->band, band->cameras, camera, band->rays->points[pixel],
                                    (1 << band->cell_shift) / (plan->pitch * plan->scale));
}

static bool follows_flow(struct tile_band *band, int camera)
{
    for (int node = 0; node < st_mesh_nodes(band->cell_shift); node++) {
        const struct st_band_part *part = part_at(band, node_pixel(band->cell_shift, node), camera);

        if (part && part->amount > 0 && st_atlas_strip(band->plan, camera, part->partner))
            return true;
    }
    return false;
}

static void add_entries(struct row *row, struct tile_band *band, int camera,
                        const struct mesh *mesh)
{
    for (int node = 0; node < st_mesh_nodes(mesh->cell_shift); node++) {
        const int pixel = node_pixel(mesh->cell_shift, node);
        const struct st_warp_entry entry =
            st_warp_entry_at(band->plan, camera, part_near(band, pixel, camera),
                             band->rays->points[pixel], mesh->nodes[node]);

        g_array_append_val(row->entries, entry);
    }
}

static void add_source(struct row *row, int camera, const struct mesh *mesh, uint32_t entries)
{
    const struct st_tile_source source = {
        row->nodes->len,
        camera,
        mesh->cell_shift,
        mesh->whole,
        !st_box_is_inside(st_mesh_box(mesh->nodes, mesh->cell_shift),
                          row->remap->models[camera].size),
        entries,
    };

    g_array_append_val(row->sources, source);
    g_array_append_vals(row->nodes, mesh->nodes, st_mesh_nodes(mesh->cell_shift));
}

/* Counts each tile's sources in first_source, one place after the tile. */
static void fit_row(void *context, int index)
{
    struct row *row = (struct row *)context + index;
    struct st_remap *remap = row->remap;
    const struct st_atlas_plan *plan = remap->atlas_plan;
    g_autofree struct mesh *meshes = g_new(struct mesh, remap->rig.camera_count);
    g_autofree void *parts =
        plan ? g_malloc_n(ST_APRON_PIXELS, ST_MAX_CAMERAS * sizeof(struct st_band_part)) : NULL;

    for (int tile = index * remap->columns; tile < (index + 1) * remap->columns; tile++) {
        struct st_tile_rays rays;
        struct tile_band band = { plan, &rays, .parts = parts };

        st_tile_rays_fill(&rays, remap, tile);
        const double radius = radius_of(&rays);

        for (int camera = 0; camera < remap->rig.camera_count; camera++)
            if (fit_mesh(&remap->models[camera], &rays, radius, ST_MAX_CELL_SHIFT, &meshes[camera]))
                band.cameras |= UINT32_C(1) << camera;

        const int count = __builtin_popcount(band.cameras);
        if (plan)
            band.cell_shift = st_warp_cell_shift(plan, &rays);
        for (uint32_t left = band.cameras; left; left &= left - 1) {
            const int camera = __builtin_ctz(left);
            const bool warped = plan && count > 1 && follows_flow(&band, camera);
            struct mesh *mesh = &meshes[camera];

            if (warped && mesh->cell_shift > band.cell_shift)
                fit_mesh(&remap->models[camera], &rays, radius, band.cell_shift, mesh);
            add_source(row, camera, mesh, warped ? row->entries->len : ST_NO_ENTRIES);
            if (warped)
                add_entries(row, &band, camera, mesh);
        }
        remap->first_source[tile + 1] = count;
    }
}

static bool fit_meshes(struct st_remap *remap, GError **error)
{
    const int tiles = remap->tile_count;
    g_autofree struct row *rows = g_new(struct row, remap->rows);
    uint64_t nodes = 0, entries = 0;

    remap->first_source = g_new0(uint32_t, tiles + 1);
    for (int i = 0; i < remap->rows; i++)
        rows[i] = (struct row){ remap, g_array_new(FALSE, FALSE, sizeof(struct st_tile_source)),
                                g_array_new(FALSE, FALSE, sizeof(struct st_node)),
                                g_array_new(FALSE, FALSE, sizeof(struct st_warp_entry)) };
    st_workers_run(st_background_workers(), remap->rows, fit_row, rows);
    for (int tile = 0; tile < tiles; tile++)
        remap->first_source[tile + 1] += remap->first_source[tile];
    for (int i = 0; i < remap->rows; i++) {
        nodes += rows[i].nodes->len;
        entries += rows[i].entries->len;
    }

    struct st_tile_source *source = remap->sources =
        g_new(struct st_tile_source, remap->first_source[tiles] + 1);
    remap->nodes = nodes < UINT32_MAX ? g_try_new(struct st_node, nodes + 1) : NULL;
    remap->warp_entries = g_try_new(struct st_warp_entry, entries + 1);
    for (const struct row *row = rows; row < rows + remap->rows; row++) {
        for (guint i = 0; i < row->sources->len; i++, source++) {
            *source = g_array_index(row->sources, struct st_tile_source, i);
            source->mesh += remap->node_count;
            if (source->entries != ST_NO_ENTRIES)
                source->entries += remap->warp_entry_count;
        }
        for (guint i = 0; remap->nodes && i < row->nodes->len; i++)
            remap->nodes[remap->node_count++] = g_array_index(row->nodes, struct st_node, i);
        for (guint i = 0; remap->warp_entries && i < row->entries->len; i++)
            remap->warp_entries[remap->warp_entry_count++] =
                g_array_index(row->entries, struct st_warp_entry, i);
        g_array_unref(row->entries);
        g_array_unref(row->sources);
        g_array_unref(row->nodes);
    }
    return (remap->nodes && remap->warp_entries) || st_fail(error, ST_NO_MEMORY_FOR_PLAN);
}

static void find_shading_gains(struct st_remap *remap)
{
    remap->shading_gains = g_new(int16_t, remap->node_count);
    for (uint32_t i = 0; i < remap->first_source[remap->tile_count]; i++) {
        const struct st_tile_source *source = &remap->sources[i];
        const uint32_t end = source->mesh + st_mesh_nodes(source->cell_shift);

        for (uint32_t node = source->mesh; node < end; node++)
            remap->shading_gains[node] =
                st_shading_at(&remap->models[source->camera], remap->nodes[node]);
    }
}

bool st_remap_prepare_model(struct st_camera_model *model, const struct st_rig *rig,
                            const struct st_camera *camera, struct st_size size, GError **error)
{
    if (!st_camera_accepts(camera, size, error))
        return st_fail_in(error, "camera \"%s\": ", camera->name);
    st_camera_model_prepare(model, camera, size);
    if (rig->antialias) /* a filter's outer taps keep clear of the masks too */
        model->mask_guard += st_antialias_reach_at_masks(model, &rig->panorama) /
                             fmin(model->scale.x, model->scale.y);
    return true;
}

struct st_remap *st_remap_new(const struct st_rig *rig, const struct st_size sizes[],
                              GError **error)
{
    return st_remap_new_masked(rig, sizes, NULL, error);
}

struct st_remap *st_remap_new_masked(const struct st_rig *rig, const struct st_size sizes[],
                                     struct st_bitmap_mask *const alpha_masks[], GError **error)
{
    g_autoptr(StRemap) remap = g_new0(struct st_remap, 1);
    bool has_vignetting = false;

    remap->references = 1;
    st_rig_copy(&remap->rig, rig);
    st_rig_copy(&remap->masked_rig, rig);
    for (int i = 0; i < rig->camera_count; i++) {
        struct st_camera *camera = &remap->masked_rig.cameras[i];

        remap->sizes[i] = sizes ? sizes[i] : (struct st_size){ camera->width, camera->height };
        has_vignetting |= st_vignetting_is_set(&camera->lens.vignetting);
        remap->alpha_masks[i] = alpha_masks ? st_bitmap_mask_ref(alpha_masks[i]) : NULL;
        if (!st_camera_hide_transparent(camera, remap->alpha_masks[i], error)) {
            g_prefix_error(error, "camera \"%s\": ", camera->name);
            return NULL;
        }
        if (!st_remap_prepare_model(&remap->models[i], rig, camera, remap->sizes[i], error))
            return NULL;
    }

    struct st_size frame = st_panorama_frame_size(&rig->panorama);
    remap->columns = (frame.width + ST_TILE_WIDTH - 1) / ST_TILE_WIDTH;
    remap->rows = (frame.height + ST_TILE_HEIGHT - 1) / ST_TILE_HEIGHT;
    remap->tile_count = remap->columns * remap->rows;
    if (rig->match_parallax)
        remap->atlas_plan = st_atlas_plan_new(&remap->rig, remap->models);
    if (!fit_meshes(remap, error))
        return NULL;
    if (has_vignetting)
        find_shading_gains(remap);
    if (rig->antialias)
        remap->antialias = st_antialias_plan_new(remap);
    remap->levels = st_pyramid_levels_new(remap);
    return g_steal_pointer(&remap);
}

struct st_remap *st_remap_ref(struct st_remap *remap)
{
    g_atomic_int_inc(&remap->references);
    return remap;
}

void st_remap_unref(struct st_remap *remap)
{
    if (!remap || !g_atomic_int_dec_and_test(&remap->references))
        return;
    g_free(remap->first_source);
    g_free(remap->sources);
    g_free(remap->nodes);
    g_free(remap->shading_gains);
    g_free(remap->warp_entries);
    st_antialias_plan_free(remap->antialias);
    st_atlas_plan_free(remap->atlas_plan);
    st_pyramid_levels_free(remap->levels);
    for (int i = 0; i < remap->rig.camera_count; i++)
        st_bitmap_mask_unref(remap->alpha_masks[i]);
    st_rig_clear(&remap->masked_rig);
    st_rig_clear(&remap->rig);
    g_free(remap);
}

int64_t st_remap_bytes(const struct st_remap *remap)
{
    return (int64_t)(sizeof(*remap) + remap->tile_count * sizeof(*remap->first_source) +
                     remap->first_source[remap->tile_count] * sizeof(*remap->sources) +
                     remap->node_count * sizeof(*remap->nodes) +
                     (remap->shading_gains ? remap->node_count * sizeof(int16_t) : 0) +
                     remap->warp_entry_count * sizeof(*remap->warp_entries) +
                     (remap->atlas_plan ? st_atlas_plan_bytes(remap->atlas_plan) : 0) +
                     (remap->antialias ? st_antialias_plan_bytes(remap->antialias) : 0) +
                     (remap->levels ? st_pyramid_levels_bytes(remap->levels) : 0));
}

struct st_tile_sources st_remap_sources(const struct st_remap *remap, int tile, uint32_t cameras)
{
    struct st_tile_sources sources = { .count = 0 };

    for (uint32_t i = remap->first_source[tile]; i < remap->first_source[tile + 1]; i++)
        if (cameras >> remap->sources[i].camera & 1)
            sources.of[sources.count++] = &remap->sources[i];
    return sources;
}
