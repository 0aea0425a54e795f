#include "kernels/cpu/shrink.h"

#include "kernels/checks.h"

enum {
    U,
    LEFT,
    V,
    RIGHT,
    PAIR_BYTES,
};

static uint32_t read_clamped(const struct st_channel *channel, int x, int y)
{
    return *st_channel_at(channel, st_clamp(x, 0, channel->width - 1), y);
}

static uint32_t read_mean(const struct st_channel *channel, int x, int upper, int lower)
{
    return (read_clamped(channel, x, upper) + read_clamped(channel, x, lower) + 1) / 2;
}

/* So many @pairs from the even column @x of row @y. */
static void read_pairs(const struct st_source *source, int x, int y, int pairs, uint32_t out[])
{
    const struct st_channel luma = st_image_channel(&source->image, ST_Y);
    const struct st_channel u = st_image_channel(&source->image, ST_U);
    const struct st_channel v = st_image_channel(&source->image, ST_V);
    const bool is_halved = st_format_is_420(source->image.layout.format);
    const int row = st_clamp(y, 0, luma.height - 1);
    const int upper = is_halved ? st_chroma_row(row, luma.height, source->site_y, false) : row;
    const int lower = is_halved ? st_chroma_row(row, luma.height, source->site_y, true) : row;

    for (int i = 0; i < pairs; i++, x += 2)
        out[i] = read_mean(&u, x / 2, upper, lower) << 8 * U |
                 read_clamped(&luma, x, row) << 8 * LEFT |
                 read_mean(&v, x / 2, upper, lower) << 8 * V |
                 read_clamped(&luma, x + 1, row) << 8 * RIGHT;
}

uint32_t st_shrink_read_pair(const struct st_source *source, int x, int y)
{
    uint32_t pair;

    read_pairs(source, x, y, 1, &pair);
    return pair;
}

static uint8_t level_of(int32_t sum)
{
    return (uint8_t)st_clamp((sum + (1 << (ST_SHRINK_BITS - 1))) >> ST_SHRINK_BITS, 0, UINT8_MAX);
}

/* @window starts at the first row that it reads. */
static void filter_down(uint32_t window[][ST_SHRINK_WINDOW_PAIRS], const int8_t weights[], int rows,
                        uint8_t out[ST_SHRINK_WINDOW_PAIRS][PAIR_BYTES])
{
    for (int pair = 0; pair < ST_SHRINK_WINDOW_PAIRS; pair++) {
        int32_t sums[PAIR_BYTES] = { 0 };

        for (int row = 0; row < rows; row++)
            for (int byte = 0; byte < PAIR_BYTES; byte++)
                sums[byte] += (uint8_t)(window[row][pair] >> 8 * byte) * weights[row];
        for (int byte = 0; byte < PAIR_BYTES; byte++)
            out[pair][byte] = level_of(sums[byte]);
    }
}

/* @in starts at the first pair that it reads. */
static void filter_across(uint8_t in[][PAIR_BYTES], const struct st_pair_weights weights[],
                          int pairs, bool is_centred, uint8_t out[PAIR_BYTES])
{
    int32_t sums[PAIR_BYTES] = { 0 };

    for (int i = 0; i < pairs; i++) {
        sums[LEFT] += in[i][LEFT] * weights[i].left[0] + in[i][RIGHT] * weights[i].left[1];
        sums[RIGHT] += in[i][LEFT] * weights[i].right[0] + in[i][RIGHT] * weights[i].right[1];
        sums[U] += in[i][U] * weights[i].chroma[is_centred];
        sums[V] += in[i][V] * weights[i].chroma[is_centred];
    }
    for (int byte = 0; byte < PAIR_BYTES; byte++)
        out[byte] = level_of(sums[byte]);
}

