#include "lib/plan/sums.h"

#include "lib/util/memory.h"

#include <math.h>
#include <stdbool.h>

/* Values are laid out page by page: one for each camera's sample points, which keeps a warp to one
 * texture, and then one for each pass. */
enum {
    FIRST_PASS_PAGE = ST_MAX_CAMERAS,
    PAGES = FIRST_PASS_PAGE + ST_MAX_PASSES,

    /* Beside a page's number. */
    LISTED = 0x80,
    PENDING = 0x40, /* listed, and has yet to be written */
    PAGE_BITS = PENDING - 1,

    /* A layout's slack is these parts of it. An empty sum costs a kernel far less than a point. */
    SUMS_A_SPARE = 4,
    RESULTS_A_SPARE = 10,
    POINTS_A_SPARE = 16,
    MIN_SPARES = 64,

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
    uint32_t next, end; /* of a pass, the numbers of its spare values */
};

struct st_sums {
    /* For each id. */
    GArray *values;  /* struct value */
    GArray *states;  /* uint8_t: its page, and whether it is LISTED and PENDING */
    GArray *numbers; /* uint32_t: among the values of the layout */

    GArray *terms;               /* struct st_term, with ids for values */
    GArray *open[ST_MAX_PASSES]; /* struct open_term */
    struct page pages[PAGES];

    uint32_t next_point, end_point; /* the spare ones */
    GArray *pending;                /* st_value_id */
};

static GArray *new_array(size_t element_bytes)
{
    return g_array_new(FALSE, FALSE, element_bytes);
}

static struct value *value_of(const struct st_sums *matrix, st_value_id id)
{
    return &g_array_index(matrix->values, struct value, id);
}

static uint8_t *state_of(const struct st_sums *matrix, st_value_id id)
{
    return &g_array_index(matrix->states, uint8_t, id);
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
                                new_array(sizeof(uint32_t)), new_array(sizeof(struct st_term)),
                                .pending = new_array(sizeof(st_value_id)) };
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
    g_array_unref(matrix->pending);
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
    const size_t element_bytes = g_array_get_element_size(array);
    const size_t bytes = (RESERVE_FACTOR * length + MIN_RESERVE) * element_bytes;

    /* Up to a power of two, which GLib would take anyway. */
    g_array_set_size(array, ((size_t)1 << g_bit_storage(bytes - 1)) / element_bytes);
    st_discard_pages(array->data + length * element_bytes, (array->len - length) * element_bytes);
    array->len = length;
}

void st_sums_reserve(struct st_sums *matrix)
{
    st_array_reserve(matrix->values);
    st_array_reserve(matrix->states);
    st_array_reserve(matrix->numbers);
    st_array_reserve(matrix->terms);
    st_array_reserve(g_array_set_size(matrix->pending, matrix->values->len));
    matrix->pending->len = 0;
    for (int i = 0; i < PAGES; i++)
        st_array_reserve(matrix->pages[i].order);
}

/* Making values */

st_value_id st_sums_add_point(struct st_sums *matrix, int camera, uint32_t tag)
{
    return add_value(matrix, camera, tag);
}

