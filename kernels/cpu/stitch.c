/* What every instruction set shares: the order of the tiles, which steps compose one, and what is
 * fetched meanwhile. */
#include "kernels/cpu/stitch.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/checks.h"
#include "kernels/cpu/patch_meshes.h"
#include "kernels/reference.h"

static inline int min(int a, int b)
{
    return a < b ? a : b;
}

static inline int max(int a, int b)
{
    return a > b ? a : b;
}

/* Instruction sets */

const char *st_isa_name(enum st_isa isa)
{
    static const char *const names[ST_ISA_COUNT] = {
        [ST_ISA_AUTO] = "auto",
        [ST_ISA_C] = "c",
        [ST_ISA_NEON] = "neon",
        [ST_ISA_AVX2] = "avx2",
    };

    return (unsigned)isa < ST_ISA_COUNT ? names[isa] : "unknown";
}

const struct st_dsp *st_isa_dsp(enum st_isa isa)
{
    switch (isa) {
#ifdef HAVE_NEON
    case ST_ISA_NEON: /* every AArch64 processor that runs Linux has it */
        return &st_dsp_neon;
#endif
#ifdef HAVE_AVX2
    case ST_ISA_AVX2:
        return __builtin_cpu_supports("avx2") ? &st_dsp_avx2 : NULL;
#endif
    default:
        return NULL;
    }
}

bool st_isa_is_available(enum st_isa isa)
{
    return isa == ST_ISA_C || st_isa_dsp(isa);
}

enum st_isa st_isa_best(void)
{
    enum st_isa isa = ST_ISA_COUNT - 1;

    while (!st_isa_is_available(isa))
        isa--;
    return isa;
}

/* The order of the tiles */

enum {
    REGION_STRIPS = ST_REGION_TILES / ST_STRIP_LANES
};

static int regions(int tiles)
{
    return (tiles + ST_REGION_TILES - 1) / ST_REGION_TILES;
}

/* Whether a step down the panorama crosses fewer of the camera's rows than a step across. */
static bool is_rolled(const struct st_tiles *tiles, int column, int row)
{
    const struct st_patch *patch = &tiles->patches[row * tiles->columns + column];

    if (patch->source >= ST_MAX_CAMERAS)
        return false;

    const struct st_node *mesh = tiles->nodes + patch->mesh;
    return abs(mesh[st_mesh_columns(patch->cell_shift)].y - mesh[0].y) < abs(mesh[1].y - mesh[0].y);
}

int st_route_strips(const struct st_tiles *tiles)
{
    return regions(tiles->columns) * regions(tiles->rows) * REGION_STRIPS;
}

int st_route_strip(const struct st_tiles *tiles, int strip, struct st_place places[ST_STRIP_TILES])
{
    const int region = strip / REGION_STRIPS, first_lane = strip % REGION_STRIPS * ST_STRIP_LANES;
    const int left = region % regions(tiles->columns) * ST_REGION_TILES;
    const int top = region / regions(tiles->columns) * ST_REGION_TILES;
    const int columns = min(tiles->columns - left, ST_REGION_TILES);
    const int rows = min(tiles->rows - top, ST_REGION_TILES);
    const bool down = is_rolled(tiles, left + columns / 2, top + rows / 2);
    const int lanes = down ? columns : rows, length = down ? rows : columns;
    int count = 0;

    for (int lane = first_lane; lane < min(first_lane + ST_STRIP_LANES, lanes); lane++)
        for (int i = 0; i < length; i++)
            places[count++] = down ? (struct st_place){ left + lane, top + i }
                                   : (struct st_place){ left + i, top + lane };
    return count;
}

/* Windows */

enum {
    PAIR = 2 * ST_POSITION_ONE, /* a window starts at an even pixel, and so at a chroma sample */
    MAX_LINES = 2 * ST_TILE_PIXELS, /* a box of more than its taps touch is not worth fetching */
};

/* A window along one axis. */
struct extent {
    int32_t origin; /* a position, which is negative if the window overhangs the picture */
    int first, end; /* the pixels that it may read; first is even */
    int size;       /* pixels of the picture */
};

