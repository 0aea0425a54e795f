#include "kernels/cpu/strips.h"

#include <string.h>

#include "kernels/strips.h"

/* The reference */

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

static void sample_plainly(const struct st_parallax *parallax, struct st_block block,
                           const struct st_source *source, const struct st_block_mesh *mesh)
{
    const struct st_channel luma = st_image_channel(&source->image, ST_Y);

    for (int y = 0; y < ST_BLOCK_HEIGHT; y++)
        for (int x = 0; x < ST_BLOCK_WIDTH; x++) {
            const int32_t pixel =
                st_atlas_pixel(&parallax->atlas, block.side, block.left + x, block.top + y);
            int32_t sum = 0;

            for (int i = 0; i < 4 && parallax->atlas.clearances[pixel]; i++)
                sum += tap_level(&luma, st_block_tap(mesh, 2 * x + i % 2, 2 * y + i / 2));
            parallax->memory.pixels[pixel] = st_strip_level(source, sum);
        }
}

static void clear_block(const struct st_parallax *parallax, struct st_block block)
{
    for (int y = block.top; y < block.top + ST_BLOCK_HEIGHT; y++)
        memset(parallax->memory.pixels +
                   st_atlas_pixel(&parallax->atlas, block.side, block.left, y),
               0, ST_BLOCK_WIDTH);
}

static void sample_block(struct st_checker *checker, const struct st_launch *launch,
                         struct st_block block)
{
    const struct st_parallax *parallax = &launch->tiles.parallax;
    const int camera = st_block_camera(checker, launch, block);

    if (camera < 0) {
        clear_block(parallax, block);
        return;
    }

    const struct st_block_mesh mesh = st_load_block_mesh(checker, &parallax->atlas, block);
    sample_plainly(parallax, block, &launch->sources[camera], &mesh);
}

static void sample_sections(struct st_checker *checker, const struct st_launch *launch,
                            uint32_t first, uint32_t end)
{
    for (int side = 0; side < ST_SIDES; side++)
        for (uint32_t left = first * ST_SECTION_WIDTH; left < end * ST_SECTION_WIDTH;
             left += ST_BLOCK_WIDTH)
            for (int top = 0; top < launch->tiles.parallax.atlas.height; top += ST_BLOCK_HEIGHT)
                sample_block(checker, launch, (struct st_block){ side, (int)left, top });
}

void st_strips_sample(enum st_isa isa, const struct st_launch *launch, uint32_t first, uint32_t end)
{
    (void)isa;
    sample_sections(NULL, launch, first, end);
}

struct st_violation st_strips_check(const struct st_launch *launch, uint32_t first, uint32_t end)
{
    struct st_checker checker = { 0 };

    sample_sections(&checker, launch, first, end);
    return checker.first;
}
