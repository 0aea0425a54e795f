/* Runs the seam finder on an analyser, and keeps the blend maps that follow it. For the frame
 * thread. */
#pragma once

#include "lib/analyser.h"

struct st_seam_updater {
    struct st_analyser analyser;
    uint64_t moves; /* how often a map with newly moved seams or feathers has been handed over */

    /* Private. */
    struct st_loaded_map *shown;

    /* The analyser's. It owns every map, so that the frame thread frees none. */
    struct st_blend_map *fixed; /* that the finder is for; NULL after a failure */
    struct st_seam_finder *finder;
    struct st_reviser *reviser;
    GPtrArray *maps;              /* the reviser's, loaded; they take turns */
    struct st_loaded_map *latest; /* one of those, or NULL for the fixed seams */
    struct st_loaded_map *former; /* an earlier finder's, in use until the latest is collected */
    bool is_collected;            /* since the former was the latest */
    int64_t time_ns;
    double seconds; /* runs on where time jumps back */
};

/* Borrows @device. It is started and cleared through its analyser. */
void st_seam_updater_init(struct st_seam_updater *updater, struct st_device *device);

/* For each set. Returns @fixed, the loaded map of @input, with its seams moved; or @fixed itself.
 * That is valid until the next set. */
struct st_loaded_map *st_seam_updater_update(struct st_seam_updater *updater,
                                             struct st_loaded_map *fixed,
                                             const struct st_analysis_input *input,
                                             enum st_mode mode, GError **error);

/* After each update that succeeds, as st_analyser_follow(). Returns the same map as the update did,
 * unless the set is not live and its own flow has moved the seams. */
struct st_loaded_map *st_seam_updater_follow(struct st_seam_updater *updater,
                                             struct st_loaded_map *fixed,
                                             const struct st_stitch *stitch, enum st_mode mode,
                                             GError **error);