static inline struct extent extent_of(int32_t low, int32_t high, int32_t site, int size)
{
    const int last_but_one_pair = (size + 1) / 2 - 2;
    const int32_t lowest = low < 0 ? low : max(low - site, 0);
    const int32_t origin = min(lowest & -PAIR, last_but_one_pair * PAIR);
    const int first = max(origin, 0) >> ST_POSITION_BITS;

    return (struct extent){ origin, first, min((max(high, 0) / PAIR + 2) * 2, size), size };
}

static inline struct st_axis axis_of(struct extent extent, bool halved, int32_t site)
{
    const int32_t start = extent.first * ST_POSITION_ONE - extent.origin + (halved ? site : 0);
    const int samples = (extent.size - extent.first + halved) >> halved;

    return (struct st_axis){ min(start, UINT16_MAX), samples - 2 };
}

ST_STEP struct st_plane plane_of(const struct st_source *source, enum st_format format, int channel,
                                 struct extent x, struct extent y, bool clamps)
{
    struct st_image image = source->image;

    image.layout.format = format; /* a constant, and so is the channel's step */

    const struct st_channel samples = st_image_channel(&image, channel);
    const bool half_width = channel != ST_Y, half_height = samples.plane != 0;

    return (struct st_plane){
        .data = source->image.planes[samples.plane] + (y.first >> half_height) * samples.pitch +
                (x.first >> half_width) * samples.step,
        .step = samples.step,
        .pitch = samples.pitch,
        .x = axis_of(x, half_width, source->site_x),
        .y = axis_of(y, half_height, source->site_y),
        .half_width = half_width,
        .half_height = half_height,
        .clamps = clamps,
    };
}

ST_STEP struct st_lines box_of(struct st_plane plane, struct extent x, struct extent y)
{
    const int bytes = ((x.end - x.first) >> plane.half_width) * plane.step;
    const int rows = (y.end - y.first) >> plane.half_height;

    if (rows * (bytes + ST_CACHE_LINE / 2) > MAX_LINES * ST_CACHE_LINE)
        return (struct st_lines){ 0 };
    return st_lines_of(plane.data, plane.pitch, bytes, rows);
}

static bool suits(const struct st_layout *layout)
{
    return layout->width > 2 && layout->height > 2 &&
           (layout->pitch[0] | layout->pitch[1] | layout->pitch[2]) <= INT16_MAX;
}

ST_STEP void open_planes(struct st_window *window, const struct st_source *source,
                         enum st_format format, struct extent x, struct extent y, bool clamps)
{
    const struct st_plane luma = plane_of(source, format, ST_Y, x, y, clamps);
    const struct st_plane u = plane_of(source, format, ST_U, x, y, clamps);

    window->planes[ST_Y] = luma;
    window->planes[ST_U] = u;
    window->boxes[0] = box_of(luma, x, y);
    window->boxes[1] = st_format_is_420(format) ? box_of(u, x, y) : (struct st_lines){ 0 };
    window->boxes[2] = (struct st_lines){ 0 };
    if (format == ST_FORMAT_I420) {
        window->planes[ST_V] = plane_of(source, format, ST_V, x, y, clamps);
        window->boxes[2] = box_of(window->planes[ST_V], x, y);
    }
}

bool st_window_open(struct st_window *window, const struct st_source *source, struct st_span span,
                    bool clamps)
{
    const struct st_layout *layout = &source->image.layout;
    const struct extent x = extent_of(span.low.x, span.high.x, source->site_x, layout->width);
    const struct extent y = extent_of(span.low.y, span.high.y, source->site_y, layout->height);

    if (!suits(layout) || span.high.x - x.origin > UINT16_MAX ||
        span.high.y - y.origin > UINT16_MAX)
        return false;

    window->origin = (struct st_node){ x.origin, y.origin };
    window->format = layout->format;
    if (layout->format == ST_FORMAT_UYVY)
        open_planes(window, source, ST_FORMAT_UYVY, x, y, clamps);
    else
        open_planes(window, source, layout->format, x, y, clamps);
    return true;
}

/* Drawing a patch */

static const struct st_lines no_lines[ST_MAX_PLANES]; /* nothing to fetch */

ST_STEP void convert_drawing(const struct st_dsp *dsp, struct st_drawing *drawing)
{
    if (drawing->form != ST_LEVELS)
        dsp->convert(drawing);
    drawing->form = ST_LEVELS;
}