st_value_id st_sums_add_empty(struct st_sums *matrix, int pass)
{
    return add_value(matrix, FIRST_PASS_PAGE + pass, 0);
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

static void make_pending(struct st_sums *matrix, st_value_id id)
{
    if (!(*state_of(matrix, id) & PENDING))
        g_array_append_val(matrix->pending, id);
    *state_of(matrix, id) |= LISTED | PENDING;
}

st_value_id st_sums_end_sum(struct st_sums *matrix, int pass, st_value_id *id)
{
    GArray *open = matrix->open[pass];

    if (!*id && open->len == 0)
        return 0;
    if (!*id)
        *id = st_sums_add_empty(matrix, pass);

    struct value *sum = value_of(matrix, *id);
    const struct value before = *sum;
    bool differs = open->len > sum->room;

    make_room(matrix, sum, open->len);
    sum->count = 0;
    for (guint i = 0; i < open->len; i++) {
        const struct open_term own = g_array_index(open, struct open_term, i);
        const struct st_term term = { own.value, round_weight(own) };
        struct st_term *kept =
            &g_array_index(matrix->terms, struct st_term, sum->first + sum->count);

        if (term.weight == 0)
            continue;
        differs = differs || sum->count >= before.count || kept->value != term.value ||
                  kept->weight != term.weight;
        *kept = term;
        sum->count++;
    }
    open->len = 0;
    if ((differs || sum->count != before.count) && *state_of(matrix, *id) & LISTED)
        make_pending(matrix, *id);
    return sum->count ? *id : 0;
}

st_value_id st_sums_value(const struct st_sums *matrix, st_value_id id)
{
    return value_of(matrix, id)->count ? id : 0;
}

/* Layouts */

void st_sums_begin_layout(struct st_sums *matrix)
{
    for (st_value_id id = 0; id < matrix->values->len; id++)
        *state_of(matrix, id) &= PAGE_BITS;
    for (int i = 0; i < PAGES; i++)
        matrix->pages[i].listed = 0;
    matrix->pending->len = 0;
}

uint32_t st_sums_list_results(struct st_sums *matrix, int pass, const st_value_id ids[], int count)
{
    struct page *page = &matrix->pages[FIRST_PASS_PAGE + pass];

    if (page->order->len < page->listed + count)
        g_array_set_size(page->order, page->listed + count);
    for (int i = 0; i < count; i++) {
        g_array_index(page->order, st_value_id, page->listed++) = ids[i];
        *state_of(matrix, ids[i]) |= LISTED;
    }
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

uint32_t st_sums_most_points(uint32_t points)
{
    return points + points / POINTS_A_SPARE + MIN_SPARES;
}

/* The small passes are those near the seams, and vary most. */
static uint32_t count_spare_sums(uint32_t listed, uint32_t results)
{
    return MAX(listed / SUMS_A_SPARE, MIN(listed, results / RESULTS_A_SPARE)) + MIN_SPARES;
}

void st_sums_lay_out(struct st_sums *matrix, bool has_slack, struct st_pyramid *pyramid)
{
    struct st_passes *passes = &pyramid->passes;
    int end_page = 0;

    for (struct page *page = matrix->pages; page < matrix->pages + PAGES; page++)
        g_array_set_size(page->order, MAX(page->order->len, page->made));
    *pyramid = (struct st_pyramid){ pyramid->points, pyramid->sums, pyramid->terms };
    for (int page = PAGES - 1; page >= FIRST_PASS_PAGE; page--) {
        pyramid->term_count += list_operands(matrix, &matrix->pages[page]);
        end_page = MAX(end_page, matrix->pages[page].listed ? page + 1 : 0);
    }

    matrix->next_point = 0;
    for (int camera = 0; camera < ST_MAX_CAMERAS; camera++) {
        matrix->next_point += matrix->pages[camera].listed;
        passes->cameras |= (uint32_t)(matrix->pages[camera].listed > 0) << camera;
    }
    pyramid->point_count = matrix->end_point =
        has_slack && end_page ? st_sums_most_points(matrix->next_point) : matrix->next_point;
    for (int i = FIRST_PASS_PAGE; i < PAGES; i++) {
        struct page *page = &matrix->pages[i];

        page->next = st_pyramid_values(pyramid) + page->listed;
        page->end = page->next;
        if (has_slack && i < end_page)
            page->end += count_spare_sums(page->listed, matrix->pages[end_page - 1].listed);
        if (page->end > st_pyramid_values(pyramid))
            passes->ends[passes->count++] = pyramid->sum_count = page->end - pyramid->point_count;
    }
}

/* Its terms go from @first on. Their values have numbers. */
static struct st_sum write_sum(const struct st_sums *matrix, struct value sum,
                               struct st_term terms[], uint32_t first)
{
    const struct st_term *kept = (const void *)matrix->terms->data;
    const uint32_t *numbers = (const void *)matrix->numbers->data;

    for (uint32_t i = 0; i < sum.count; i++)
        terms[first + i] =
            (struct st_term){ numbers[kept[sum.first + i].value], kept[sum.first + i].weight };
    return (struct st_sum){ first, first + sum.count };
}

/* A page's terms read only earlier pages, which have their numbers by then. */
void st_sums_write(struct st_sums *matrix, const struct st_pyramid *pyramid, uint32_t tags[])
{
    uint32_t *numbers = (void *)g_array_set_size(matrix->numbers, matrix->values->len)->data;
    struct st_sum *sums = (struct st_sum *)pyramid->sums, last = { 0, 0 };
    uint32_t number = 0;

    for (const struct page *page = matrix->pages; page < matrix->pages + FIRST_PASS_PAGE; page++)
        for (uint32_t i = 0; i < page->listed; i++) {
            const st_value_id id = g_array_index(page->order, st_value_id, i);

            tags[numbers[id] = number++] = value_of(matrix, id)->first;
        }
    while (number < pyramid->point_count)
        tags[number++] = tags[0];

    for (const struct page *page = matrix->pages + FIRST_PASS_PAGE; page < matrix->pages + PAGES;
         page++) {
        for (uint32_t i = 0; i < page->listed; i++) {
            const st_value_id id = g_array_index(page->order, st_value_id, i);

            numbers[id] = number++;
            *sums++ = last = write_sum(matrix, *value_of(matrix, id),
                                       (struct st_term *)pyramid->terms, last.end);
        }
        for (; number < page->end; number++)
            *sums++ = (struct st_sum){ last.end, last.end };
    }
}

/* Changes. A value that is no longer needed stays, and stays right, until the next layout. */

/* Gives @id a spare value. Returns false if there is none. */
static bool take_spare(struct st_sums *matrix, st_value_id id)
{
    const int page = *state_of(matrix, id) & PAGE_BITS;
    uint32_t *next = page < FIRST_PASS_PAGE ? &matrix->next_point : &matrix->pages[page].next;

    if (*next == (page < FIRST_PASS_PAGE ? matrix->end_point : matrix->pages[page].end))
        return false;
    if (id >= matrix->numbers->len)
        g_array_set_size(matrix->numbers, matrix->values->len);
    g_array_index(matrix->numbers, uint32_t, id) = (*next)++;
    make_pending(matrix, id);
    return true;
}

uint32_t st_sums_add_results(struct st_sums *matrix, int pass, const st_value_id ids[], int count)
{
    const uint32_t first = matrix->pages[FIRST_PASS_PAGE + pass].next;

    for (int i = 0; i < count; i++)
        if (!take_spare(matrix, ids[i]))
            return 0;
    return first;
}

/* Over its former terms if it has no more, and otherwise after all others. */
static bool rewrite_sum(struct st_sums *matrix, struct value sum, uint32_t index,
                        struct st_blend_map *map)
{
    struct st_pyramid *pyramid = &map->tiles.pyramid;
    struct st_sum *place = (struct st_sum *)&pyramid->sums[index];
    uint32_t first = place->first;

    for (uint32_t i = sum.first; i < sum.first + sum.count; i++) {
        const st_value_id operand = g_array_index(matrix->terms, struct st_term, i).value;

        if (!(*state_of(matrix, operand) & LISTED) && !take_spare(matrix, operand))
            return false;
    }
    if (sum.count > place->end - first) {
        first = pyramid->term_count;
        if ((first + sum.count) * sizeof(struct st_term) >= map->rooms[ST_TABLE_TERMS].bytes)
            return false;
        pyramid->term_count += sum.count;
    }
    *place = write_sum(matrix, sum, (struct st_term *)pyramid->terms, first);
    st_blend_map_touch(map, ST_TABLE_SUMS, index, 1);
    st_blend_map_touch(map, ST_TABLE_TERMS, first, sum.count);
    return true;
}

bool st_sums_write_changes(struct st_sums *matrix, struct st_blend_map *map, uint32_t tags[])
{
    struct st_pyramid *pyramid = &map->tiles.pyramid;

    for (guint i = 0; i < matrix->pending->len; i++) {
        const st_value_id id = g_array_index(matrix->pending, st_value_id, i);
        const uint32_t number = g_array_index(matrix->numbers, uint32_t, id);

        *state_of(matrix, id) &= ~PENDING;
        if (number < pyramid->point_count) {
            tags[number] = value_of(matrix, id)->first;
            pyramid->passes.cameras |= UINT32_C(1) << (*state_of(matrix, id) & PAGE_BITS);
        } else if (!rewrite_sum(matrix, *value_of(matrix, id), number - pyramid->point_count,
                                map)) {
            return false;
        }
    }
    matrix->pending->len = 0;
    return true;
}

uint32_t st_sums_count_points(const struct st_sums *matrix)
{
    return matrix->next_point;
}
