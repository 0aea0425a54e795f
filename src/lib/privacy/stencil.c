#include "lib/privacy/stencil.h"

#include "lib/privacy/projection.h"
#include "lib/util/image.h"

enum {
    CHROMA_MARGIN = 2, /* pixels by which a source's chroma filter spreads a colour */
    SPANS_A_SOLID_BLOCK = 8,

    /* A pixelated mask has about so many blocks along its longer side: too few for a face or a
     * number plate, even one that fills it. */
    BLOCKS_ACROSS = 5,
    MIN_BLOCK_PIXELS = 16,
    MAX_BLOCKS_ACROSS_FRAME = 48,
};

#define MAX_BLOCK_DEGREES 20.0

struct st_stencil {
    GArray *blocks, *spans;
    uint32_t solid_count;
};

/* The style of each 2x2 pixels, or 0. */
struct cells {
    int columns, rows;
    uint8_t *styles;
};

static void mark(const struct cells *cells, struct st_size size, struct st_box box, uint8_t style)
{
    const int left = MAX((int)floor((box.left * size.width - CHROMA_MARGIN) / 2), 0);
    const int top = MAX((int)floor((box.top * size.height - CHROMA_MARGIN) / 2), 0);
    const int right = MIN((int)ceil((box.right * size.width + CHROMA_MARGIN) / 2), cells->columns);
    const int bottom = MIN((int)ceil((box.bottom * size.height + CHROMA_MARGIN) / 2), cells->rows);

    for (int y = top; y < bottom; y++) {
        uint8_t *row = cells->styles + (size_t)y * cells->columns;

        for (int x = left; x < right; x++)
            row[x] = MAX(row[x], style);
    }
}

/* Pixels. It goes by the whole mask, since a camera may see a mere corner of it; and by the area of
 * the @boxes, since a lens may enlarge its rim. */
static double block_side(const struct st_privacy_mask *mask, const struct st_camera *camera,
                         struct st_size size, const GArray *boxes)
{
    const double extent = st_polygon_extent(&mask->polygon);
    const double degrees = fmin(extent / BLOCKS_ACROSS, MAX_BLOCK_DEGREES);
    struct st_camera_model model;
    double area = 0;

    st_camera_model_prepare(&model, camera, size);
    for (guint i = 0; i < boxes->len; i++) {
        const struct st_box box = g_array_index(boxes, struct st_box, i);

        area += (box.right - box.left) * size.width * (box.bottom - box.top) * size.height;
    }
    return fmax(st_radians(degrees) * model.lens.focal.x * model.scale.x,
                sqrt(area) / BLOCKS_ACROSS);
}

/* Appends the spans of @style in @box, which is in cells. */
static void add_spans(GArray *spans, const struct cells *cells, struct st_rect box, uint8_t style)
{
    for (int y = box.top; y < box.bottom; y++) {
        const uint8_t *row = cells->styles + (size_t)y * cells->columns;

        for (int x = box.left; x < box.right; x++) {
            const int start = x;

            while (x < box.right && row[x] == style)
                x++;
            if (x > start)
                g_array_append_vals(spans,
                                    &(struct st_span){ (uint16_t)(2 * start), (uint16_t)(2 * x),
                                                       (uint16_t)(2 * y) },
                                    1);
        }
    }
}

static void add_solid_blocks(struct st_stencil *stencil, const struct cells *cells)
{
    add_spans(stencil->spans, cells, (struct st_rect){ 0, cells->columns, 0, cells->rows },
              ST_PRIVACY_SOLID);
    for (guint first = 0; first < stencil->spans->len; first += SPANS_A_SOLID_BLOCK) {
        const struct st_paint_block block = {
            .first_span = first, .span_count = MIN(stencil->spans->len - first, SPANS_A_SOLID_BLOCK)
        };

        g_array_append_val(stencil->blocks, block);
    }
    stencil->solid_count = stencil->blocks->len;
}