/* For a patch of @source that has no picture. @black is the panorama's. */
static void draw_blank(int source, int black, struct st_place place, struct st_drawing *out)
{
    const int left = place.column * ST_TILE_WIDTH, top = place.row * ST_TILE_HEIGHT;
    struct st_lanes *part = out->levels.part;

    out->form = ST_LEVELS;
    st_lanes_fill(&part[ST_CB], ST_NEUTRAL);
    st_lanes_fill(&part[ST_CR], ST_NEUTRAL);
    if (source == ST_SOURCE_BLACK) {
        st_lanes_fill(&part[ST_LEFT], black << ST_SAMPLE_BITS);
        st_lanes_fill(&part[ST_RIGHT], black << ST_SAMPLE_BITS);
        return;
    }
    for (int side = ST_LEFT; side <= ST_RIGHT; side++)
        for (int y = 0; y < ST_TILE_HEIGHT; y++)
            for (int i = 0; i < ST_PAIRS; i++)
                part[side].at[y][i] = st_blank_luma(source, black, left + 2 * i + side, top + y)
                                      << ST_SAMPLE_BITS;
}

/* One tap or a filter's, in the camera's colours. Fetches @ahead as it goes. */
ST_STEP void draw_levels(const struct st_dsp *dsp, const struct st_launch *launch,
                         const struct st_patch *patch, struct st_patch_filter patch_filter,
                         const struct st_window *window, const struct st_lines ahead[ST_MAX_PLANES],
                         struct st_levels *out)
{
    const struct st_node *mesh = launch->tiles.nodes + patch->mesh;
    struct st_node shrunk[ST_MAX_NODES];
    struct st_positions at;

    if (patch_filter.level) {
        const struct st_level level = launch->tiles.shrink.levels[patch_filter.level - 1];

        for (int i = 0; i < st_mesh_nodes(patch->cell_shift); i++)
            shrunk[i] = st_shrunk_node(level, mesh[i]);
        mesh = shrunk;
    }
    dsp->locate(&at, mesh, patch->cell_shift, window->origin);
    dsp->sample(out, window, &at, patch_filter, ahead);
}

ST_STEP void set_conversion(struct st_drawing *out, const struct st_source *source, int black)
{
    memcpy(out->conversion.matrix, source->matrix, sizeof(source->matrix));
    out->conversion.gain = source->gain;
    out->conversion.own_black = source->black;
    out->conversion.black = black;
}

/* Not inlined, so that its tables stay off the plain path's stack. */
__attribute__((noinline)) static void
draw_toned(const struct st_dsp *dsp, const struct st_launch *launch, struct st_curves *curves,
           const struct st_patch *patch, struct st_patch_filter patch_filter,
           const struct st_window *window, const struct st_lines ahead[ST_MAX_PLANES],
           struct st_drawing *out)
{
    struct st_corrections corrections;
    struct st_levels own;

    st_patch_meshes_fill(&corrections, dsp, launch, curves, patch, patch_filter);
    set_conversion(out, &launch->sources[patch->source], launch->black);
    draw_levels(dsp, launch, patch, patch_filter, window, ahead, &own);
    dsp->tone(out, &own, &corrections);
    out->form = ST_TONES;
}

/* @window holds all the taps of @patch. Fetches @ahead as it goes, and may leave @out in any form.
 */
static void draw_picture(const struct st_dsp *dsp, const struct st_launch *launch,
                         struct st_curves *curves, const struct st_patch *patch,
                         const struct st_window *window, const struct st_lines ahead[ST_MAX_PLANES],
                         struct st_drawing *out)
{
    const struct st_tiles *tiles = &launch->tiles;
    const struct st_source *source = &launch->sources[patch->source];
    const struct st_patch_filter patch_filter = tiles->patch_filters
                                                    ? tiles->patch_filters[patch - tiles->patches]
                                                    : (struct st_patch_filter){ 0 };

    if (st_camera_is_toned(launch, patch->source) ||
        st_patch_filter_has_offsets(tiles, patch_filter)) {
        draw_toned(dsp, launch, curves, patch, patch_filter, window, ahead, out);
        return;
    }
    draw_levels(dsp, launch, patch, patch_filter, window, ahead, &out->levels);
    out->form = source->converts ? ST_UNCONVERTED : ST_LEVELS;
    if (source->converts)
        set_conversion(out, source, launch->black);
}

