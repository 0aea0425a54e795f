/* Each camera's gains, from the ratios between neighbours as they are followed over time. The
 * ratios are those of the cameras' own levels, and so is what the anchor is chosen by. No gain
 * feeds back into the next, so they cannot drift. Any thread. */
#pragma once

#include "lib/exposure/anchor.h"
#include "lib/exposure/ratio.h"

struct st_pair_ratio {
    bool known;
    double log[3];        /* as in struct st_ratio, without flare, and smoothed over time */
    double seam_log[3];   /* the last that was measured, with its flare */
    double time_constant; /* of the smoothing, in seconds */
    double weight;        /* falls towards 0 while it cannot be measured */
    double held;          /* seconds for which that has been so */
};

/* Zeroed, nothing is known. */
struct st_pair_ratios {
    struct st_pair_ratio of[ST_MAX_CAMERAS][ST_MAX_CAMERAS]; /* the lower number first */
};

/* @ratio comes @seconds after the last. @variance is that of st_discount_flare(). */
void st_pair_ratio_follow(struct st_pair_ratio *pair, const struct st_ratio *ratio, double variance,
                          double seconds);

/* A pair that could not be measured holds its cameras as they were, and over minutes gives way to
 * their configured @gains. */
void st_pair_ratio_hold(struct st_pair_ratio *pair, const double *const gains[2], double seconds);

/* Carries the pairs over to the cameras of @to that have the same names. */
void st_pair_ratios_renumber(struct st_pair_ratios *pairs, const struct st_rig *from,
                             const struct st_rig *to);

/* The cameras that take part in matching, as bits. */
uint32_t st_matched_cameras(const struct st_context_params *params);

/* For the params of the @survey's input. Each group of cameras that seams tie together has the one
 * of the @anchors that is at its lowest number. */
void st_solve_gains(const struct st_pair_ratios *pairs, struct st_auto_anchor anchors[],
                    const struct st_survey *survey, double gains[ST_MAX_CAMERAS][3]);
