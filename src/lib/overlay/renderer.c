#include "lib/overlay/renderer.h"

#include "kernels/reference.h"
#include "kernels/warp_entry.h"
#include "lib/backend/stages.h"
#include "lib/plan/remap.h"
#include "lib/plan/warp_tables.h"
#include "lib/util/image.h"
#include "lib/util/tone_curve.h"

#define DIFFERENCE_GAIN 4
#define GOLDEN_ANGLE 137.5    /* degrees of hue, which keep any few cameras in a row far apart */
#define PIXELS_TO_A_LINE 3000 /* of the panorama's width, for each pixel more of a line's reach */

bool st_render_inputs_begin(struct st_render_inputs *inputs, const struct st_debug_view *choice,
                            struct st_device *device, const struct st_stitch *stitch,
                            GError **error)
{
    const struct st_blend_map *map = st_loaded_map_source(stitch->map);
    const struct st_remap *remap = map->remap;
    const struct st_rig *rig = &remap->rig;
    uint32_t wanted = choice->kind == ST_DEBUG_VIEW_DIFFERENCE ? st_rig_all_cameras(rig) : 0;

    if (choice->kind == ST_DEBUG_VIEW_CAMERA) {
        const int camera = st_rig_pick_camera(rig, choice->camera, error);

        if (camera < 0)
            return false;
        wanted = 1u << camera;
    }
    *inputs = (struct st_render_inputs){ .kind = choice->kind,
                                         .map = st_blend_map_ref((struct st_blend_map *)map),
                                         .table = *stitch->table };
    /* Differences are for judging the poses, whose errors a warp would hide. */
    if (inputs->kind != ST_DEBUG_VIEW_DIFFERENCE)
        inputs->held_flow = st_hold_flow(stitch->map);
    inputs->table.local = inputs->local =
        wanted ? st_local_correction_copy(stitch->table->local) : NULL;
    for (int i = 0; i < rig->camera_count; i++) {
        const struct st_camera_entry *entry = &inputs->table.cameras[i];

        if (!(wanted >> i & 1))
            continue;
        if (entry->present && entry->image.layout.width == remap->sizes[i].width &&
            entry->image.layout.height == remap->sizes[i].height)
            inputs->frames[i] = st_device_find_frame(device, entry);
        if (inputs->frames[i])
            inputs->cameras |= 1u << i;
        else if (choice->kind == ST_DEBUG_VIEW_CAMERA)
            return st_fail(error, "camera \"%s\" has no picture", rig->cameras[i].name);
    }
    return true;
}

bool st_render_inputs_copy(struct st_render_inputs *inputs, GError **error)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        int first = 0; /* cameras may share a frame */

        if (!inputs->frames[i])
            continue;
        while (inputs->frames[first] != inputs->frames[i])
            first++;
        inputs->copies[i] = first < i ? g_bytes_ref(inputs->copies[first])
                                      : st_frame_read(inputs->frames[i], error);
        if (!inputs->copies[i])
            return false;
        inputs->table.cameras[i].image = st_image_in_block(
            g_bytes_get_data(inputs->copies[i], NULL), inputs->table.cameras[i].image.layout);
    }
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        g_clear_pointer(&inputs->frames[i], st_frame_unref);

    const bool has_flow = st_held_flow_read(&inputs->held_flow, &inputs->flow, error);
    st_held_flow_clear(&inputs->held_flow);
    return has_flow;
}

void st_render_inputs_clear(struct st_render_inputs *inputs)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        g_clear_pointer(&inputs->frames[i], st_frame_unref);
        g_clear_pointer(&inputs->copies[i], g_bytes_unref);
    }
    st_held_flow_clear(&inputs->held_flow);
    g_clear_pointer(&inputs->flow, g_bytes_unref);
    g_clear_pointer(&inputs->local, g_free);
    g_clear_pointer(&inputs->map, st_blend_map_unref);
}

/* A panorama in host memory, repainted tile by tile in R, G and B. */
struct canvas {
    const struct st_blend_map *map; /* with its tables as the stitch warped them */
    int columns, tiles;
    struct st_image image;
    struct st_affine to_rgb, from_rgb;
};

/* Levels from 0 to 255, row by row. */
struct rgb_tile {
    float rgb[ST_TILE_PIXELS][3];
};

static float affine_row(const struct st_affine *affine, int row, const float in[3])
{
    return (float)st_affine_level(affine, row, in[0], in[1], in[2]);
}

