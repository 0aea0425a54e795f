/* How two cameras share their overlap. Any thread. */
#pragma once

#include "lib/rig/space.h"

/* A camera's quality at a place, and how much it changes with one step along each axis. */
struct st_gradient {
    double quality, dx, dy;
};

/* The share that @own has against @other alone; one of them sees the place. It runs from 0 to 1
 * over @width steps across their seam, or over the overlap if that is narrower, and on past both.
 *
 * The contrast runs from -1 at own's edge to 1 at other's, and over its slope gives the distance to
 * the seam. Being a ratio, it ignores whatever dims both alike, such as the pole where both end. */
static inline double st_unclamped_share(struct st_gradient own, struct st_gradient other,
                                        double width)
{
    double total = own.quality + other.quality;
    double contrast = (own.quality - other.quality) / total;
    double dx = other.quality * own.dx - own.quality * other.dx;
    double dy = other.quality * own.dy - own.quality * other.dy;
    double slope = 2 * sqrt(dx * dx + dy * dy) / (total * total);
    double contrast_at_rim = CLAMP(slope * width / 2, 1e-12, 1);

    return 0.5 + contrast / contrast_at_rim / 2;
}

static inline double st_share(struct st_gradient own, struct st_gradient other, double width)
{
    const double share = st_unclamped_share(own, other, width);

    return CLAMP(share, 0, 1);
}
