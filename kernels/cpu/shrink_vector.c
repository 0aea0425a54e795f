/* Shrinking one block in vector code.
 *
 * The result of filtering down is stored transposed, so filtering across is the same operation: a
 * vector holds one pair of pixels from each of several rows, and all have the same weights. */
#include "kernels/cpu/lanes.h"
#include "kernels/cpu/shrink.h"

enum {
    PAIR_BYTES = 4,
    WINDOW_PITCH = ST_SHRINK_WINDOW_PAIRS * PAIR_BYTES,
    SQUARE = 4, /* lanes that are transposed together */
};

/* Primitives. Each works within 16 bytes. */

typedef int16_t sums __attribute__((vector_size(sizeof(lanes))));
typedef uint8_t run __attribute__((vector_size(16), aligned(1), may_alias));

#ifdef __AVX2__

typedef __m256i weights;

/* For the four bytes of every lane. */
ST_STEP weights weights_of(int8_t a, int8_t b, int8_t c, int8_t d)
{
    return _mm256_set1_epi32(
        (int32_t)((uint8_t)a | (uint8_t)b << 8 | (uint8_t)c << 16 | (uint32_t)(uint8_t)d << 24));
}

/* Each two bytes, weighed and added. */
ST_STEP sums weigh(lanes bytes, weights by)
{
    return (sums)_mm256_maddubs_epi16((__m256i)bytes, by);
}

ST_STEP lanes zip_low_bytes(lanes a, lanes b)
{
    return (lanes)_mm256_unpacklo_epi8((__m256i)a, (__m256i)b);
}

ST_STEP lanes zip_high_bytes(lanes a, lanes b)
{
    return (lanes)_mm256_unpackhi_epi8((__m256i)a, (__m256i)b);
}

ST_STEP lanes pick_bytes(lanes bytes, const uint8_t order[16])
{
    return (lanes)_mm256_shuffle_epi8(
        (__m256i)bytes, _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)order)));
}

ST_STEP lanes round_to_bytes(sums low, sums high)
{
    const __m256i unit = _mm256_set1_epi16(1 << (15 - ST_SHRINK_BITS));

    return (lanes)_mm256_packus_epi16(_mm256_mulhrs_epi16((__m256i)low, unit),
                                      _mm256_mulhrs_epi16((__m256i)high, unit));
}

ST_STEP lanes zip_lanes(lanes a, lanes b, bool high)
{
    return (lanes)(high ? _mm256_unpackhi_epi32((__m256i)a, (__m256i)b)
                        : _mm256_unpacklo_epi32((__m256i)a, (__m256i)b));
}

ST_STEP void store_squares(uint8_t *to, ptrdiff_t apart, lanes value)
{
    _mm_storeu_si128((__m128i *)to, _mm256_castsi256_si128((__m256i)value));
    _mm_storeu_si128((__m128i *)(to + apart), _mm256_extracti128_si256((__m256i)value, 1));
}

ST_STEP run zip_runs(run a, run b, bool high)
{
    return (run)(high ? _mm_unpackhi_epi8((__m128i)a, (__m128i)b)
                      : _mm_unpacklo_epi8((__m128i)a, (__m128i)b));
}

#else

typedef struct {
    sums even, odd;
} weights;

ST_STEP weights weights_of(int8_t a, int8_t b, int8_t c, int8_t d)
{
    return (weights){ { a, c, a, c, a, c, a, c }, { b, d, b, d, b, d, b, d } };
}

ST_STEP sums weigh(lanes bytes, weights by)
{
    return ((sums)bytes & 0xff) * by.even + (sums)vshrq_n_u16((uint16x8_t)bytes, 8) * by.odd;
}

ST_STEP lanes zip_low_bytes(lanes a, lanes b)
{
    return (lanes)vzip1q_u8((uint8x16_t)a, (uint8x16_t)b);
}

ST_STEP lanes zip_high_bytes(lanes a, lanes b)
{
    return (lanes)vzip2q_u8((uint8x16_t)a, (uint8x16_t)b);
}