/* Storing a tile */

/* Where the tiles go. Borrows the panorama.  */
struct output {
    enum st_format format;
    int planes, width, height;
    struct st_tile_target first;
    struct {
        ptrdiff_t across, down; /* bytes from a tile to the next */
    } steps[ST_MAX_PLANES];
    bool streams; /* its whole tiles */
};

/* The bytes and the rows that so many pixels take in @plane. */
static int plane_bytes(enum st_format format, int plane, int width)
{
    if (format == ST_FORMAT_UYVY)
        return 2 * width;
    return format == ST_FORMAT_I420 && plane > 0 ? width / 2 : width;
}

static int plane_rows(int plane, int height)
{
    return plane > 0 ? height / 2 : height;
}

static void open_output(struct output *output, const struct st_dsp *dsp,
                        const struct st_image *panorama)
{
    const struct st_layout *layout = &panorama->layout;

    *output = (struct output){
        .format = layout->format,
        .planes = st_image_channel(panorama, ST_V).plane + 1,
        .width = layout->width,
        .height = layout->height,
        .streams = dsp->stream_uyvy && layout->format == ST_FORMAT_UYVY &&
                   ((uintptr_t)panorama->planes[0] | layout->pitch[0]) % ST_CACHE_LINE == 0,
    };
    for (int plane = 0; plane < output->planes; plane++) {
        const ptrdiff_t pitch = layout->pitch[plane];

        output->first.data[plane] = panorama->planes[plane];
        output->first.pitch[plane] = pitch;
        output->steps[plane].across = plane_bytes(layout->format, plane, ST_TILE_WIDTH);
        output->steps[plane].down = plane_rows(plane, ST_TILE_HEIGHT) * pitch;
    }
}

ST_STEP uint8_t *tile_start(const struct output *output, int plane, struct st_place place)
{
    return output->first.data[plane] + place.row * output->steps[plane].down +
           place.column * output->steps[plane].across;
}

/* The end of each row: if its start is in another line, the tile on the left has fetched that. */
static void prefetch_output(const struct output *output, struct st_place place)
{
    for (int plane = 0; plane < output->planes; plane++) {
        const uintptr_t end =
            (uintptr_t)tile_start(output, plane, place) + output->steps[plane].across - 1;

        for (int y = 0; y < plane_rows(plane, ST_TILE_HEIGHT); y++)
            st_prefetch(end + y * output->first.pitch[plane]);
    }
}

/* Of a tile that overhangs the panorama, the @width and @height that do not. */
static void store_part(const struct st_dsp *dsp, const struct output *output, struct st_place place,
                       int width, int height, const struct st_drawing *drawing)
{
    const ptrdiff_t pitch = 2 * ST_TILE_WIDTH;
    uint8_t planes[ST_MAX_PLANES][2 * ST_TILE_PIXELS];
    const struct st_tile_target whole = { { planes[0], planes[1], planes[2] },
                                          { pitch, pitch, pitch } };

    dsp->store[output->format](&whole, drawing);
    for (int plane = 0; plane < output->planes; plane++)
        for (int y = 0; y < plane_rows(plane, height); y++)
            memcpy(tile_start(output, plane, place) + y * output->first.pitch[plane],
                   whole.data[plane] + y * pitch, plane_bytes(output->format, plane, width));
}

ST_STEP void store_tile(const struct st_dsp *dsp, const struct output *output,
                        struct st_place place, const struct st_drawing *drawing)
{
    const int width = min(output->width - place.column * ST_TILE_WIDTH, ST_TILE_WIDTH);
    const int height = min(output->height - place.row * ST_TILE_HEIGHT, ST_TILE_HEIGHT);
    struct st_tile_target target = output->first;

    if (width * height < ST_TILE_PIXELS) {
        store_part(dsp, output, place, width, height, drawing);
        return;
    }
    for (int plane = 0; plane < output->planes; plane++)
        target.data[plane] = tile_start(output, plane, place);
    (output->streams ? dsp->stream_uyvy : dsp->store[output->format])(&target, drawing);
}

/* Tiles */