/* What lies past the panorama's edge is read as its last pixel, and is not written. */
static void read_tile(const struct canvas *canvas, int tile, struct rgb_tile *pixels)
{
    double row[ST_TILE_WIDTH][3];

    for (int i = 0; i < ST_TILE_PIXELS; i++) {
        if (i % ST_TILE_WIDTH == 0)
            st_row_to_rgb(&canvas->to_rgb, &canvas->image, ST_CHROMA_NEAREST,
                          tile % canvas->columns * ST_TILE_WIDTH,
                          tile / canvas->columns * ST_TILE_HEIGHT + i / ST_TILE_WIDTH,
                          ST_TILE_WIDTH, row);
        for (int c = 0; c < 3; c++)
            pixels->rgb[i][c] = (float)row[i % ST_TILE_WIDTH][c];
    }
}

/* As in the kernels, chroma is that of a pair's left pixel, or the mean of two rows of those. */
static void write_tile(const struct canvas *canvas, int tile, const struct rgb_tile *pixels)
{
    const struct st_layout *layout = &canvas->image.layout;
    const int left = tile % canvas->columns * ST_TILE_WIDTH;
    const int top = tile / canvas->columns * ST_TILE_HEIGHT;
    const int width = MIN(layout->width - left, ST_TILE_WIDTH);
    const int height = MIN(layout->height - top, ST_TILE_HEIGHT);

    for (int c = 0; c < ST_CHANNELS; c++) {
        const struct st_channel channel = st_image_channel(&canvas->image, c);
        const int across = c != ST_Y, down = across && st_format_is_420(layout->format);

        for (int y = 0; y < height; y += 1 + down)
            for (int x = 0; x < width; x += 1 + across) {
                const float(*rgb)[3] = &pixels->rgb[y * ST_TILE_WIDTH + x];
                float level = affine_row(&canvas->from_rgb, c, rgb[0]);

                if (down)
                    level = (level + affine_row(&canvas->from_rgb, c, rgb[ST_TILE_WIDTH])) / 2;
                *st_channel_at(&channel, (left + x) >> across, (top + y) >> down) =
                    st_level_to_byte(level);
            }
    }
}

static float grey_of(const float rgb[3])
{
    return (rgb[0] + 2 * rgb[1] + rgb[2]) / 4;
}

/* Tints */

static void tint_of(int camera, float rgb[3])
{
    for (int c = 0; c < 3; c++) {
        double from_primary = fabs(remainder(camera * GOLDEN_ANGLE - c * 120, 360));

        rgb[c] = (float)(255 * fmax(0, fmin(1, 2 - from_primary / 60)));
    }
}

static void paint_tints(const struct canvas *canvas)
{
    struct rgb_tile pixels;
    struct st_tile_weights weights;
    float tints[ST_MAX_CAMERAS][3];

    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        tint_of(i, tints[i]);
    for (int tile = 0; tile < canvas->tiles; tile++) {
        st_blend_map_tile_weights(canvas->map, tile, &weights);
        read_tile(canvas, tile, &pixels);
        for (int i = 0; i < ST_TILE_PIXELS; i++) {
            float *rgb = pixels.rgb[i], grey = grey_of(rgb);

            rgb[0] = rgb[1] = rgb[2] = grey;
            for (uint32_t left = weights.cameras; left; left &= left - 1)
                for (int c = 0, camera = __builtin_ctz(left); c < 3; c++)
                    rgb[c] += (tints[camera][c] - grey) * (float)weights.of[camera][i] *
                              (0.4f / ST_WEIGHT_ONE);
        }
        write_tile(canvas, tile, &pixels);
    }
}

/* Seams */

static bool wraps(const struct st_panorama *panorama)
{
    return panorama->hfov == 360 && st_panorama_output_width(panorama) == panorama->width &&
           (panorama->projection == ST_PROJECTION_EQUIRECTANGULAR ||
            panorama->projection == ST_PROJECTION_CYLINDRICAL);
}

static int label_at(const struct st_label_image *labels, const struct st_panorama *panorama, int x,
                    int y)
{
    if ((x < 0 || x >= labels->size.width) && wraps(panorama))
        x += x < 0 ? labels->size.width : -labels->size.width;
    if (x < 0 || x >= labels->size.width || y < 0 || y >= labels->size.height)
        return ST_SOURCE_BLACK;
    return labels->sources[y * labels->pitch + x];
}