ST_STEP lanes pick_bytes(lanes bytes, const uint8_t order[16])
{
    return (lanes)vqtbl1q_u8((uint8x16_t)bytes, vld1q_u8(order));
}

ST_STEP lanes round_to_bytes(sums low, sums high)
{
    return (lanes)vcombine_u8(vqrshrun_n_s16((int16x8_t)low, ST_SHRINK_BITS),
                              vqrshrun_n_s16((int16x8_t)high, ST_SHRINK_BITS));
}

ST_STEP lanes zip_lanes(lanes a, lanes b, bool high)
{
    return (lanes)(high ? vzip2q_s32((int32x4_t)a, (int32x4_t)b)
                        : vzip1q_s32((int32x4_t)a, (int32x4_t)b));
}

ST_STEP void store_squares(uint8_t *to, ptrdiff_t apart, lanes value)
{
    (void)apart;
    store_lanes(to, value);
}

ST_STEP run zip_runs(run a, run b, bool high)
{
    return (run)(high ? zip_high_bytes((lanes)a, (lanes)b) : zip_low_bytes((lanes)a, (lanes)b));
}

#endif

/* Lane i of the four vectors goes to row i of @to. */
ST_STEP void store_transposed(uint8_t *to, ptrdiff_t pitch, lanes a, lanes b, lanes c, lanes d)
{
    const lanes low_ac = zip_lanes(a, c, false), low_bd = zip_lanes(b, d, false);
    const lanes high_ac = zip_lanes(a, c, true), high_bd = zip_lanes(b, d, true);

    store_squares(to, SQUARE * pitch, zip_lanes(low_ac, low_bd, false));
    store_squares(to + pitch, SQUARE * pitch, zip_lanes(low_ac, low_bd, true));
    store_squares(to + 2 * pitch, SQUARE * pitch, zip_lanes(high_ac, high_bd, false));
    store_squares(to + 3 * pitch, SQUARE * pitch, zip_lanes(high_ac, high_bd, true));
}

/* The window */

struct rows {
    int first, end;
};

/* Those of its window that @block reads. */
static struct rows rows_of(const struct st_shrink *shrink, const struct st_shrink_block *block)
{
    const struct st_shrink_filter *filter = &shrink->filters[block->down];

    return (struct rows){ st_min(filter->extent.first_row[0], filter->extent.first_row[1]),
                          st_max(filter->extent.first_row[0], filter->extent.first_row[1]) +
                              filter->extent.rows + ST_SHRINK_HEIGHT - block->period };
}

enum {
    RUN_PAIRS = sizeof(run) / 2
};

ST_STEP run swap_bytes(run bytes)
{
    typedef uint16_t words __attribute__((vector_size(sizeof(run))));

    return (run)((words)bytes << 8 | (words)bytes >> 8);
}

/* U and V in turn, of the run from pair @x. */
ST_STEP run load_chroma(const struct st_image *image, enum st_format format, int x, int y)
{
    const uint8_t *first = image->planes[1] + (size_t)y * image->layout.pitch[1];
    run u = { 0 }, v = { 0 };

    if (format == ST_FORMAT_NV12)
        return *(const run *)(first + 2 * x);
    memcpy(&u, first + x, RUN_PAIRS);
    memcpy(&v, image->planes[2] + (size_t)y * image->layout.pitch[2] + x, RUN_PAIRS);
    return zip_runs(u, v, false);
}

/* So many @pairs, a run or more, from pair @first of row @y. They lie in the picture. */
ST_STEP void convert_pairs(const struct st_source *source, enum st_format format, int first,
                           int pairs, int y, uint32_t *out)
{
    const struct st_image image = source->image;
    const uint8_t *row = image.planes[0] + (size_t)y * image.layout.pitch[0];
    const int upper = st_chroma_row(y, image.layout.height, source->site_y, false);
    const int lower = st_chroma_row(y, image.layout.height, source->site_y, true);

    for (int done = 0; done < pairs; done += RUN_PAIRS) {
        const int i = st_min(done, pairs - RUN_PAIRS), x = first + i;
        run *to = (run *)(out + i);

        if (st_format_is_420(format)) {
            const run luma = *(const run *)(row + 2 * x);
            run chroma = load_chroma(&image, format, x, upper);

            if (lower != upper) {
                const run other = load_chroma(&image, format, x, lower);

                chroma = (chroma | other) - ((chroma ^ other) >> 1);
            }
            to[0] = zip_runs(chroma, luma, false);
            to[1] = zip_runs(chroma, luma, true);
            continue;
        }

        const run *from = (const run *)(row + PAIR_BYTES * x);
        to[0] = from[0];
        to[1] = from[1];
        if (format == ST_FORMAT_YUY2) {
            to[0] = swap_bytes(to[0]);
            to[1] = swap_bytes(to[1]);
        }
    }
}

