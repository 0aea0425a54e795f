#include "kernels/cpu/strips.h"

#include <string.h>

#include "kernels/cpu/strips_vector.h"
#include "kernels/reference.h"

static inline int32_t tap_level(const struct st_channel *luma, struct st_node at)
{
    const int32_t x = st_clamp(at.x, 0, (luma->width - 1) * ST_POSITION_ONE) / ST_STRIP_TAP_GRID;
    const int32_t y = st_clamp(at.y, 0, (luma->height - 1) * ST_POSITION_ONE) / ST_STRIP_TAP_GRID;
    const int32_t across = x % 8, down = y % 8;
    const ptrdiff_t right = across ? luma->step : 0, below = down ? luma->pitch : 0;
    const uint8_t *tap = st_channel_at(luma, x / 8, y / 8);

    return (tap[0] * (8 - across) + tap[right] * across) * (8 - down) +
           (tap[below] * (8 - across) + tap[below + right] * across) * down;
}

static void sample_luma(const struct st_parallax *parallax, struct st_block block,
                        const struct st_source *source, const struct st_block_mesh *mesh)
{
    const struct st_channel luma = st_image_channel(&source->image, ST_Y);

    for (int y = 0; y < ST_BLOCK_HEIGHT; y++)
        for (int x = 0; x < ST_BLOCK_WIDTH; x++) {
            const int32_t pixel =
                st_atlas_pixel(&parallax->atlas, block.side, block.left + x, block.top + y);
            const bool is_seen = parallax->atlas.clearances[pixel];
            int32_t sum = 0;

            for (int i = 0; i < 4 && is_seen; i++)
                sum += tap_level(&luma, st_block_tap(mesh, 2 * x + i % 2, 2 * y + i / 2));
            parallax->memory.pixels[pixel] = is_seen ? st_strip_level(source, sum) : 0;
        }
}

static uint8_t *chroma_row(const struct st_parallax *parallax, struct st_block block, int y)
{
    return parallax->memory.pixels + st_atlas_chroma(&parallax->atlas, block.side,
                                                     block.left / ST_FLOW_CELL,
                                                     block.top / ST_FLOW_CELL + y);
}

/* After the luma, which tells what is seen. */
static void sample_chroma(const struct st_parallax *parallax, struct st_block block,
                          const struct st_source *source, const struct st_block_mesh *mesh)
{
    const struct st_channel v = st_image_channel(&source->image, ST_V);
    const uint8_t *luma = parallax->memory.pixels +
                          st_atlas_pixel(&parallax->atlas, block.side, block.left, block.top);

    for (int y = 0; y < ST_BLOCK_HEIGHT / ST_FLOW_CELL; y++, luma += 2 * parallax->atlas.width) {
        uint8_t row[ST_BLOCK_WIDTH / ST_FLOW_CELL] = { 0 };

        for (size_t x = 0; x < sizeof(row); x++) {
            const struct st_node at =
                st_chroma_node(source, st_block_chroma_tap(mesh, source, (int)x, y));

            if (luma[2 * x])
                row[x] = *st_channel_at(&v, at.x >> ST_POSITION_BITS, at.y >> ST_POSITION_BITS);
        }
        memcpy(chroma_row(parallax, block, y), row, sizeof(row));
    }
}

static void clear_block(const struct st_parallax *parallax, struct st_block block)
{
    for (int y = block.top; y < block.top + ST_BLOCK_HEIGHT; y++)
        memset(parallax->memory.pixels +
                   st_atlas_pixel(&parallax->atlas, block.side, block.left, y),
               0, ST_BLOCK_WIDTH);
    for (int y = 0; y < ST_BLOCK_HEIGHT / ST_FLOW_CELL; y++)
        memset(chroma_row(parallax, block, y), 0, ST_BLOCK_WIDTH / ST_FLOW_CELL);
}