static void shrink_block(const struct st_launch *launch, struct st_shrink_block block)
{
    const struct st_shrink *shrink = &launch->tiles.shrink;
    const struct st_source *source = &launch->sources[block.camera];
    const struct st_shrink_filter *down = &shrink->filters[block.down];
    const struct st_shrink_filter *across = &shrink->filters[block.across];
    const struct st_channel out = st_image_channel(&shrink->shrunk->picture.image, ST_U);
    uint32_t window[ST_SHRINK_WINDOW_ROWS][ST_SHRINK_WINDOW_PAIRS];
    uint8_t row[ST_SHRINK_WINDOW_PAIRS][PAIR_BYTES];

    for (int y = 0; y < ST_SHRINK_WINDOW_ROWS; y++)
        read_pairs(source, st_window_left(block), st_window_top(block) + y, ST_SHRINK_WINDOW_PAIRS,
                   window[y]);

    for (int y = 0; y < st_shrunk_length(ST_SHRINK_HEIGHT, block.period); y++) {
        filter_down(window + down->extent.first_row[y % 2] + y / 2 * block.period,
                    down->down[y % 2], down->extent.rows, row);
        for (int i = 0; i < st_shrunk_length(ST_SHRINK_WIDTH / 2, block.period); i++)
            filter_across(row + across->extent.first_pair[i % 2] + i / 2 * block.period,
                          across->across[i % 2], across->extent.pairs, source->site_x != 0,
                          st_channel_at(&out, block.left / 2 + i, block.top + y));
    }
}

/* Marks */

static struct st_span span_of(const struct st_node *mesh, int count)
{
    struct st_span span = { mesh[0], mesh[0] };

    for (int i = 1; i < count; i++)
        span =
            (struct st_span){ { st_min(span.low.x, mesh[i].x), st_min(span.low.y, mesh[i].y) },
                              { st_max(span.high.x, mesh[i].x), st_max(span.high.y, mesh[i].y) } };
    return span;
}

void st_shrink_mark(enum st_isa isa, const struct st_tiles *tiles, uint8_t marks[])
{
    const struct st_dsp *dsp = st_isa_dsp(isa);

    for (uint32_t i = 0; tiles->patch_filters && i < tiles->patch_count; i++) {
        const struct st_patch *patch = &tiles->patches[i];

        if (!tiles->patch_filters[i].level || patch->source >= ST_MAX_CAMERAS)
            continue;

        const struct st_span span =
            (dsp ? dsp->span : span_of)(tiles->nodes + patch->mesh, st_patch_nodes(patch));
        st_mark_blocks(&tiles->shrink, marks, tiles->patch_filters[i], span.low, span.high);
    }
}

/* The first block from @first on that is to be shrunk, whose mark it clears; or else @end. */
static uint32_t take_next(const struct st_launch *launch, uint32_t first, uint32_t end)
{
    const struct st_shrink *shrink = &launch->tiles.shrink;
    uint8_t *marks = shrink->shrunk->marks;

    for (; first < end; first++) {
        const struct st_shrink_block block = shrink->blocks[first];
        uint8_t *mark =
            marks ? marks + st_mark_index(shrink, block.period, block.left, block.top) : NULL;

        if (!st_patch_has_picture(launch, block.camera) || (mark && !*mark))
            continue;
        if (mark)
            *mark = 0;
        break;
    }
    return first;
}

/* Blocks */

void st_shrink_run(enum st_isa isa, const struct st_launch *launch, uint32_t first, uint32_t end)
{
    const struct st_shrink_block *blocks = launch->tiles.shrink.blocks;

    for (uint32_t i = take_next(launch, first, end), next; i < end; i = next) {
        next = take_next(launch, i + 1, end);
#if defined(HAVE_AVX2) || defined(HAVE_NEON)
        if (st_isa_dsp(isa)) {
            st_vector_shrink(launch, &blocks[i], next < end ? &blocks[next] : NULL);
            continue;
        }
#else
        (void)isa;
#endif
        shrink_block(launch, blocks[i]);
    }
}

struct st_violation st_shrink_check(const struct st_launch *launch, uint32_t first, uint32_t end)
{
    const struct st_shrink *shrink = &launch->tiles.shrink;
    struct st_checker checker = { 0 };

    for (uint32_t i = first; i < end; i++)
        if (st_check_shrink_block(&checker, shrink, i, shrink->blocks[i]) &&
            st_patch_has_picture(launch, shrink->blocks[i].camera))
            shrink_block(launch, shrink->blocks[i]);
    return checker.first;
}
