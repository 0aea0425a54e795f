/* What two cameras show along their seam in one sampling pass. Levels run from 0 to 255, and have
 * the vignetting undone but no gain. Any thread. */
#pragma once

#include "lib/exposure/overlaps.h"
#include "lib/util/colour.h"

struct st_place {
    float rgb[2][3], luma[2];
    float shading[2];

    /* From 0 to 1, so that noise switches nothing. */
    float weight;       /* it is neither blown out nor black in either camera */
    float below_white;  /* the first of those alone */
    float unclipped[3]; /* a sky whose blue has clipped still tells of red and green */
};

struct st_places {
    struct st_place list[ST_MAX_OVERLAP_PLACES];
    int count;
    float weight; /* their sum */
};

/* @points and @samples are those of all the @overlap's rig; @colours are its cameras'. */
void st_places_read(struct st_places *places, const struct st_overlap *overlap,
                    const struct st_sample_point points[], const struct st_sample samples[],
                    const struct st_colour colours[2]);

/* Means, unlike single places, come out the same when the pictures are a little out of line. */
struct st_stretch_mean {
    double rgb[2][3];
    double weight;                         /* from 0, with nothing to compare, to 1 */
    double luma_variance, chroma_variance; /* of the difference between the two */
    double scatter; /* the variance of that from place to place, outliers included */
};

/* Fills in a mean for each stretch of @overlap. The first camera's R, G and B are about
 * exp(@log_ratio) times the second's; places that stand out from the rest of their stretch count
 * less. */
void st_stretch_means(const struct st_places *places, const struct st_overlap *overlap,
                      const double log_ratio[3], struct st_stretch_mean means[]);