/* A tile with its windows open. They are opened a tile ahead, to know what to fetch. */
struct tile {
    struct st_place place;
    int count; /* of patches; 0 if the tile is left to the reference */
    const struct st_patch *patches[ST_LONGEST_CHAIN];
    struct st_window windows[ST_LONGEST_CHAIN];
};

static const struct st_patch *first_patch(const struct st_tiles *tiles, struct st_place place)
{
    return &tiles->patches[place.row * tiles->columns + place.column];
}

static const uint8_t *weights_of(const struct st_tiles *tiles, const struct st_patch *patch)
{
    return tiles->weights + (size_t)patch->weights * ST_TILE_PIXELS;
}

static void prefetch_patch(const struct st_tiles *tiles, const struct st_patch *patch)
{
    const int count = st_mesh_nodes(patch->cell_shift);

    st_prefetch_bytes(tiles->nodes + patch->mesh, count * sizeof(*tiles->nodes));
    if (tiles->shading_gains)
        st_prefetch_bytes(tiles->shading_gains + patch->mesh,
                          count * sizeof(*tiles->shading_gains));
    if (tiles->patch_filters)
        st_prefetch((uintptr_t)&tiles->patch_filters[patch - tiles->patches]);
}

static void prefetch_tables(const struct st_tiles *tiles, struct st_place place)
{
    for (const struct st_patch *patch = first_patch(tiles, place);;
         patch = &tiles->patches[patch->next]) {
        if (patch->source < ST_MAX_CAMERAS)
            prefetch_patch(tiles, patch);
        if (!patch->next)
            return;
        st_prefetch_bytes(weights_of(tiles, patch), ST_TILE_PIXELS);
    }
}

/* Returns @span in the picture that is sampled, widened to all the taps. */
static struct st_span open_filter(const struct st_tiles *tiles, struct st_patch_filter patch_filter,
                                  struct st_span span)
{
    const struct st_node reach = st_patch_filter_reach(patch_filter);

    if (patch_filter.level) {
        const struct st_level level = tiles->shrink.levels[patch_filter.level - 1];

        span =
            (struct st_span){ st_shrunk_node(level, span.low), st_shrunk_node(level, span.high) };
    }
    if (st_patch_filter_has_offsets(tiles, patch_filter))
        st_prefetch_bytes(tiles->pyramid.values + patch_filter.offsets,
                          ST_OFFSET_NODES * sizeof(struct st_sample));
    return (struct st_span){ st_node_plus(span.low, (struct st_node){ -reach.x, -reach.y }),
                             st_node_plus(span.high, reach) };
}

ST_STEP bool open_patch(const struct st_dsp *dsp, const struct st_launch *launch,
                        const struct st_patch *patch, struct st_window *window)
{
    if (!st_patch_has_picture(launch, patch->source)) {
        *window = (struct st_window){ 0 };
        return true;
    }

    const struct st_source *source = &launch->sources[patch->source];
    struct st_span span =
        dsp->span(launch->tiles.nodes + patch->mesh, st_mesh_nodes(patch->cell_shift));

    if (launch->tiles.patch_filters) {
        const struct st_patch_filter patch_filter =
            launch->tiles.patch_filters[patch - launch->tiles.patches];

        span = open_filter(&launch->tiles, patch_filter, span);
        source = patch_filter.level ? &launch->tiles.shrink.shrunk->picture : source;
    }
    return st_window_open(window, source, span, patch->clamps);
}

ST_STEP void open_tile(const struct st_dsp *dsp, const struct st_launch *launch,
                       struct st_place place, struct tile *tile)
{
    const struct st_patch *patch = first_patch(&launch->tiles, place);

    tile->place = place;
    tile->count = 0;
    for (int i = 0; i < ST_LONGEST_CHAIN; i++, patch = &launch->tiles.patches[patch->next]) {
        if (!open_patch(dsp, launch, patch, &tile->windows[i]))
            return;
        tile->patches[i] = patch;
        if (!patch->next) {
            tile->count = i + 1;
            return;
        }
    }
}

ST_STEP void draw_patch(const struct st_dsp *dsp, const struct st_launch *launch,
                        struct st_curves *curves, const struct tile *tile, int index,
                        const struct st_lines ahead[ST_MAX_PLANES], struct st_drawing *out)
{
    const struct st_patch *patch = tile->patches[index];

    if (st_patch_has_picture(launch, patch->source))
        draw_picture(dsp, launch, curves, patch, &tile->windows[index], ahead, out);
    else
        draw_blank(patch->source, launch->black, tile->place, out);
}

