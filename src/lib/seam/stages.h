/* The stages of dynamic seams, which finder.c runs in this order: a grid over the overlaps, the
 * cameras' differences on it, the costs of seams, a graph cut that gives each node a camera as its
 * label, and new blend weights. Distances are in steps from one node to the next. One thread at a
 * time. */
#pragma once

#include "lib/backend/camera_table.h"
#include "lib/plan/band.h"
#include "lib/plan/remap.h"
#include "lib/plan/reviser.h"

/* grid.c */

/* The nodes of a grid, joined to those round them. */
struct st_graph {
    uint32_t count;
    uint32_t *first;      /* where each node's neighbours begin, and then where the last's end */
    uint32_t *neighbours; /* each link is there from both of its ends */
    float (*positions)[3];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): @each is a name that it declares. */
#define st_graph_for_neighbours(graph, node, each)                                \
    for (const uint32_t *each = (graph)->neighbours + (graph)->first[node],       \
                        *end_ = (graph)->neighbours + (graph)->first[(node) + 1]; \
         each < end_; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

enum {
    ST_NO_CAMERA = ST_MAX_CAMERAS,
    ST_NODE_WEIGHT_ONE = 255,
    ST_MAX_SEAM_SHIFT = 30, /* steps that a seam may move from its fixed place */
};

/* A node that may go to any of a few cameras. */
struct st_overlap_node {
    uint32_t node;
    uint32_t cameras;     /* as bits */
    uint32_t first_point; /* its default camera's; the others' follow */
    uint32_t point_count;
};

/* Where the seams of one blend map are free to run, and the sample points that watch there. */
struct st_seam_grid {
    struct st_blend_map *fixed;
    GPtrArray *arrays; /* from st_seam_array() */
    struct st_grid surface;
    struct st_graph graph;

    /* For each node. */
    uint8_t *default_labels; /* the camera that has it under fixed seams, or ST_NO_CAMERA */
    uint32_t
        *covers; /* the cameras that see it and its neighbours, within any warp band, as bits */
    float *seam_distances; /* steps to the nearest fixed seam; infinite beyond ST_MAX_SEAM_SHIFT */

    struct st_overlap_node *overlaps;
    struct st_sample_point *points;
    uint32_t overlap_count, point_count;
};

/* References @fixed. */
void st_seam_grid_init(struct st_seam_grid *grid, struct st_blend_map *fixed);
void st_seam_grid_clear(struct st_seam_grid *grid);

/* Zeroed memory for any stage, which lasts as long as @grid. */
#define st_seam_array(grid, type, count) ((type *)st_seam_grid_keep(grid, g_new0(type, count)))
void *st_seam_grid_keep(const struct st_seam_grid *grid, void *array);

/* Whether a neighbour of @node goes to another camera in @labels. */
bool st_seam_grid_is_at_seam(const struct st_seam_grid *grid, const uint8_t labels[],
                             uint32_t node);

/* With an atlas: how each camera follows the flow at @node. One that does not has no partner. */
void st_seam_grid_band_parts(const struct st_seam_grid *grid, uint32_t node,
                             struct st_band_part parts[ST_MAX_CAMERAS]);

/* Finds how far nodes lie from the nearest of some seeds, in a time that depends only on how many
 * it reaches. */
struct st_distance_transform {
    const struct st_graph *graph; /* borrowed */
    float *distances;             /* infinite where it has not come */
    uint32_t *reached, count;     /* the nodes that it has come to, seeds first */
    uint32_t *seeds;              /* each one's nearest */
};

void st_distance_transform_init(struct st_distance_transform *transform,
                                const struct st_seam_grid *grid);

/* Forgets the seeds and all that they reached. */
void st_distance_transform_reset(struct st_distance_transform *transform);
void st_distance_transform_seed(struct st_distance_transform *transform, uint32_t node);

/* Goes up to @limit, and only through nodes that have one of the @wanted bits in @open. With no
 * @open it goes everywhere. */
void st_distance_transform_spread(struct st_distance_transform *transform, float limit,
                                  const uint32_t open[], uint32_t wanted);

/* warped_points.c */

/* The grid's sample points under parallax matching. Without an atlas its arrays are NULL. */
struct st_warped_points {
    struct st_seam_grid *grid;     /* borrowed */
    struct st_warp_entry *entries; /* for each sample point */
    bool *has_run_out; /* for each overlap node: a camera is displaced out of its picture */
};

void st_warped_points_init(struct st_warped_points *warped, struct st_seam_grid *grid);

/* Moves the grid's sample points to where @flow takes them. There is an atlas. */
void st_warped_points_update(struct st_warped_points *warped, const struct st_flow_vector flow[]);

/* costs.c */

/* For each overlap node, how far the cameras' colours differ there, and how much has changed since
 * the samples before.
 *
 * Both are in levels of R, G or B beyond the bias of that pair of cameras, so that neither noise
 * nor a difference in exposure counts. Each keeps its value until it is plainly another. A
 * difference follows a sudden change at once, and a faint one over seconds. */
struct st_difference_map {
    const struct st_seam_grid *grid; /* borrowed */
    uint8_t *differences, *motions;  /* for each overlap node */

    struct st_rgb_sample *samples; /* for each sample point */
    struct st_mean *means;         /* for each overlap node */
    struct st_sample *last;        /* for each overlap node, its default camera's */
    struct st_pair_bias *biases;   /* for each pair of cameras that overlap */
    uint16_t *bias_of;             /* for each sample point but a default camera's */
    int bias_count;
    int noise; /* the most levels by which noise is taken to change a difference */
    bool has_last;
};

void st_difference_map_init(struct st_difference_map *map, const struct st_seam_grid *grid);

/* Takes the colours and gains from @table. Returns whether any difference or motion has changed. */
bool st_difference_map_update(struct st_difference_map *map, const struct st_sample samples[],
                              const struct st_camera_table *table);

/* What it would cost to blend at each node, and to run a seam through it, from 0 to 255. */
struct st_cost_map {
    const struct st_seam_grid *grid; /* borrowed */

    /* For each node. */
    uint8_t *risks; /* of a ghost: where cameras differ, round that, and ahead of it if it moves */
    uint8_t *costs; /* for a seam: that, or less for motion on which the cameras agree */

    struct st_presence *presences; /* for each node */
    uint8_t *margins;              /* ahead of what moves */
    uint8_t *dilated;              /* for each overlap node; may be NULL */
    uint8_t *residuals; /* for each node, the difference that the warp leaves; NULL without one */
    uint32_t *front;
    bool has_margins, has_begun;
};

/* If it @dilates, a seam also pays for passing near a high cost, as a multiband blend needs. */
void st_cost_map_init(struct st_cost_map *cost_map, const struct st_seam_grid *grid, bool dilates);

/* While it has margins, they change with the time alone. @has_run_out may be NULL. */
void st_cost_map_update(struct st_cost_map *cost_map, const struct st_difference_map *map,
                        const bool has_run_out[], double seconds);

/* labels.c */

/* Which camera has each node. */
struct st_labeling {
    const struct st_seam_grid *grid; /* borrowed */
    uint8_t *labels;                 /* for each node */

    uint32_t cameras;                   /* the cameras of all overlap nodes, as bits */
    uint32_t *boundary, boundary_count; /* the overlap nodes that lie at a seam */

    double *changed_at; /* for each node, in seconds */
    int *items;         /* for each node, its number in the cut, or -1 */
    uint32_t *nodes, *component;
    uint8_t *marks;

    struct st_min_cut *cut;
    int16_t *flows[ST_MAX_CAMERAS]; /* along each link, in that camera's last cut */
};

/* It starts with the fixed seams. */
void st_labeling_init(struct st_labeling *labeling, const struct st_seam_grid *grid);
void st_labeling_clear(struct st_labeling *labeling);

/* Moves seams off nodes that have high @costs. With @may_revert, those that have rested for a while
 * also go back towards their fixed places, where that costs next to nothing. Returns whether any
 * has moved. */
bool st_labeling_improve(struct st_labeling *labeling, const uint8_t costs[], double seconds,
                         bool may_revert);

/* weights.c */

/* The feather round moved seams, on the nodes. */
struct st_seam_weights {
    const struct st_seam_grid *grid; /* borrowed */
    /* Node by node, each camera's share in 255ths. The fixed weights get what they leave of one,
     * and whatever falls to a camera at a pixel that it does not see. */
    uint8_t *shares;
    int cameras;
    /* The feather's width over that which the shares have: 1 takes them as they are, and 0 makes a
     * cut. */
    float softness;
    float half_width; /* steps */

    uint32_t *candidates; /* for each node, the cameras that can ever have a share, as bits */

    struct st_distance_transform region, reach, room;
    uint32_t *open, *seam_nodes;
    float *strongest, *totals; /* of the shares of each node's other cameras */
};

void st_seam_weights_init(struct st_seam_weights *weights, const struct st_seam_grid *grid);

/* Fills in the shares. A node that is set in @is_protected goes wholly to its camera. */
void st_seam_weights_update(struct st_seam_weights *weights, const uint8_t labels[],
                            const bool is_protected[]);

/* How much of @node the cameras other than its @label have, from 0 to 1. */
float st_seam_weights_leakage(const struct st_seam_weights *weights, uint32_t node, int label);

static inline uint8_t *st_seam_shares_at(const struct st_seam_weights *weights, uint32_t node)
{
    return weights->shares + (size_t)node * weights->cameras;
}

/* pixels.c */

/* From the shares on the nodes to the weights of each tile's pixels. */
struct st_seam_pixels {
    const struct st_seam_weights *weights; /* borrowed */
    uint8_t *last_shares;                  /* those of the last revision */
    bool *differs;                         /* for each node */
    uint32_t *changes;                     /* tiles */

    /* For each tile. */
    uint32_t *cameras;             /* that may get weight, as bits */
    struct st_shared_tile **tiles; /* NULL where those are fewer than two */
};

/* This is slow. */
void st_seam_pixels_init(struct st_seam_pixels *pixels, const struct st_seam_weights *weights);

/* The tiles whose shares have changed since the last call, which may be none. It is valid until
 * they change again. */
struct st_revision st_seam_pixels_revise(struct st_seam_pixels *pixels);
