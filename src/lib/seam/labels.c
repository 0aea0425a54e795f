/* The graph cut, by alpha-expansion: each camera in turn expands over the nodes that would make the
 * seams cheapest, which is a minimum cut. Each connected component of that is relabelled only if it
 * clearly pays. */
#include "lib/seam/min_cut.h"
#include "lib/seam/stages.h"

#define REST_S 1.0

/* A seam costs the costs at both ends of each link that it cuts, some three links a step. */
enum {
    LINK_COST = 8,    /* more for each link off the fixed seams, which keeps moved seams short */
    RELABEL_COST = 2, /* for each node that is not its default camera's, which keeps them close */

    /* A move must save this much, about a step through the worst difference, and this share. */
    MIN_SAVING = 1200,
    MIN_PERCENT = 30,

    /* Reverting to the fixed seam may lose too little for the seam ever to want to come back. */
    MAX_REVERT_LOSS = MIN_SAVING / 4,
    MIN_REVERT_NODES = 12, /* unless that undoes a whole move */
};

enum mark {
    KEPT,
    TAKEN,
    IN_COMPONENT,
};

/* One camera's expansion move. */
struct move {
    struct st_labeling *labeling;
    const uint8_t *costs;
    int camera;
    double seconds;
    bool may_revert;
};

static void trace_boundary(struct st_labeling *labeling)
{
    const struct st_seam_grid *grid = labeling->grid;

    labeling->boundary_count = 0;
    for (uint32_t i = 0; i < grid->overlap_count; i++)
        if (st_seam_grid_is_at_seam(grid, labeling->labels, grid->overlaps[i].node))
            labeling->boundary[labeling->boundary_count++] = i;
}

void st_labeling_init(struct st_labeling *labeling, const struct st_seam_grid *grid)
{
    const uint32_t count = grid->graph.count;
    uint32_t links = 0;

    *labeling = (struct st_labeling){
        .grid = grid,
        .labels = st_seam_array(grid, uint8_t, count),
        .boundary = st_seam_array(grid, uint32_t, grid->overlap_count),
        .changed_at = st_seam_array(grid, double, count),
        .items = st_seam_array(grid, int, count),
        .nodes = st_seam_array(grid, uint32_t, grid->overlap_count),
        .component = st_seam_array(grid, uint32_t, grid->overlap_count),
        .marks = st_seam_array(grid, uint8_t, count),
    };
    for (uint32_t node = 0; node < count; node++) {
        labeling->labels[node] = grid->default_labels[node];
        labeling->items[node] = -1;
    }
    for (uint32_t i = 0; i < grid->overlap_count; i++) {
        const uint32_t node = grid->overlaps[i].node;

        labeling->cameras |= grid->overlaps[i].cameras;
        links += grid->graph.first[node + 1] - grid->graph.first[node];
    }
    for (int camera = 0; camera < ST_MAX_CAMERAS; camera++)
        if (labeling->cameras >> camera & 1)
            labeling->flows[camera] = st_seam_array(grid, int16_t, grid->graph.first[count]);
    labeling->cut = st_min_cut_new((int)grid->overlap_count, (int)links / 2);
    trace_boundary(labeling);
}

void st_labeling_clear(struct st_labeling *labeling)
{
    st_min_cut_free(labeling->cut);
}

static bool is_relabelled(const struct st_labeling *labeling, uint32_t node)
{
    return labeling->labels[node] != labeling->grid->default_labels[node];
}

static bool could_take(const struct move *move, const struct st_overlap_node *overlap)
{
    return overlap->cameras >> move->camera & 1 &&
           move->labeling->labels[overlap->node] != move->camera;
}

/* What the camera's seams cost where it could move them: no expansion can save more. */
static int64_t max_saving(const struct move *move)
{
    const struct st_labeling *labeling = move->labeling;
    int64_t saving = 0;

    for (uint32_t i = 0; i < labeling->boundary_count; i++) {
        const struct st_overlap_node *overlap = &labeling->grid->overlaps[labeling->boundary[i]];

        if (!could_take(move, overlap))
            continue;
        st_graph_for_neighbours (&labeling->grid->graph, overlap->node, next)
            if (labeling->labels[*next] == move->camera)
                saving += move->costs[overlap->node] + move->costs[*next];
    }
    return saving;
}

static bool can_revert(const struct move *move)
{
    const struct st_seam_grid *grid = move->labeling->grid;

    for (uint32_t i = 0; move->may_revert && i < grid->overlap_count; i++)
        if (grid->default_labels[grid->overlaps[i].node] == move->camera &&
            could_take(move, &grid->overlaps[i]))
            return true;
    return false;
}

