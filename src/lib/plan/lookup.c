#include "lib/plan/lookup.h"

#include "lib/plan/grid.h"
#include "lib/plan/warp_tables.h"
#include "lib/util/thread.h"

#define TOLERANCE 0.03 /* source pixels; a view's mesh has the rest of the 1/8 */

/* Blocks. A node lies so far inside its own, since a lens's map may break between two: that of an
 * equirectangular picture does at its wrap. */
#define INSET 1e-7

/* Pixels by which a picture counts as larger, so that such a picture's two ends meet. */
#define EDGE_SLACK 0.125

#define MAX_CLEARANCE 2000.0 /* pixels */
#define WARP_CELL_SLACK 1.5  /* of a view's cells over the panorama's */

enum {
    ABSENT_NODES = 3, /* those that a block without cells reads */
    FINEST_NODES = 2 * ST_MAX_LENS_CELLS + 1,
    BLOCK_ROWS = ST_FACES * ST_LENS_SIDE,
    TAP_PIXELS = 6, /* from a position to beyond its chroma's taps, with a mesh's error */

    /* Cells along a picture's longer side. A mask's guard grows by most of one. */
    MASKED_CELLS = 512,
    CROPPED_CELLS = 256,
    PLAIN_CELLS = 64,
};

/* The rays within an angle of one show no more of a camera than a box. */
struct region {
    struct st_ray middle;
    double sine, cosine; /* of that angle */
    struct st_rect box;
    int camera;
};

/* Lenses */

/* One row of a cube's blocks, before it joins the others. */
struct row {
    const struct st_remap *remap;
    struct st_lens_block blocks[ST_LENS_SIDE]; /* their nodes count from the row's first */
    GArray *nodes, *regions;
};

struct block {
    const struct st_camera_model *model;
    int face, column, row;
    double margin;
    int side;                   /* cells of the grid in hand */
    struct st_point *positions; /* its nodes; NaN outside the lens's field */
};

/* The ray from the camera, in the rig's space, at @across and @down from 0 to 1. */
static struct st_ray block_ray(const struct block *block, double across, double down)
{
    const double u = (block->column + CLAMP(across, INSET, 1 - INSET)) * 2 / ST_LENS_SIDE - 1;
    const double v = (block->row + CLAMP(down, INSET, 1 - INSET)) * 2 / ST_LENS_SIDE - 1;
    const int axis = block->face / 2;
    double way[3];

    way[axis] = block->face % 2 ? -1 : 1;
    way[(axis + 1) % 3] = u;
    way[(axis + 2) % 3] = v;
    return st_axes_leave(&block->model->axes, st_ray_towards(way[0], way[1], way[2]));
}

static struct st_point *node_of(const struct block *block, int x, int y)
{
    return &block->positions[y * (block->side + 1) + x];
}

static void project_grid(struct block *block, int side)
{
    block->side = side;
    for (int y = 0; y <= side; y++)
        for (int x = 0; x <= side; x++) {
            struct st_point *at = node_of(block, x, y);

            if (!st_camera_model_project(
                    block->model, block_ray(block, (double)x / side, (double)y / side), at) ||
                !(fabs(at->x) + fabs(at->y) < (double)ST_POSITION_LIMIT))
                *at = (struct st_point){ NAN, NAN };
        }
}

/* Round the nodes of a square of @cells that lie in the field. */
static struct st_box box_of(const struct block *block, int left, int top, int cells)
{
    struct st_box box = { INFINITY, -INFINITY, INFINITY, -INFINITY };

    for (int y = top; y <= top + cells; y++)
        for (int x = left; x <= left + cells; x++) {
            const struct st_point at = *node_of(block, x, y);

            if (!isnan(at.x))
                box = (struct st_box){ MIN(box.left, at.x), MAX(box.right, at.x),
                                       MIN(box.top, at.y), MAX(box.bottom, at.y) };
        }
    return box;
}

static bool is_near_picture(const struct block *block, struct st_box box, double margin)
{
    const struct st_size size = block->model->size;

    return box.right > -margin && box.left < size.width + margin && box.bottom > -margin &&
           box.top < size.height + margin;
}