static bool has_seen_pixel(const struct st_atlas *atlas, struct st_block block)
{
    uint64_t any = 0, row[ST_BLOCK_WIDTH / sizeof(any)];

    for (int y = block.top; y < block.top + ST_BLOCK_HEIGHT && !any; y++) {
        memcpy(row, atlas->clearances + st_atlas_pixel(atlas, block.side, block.left, y),
               sizeof(row));
        any = row[0] | row[1];
    }
    return any;
}

static struct st_span box_round_taps(const struct st_block_mesh *mesh)
{
    struct st_node low = mesh->nodes[0], high = low;

    for (const struct st_node *node = mesh->nodes + 1; node < mesh->nodes + ST_BLOCK_NODES;
         node++) {
        low = (struct st_node){ node->x < low.x ? node->x : low.x,
                                node->y < low.y ? node->y : low.y };
        high = (struct st_node){ node->x > high.x ? node->x : high.x,
                                 node->y > high.y ? node->y : high.y };
    }
    low = st_node_plus(low, mesh->shift);
    high = st_node_plus(high, mesh->shift);
    return (
        struct st_span){ { low.x >> ST_POSITION_BITS, low.y >> ST_POSITION_BITS },
                         { (high.x >> ST_POSITION_BITS) + 1, (high.y >> ST_POSITION_BITS) + 1 } };
}

/* Clears the block instead, if it has nothing to sample. */
static bool open_block(struct st_checker *checker, const struct st_launch *launch,
                       struct st_block block, struct st_open_block *open)
{
    const struct st_parallax *parallax = &launch->tiles.parallax;
    const int camera = st_block_camera(checker, launch, block);

    /* A checker is shown the nodes of unseen blocks too, as on a GPU. */
    if (camera < 0 || (!checker && !has_seen_pixel(&parallax->atlas, block))) {
        clear_block(parallax, block);
        return false;
    }
    open->block = block;
    open->source = &launch->sources[camera];
    open->mesh = st_load_block_mesh(checker, &parallax->atlas, block);
    open->box = box_round_taps(&open->mesh);
    return true;
}

/* @next may be NULL. */
static void sample_block(bool has_vectors, const struct st_parallax *parallax,
                         const struct st_open_block *own, const struct st_open_block *next)
{
#if defined(HAVE_AVX2) || defined(HAVE_NEON)
    if (has_vectors && st_vector_can_sample(&own->source->image.layout)) {
        st_vector_sample_block(parallax, own, next);
        return;
    }
#else
    (void)has_vectors, (void)next;
#endif
    sample_luma(parallax, own->block, own->source, &own->mesh);
    sample_chroma(parallax, own->block, own->source, &own->mesh);
}

/* Blocks are opened one ahead, to know what to fetch. */
static void sample_sections(struct st_checker *checker, bool has_vectors,
                            const struct st_launch *launch, uint32_t first, uint32_t end)
{
    const struct st_parallax *parallax = &launch->tiles.parallax;
    struct st_open_block blocks[2], *waiting = NULL, *next = blocks;

    for (int side = 0; side < ST_SIDES; side++)
        for (uint32_t left = first * ST_SECTION_WIDTH; left < end * ST_SECTION_WIDTH;
             left += ST_BLOCK_WIDTH)
            for (int top = 0; top < parallax->atlas.height; top += ST_BLOCK_HEIGHT) {
                if (!open_block(checker, launch, (struct st_block){ side, (int)left, top }, next))
                    continue;
                if (waiting)
                    sample_block(has_vectors, parallax, waiting, next);
                waiting = next;
                next = &blocks[next == blocks];
            }
    if (waiting)
        sample_block(has_vectors, parallax, waiting, NULL);
}

/* Flattened, so that the null checker reaches every check and removes it. */
__attribute__((flatten)) void st_strips_sample(enum st_isa isa, const struct st_launch *launch,
                                               uint32_t first, uint32_t end)
{
    sample_sections(NULL, st_isa_dsp(isa) != NULL, launch, first, end);
}

struct st_violation st_strips_check(const struct st_launch *launch, uint32_t first, uint32_t end)
{
    struct st_checker checker = { 0 };

    sample_sections(&checker, false, launch, first, end);
    return checker.first;
}
