/* Each item has an excess, or a deficit, which the arcs' flows move about without changing which
 * cut is cheapest. Excess is pushed towards the deficits until none can reach one. Then what it can
 * still reach is the least that a cheapest cut takes.
 *
 * Seams give nearly every item a small deficit. A search for augmenting paths would walk a long one
 * for each, where a push fills them in passing. */
#include "lib/seam/min_cut.h"

enum {
    NONE = -1,
    OUT_OF_REACH = INT_MAX - 1,
    ITEMS_A_RISE = 4, /* from one measuring of the heights to the next */
};

/* They come in pairs, so the way back along arc i is i ^ 1. */
struct arc {
    int head, next, residual;
};

struct item {
    int first;  /* arc */
    int excess; /* what taking it gains, less what has flowed out; a deficit is negative */
    int height; /* no more than the arcs from it to a deficit */
    bool is_taken;
};

struct st_min_cut {
    struct item *items;
    struct arc *arcs;
    int16_t **flows; /* the caller's, for each pair of arcs */
    int item_count, arc_count;

    int *queue; /* a ring of items */
    int front, queued;
};

struct st_min_cut *st_min_cut_new(int items, int pairs)
{
    struct st_min_cut *cut = g_new(struct st_min_cut, 1);

    *cut = (struct st_min_cut){ g_new(struct item, items), g_new(struct arc, 2 * (size_t)pairs),
                                g_new(int16_t *, pairs), .queue = g_new(int, items) };
    return cut;
}

void st_min_cut_free(struct st_min_cut *cut)
{
    g_free(cut->items);
    g_free(cut->arcs);
    g_free(cut->flows);
    g_free(cut->queue);
    g_free(cut);
}

void st_min_cut_begin(struct st_min_cut *cut, int items)
{
    cut->item_count = items;
    cut->arc_count = 0;
    for (int i = 0; i < items; i++)
        cut->items[i] = (struct item){ .first = NONE };
}

void st_min_cut_add_unary(struct st_min_cut *cut, int item, int gain)
{
    cut->items[item].excess += gain;
}

static void add_arc(struct st_min_cut *cut, int from, int to, int cost, int flow)
{
    cut->arcs[cut->arc_count] = (struct arc){ to, cut->items[from].first, cost - flow };
    cut->items[from].first = cut->arc_count++;
    cut->items[from].excess -= flow;
}

void st_min_cut_add_pairwise(struct st_min_cut *cut, int a, int b, int cost, int16_t *flow)
{
    const int start = CLAMP(*flow, -cost, cost);

    cut->flows[cut->arc_count / 2] = flow;
    add_arc(cut, a, b, cost, start);
    add_arc(cut, b, a, cost, -start);
}

static void enqueue(struct st_min_cut *cut, int item)
{
    const int place = cut->front + cut->queued++;

    cut->queue[place < cut->item_count ? place : place - cut->item_count] = item;
}

static struct item *dequeue(struct st_min_cut *cut)
{
    struct item *item = &cut->items[cut->queue[cut->front]];

    cut->front = cut->front + 1 < cut->item_count ? cut->front + 1 : 0;
    cut->queued--;
    return item;
}

/* Makes the heights exact, and queues the items whose excess can reach a deficit, highest first. */
static void measure_heights(struct st_min_cut *cut)
{
    int *reached = cut->queue, count = 0;

    for (int i = 0; i < cut->item_count; i++) {
        cut->items[i].height = cut->items[i].excess < 0 ? 0 : OUT_OF_REACH;
        if (cut->items[i].excess < 0)
            reached[count++] = i;
    }
    for (int i = 0; i < count; i++) {
        const struct item *item = &cut->items[reached[i]];

        for (int arc = item->first; arc != NONE; arc = cut->arcs[arc].next) {
            struct item *from = &cut->items[cut->arcs[arc].head];

            if (from->height == OUT_OF_REACH && cut->arcs[arc ^ 1].residual > 0) {
                from->height = item->height + 1;
                reached[count++] = cut->arcs[arc].head;
            }
        }
    }
    cut->front = cut->queued = 0;
    for (int i = 0; i < count; i++)
        if (cut->items[reached[i]].excess > 0)
            reached[cut->queued++] = reached[i];
    for (int i = 0, j = cut->queued - 1; i < j; i++, j--) {
        const int lower = reached[i];

        reached[i] = reached[j];
        reached[j] = lower;
    }
}

/* Pushes its excess downhill. If some is left, it rises until there is a way down, and returns
 * true. */
static bool discharge(struct st_min_cut *cut, struct item *item)
{
    int lowest = OUT_OF_REACH - 1;

    for (int arc = item->first; arc != NONE; arc = cut->arcs[arc].next) {
        struct item *next = &cut->items[cut->arcs[arc].head];
        const int flow = MIN(item->excess, cut->arcs[arc].residual);

        if (flow == 0)
            continue;
        if (next->height >= item->height) {
            lowest = MIN(lowest, next->height);
            continue;
        }
        cut->arcs[arc].residual -= flow;
        cut->arcs[arc ^ 1].residual += flow;
        if (next->excess <= 0 && next->excess + flow > 0)
            enqueue(cut, cut->arcs[arc].head);
        next->excess += flow;
        if ((item->excess -= flow) == 0)
            return false;
    }
    item->height = lowest + 1;
    if (item->height < OUT_OF_REACH)
        enqueue(cut, (int)(item - cut->items));
    return true;
}

/* The queue is empty. */
static void take_what_excess_reaches(struct st_min_cut *cut)
{
    for (int i = 0; i < cut->item_count; i++)
        if ((cut->items[i].is_taken = cut->items[i].excess > 0))
            enqueue(cut, i);
    while (cut->queued > 0)
        for (int arc = dequeue(cut)->first; arc != NONE; arc = cut->arcs[arc].next)
            if (cut->arcs[arc].residual > 0 && !cut->items[cut->arcs[arc].head].is_taken) {
                cut->items[cut->arcs[arc].head].is_taken = true;
                enqueue(cut, cut->arcs[arc].head);
            }
}

void st_min_cut_solve(struct st_min_cut *cut)
{
    /* Excess that is shut in would rise for ever, so the heights are measured now and then. */
    for (measure_heights(cut); cut->queued > 0; measure_heights(cut))
        for (int rises = 0; cut->queued > 0 && rises <= cut->item_count / ITEMS_A_RISE;)
            rises += discharge(cut, dequeue(cut));
    take_what_excess_reaches(cut);
    for (int arc = 0; arc < cut->arc_count; arc += 2)
        *cut->flows[arc / 2] =
            (int16_t)((cut->arcs[arc + 1].residual - cut->arcs[arc].residual) / 2);
}

bool st_min_cut_takes(const struct st_min_cut *cut, int item)
{
    return cut->items[item].is_taken;
}