/* Faces that touch in a cubemap's picture need not touch on the cube. */
static bool are_close(const struct st_panorama *panorama, struct st_point a, struct st_point b)
{
    return !st_panorama_is_cube(panorama) ||
           st_ray_angle(st_panorama_ray(panorama, a), st_panorama_ray(panorama, b)) <
               2 * hypot(a.x - b.x, a.y - b.y) / st_panorama_scale(panorama);
}

static bool is_near_seam(const struct st_label_image *labels, const struct st_panorama *panorama,
                         int x, int y, int reach)
{
    const int own = label_at(labels, panorama, x, y);
    const int others[4][2] = {
        { x - reach, y }, { x + reach, y }, { x, y - reach }, { x, y + reach }
    };

    for (int i = 0; i < 4 && own < ST_MAX_CAMERAS; i++) {
        int other = label_at(labels, panorama, others[i][0], others[i][1]);

        if (other != own && other < ST_MAX_CAMERAS &&
            are_close(panorama, (struct st_point){ x, y },
                      (struct st_point){ others[i][0], others[i][1] }))
            return true;
    }
    return false;
}

/* A yellow line with a dark border, and a faint yellow over the rest of the blend. */
static void paint_seams(const struct canvas *canvas)
{
    static const float yellow[3] = { 255, 240, 0 }, black[3] = { 0, 0, 0 };
    const struct st_panorama *panorama = &canvas->map->remap->rig.panorama;
    const struct st_label_image labels = st_blend_map_labels(canvas->map);
    const int reach = 2 + labels.size.width / PIXELS_TO_A_LINE;
    struct rgb_tile pixels;
    struct st_tile_weights weights;

    for (int tile = 0; tile < canvas->tiles; tile++) {
        bool marked = false;

        st_blend_map_tile_weights(canvas->map, tile, &weights);
        for (int i = 0; i < ST_TILE_PIXELS; i++) {
            const int x = tile % canvas->columns * ST_TILE_WIDTH + i % ST_TILE_WIDTH;
            const int y = tile / canvas->columns * ST_TILE_HEIGHT + i / ST_TILE_WIDTH;
            const float *paint = yellow;
            float amount = 0.15f;

            if (is_near_seam(&labels, panorama, x, y, reach)) {
                amount = 1;
            } else if (is_near_seam(&labels, panorama, x, y, reach + 1)) {
                paint = black;
                amount = 0.7f;
            } else if (weights.of[labels.sources[y * labels.pitch + x]][i] == ST_WEIGHT_ONE) {
                continue;
            }
            if (!marked)
                read_tile(canvas, tile, &pixels);
            marked = true;
            for (int c = 0; c < 3; c++)
                pixels.rgb[i][c] += (paint[c] - pixels.rgb[i][c]) * amount;
        }
        if (marked)
            write_tile(canvas, tile, &pixels);
    }
    g_free(labels.sources);
}

/* Warped sources: what a camera shows of a tile, whether or not it has any weight there */

G_STATIC_ASSERT(ST_TILE_WIDTH == 32);

struct st_visibility {
    bool known;
    uint32_t rows[ST_TILE_HEIGHT]; /* a bit for each pixel */
};

static const uint32_t *visible_rows(struct st_debug_renderer *renderer, int tile,
                                    const struct st_tile_source *source)
{
    struct st_visibility *own = &renderer->visibility[source - renderer->remap->sources];
    struct st_tile_rays rays;

    if (own->known)
        return own->rows;
    if (!source->whole)
        st_tile_rays_fill(&rays, renderer->remap, tile);
    for (int y = 0; y < ST_TILE_HEIGHT; y++)
        for (int x = 0; x < ST_TILE_WIDTH; x++)
            if (source->whole ||
                st_tile_quality(&rays, &renderer->remap->models[source->camera], x, y) > 0)
                own->rows[y] |= 1u << x;
    own->known = true;
    return own->rows;
}