/* Whether the cell over two by two of the grid's would do. */
static bool cell_fits(const struct block *block, int left, int top)
{
    const struct st_box box = box_of(block, left, top, 2);

    for (int i = 0; i < 9 && is_near_picture(block, box, block->margin); i++) {
        const int x = left + i % 3, y = top + i / 3;
        const struct st_point a = *node_of(block, x - x % 2, y - y % 2);
        const struct st_point b = *node_of(block, x + x % 2, y - y % 2);
        const struct st_point c = *node_of(block, x - x % 2, y + y % 2);
        const struct st_point d = *node_of(block, x + x % 2, y + y % 2);
        const double dx = (a.x + b.x + c.x + d.x) / 4 - node_of(block, x, y)->x;
        const double dy = (a.y + b.y + c.y + d.y) / 4 - node_of(block, x, y)->y;

        /* A cell in which the field ends is lost, so within the picture it must be small. */
        if (isnan(dx) ? is_near_picture(block, box, block->margin / 8)
                      : dx * dx + dy * dy > TOLERANCE * TOLERANCE)
            return false;
    }
    return true;
}

static bool half_grid_fits(const struct block *block)
{
    for (int y = 0; y < block->side; y += 2)
        for (int x = 0; x < block->side; x += 2)
            if (!cell_fits(block, x, y))
                return false;
    return true;
}

static struct st_ray surface_ray(const struct st_remap *remap, const struct block *block,
                                 double across, double down)
{
    return st_ray_from(
        (struct st_vector){ 0, 0, 0 },
        st_surface_hit(&remap->rig.panorama, block->model->camera, block_ray(block, across, down)));
}

static void add_region(struct row *row, const struct block *block, int camera)
{
    const struct st_box box = box_of(block, 0, 0, block->side);
    const struct st_size size = block->model->size;
    const struct st_ray middle = surface_ray(row->remap, block, 0.5, 0.5);
    double radius = 0;

    if (!is_near_picture(block, box, 1))
        return;
    for (int y = 0; y <= 2; y++)
        for (int x = 0; x <= 2; x++)
            radius = fmax(radius,
                          st_ray_angle(middle, surface_ray(row->remap, block, x / 2.0, y / 2.0)));
    radius = fmin(1.05 * radius, M_PI_2);

    const struct region region = {
        middle,
        sin(radius),
        cos(radius),
        { (int)fmax(box.left, 0), (int)fmin(box.right + 1, size.width), (int)fmax(box.top, 0),
          (int)fmin(box.bottom + 1, size.height) },
        camera,
    };
    g_array_append_val(row->regions, region);
}

static void table_row(void *context, int index)
{
    struct row *row = (struct row *)context + index;
    const int camera = index / BLOCK_ROWS;
    const struct st_camera_model *model = &row->remap->models[camera];
    const struct st_view_camera sized = { .width = model->size.width,
                                          .height = model->size.height };
    g_autofree struct st_point *positions =
        g_new(struct st_point, (size_t)FINEST_NODES * FINEST_NODES);
    struct block block = { model,
                           index % BLOCK_ROWS / ST_LENS_SIDE,
                           0,
                           index % ST_LENS_SIDE,
                           st_lens_margin(&sized),
                           .positions = positions };

    for (; block.column < ST_LENS_SIDE; block.column++) {
        project_grid(&block, 4);
        if (!is_near_picture(&block, box_of(&block, 0, 0, block.side), block.margin))
            continue;
        while (block.side < 2 * ST_MAX_LENS_CELLS && !half_grid_fits(&block))
            project_grid(&block, 2 * block.side);
        row->blocks[block.column] = (struct st_lens_block){ row->nodes->len, block.side / 2 };
        for (int y = 0; y <= block.side; y += 2)
            for (int x = 0; x <= block.side; x += 2) {
                const struct st_xy node = { (float)node_of(&block, x, y)->x,
                                            (float)node_of(&block, x, y)->y };

                g_array_append_val(row->nodes, node);
            }
        add_region(row, &block, camera);
    }
}

/* Takes @items, without the room that it has to grow, which may be as much again. */
static void set_table(struct st_lookup *lookup, enum st_lookup_table_number number, GArray *items)
{
    struct st_table *table = &lookup->tables[number];

    table->count = items->len;
    table->data = g_realloc(g_array_free(items, FALSE), st_table_bytes(*table));
}

static GArray *new_items(const struct st_lookup *lookup, enum st_lookup_table_number number)
{
    return g_array_new(FALSE, FALSE, lookup->tables[number].element_bytes);
}