/* In halves of the costs, since a link between two nodes of different labels is shared out. */
static void add_node_terms(struct st_min_cut *cut, const struct move *move, uint32_t node)
{
    const struct st_labeling *labeling = move->labeling;
    const uint8_t *default_labels = labeling->grid->default_labels, *labels = labeling->labels;
    const int item = labeling->items[node];
    int16_t *flows = labeling->flows[move->camera];
    int gain =
        2 * RELABEL_COST * (is_relabelled(labeling, node) - (move->camera != default_labels[node]));

    st_graph_for_neighbours (&labeling->grid->graph, node, next) {
        const int cost = move->costs[node] + move->costs[*next] +
                         (default_labels[node] == default_labels[*next] ? LINK_COST : 0);
        const bool is_cut = labels[*next] != labels[node];

        if (labeling->items[*next] < 0) {
            gain += 2 * cost * (is_cut - (labels[*next] != move->camera));
            continue;
        }
        gain += is_cut ? cost : 0;
        if (*next > node)
            st_min_cut_add_pairwise(cut, item, labeling->items[*next], is_cut ? cost : 2 * cost,
                                    &flows[next - labeling->grid->graph.neighbours]);
    }
    st_min_cut_add_unary(cut, item, gain);
}

/* Lists and marks the nodes that the camera could take, and returns how many they are. */
static int solve_cut(const struct move *move)
{
    struct st_labeling *labeling = move->labeling;
    struct st_min_cut *cut = labeling->cut;
    int count = 0;

    for (uint32_t i = 0; i < labeling->grid->overlap_count; i++)
        if (could_take(move, &labeling->grid->overlaps[i]))
            labeling->nodes[count++] = labeling->grid->overlaps[i].node;

    st_min_cut_begin(cut, count);
    for (int i = 0; i < count; i++)
        labeling->items[labeling->nodes[i]] = i;
    for (int i = 0; i < count; i++)
        add_node_terms(cut, move, labeling->nodes[i]);
    st_min_cut_solve(cut);
    for (int i = 0; i < count; i++) {
        labeling->items[labeling->nodes[i]] = -1;
        labeling->marks[labeling->nodes[i]] = st_min_cut_takes(cut, i) ? TAKEN : KEPT;
    }
    return count;
}

static int gather_component(struct st_labeling *labeling, uint32_t from)
{
    int size = 1;

    labeling->component[0] = from;
    labeling->marks[from] = IN_COMPONENT;
    for (int i = 0; i < size; i++)
        st_graph_for_neighbours (&labeling->grid->graph, labeling->component[i], next)
            if (labeling->marks[*next] == TAKEN) {
                labeling->marks[*next] = IN_COMPONENT;
                labeling->component[size++] = *next;
            }
    return size;
}

static bool component_pays(const struct move *move, int size)
{
    const struct st_labeling *labeling = move->labeling;
    bool reverts = move->may_revert, undoes_move = true;
    int64_t before = 0, after = 0;

    for (int i = 0; i < size; i++) {
        const uint32_t node = labeling->component[i];

        reverts &= labeling->grid->default_labels[node] == move->camera &&
                   move->seconds - labeling->changed_at[node] >= REST_S;
        st_graph_for_neighbours (&labeling->grid->graph, node, next) {
            const int cost = move->costs[node] + move->costs[*next];
            const bool inside = labeling->marks[*next] == IN_COMPONENT;

            if (labeling->labels[*next] != labeling->labels[node] && (!inside || *next > node))
                before += cost;
            if (!inside && labeling->labels[*next] != move->camera)
                after += cost;
            undoes_move &= inside || !is_relabelled(labeling, *next);
        }
    }
    if (reverts && (undoes_move || size >= MIN_REVERT_NODES) && after - before <= MAX_REVERT_LOSS)
        return true;
    return before - after > MIN_SAVING + before * MIN_PERCENT / 100;
}

static bool expand(const struct move *move)
{
    struct st_labeling *labeling = move->labeling;
    bool moved = false;

    if (max_saving(move) <= MIN_SAVING && !can_revert(move))
        return false;

    const int count = solve_cut(move);
    for (int i = 0; i < count; i++) {
        if (labeling->marks[labeling->nodes[i]] != TAKEN)
            continue;

        const int size = gather_component(labeling, labeling->nodes[i]);
        const bool pays = component_pays(move, size);
        for (int member = 0; member < size; member++) {
            labeling->marks[labeling->component[member]] = KEPT;
            if (pays) {
                labeling->labels[labeling->component[member]] = move->camera;
                labeling->changed_at[labeling->component[member]] = move->seconds;
            }
        }
        moved |= pays;
    }
    if (moved)
        trace_boundary(labeling);
    return moved;
}

bool st_labeling_improve(struct st_labeling *labeling, const uint8_t costs[], double seconds,
                         bool may_revert)
{
    bool moved = false;

    for (int camera = 0; camera < ST_MAX_CAMERAS; camera++)
        if (labeling->cameras >> camera & 1)
            moved |= expand(&(struct move){ labeling, costs, camera, seconds, may_revert });
    return moved;
}