static void fill_pairs(uint32_t *out, int count, uint32_t pair)
{
    for (int i = 0; i < count; i++)
        out[i] = pair;
}

ST_STEP void convert_window(const struct st_source *source, enum st_format format,
                            struct st_shrink_block block, struct rows rows,
                            uint32_t out[][ST_SHRINK_WINDOW_PAIRS])
{
    const struct st_layout *layout = &source->image.layout;
    const int left = st_window_left(block) / 2, all = ST_SHRINK_WINDOW_PAIRS;
    const int first = st_clamp(-left, 0, all), end = st_clamp(layout->width / 2 - left, first, all);

    for (int row = rows.first; row < rows.end; row++) {
        const int y = st_clamp(st_window_top(block) + row, 0, layout->height - 1);

        if (first > 0)
            fill_pairs(out[row], first, st_shrink_read_pair(source, -2, y));
        if (end < all)
            fill_pairs(out[row] + end, all - end, st_shrink_read_pair(source, 2 * (left + all), y));
        if (end - first >= RUN_PAIRS)
            convert_pairs(source, format, left + first, end - first, y, out[row] + first);
        else
            for (int i = first; i < end; i++)
                out[row][i] = st_shrink_read_pair(source, 2 * (left + i), y);
    }
}

struct window {
    const uint8_t *pixels; /* UYVY, of its first row */
    ptrdiff_t pitch;
};

/* In the camera's own picture where that is possible, and otherwise in @room. */
static struct window open_window(const struct st_source *source, struct st_shrink_block block,
                                 struct rows rows, uint32_t room[][ST_SHRINK_WINDOW_PAIRS])
{
    const struct st_layout *layout = &source->image.layout;
    const int left = st_window_left(block), top = st_window_top(block);

    if (layout->format == ST_FORMAT_UYVY && left >= 0 && top >= 0 &&
        left + 2 * ST_SHRINK_WINDOW_PAIRS <= layout->width && top + rows.end <= layout->height)
        return (struct window){ source->image.planes[0] + (size_t)top * layout->pitch[0] + 2 * left,
                                layout->pitch[0] };

    if (layout->format == ST_FORMAT_UYVY)
        convert_window(source, ST_FORMAT_UYVY, block, rows, room);
    else if (layout->format == ST_FORMAT_YUY2)
        convert_window(source, ST_FORMAT_YUY2, block, rows, room);
    else if (layout->format == ST_FORMAT_NV12)
        convert_window(source, ST_FORMAT_NV12, block, rows, room);
    else
        convert_window(source, ST_FORMAT_I420, block, rows, room);
    return (struct window){ (const uint8_t *)room, WINDOW_PITCH };
}

/* Fetching the next block's window: a row with each step of the filters, so that none waits for
 * room. */

struct queue {
    struct st_lines planes[ST_MAX_PLANES];
    int rows_a_step;
};

/* What the block before it has just read is left out. */
static void queue_window(struct queue *queue, const struct st_launch *launch,
                         const struct st_shrink_block *block, bool follows)
{
    const struct st_image *image = &launch->sources[block->camera].image;
    const struct rows rows = rows_of(&launch->tiles.shrink, block);
    const int known = follows ? 4 * ST_SHRINK_MARGIN : 0;
    const int left = st_window_left(*block) + known, top = st_window_top(*block) + rows.first;

    for (int number = ST_Y; number < ST_CHANNELS; number++) {
        const struct st_channel channel = st_image_channel(image, number);
        const int halving = number != ST_Y;
        const uintptr_t corner = (uintptr_t)channel.origin + (top >> halving) * channel.pitch +
                                 (left >> halving) * channel.step;
        const int lead = (int)(corner % ST_CACHE_LINE);
        const int samples = (2 * ST_SHRINK_WINDOW_PAIRS - known) >> halving;

        if (channel.plane == number)
            queue->planes[number] =
                (struct st_lines){ corner - lead, (int32_t)channel.pitch,
                                   (int16_t)(lead + samples * channel.step),
                                   (int16_t)((rows.end - rows.first) >> halving) };
    }
}