/* Every tap is clamped, since these meshes are not under the blend map's proof of bounds. */
static float interpolate(const struct st_channel *channel, struct st_node at)
{
    const int32_t x = CLAMP(at.x, 0, (channel->width - 1) * ST_POSITION_ONE);
    const int32_t y = CLAMP(at.y, 0, (channel->height - 1) * ST_POSITION_ONE);
    const uint8_t *tap = st_channel_at(channel, x >> ST_POSITION_BITS, y >> ST_POSITION_BITS);
    const int across = x % ST_POSITION_ONE, down = y % ST_POSITION_ONE;
    const ptrdiff_t right = across ? channel->step : 0, below = down ? channel->pitch : 0;
    const int upper = tap[0] * (ST_POSITION_ONE - across) + tap[right] * across;
    const int lower = tap[below] * (ST_POSITION_ONE - across) + tap[below + right] * across;

    return (float)(upper * (ST_POSITION_ONE - down) + lower * down) /
           (ST_POSITION_ONE * ST_POSITION_ONE);
}

struct sampler {
    const struct st_camera_model *model;
    const double *gain;
    const struct st_local_grid *local; /* may be NULL */
    struct st_channel channels[ST_CHANNELS];
    struct st_source source; /* for its chroma's siting */
    struct st_affine to_rgb;
};

static void sample(const struct sampler *sampler, struct st_node at, float rgb[3])
{
    const struct st_node chroma = st_chroma_node(&sampler->source, at);
    const float yuv[3] = { interpolate(&sampler->channels[ST_Y], at),
                           interpolate(&sampler->channels[ST_U], chroma),
                           interpolate(&sampler->channels[ST_V], chroma) };
    const struct st_point point = st_node_point(at);
    double levels[3], factor = 1, offset[3] = { 0 };

    if (sampler->local)
        st_local_correction_at(sampler->local, point.x, point.y, &factor, offset);
    for (int c = 0; c < 3; c++)
        levels[c] = affine_row(&sampler->to_rgb, c, yuv);
    st_tone_curve(sampler->gain, st_camera_model_shading(sampler->model, point) * factor, offset,
                  levels);
    for (int c = 0; c < 3; c++)
        rgb[c] = (float)CLAMP(levels[c], 0, 255);
}

/* Of the cameras that see each pixel of a tile, with their gains and shading. Zeroed, none does. */
struct range {
    uint8_t counts[ST_TILE_PIXELS];
    struct rgb_tile min, max;
};

/* A source's mesh as the stitch followed it, or would have if the camera had any weight there. */
struct mesh {
    const struct st_node *nodes;
    int cell_shift;
    bool is_warped;
    struct st_node own_nodes[ST_MAX_NODES];
};

static void find_mesh(const struct st_blend_map *map, int tile, const struct st_tile_source *source,
                      struct mesh *mesh)
{
    const struct st_tiles *tiles = &map->tiles;
    const struct st_patch *patch = &tiles->patches[tile];

    mesh->nodes = map->remap->nodes + source->mesh;
    mesh->cell_shift = source->cell_shift;
    mesh->is_warped = tiles->parallax.memory.flow && source->entries != ST_NO_ENTRIES;
    if (!mesh->is_warped)
        return;

    while (patch->source != source->camera && patch->next)
        patch = &tiles->patches[patch->next];
    if (patch->source == source->camera) {
        mesh->nodes = tiles->nodes + patch->mesh;
        mesh->cell_shift = patch->cell_shift;
        return;
    }
    for (int i = 0; i < st_mesh_nodes(source->cell_shift); i++) {
        const struct st_warp_entry entry =
            st_source_warp_entry(map, source, i, (struct st_patch_filter){ 0 });

        mesh->own_nodes[i] = st_follow_flow(NULL, &tiles->parallax, &entry).position;
    }
    mesh->nodes = mesh->own_nodes;
}

/* A warp can take a pixel out of the picture, or under a mask. */
static bool is_in_picture(const struct st_camera_model *model, struct st_node at)
{
    const struct st_point point = st_node_point(at);

    return st_camera_model_cover(model, (struct st_box){ .left = point.x,
                                                         .right = point.x,
                                                         .top = point.y,
                                                         .bottom = point.y }) != ST_COVER_NONE;
}