/* Appends those of @from to @to, and frees it. */
static void move_items(GArray *to, GArray *from)
{
    if (from->len > 0)
        g_array_append_vals(to, from->data, from->len);
    g_array_unref(from);
}

static void table_lenses(struct st_lookup *lookup, const struct st_remap *remap)
{
    static const struct st_xy absent[ABSENT_NODES] = { { NAN, NAN }, { NAN, NAN }, { NAN, NAN } };
    const int count = remap->rig.camera_count * BLOCK_ROWS;
    g_autofree struct row *rows = g_new(struct row, count);
    GArray *blocks = new_items(lookup, ST_LOOKUP_BLOCKS);
    GArray *nodes = new_items(lookup, ST_LOOKUP_LENS_NODES);

    lookup->regions = g_array_new(FALSE, FALSE, sizeof(struct region));
    for (int i = 0; i < count; i++)
        rows[i] = (struct row){ remap, .nodes = new_items(lookup, ST_LOOKUP_LENS_NODES),
                                .regions = g_array_new(FALSE, FALSE, sizeof(struct region)) };
    st_workers_run(st_background_workers(), count, table_row, rows);
    g_array_append_vals(nodes, absent, ABSENT_NODES);
    for (struct row *row = rows; row < rows + count; row++) {
        for (int i = 0; i < ST_LENS_SIDE; i++)
            row->blocks[i].first += row->blocks[i].cells ? nodes->len : 0;
        g_array_append_vals(blocks, row->blocks, ST_LENS_SIDE);
        move_items(nodes, row->nodes);
        move_items(lookup->regions, row->regions);
    }
    set_table(lookup, ST_LOOKUP_BLOCKS, blocks);
    set_table(lookup, ST_LOOKUP_LENS_NODES, nodes);
}

/* Pictures */

struct picture {
    const struct st_camera_model *model;
    const struct st_view_camera *camera;
    struct st_picture_node *nodes;
};

static int16_t clearance_of(double pixels)
{
    return (int16_t)floor(CLAMP(pixels, -MAX_CLEARANCE, MAX_CLEARANCE) * ST_CLEARANCE_ONE);
}

/* The clearance from the edges is concave, so interpolating it errs on the safe side. A mask may
 * lie anywhere between the nodes. */
static void table_picture_row(void *context, int row)
{
    const struct picture *picture = context;
    const struct st_camera_model *model = picture->model;
    const int columns = picture->camera->columns;
    const struct st_point cell = { (double)model->size.width / columns,
                                   (double)model->size.height / picture->camera->rows };

    for (int column = 0; column <= columns; column++) {
        const struct st_point at = { column * cell.x - 0.5, row * cell.y - 0.5 };
        const double edge = fmin(MIN(column, columns - column) * cell.x,
                                 MIN(row, picture->camera->rows - row) * cell.y);
        struct st_point again;
        struct st_ray ray;
        const double quality = st_camera_model_unproject(model, at, &ray)
                                   ? st_camera_model_quality(model, ray, &again)
                                   : 0;

        picture->nodes[row * (columns + 1) + column] = (struct st_picture_node){
            clearance_of(fmin(edge + EDGE_SLACK, st_camera_model_crop_clearance(model, at))),
            clearance_of(st_camera_model_mask_clearance(model, at) - hypot(cell.x, cell.y) / 2),
            st_shading_at(model, st_node_near(at)),
            (int16_t)ceil(fmin(quality, 1) * ST_QUALITY_ONE),
        };
    }
}

static uint32_t count_picture_nodes(const struct st_view_camera *camera)
{
    return (camera->columns + 1u) * (camera->rows + 1u);
}

static void table_pictures(struct st_lookup *lookup, const struct st_remap *remap)
{
    GArray *nodes = new_items(lookup, ST_LOOKUP_PICTURE_NODES);

    for (int i = 0; i < remap->rig.camera_count; i++) {
        struct st_view_camera *camera = &lookup->rig.cameras[i];

        camera->first_picture_node = nodes->len;
        g_array_set_size(nodes, nodes->len + count_picture_nodes(camera));
        st_workers_run(st_background_workers(), camera->rows + 1, table_picture_row,
                       &(struct picture){ &remap->models[i], camera,
                                          &g_array_index(nodes, struct st_picture_node,
                                                         camera->first_picture_node) });
    }
    set_table(lookup, ST_LOOKUP_PICTURE_NODES, nodes);
}