ST_STEP void fetch_some(struct queue *queue)
{
    for (struct st_lines *box = queue->planes; box < queue->planes + ST_MAX_PLANES && box->bytes;
         box++)
        for (int i = 0; i < queue->rows_a_step && box->rows > 0; i++, box->rows--) {
            for (int x = 0; x < box->bytes; x += ST_CACHE_LINE)
                st_prefetch(box->start + x);
            box->start += box->pitch;
        }
}

/* The filters */

struct ST_ALIGNED(64) columns {
    uint32_t pairs[ST_SHRINK_WINDOW_PAIRS][ST_SHRINK_HEIGHT];
};

struct wide_sums {
    sums low, high;
};

ST_STEP void add_two_rows(struct wide_sums *sum, const uint8_t *upper, ptrdiff_t apart, weights by)
{
    const lanes a = load_lanes(upper), b = load_lanes(upper + apart);

    sum->low += weigh(zip_low_bytes(a, b), by);
    sum->high += weigh(zip_high_bytes(a, b), by);
}

static void filter_down(const struct st_shrink_filter *filter, int period, struct window window,
                        struct columns *out, struct queue *ahead)
{
    const int rows = filter->extent.rows;
    const ptrdiff_t pitch = window.pitch, next_period = period * pitch;
    const ptrdiff_t next_phase =
        (filter->extent.first_row[1] - filter->extent.first_row[0]) * pitch;
    weights by[ST_MAX_SHRINK_ROWS / 2][ST_SHRINK_PHASES];

    for (int i = 0; i < rows; i += 2)
        for (int phase = 0; phase < ST_SHRINK_PHASES; phase++) {
            const int8_t upper = filter->down[phase][i];
            const int8_t lower = (int8_t)(i + 1 < rows ? filter->down[phase][i + 1] : 0);

            by[i / 2][phase] = weights_of(upper, lower, upper, lower);
        }

    for (int y = 0; y < st_shrunk_length(ST_SHRINK_HEIGHT, period); y += SQUARE)
        for (int x = 0; x < ST_SHRINK_WINDOW_PAIRS; x += LANE_COUNT) {
            const uint8_t *from = window.pixels +
                                  (filter->extent.first_row[0] + y / 2 * period) * pitch +
                                  PAIR_BYTES * x;
            struct wide_sums a = { { 0 }, { 0 } }, b = a, c = a, d = a;

            fetch_some(ahead);
            for (int i = 0; i < rows; i += 2) {
                const uint8_t *upper = from + i * pitch;
                const ptrdiff_t apart = i + 1 < rows ? pitch : 0;

                add_two_rows(&a, upper, apart, by[i / 2][0]);
                add_two_rows(&b, upper + next_phase, apart, by[i / 2][1]);
                add_two_rows(&c, upper + next_period, apart, by[i / 2][0]);
                add_two_rows(&d, upper + next_period + next_phase, apart, by[i / 2][1]);
            }
            store_transposed((uint8_t *)&out->pairs[x][y], sizeof(out->pairs[0]),
                             round_to_bytes(a.low, a.high), round_to_bytes(b.low, b.high),
                             round_to_bytes(c.low, c.high), round_to_bytes(d.low, d.high));
        }
}

struct pair_weights {
    weights luma, chroma;
};

struct pair_sums {
    sums luma, chroma; /* left and right; U and V */
};

