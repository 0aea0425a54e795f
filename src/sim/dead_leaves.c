#include "sim/dead_leaves.h"

#include <glib.h>
#include <math.h>

enum {
    SIZE = ST_DEAD_LEAVES_SIZE,
    LEVELS = 8,
    DISCS = 15000,
};

#define LEAST_RADIUS 2.0
#define MOST_RADIUS 90.0

struct st_dead_leaves {
    float *levels[LEVELS]; /* a mipmap, in texels[] */
    float texels[SIZE * SIZE * 4 / 3];
};

static void drop_disc(float *texels, GRand *random)
{
    /* Radii have a density of r^-3. */
    const double radius =
        1 / sqrt(g_rand_double_range(random, pow(MOST_RADIUS, -2), pow(LEAST_RADIUS, -2)));
    const int column = g_rand_int_range(random, SIZE, 2 * SIZE);
    const int row = g_rand_int_range(random, SIZE, 2 * SIZE), reach = (int)radius;
    const float grey = (float)g_rand_double_range(random, -1, 1);

    for (int y = -reach; y <= reach; y++)
        for (int x = -reach; x <= reach; x++)
            if (x * x + y * y <= radius * radius)
                texels[(row + y) % SIZE * SIZE + (column + x) % SIZE] = grey;
}

struct st_dead_leaves *st_dead_leaves_new(void)
{
    struct st_dead_leaves *leaves = g_new0(struct st_dead_leaves, 1);
    GRand *random = g_rand_new_with_seed(1);

    for (int i = 0; i < DISCS; i++)
        drop_disc(leaves->texels, random);
    g_rand_free(random);

    leaves->levels[0] = leaves->texels;
    for (int level = 1, size = SIZE; level < LEVELS; level++, size /= 2) {
        leaves->levels[level] = leaves->levels[level - 1] + size * size;
        for (int i = 0; i < size * size; i++)
            leaves->levels[level][i / size / 2 * (size / 2) + i % size / 2] +=
                leaves->levels[level - 1][i] / 4;
    }
    return leaves;
}

static double bilinear(const struct st_dead_leaves *leaves, int level, double u, double v)
{
    const int size = SIZE >> level, last = size - 1;
    const double x = u / (1 << level) - 0.5, y = v / (1 << level) - 0.5;
    const int left = (int)floor(x), top = (int)floor(y);
    double rows[2];

    for (int i = 0; i < 2; i++) {
        const float *row = leaves->levels[level] + ((top + i) & last) * size;

        rows[i] = row[left & last] + (row[(left + 1) & last] - row[left & last]) * (x - left);
    }
    return rows[0] + (rows[1] - rows[0]) * (y - top);
}

double st_dead_leaves_at(const struct st_dead_leaves *leaves, double u, double v, double footprint)
{
    const double detail = log2(CLAMP(footprint, 1, 1 << (LEVELS - 2)));
    const int level = (int)detail;
    const double finer = bilinear(leaves, level, u, v);

    return finer + (bilinear(leaves, level + 1, u, v) - finer) * (detail - level);
}