/* The panorama's warped meshes */

static void table_rest_meshes(struct st_lookup *lookup, const struct st_remap *remap)
{
    GArray *firsts = new_items(lookup, ST_LOOKUP_FIRST_REST_MESH);
    GArray *meshes = new_items(lookup, ST_LOOKUP_REST_MESHES);
    GArray *nodes = new_items(lookup, ST_LOOKUP_REST_NODES);

    for (int tile = 0; tile < remap->tile_count; tile++) {
        g_array_append_val(firsts, meshes->len);
        for (uint32_t i = remap->first_source[tile]; i < remap->first_source[tile + 1]; i++) {
            const struct st_tile_source *source = &remap->sources[i];
            const struct st_rest_mesh mesh = { nodes->len, source->camera, source->cell_shift };
            const int count = st_mesh_nodes(source->cell_shift);
            int *most = &lookup->most_warp[source->camera];

            if (source->entries == ST_NO_ENTRIES)
                continue;
            g_array_append_val(meshes, mesh);
            g_array_append_vals(nodes, remap->nodes + source->mesh, count);
            for (int node = 0; node < count; node++)
                *most = MAX(*most, remap->warp_entries[source->entries + node].radius);
        }
    }
    g_array_append_val(firsts, meshes->len);
    set_table(lookup, ST_LOOKUP_FIRST_REST_MESH, firsts);
    set_table(lookup, ST_LOOKUP_REST_MESHES, meshes);
    set_table(lookup, ST_LOOKUP_REST_NODES, nodes);
    lookup->rig.warp_cell = (float)(WARP_CELL_SLACK * lookup->rig.panorama.unit *
                                    (1 << st_usual_warp_cell_shift(remap->atlas_plan)));
}

/* All of it */

static struct st_xyz vector_to_xyz(struct st_vector vector)
{
    return st_xyz_near((struct st_ray){ vector.x, vector.y, vector.z });
}

static double pixels_a_radian(const struct st_camera_model *model)
{
    const double step = 1e-3;
    struct st_point middle, right, down;

    st_camera_model_project(model, model->axes.ahead, &middle);
    st_camera_model_project(model, st_axes_leave(&model->axes, st_ray_towards(step, 0, 1)), &right);
    st_camera_model_project(model, st_axes_leave(&model->axes, st_ray_towards(0, step, 1)), &down);
    return fmax(hypot(right.x - middle.x, right.y - middle.y),
                hypot(down.x - middle.x, down.y - middle.y)) /
           step;
}

static struct st_view_camera describe_camera(const struct st_camera_model *model)
{
    const bool has_masks = st_camera_has_masks(model->camera);
    const int cells = has_masks                                   ? MASKED_CELLS
                      : model->camera->crop.shape != ST_CROP_NONE ? CROPPED_CELLS
                                                                  : PLAIN_CELLS;
    const double cell = fmax((double)MAX(model->size.width, model->size.height) / cells, 1);
    struct st_view_camera camera = {
        .position = vector_to_xyz(model->position),
        .plane = vector_to_xyz(model->plane),
        .scale = (float)pixels_a_radian(model),
        .reach = (float)model->reach,
        .columns = (uint16_t)fmax(ceil(model->size.width / cell), 2),
        .rows = (uint16_t)fmax(ceil(model->size.height / cell), 2),
        .width = model->size.width,
        .height = model->size.height,
        .has_plane = model->has_plane,
        .has_masks = has_masks,
    };

    st_axes_to_xyz(&model->axes, camera.axes);
    return camera;
}

struct st_lookup *st_lookup_new_empty(void)
{
    struct st_lookup *lookup = g_new(struct st_lookup, 1);

    *lookup = (struct st_lookup){
        1, .tables = {
            { "table of the lenses' blocks", NULL, sizeof(struct st_lens_block) },
            { "table of the lenses' nodes", NULL, sizeof(struct st_xy) },
            { "table of the pictures' nodes", NULL, sizeof(struct st_picture_node) },
            { "index of the meshes at rest", NULL, sizeof(uint32_t) },
            { "table of the meshes at rest", NULL, sizeof(struct st_rest_mesh) },
            { "table of the nodes at rest", NULL, sizeof(struct st_node) },
        },
    };
    return lookup;
}

