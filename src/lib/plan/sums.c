#include "lib/plan/sums.h"

#include <math.h>
#include <stdbool.h>

/* Values are laid out page by page: one for each camera's sample points, which keeps a warp to one
 * texture, and then one for each pass. */
enum {
    FIRST_PASS_PAGE = ST_MAX_CAMERAS,
    PAGES = FIRST_PASS_PAGE + ST_MAX_PASSES,
    LISTED = 0x80, /* beside a page's number */

    RESERVE_FACTOR = 4,
    MIN_RESERVE = 1 << 14, /* elements */
    USUAL_OPEN_TERMS = 256,
};

struct value {
    uint32_t first; /* of a sum's terms; or a sample point's tag */
    uint16_t count, room;
};

struct open_term {
    st_value_id value;
    float weight;
};

struct page {
    GArray *order; /* st_value_id: those in the layout, with room for all that it has */
    uint32_t listed, made;
};

struct st_sums {
    /* For each id. */
    GArray *values;  /* struct value */
    GArray *states;  /* uint8_t: its page, and whether it is LISTED */
    GArray *numbers; /* uint32_t: among the values of the layout */

    GArray *terms;               /* struct st_term, with ids for values */
    GArray *open[ST_MAX_PASSES]; /* struct open_term */
    struct page pages[PAGES];
};

static GArray *new_array(size_t element_bytes)
{
    return g_array_new(FALSE, FALSE, element_bytes);
}

static struct value *value_of(const struct st_sums *matrix, st_value_id id)
{
    return &g_array_index(matrix->values, struct value, id);
}

static st_value_id add_value(struct st_sums *matrix, uint8_t page, uint32_t first)
{
    g_array_append_vals(matrix->values, &(struct value){ first }, 1);
    g_array_append_val(matrix->states, page);
    matrix->pages[page].made++;
    return matrix->values->len - 1;
}

struct st_sums *st_sums_new(void)
{
    struct st_sums *matrix = g_new(struct st_sums, 1);

    *matrix = (struct st_sums){ new_array(sizeof(struct value)), new_array(sizeof(uint8_t)),
                                new_array(sizeof(uint32_t)), new_array(sizeof(struct st_term)) };
    for (int i = 0; i < ST_MAX_PASSES; i++)
        matrix->open[i] =
            g_array_sized_new(FALSE, FALSE, sizeof(struct open_term), USUAL_OPEN_TERMS);
    for (int i = 0; i < PAGES; i++)
        matrix->pages[i].order = new_array(sizeof(st_value_id));
    add_value(matrix, 0, 0); /* takes the id 0 */
    return matrix;
}

void st_sums_free(struct st_sums *matrix)
{
    g_array_unref(matrix->values);
    g_array_unref(matrix->states);
    g_array_unref(matrix->numbers);
    g_array_unref(matrix->terms);
    for (int i = 0; i < ST_MAX_PASSES; i++)
        g_array_unref(matrix->open[i]);
    for (int i = 0; i < PAGES; i++)
        g_array_unref(matrix->pages[i].order);
    g_free(matrix);
}

/* Pages of memory that are never written cost nothing. */
void st_array_reserve(GArray *array)
{
    const guint length = array->len;

    g_array_set_size(array, RESERVE_FACTOR * length + MIN_RESERVE);
    array->len = length;
}

void st_sums_reserve(struct st_sums *matrix)
{
    st_array_reserve(matrix->values);
    st_array_reserve(matrix->states);
    st_array_reserve(matrix->numbers);
    st_array_reserve(matrix->terms);
    for (int i = 0; i < PAGES; i++)
        st_array_reserve(matrix->pages[i].order);
}

/* Making values */

st_value_id st_sums_add_point(struct st_sums *matrix, int camera, uint32_t tag)
{
    return add_value(matrix, camera, tag);
}

void st_sums_add_term(struct st_sums *matrix, int pass, st_value_id value, float weight)
{
    GArray *open = matrix->open[pass];
    const struct open_term term = { value, weight };

    if (!value || weight == 0)
        return;
    for (guint i = 0; i < open->len; i++)
        if (g_array_index(open, struct open_term, i).value == value) {
            g_array_index(open, struct open_term, i).weight += weight;
            return;
        }
    g_array_append_val(open, term);
}

/* Opposite weights round to opposite numbers, so that equal cameras differ by exactly nothing. */
static int32_t round_weight(struct open_term term)
{
    return (int32_t)lrintf(term.weight * (1 << ST_TERM_BITS));
}

/* A sum that has outgrown its room once may well again. */
static void make_room(struct st_sums *matrix, struct value *sum, guint terms)
{
    if (terms <= sum->room)
        return;
    sum->first = matrix->terms->len;
    sum->room = sum->room ? 2 * terms : terms;
    g_array_set_size(matrix->terms, sum->first + sum->room);
}