static void add_source(struct st_debug_renderer *renderer, const struct st_blend_map *map,
                       const struct st_camera_table *table, int tile,
                       const struct st_tile_source *source, struct range *range)
{
    const struct st_camera_entry *entry = &table->cameras[source->camera];
    const uint32_t *visible = visible_rows(renderer, tile, source);
    struct st_node positions[ST_TILE_WIDTH];
    struct mesh mesh;
    struct sampler sampler = {
        .model = &renderer->remap->models[source->camera],
        .gain = entry->gain,
        .local = table->local ? &table->local->cameras[source->camera] : NULL,
        .source.image = entry->image,
        .to_rgb = st_colour_to_rgb(entry->colour),
    };

    for (int i = 0; i < ST_CHANNELS; i++)
        sampler.channels[i] = st_image_channel(&entry->image, i);
    st_source_set_colour(&sampler.source, entry, entry->colour);
    find_mesh(map, tile, source, &mesh);
    for (int i = 0; i < ST_TILE_PIXELS; i++) {
        const int x = i % ST_TILE_WIDTH, y = i / ST_TILE_WIDTH;
        float rgb[3], *min = range->min.rgb[i], *max = range->max.rgb[i];

        if (x == 0)
            st_mesh_row(mesh.nodes, mesh.cell_shift, y, positions);
        if (!(visible[y] >> x & 1) ||
            (mesh.is_warped && !is_in_picture(sampler.model, positions[x])))
            continue;
        sample(&sampler, positions[x], rgb);
        for (int c = 0; c < 3; c++) {
            min[c] = range->counts[i] ? MIN(min[c], rgb[c]) : rgb[c];
            max[c] = MAX(max[c], rgb[c]);
        }
        range->counts[i]++;
    }
}

/* Outside the overlaps, a faint blue picture shows where in the scene they are. */
static void paint_difference(const struct canvas *canvas, int tile, const struct range *range)
{
    static const float faint_blue[3] = { 32, 48, 80 };
    struct rgb_tile pixels;

    read_tile(canvas, tile, &pixels);
    for (int i = 0; i < ST_TILE_PIXELS; i++) {
        float *rgb = pixels.rgb[i], grey = grey_of(rgb);

        for (int c = 0; c < 3; c++) {
            float difference = DIFFERENCE_GAIN * (range->max.rgb[i][c] - range->min.rgb[i][c]);

            rgb[c] = range->counts[i] > 1 ? MIN(difference, 255) : faint_blue[c] + grey / 4;
        }
    }
    write_tile(canvas, tile, &pixels);
}

static void paint_sources(struct st_debug_renderer *renderer, const struct st_render_inputs *inputs,
                          const struct canvas *canvas)
{
    struct st_remap *remap = inputs->map->remap;
    const bool one_camera = inputs->kind == ST_DEBUG_VIEW_CAMERA;

    if (renderer->remap != remap) {
        st_debug_renderer_clear(renderer);
        renderer->remap = st_remap_ref(remap);
        renderer->visibility = g_new0(struct st_visibility, remap->first_source[canvas->tiles]);
    }
    for (int tile = 0; tile < canvas->tiles; tile++) {
        const struct st_tile_sources sources = st_remap_sources(remap, tile, inputs->cameras);
        struct range range = { 0 };

        for (int i = 0; i < sources.count && (one_camera || sources.count > 1); i++)
            add_source(renderer, canvas->map, &inputs->table, tile, sources.of[i], &range);
        if (one_camera)
            write_tile(canvas, tile, &range.max);
        else
            paint_difference(canvas, tile, &range);
    }
}

void st_debug_renderer_paint(struct st_debug_renderer *renderer,
                             const struct st_render_inputs *inputs, const struct st_image *panorama,
                             struct st_colour colour)
{
    const struct st_remap *remap = inputs->map->remap;
    struct st_blend_map warped = { .remap = inputs->map->remap, .live = inputs->map->live };
    struct st_launch launch = { inputs->map->tiles };

    if (inputs->flow)
        st_launch_warp(&launch, g_bytes_get_data(inputs->flow, NULL));
    warped.tiles = launch.tiles;

    const struct canvas canvas = {
        &warped,   remap->columns,           remap->tile_count,
        *panorama, st_colour_to_rgb(colour), st_colour_from_rgb(colour)
    };

    if (inputs->kind == ST_DEBUG_VIEW_SEAMS)
        paint_seams(&canvas);
    else if (inputs->kind == ST_DEBUG_VIEW_TINT)
        paint_tints(&canvas);
    else if (inputs->kind != ST_DEBUG_VIEW_PANORAMA)
        paint_sources(renderer, inputs, &canvas);
    st_launch_free_parallax(&launch);
}

void st_debug_renderer_clear(struct st_debug_renderer *renderer)
{
    g_clear_pointer(&renderer->remap, st_remap_unref);
    g_clear_pointer(&renderer->visibility, g_free);
}