struct st_lookup *st_lookup_new(const struct st_remap *remap)
{
    const struct st_rig *rig = &remap->rig;
    struct st_lookup *lookup = st_lookup_new_empty();

    lookup->rig = (struct st_view_rig){
        .panorama = st_canvas_of(&rig->panorama),
        .inverse_depth = (float)st_panorama_inverse_depth(&rig->panorama),
        .feather = (float)st_rig_feather_px(rig),
        .camera_count = rig->camera_count,
        .antialias = rig->antialias,
        .dynamic_seams = rig->dynamic_seams,
    };
    for (int i = 0; i < rig->camera_count; i++)
        lookup->rig.cameras[i] = describe_camera(&remap->models[i]);
    table_lenses(lookup, remap);
    table_pictures(lookup, remap);
    if (remap->atlas_plan)
        table_rest_meshes(lookup, remap);
    return lookup;
}

struct st_lookup *st_lookup_ref(struct st_lookup *lookup)
{
    g_atomic_int_inc(&lookup->references);
    return lookup;
}

void st_lookup_unref(struct st_lookup *lookup)
{
    if (!lookup || !g_atomic_int_dec_and_test(&lookup->references))
        return;
    for (int i = 0; i < ST_LOOKUP_TABLES; i++)
        g_free((void *)lookup->tables[i].data);
    if (lookup->regions)
        g_array_unref(lookup->regions);
    g_free(lookup);
}

struct st_lookup_tables st_lookup_tables_at(const void *const data[ST_LOOKUP_TABLES])
{
    return (struct st_lookup_tables){
        data[ST_LOOKUP_BLOCKS],          data[ST_LOOKUP_LENS_NODES],  data[ST_LOOKUP_PICTURE_NODES],
        data[ST_LOOKUP_FIRST_REST_MESH], data[ST_LOOKUP_REST_MESHES], data[ST_LOOKUP_REST_NODES],
    };
}

/* The proof */

static bool holds(const struct st_lookup *lookup, enum st_lookup_table_number number,
                  uint32_t first, uint64_t count)
{
    return first + count <= lookup->tables[number].count;
}

static bool prove_camera(const struct st_lookup *lookup, int number, struct st_size size)
{
    const struct st_view_camera *camera = &lookup->rig.cameras[number];
    const struct st_lens_block *blocks = lookup->tables[ST_LOOKUP_BLOCKS].data;

    if (camera->width != size.width || camera->height != size.height ||
        MIN(size.width, size.height) < 1 || MIN(camera->columns, camera->rows) < 1 ||
        MAX(camera->columns, camera->rows) > ST_MAX_SIDE ||
        !holds(lookup, ST_LOOKUP_PICTURE_NODES, camera->first_picture_node,
               count_picture_nodes(camera)) ||
        !holds(lookup, ST_LOOKUP_BLOCKS, number * ST_LENS_BLOCKS, ST_LENS_BLOCKS))
        return false;

    /* With a power of two, a place's cell is found without rounding. */
    for (int i = number * ST_LENS_BLOCKS; i < (number + 1) * ST_LENS_BLOCKS; i++) {
        const uint64_t cells = blocks[i].cells;

        if (cells > ST_MAX_LENS_CELLS || (cells & (cells - 1)) ||
            !holds(lookup, ST_LOOKUP_LENS_NODES, blocks[i].first,
                   cells ? (cells + 1) * (cells + 1) : ABSENT_NODES))
            return false;
    }
    return true;
}

static bool prove_rest_meshes(const struct st_lookup *lookup, uint32_t tiles)
{
    const struct st_table *index = &lookup->tables[ST_LOOKUP_FIRST_REST_MESH];
    const struct st_rest_mesh *meshes = lookup->tables[ST_LOOKUP_REST_MESHES].data;

    for (uint32_t i = 0; i < index->count; i++)
        if (!holds(lookup, ST_LOOKUP_REST_MESHES, ((const uint32_t *)index->data)[i], 0))
            return false;
    for (uint32_t i = 0; i < lookup->tables[ST_LOOKUP_REST_MESHES].count; i++)
        if (meshes[i].camera >= ST_MAX_CAMERAS || meshes[i].cell_shift > ST_MAX_CELL_SHIFT ||
            !holds(lookup, ST_LOOKUP_REST_NODES, meshes[i].first,
                   st_mesh_nodes(meshes[i].cell_shift)))
            return false;
    return index->count == 0 || index->count == tiles + 1;
}

