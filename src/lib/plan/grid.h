/* Evenly spaced nodes over a panorama's surface, for work at a low resolution. Immutable once made,
 * so any thread may use it.
 *
 * A panorama that closes on itself gets rings round the whole sphere, with fewer nodes towards each
 * pole and one on it. What is interpolated between them therefore has no edge at the wrap, at a
 * pole or between a cube's faces. Any other panorama gets a plain grid over its output. */
#pragma once

#include "kernels/tiles.h"
#include "lib/rig/camera_model.h"

typedef struct st_grid {
    const struct st_panorama *panorama; /* borrowed */
    bool round;                         /* it covers the sphere, and each row closes on itself */
    double spacing;                     /* pixels, at the scale of the panorama's centre */
    int rows;
    uint32_t count;  /* of nodes */
    uint32_t *first; /* each row's first node, and then @count */
} StGrid;

bool st_grid_is_round(const struct st_panorama *panorama);

/* Its nodes lie no more than @spacing apart. */
void st_grid_init(struct st_grid *grid, const struct st_panorama *panorama, double spacing);
void st_grid_clear(struct st_grid *grid);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StGrid, st_grid_clear)

/* A position on every grid of one panorama: from 0 to 1 along a row, and from the first row to the
 * last. */
struct st_grid_position {
    float along, down;
};

/* @pixel is of the output, and @point is what it shows. */
struct st_grid_position st_grid_position_of(const struct st_grid *grid, struct st_point pixel,
                                            struct st_point4 point);
struct st_grid_position st_grid_node_position(const struct st_grid *grid, uint32_t node);
struct st_point4 st_grid_point(const struct st_grid *grid, uint32_t node);

/* The nodes round a position, two in each of two rows, and their bilinear weights, which sum to
 * one. */
struct st_corners {
    uint32_t nodes[4];
    float weights[4];
};

struct st_corners st_grid_corners(const struct st_grid *grid, struct st_grid_position position);

/* A square of the surface. Its corners are top left, top right, bottom left and bottom right. */
struct st_square {
    struct st_point4 middle, corners[4];
};

/* The one round @node whose side is the grid's spacing. */
struct st_square st_grid_square(const struct st_grid *grid, uint32_t node);

/* Makes @point sample @square through @model, which is that of @camera, and sets its shading gain.
 * Returns the camera's quality at the square's middle; or 0, with @point untouched, unless it sees
 * all of the square. */
double st_sample_point_place(struct st_sample_point *point, const struct st_camera_model *model,
                             int camera, const struct st_square *square);

/* What st_sample_point_place() gives. The point's source is set even at a quality of 0. */
struct st_placed_point {
    struct st_sample_point point;
    double quality;
};

/* Places a point on the square of @node for each of the @most of @cameras, as bits, that see it
 * best, in order. Returns how many they are; or 0, unless two cameras see the node. */
int st_grid_place_points(const struct st_grid *grid, uint32_t node,
                         const struct st_camera_model models[], uint32_t cameras, int most,
                         struct st_placed_point placed[]);

/* In pixels. */
static inline struct st_point st_node_point(struct st_node node)
{
    return (struct st_point){ (double)node.x / ST_POSITION_ONE, (double)node.y / ST_POSITION_ONE };
}

/* A position outside the lens's field may be anything, but a node is always finite. */
static inline int32_t st_position_near(double pixels)
{
    double position = pixels * ST_POSITION_ONE;

    if (!(position > -ST_POSITION_LIMIT))
        return -ST_POSITION_LIMIT;
    return position < ST_POSITION_LIMIT ? (int32_t)lrint(position) : ST_POSITION_LIMIT;
}

static inline struct st_node st_node_near(struct st_point point)
{
    return (struct st_node){ st_position_near(point.x), st_position_near(point.y) };
}

/* st_camera_model_shading() at a source position, in 1/ST_SHADING_ONE. */
static inline int16_t st_shading_at(const struct st_camera_model *model, struct st_node at)
{
    return (int16_t)lrint(st_camera_model_shading(model, st_node_point(at)) * ST_SHADING_ONE);
}