/* The usual blend, which needs no sums. */
static void draw_two(const struct st_dsp *dsp, const struct st_launch *launch,
                     struct st_curves *curves, const struct tile *tile,
                     const struct st_lines ahead[ST_MAX_PLANES], struct st_drawing *out)
{
    struct st_drawing first;

    draw_patch(dsp, launch, curves, tile, 0, tile->windows[1].boxes, &first);
    convert_drawing(dsp, &first);
    draw_patch(dsp, launch, curves, tile, 1, ahead, out);
    convert_drawing(dsp, out);
    dsp->blend_two(&out->levels, &first.levels, weights_of(&launch->tiles, tile->patches[0]),
                   st_format_is_420(launch->panorama.layout.format));
}

static void draw_blend(const struct st_dsp *dsp, const struct st_launch *launch,
                       struct st_curves *curves, const struct tile *tile,
                       const struct st_lines ahead[ST_MAX_PLANES], struct st_drawing *out)
{
    const int last = tile->count - 1;
    struct st_sums sums;

    memset(&sums, 0, sizeof(sums));
    for (int i = 0; i < last; i++) {
        draw_patch(dsp, launch, curves, tile, i, tile->windows[i + 1].boxes, out);
        convert_drawing(dsp, out);
        dsp->blend_add(&sums, &out->levels, weights_of(&launch->tiles, tile->patches[i]));
    }
    draw_patch(dsp, launch, curves, tile, last, ahead, out);
    convert_drawing(dsp, out);
    dsp->blend_finish(&out->levels, &sums, st_format_is_420(launch->panorama.layout.format));
}

static void stitch_tile(const struct st_dsp *dsp, const struct st_launch *launch,
                        struct st_curves *curves, const struct output *output,
                        const struct tile *tile, const struct st_lines ahead[ST_MAX_PLANES])
{
    struct st_drawing drawing;

    if (tile->count == 0) {
        st_reference_stitch_tile(launch, tile->place.column, tile->place.row);
        return;
    }
    if (!output->streams)
        prefetch_output(output, tile->place);
    if (tile->count == 1)
        draw_patch(dsp, launch, curves, tile, 0, ahead, &drawing);
    else if (tile->count == 2)
        draw_two(dsp, launch, curves, tile, ahead, &drawing);
    else
        draw_blend(dsp, launch, curves, tile, ahead, &drawing);
    store_tile(dsp, output, tile->place, &drawing);
}

/* A pipeline: while a tile is drawn, the next one's pixels are on their way, and so are the tables
 * of the one after that. */
static void stitch_tiles(const struct st_dsp *dsp, const struct st_launch *launch,
                         const struct st_place places[], int count)
{
    const struct st_tiles *tables = &launch->tiles;
    struct tile tiles[2];
    struct st_curves curves;
    struct output output;

    curves.known = 0;
    open_output(&output, dsp, &launch->panorama);
    for (int i = 0; i < count; i++)
        st_prefetch((uintptr_t)&tables->patches[first_patch(tables, places[i])->next]);

    open_tile(dsp, launch, places[0], &tiles[0]);
    for (int i = 0; i < count; i++) {
        struct tile *next = &tiles[(i + 1) % 2];

        if (i + 2 < count)
            prefetch_tables(tables, places[i + 2]);
        if (i + 1 < count)
            open_tile(dsp, launch, places[i + 1], next);
        stitch_tile(dsp, launch, &curves, &output, &tiles[i % 2],
                    i + 1 < count && next->count > 0 ? next->windows[0].boxes : no_lines);
    }
    if (dsp->fence)
        dsp->fence();
}

void st_cpu_stitch_strip(enum st_isa isa, const struct st_launch *launch, int strip)
{
    const struct st_dsp *dsp = st_isa_dsp(isa);
    struct st_place places[ST_STRIP_TILES];
    const int count = st_route_strip(&launch->tiles, strip, places);

    if (dsp && count > 0)
        stitch_tiles(dsp, launch, places, count);
    else
        for (int i = 0; i < count; i++)
            st_reference_stitch_tile(launch, places[i].column, places[i].row);
}