/* The frame is divided evenly, so that no block at its edge is narrower than @side pixels. */
static void add_pixelated_blocks(struct st_stencil *stencil, const struct cells *cells, double side)
{
    const int columns = MAX((int)(2 * cells->columns / side), 1);
    const int rows = MAX((int)(2 * cells->rows / side), 1);

    for (int i = 0; i < columns * rows; i++) {
        const int x = i % columns, y = i / columns;
        const struct st_rect box = { x * cells->columns / columns,
                                     (x + 1) * cells->columns / columns, y * cells->rows / rows,
                                     (y + 1) * cells->rows / rows };
        struct st_paint_block block = { (uint16_t)(2 * box.left), (uint16_t)(2 * box.right),
                                        (uint16_t)(2 * box.top), (uint16_t)(2 * box.bottom),
                                        stencil->spans->len };

        add_spans(stencil->spans, cells, box, ST_PRIVACY_PIXELATE);
        block.span_count = stencil->spans->len - block.first_span;
        if (block.span_count > 0)
            g_array_append_val(stencil->blocks, block);
    }
}

struct st_stencil *st_stencil_new(const struct st_privacy_masks *masks, int camera,
                                  struct st_size size)
{
    struct cells cells = { (size.width + 1) / 2, (size.height + 1) / 2 };
    cells.styles = g_malloc0((size_t)cells.columns * cells.rows);
    double side = MAX(MIN_BLOCK_PIXELS, MAX(size.width, size.height) / MAX_BLOCKS_ACROSS_FRAME);

    for (uint32_t cameras = masks->frames[camera]; cameras; cameras &= cameras - 1)
        for (int m = 0; m < masks->count; m++) {
            const struct st_privacy_mask *mask = &masks->masks[m];
            const int each = __builtin_ctz(cameras);
            const GArray *boxes = st_privacy_project(masks, mask, each);

            for (guint i = 0; i < boxes->len; i++)
                mark(&cells, size, g_array_index(boxes, struct st_box, i), (uint8_t)mask->style);
            if (boxes->len > 0 && mask->style == ST_PRIVACY_PIXELATE)
                side = fmax(side, block_side(mask, &masks->rig.cameras[each], size, boxes));
        }

    struct st_stencil *stencil = g_new(struct st_stencil, 1);
    *stencil = (struct st_stencil){ g_array_new(FALSE, FALSE, sizeof(struct st_paint_block)),
                                    g_array_new(FALSE, FALSE, sizeof(struct st_span)) };
    add_solid_blocks(stencil, &cells);
    add_pixelated_blocks(stencil, &cells, side);
    g_free(cells.styles);
    return stencil;
}

void st_stencil_free(struct st_stencil *stencil)
{
    g_array_unref(stencil->blocks);
    g_array_unref(stencil->spans);
    g_free(stencil);
}

struct st_paint st_stencil_tables(const struct st_stencil *stencil)
{
    return (struct st_paint){ .blocks = (const void *)stencil->blocks->data,
                              .spans = (const void *)stencil->spans->data,
                              .block_count = stencil->blocks->len,
                              .span_count = stencil->spans->len,
                              .solid_count = stencil->solid_count };
}

uint32_t st_privacy_masked_cameras(const struct st_privacy_masks *masks)
{
    uint32_t cameras = 0;

    for (int i = 0; i < masks->rig.camera_count; i++)
        for (int m = 0; m < masks->count; m++)
            if (st_privacy_project(masks, &masks->masks[m], i)->len > 0)
                cameras |= masks->frames[i];
    return cameras;
}

GBytes *st_privacy_paint_copy(const struct st_privacy_masks *masks, const char *name,
                              const struct st_image *image, int black, struct st_layout *layout,
                              GError **error)
{
    const struct st_size size = { image->layout.width, image->layout.height };
    const int camera = st_rig_find_camera(&masks->rig, name);

    if (masks->failure)
        return st_fail_null(error, "nothing is shown: %s", masks->failure);
    if (camera < 0)
        return st_fail_null(error, "the camera has gone");
    if (!st_camera_accepts(&masks->rig.cameras[camera], size, NULL))
        return st_fail_null(error,
                            "the privacy masks do not fit its picture of %dx%d, so it is withheld",
                            size.width, size.height);

    g_autoptr(StStencil) stencil = st_stencil_new(masks, camera, size);
    struct st_paint paint = st_stencil_tables(stencil);
    *layout = st_layout_aligned(image->layout.format, size.width, size.height, 4);
    paint.image = st_image_in_block(g_malloc0(st_layout_bytes(layout)), *layout);
    paint.black = (uint32_t)black;
    st_image_copy(&paint.image, image);
    st_paint_on_host(&paint);
    return g_bytes_new_take(paint.image.planes[0], st_layout_bytes(layout));
}