st_value_id st_sums_end_sum(struct st_sums *matrix, int pass, st_value_id *id)
{
    GArray *open = matrix->open[pass];

    if (!*id && open->len == 0)
        return 0;
    if (!*id)
        *id = add_value(matrix, FIRST_PASS_PAGE + pass, 0);

    struct value *sum = value_of(matrix, *id);
    make_room(matrix, sum, open->len);
    sum->count = 0;
    for (guint i = 0; i < open->len; i++) {
        const struct open_term term = g_array_index(open, struct open_term, i);
        const int32_t weight = round_weight(term);

        if (weight != 0)
            g_array_index(matrix->terms, struct st_term, sum->first + sum->count++) =
                (struct st_term){ term.value, weight };
    }
    open->len = 0;
    return sum->count ? *id : 0;
}

st_value_id st_sums_value(const struct st_sums *matrix, st_value_id id)
{
    return value_of(matrix, id)->count ? id : 0;
}

/* Layouts */

uint32_t st_sums_list_results(struct st_sums *matrix, int pass, const st_value_id ids[], int count)
{
    struct page *page = &matrix->pages[FIRST_PASS_PAGE + pass];

    if (page->order->len < page->listed + count)
        g_array_set_size(page->order, page->listed + count);
    for (int i = 0; i < count; i++)
        g_array_index(page->order, st_value_id, page->listed++) = ids[i];
    return page->listed;
}

/* Lists each value that the sums of @page are the first to read. Returns how many terms they have.
 */
static uint32_t list_operands(struct st_sums *matrix, const struct page *page)
{
    const struct st_term *terms = (const void *)matrix->terms->data;
    const struct value *values = (const void *)matrix->values->data;
    const st_value_id *order = (const void *)page->order->data;
    uint8_t *states = (uint8_t *)matrix->states->data;
    uint32_t total = 0;

    for (uint32_t i = 0, count = page->listed; i < count; i++) {
        const struct value sum = values[order[i]];

        total += sum.count;
        for (uint32_t term = sum.first; term < sum.first + sum.count; term++) {
            const st_value_id id = terms[term].value;

            if (states[id] & LISTED)
                continue;

            struct page *own = &matrix->pages[states[id]];
            g_array_index(own->order, st_value_id, own->listed++) = id;
            states[id] |= LISTED;
        }
    }
    return total;
}

void st_sums_lay_out(struct st_sums *matrix, struct st_pyramid *pyramid)
{
    struct st_passes *passes = &pyramid->passes;

    g_array_set_size(matrix->numbers, matrix->values->len);
    for (struct page *page = matrix->pages; page < matrix->pages + PAGES; page++)
        g_array_set_size(page->order, MAX(page->order->len, page->made));

    *pyramid = (struct st_pyramid){ pyramid->points, pyramid->sums, pyramid->terms };
    for (int page = PAGES - 1; page >= FIRST_PASS_PAGE; page--)
        pyramid->term_count += list_operands(matrix, &matrix->pages[page]);
    for (int camera = 0; camera < ST_MAX_CAMERAS; camera++) {
        pyramid->point_count += matrix->pages[camera].listed;
        passes->cameras |= (uint32_t)(matrix->pages[camera].listed > 0) << camera;
    }
    for (int page = FIRST_PASS_PAGE; page < PAGES; page++)
        if (matrix->pages[page].listed > 0)
            passes->ends[passes->count++] = pyramid->sum_count += matrix->pages[page].listed;
}

/* A page's terms read only earlier pages, which have their numbers by then. */
void st_sums_write(struct st_sums *matrix, struct st_sum sums[], struct st_term terms[],
                   uint32_t tags[])
{
    const struct st_term *kept = (const void *)matrix->terms->data;
    const struct value *values = (const void *)matrix->values->data;
    uint32_t *numbers = (void *)matrix->numbers->data, number = 0, end = 0;
    uint8_t *states = (uint8_t *)matrix->states->data;

    for (int page = 0; page < PAGES; page++) {
        const st_value_id *order = (const void *)matrix->pages[page].order->data;

        for (uint32_t i = 0, count = matrix->pages[page].listed; i < count; i++) {
            const struct value value = values[order[i]];

            numbers[order[i]] = number++;
            states[order[i]] = page;
            if (page < FIRST_PASS_PAGE) {
                *tags++ = value.first;
                continue;
            }
            *sums++ = (struct st_sum){ end, end + value.count };
            for (uint32_t term = value.first; term < value.first + value.count; term++)
                terms[end++] = (struct st_term){ numbers[kept[term].value], kept[term].weight };
        }
        matrix->pages[page].listed = 0;
    }
}