bool st_lookup_prove(const struct st_lookup *lookup, const struct st_tiles *panorama,
                     int camera_count, const struct st_size sizes[], GError **error)
{
    const struct st_canvas *canvas = &lookup->rig.panorama;

    if (lookup->rig.camera_count != camera_count || MIN(canvas->width, canvas->height) < 1 ||
        (canvas->width - 1) / ST_TILE_WIDTH != panorama->columns - 1 ||
        (canvas->height - 1) / ST_TILE_HEIGHT != panorama->rows - 1)
        return st_fail(error, "the views' tables are unsafe: they are of another panorama");
    for (int i = 0; i < camera_count; i++)
        if (!prove_camera(lookup, i, sizes[i]))
            return st_fail(error, "the views' tables are unsafe for camera %d", i);
    return prove_rest_meshes(lookup, panorama->columns * panorama->rows) ||
           st_fail(error, "the views' tables are unsafe: a mesh at rest lies outside them");
}

/* Footprints */

/* A view lies within a cone about its middle, and a rectilinear one within four planes too. Both
 * are in its own space. */
struct frustum {
    struct st_axes axes; /* its own, in the rig's space */
    double sine, cosine; /* of the cone's half angle, which is 90 degrees at most */
    bool is_whole, is_flat;
    struct st_ray side, top; /* the outward normals of its right and lower planes */
};

static struct frustum frustum_of(const struct st_canvas *view)
{
    /* With the padding of its frames, and the other pixel of a pair. */
    const double u = (view->width / 2.0 + 2) * view->unit,
                 v = (view->height / 2.0 + 2) * view->unit;
    const double angle = hypot(u, v); /* no projection but a cube's shows more */
    const struct st_xyz *turn = view->turn;

    return (struct frustum){
        { { turn[0].x, turn[1].x, turn[2].x },
          { turn[0].y, turn[1].y, turn[2].y },
          { turn[0].z, turn[1].z, turn[2].z } },
        sin(angle),
        cos(angle),
        angle > M_PI_2 || view->projection == ST_PROJECTION_CUBEMAP ||
            view->projection == ST_PROJECTION_EQUIANGULAR_CUBEMAP,
        view->projection == ST_PROJECTION_RECTILINEAR,
        st_ray_towards(1, 0, -u),
        st_ray_towards(0, 1, -v),
    };
}

static bool may_show(const struct frustum *frustum, const struct region *region)
{
    struct st_ray own = st_axes_enter(&frustum->axes, region->middle);

    own = (struct st_ray){ fabs(own.x), fabs(own.y), own.z };
    if (frustum->is_flat && (st_ray_dot(own, frustum->side) > region->sine ||
                             st_ray_dot(own, frustum->top) > region->sine))
        return false;
    return frustum->is_whole ||
           own.z >= frustum->cosine * region->cosine - frustum->sine * region->sine;
}

void st_lookup_footprints(const struct st_lookup *lookup, const struct st_canvas *view,
                          struct st_footprint footprints[ST_MAX_CAMERAS])
{
    const struct frustum frustum = frustum_of(view);
    struct st_size sizes[ST_MAX_CAMERAS];
    int margins[ST_MAX_CAMERAS];

    for (int i = 0; i < lookup->rig.camera_count; i++) {
        const struct st_view_camera *camera = &lookup->rig.cameras[i];
        const double taps = lookup->rig.antialias ? 4 * st_most_blur(camera, view->unit) : 0;

        sizes[i] = (struct st_size){ camera->width, camera->height };
        footprints[i] = lookup->regions ? (struct st_footprint){ 0 } : st_footprint_whole(sizes[i]);
        margins[i] = TAP_PIXELS + lookup->most_warp[i] + (int)fmin(fabs(taps), ST_MAX_SIDE);
    }
    for (guint i = 0; lookup->regions && i < lookup->regions->len; i++) {
        const struct region *region = &g_array_index(lookup->regions, struct region, i);
        const struct st_rect box = region->box;
        const int by = margins[region->camera];

        if (may_show(&frustum, region))
            st_footprint_add(
                &footprints[region->camera], sizes[region->camera],
                (struct st_rect){ box.left - by, box.right + by, box.top - by, box.bottom + by });
    }
}