ST_STEP void add_pair(struct pair_sums *sum, const uint32_t *column, const struct pair_weights *by)
{
    static const uint8_t lumas_twice[16] = { 1, 3, 1, 3, 5, 7, 5, 7, 9, 11, 9, 11, 13, 15, 13, 15 };
    const lanes pairs = load_lanes(column);

    sum->luma += weigh(pick_bytes(pairs, lumas_twice), by->luma);
    sum->chroma += weigh(pairs, by->chroma);
}

ST_STEP lanes round_pair(struct pair_sums sum)
{
    static const uint8_t in_turn[16] = { 0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15 };

    return pick_bytes(round_to_bytes(sum.chroma, sum.luma), in_turn);
}

static void filter_across(const struct st_shrink_filter *filter, int period, bool is_centred,
                          const struct columns *in, uint8_t *out, ptrdiff_t pitch,
                          struct queue *ahead)
{
    const int pairs = filter->extent.pairs, height = st_shrunk_length(ST_SHRINK_HEIGHT, period);
    const ptrdiff_t next_period = period * ST_SHRINK_HEIGHT;
    const ptrdiff_t next_phase =
        (filter->extent.first_pair[1] - filter->extent.first_pair[0]) * ST_SHRINK_HEIGHT;
    struct pair_weights by[ST_MAX_SHRINK_PAIRS][ST_SHRINK_PHASES];

    for (int i = 0; i < pairs; i++)
        for (int phase = 0; phase < ST_SHRINK_PHASES; phase++) {
            const struct st_pair_weights *own = &filter->across[phase][i];
            const int8_t chroma = own->chroma[is_centred];

            by[i][phase].luma =
                weights_of(own->left[0], own->left[1], own->right[0], own->right[1]);
            by[i][phase].chroma = weights_of(chroma, 0, chroma, 0);
        }

    for (int done = 0; done < height; done += LANE_COUNT)
        for (int x = 0; x < st_shrunk_length(ST_SHRINK_WIDTH / 2, period); x += SQUARE) {
            const int y = st_min(done, height - LANE_COUNT);
            const uint32_t *from =
                in->pairs[0] + y +
                (filter->extent.first_pair[0] + x / 2 * period) * ST_SHRINK_HEIGHT;
            struct pair_sums a = { { 0 }, { 0 } }, b = a, c = a, d = a;

            fetch_some(ahead);
            for (int i = 0; i < pairs; i++, from += ST_SHRINK_HEIGHT) {
                add_pair(&a, from, &by[i][0]);
                add_pair(&b, from + next_phase, &by[i][1]);
                add_pair(&c, from + next_period, &by[i][0]);
                add_pair(&d, from + next_period + next_phase, &by[i][1]);
            }
            store_transposed(out + y * pitch + PAIR_BYTES * x, pitch, round_pair(a), round_pair(b),
                             round_pair(c), round_pair(d));
        }
}

void st_vector_shrink(const struct st_launch *launch, const struct st_shrink_block *block,
                      const struct st_shrink_block *next)
{
    const struct st_shrink *shrink = &launch->tiles.shrink;
    const struct st_source *source = &launch->sources[block->camera];
    const struct st_channel out = st_image_channel(&shrink->shrunk->picture.image, ST_U);
    const int pairs = st_shrunk_length(ST_SHRINK_WIDTH / 2, block->period);
    const int rows = st_shrunk_length(ST_SHRINK_HEIGHT, block->period);
    const int steps = rows * (ST_SHRINK_WINDOW_PAIRS + pairs) / (SQUARE * LANE_COUNT);
    ST_ALIGNED(64) uint32_t room[ST_SHRINK_WINDOW_ROWS][ST_SHRINK_WINDOW_PAIRS];
    struct columns columns;
    struct queue ahead = { .rows_a_step = ST_SHRINK_WINDOW_ROWS / steps + 1 };

    if (next && st_patch_has_picture(launch, next->camera))
        queue_window(&ahead, launch, next, next->column == block->column + 1);

    filter_down(&shrink->filters[block->down], block->period,
                open_window(source, *block, rows_of(shrink, block), room), &columns, &ahead);
    filter_across(&shrink->filters[block->across], block->period, source->site_x != 0, &columns,
                  st_channel_at(&out, block->left / 2, block->top), out.pitch, &ahead);
}
