/* Adjusting a running rig, and saving that. All is plain data, which owns nothing. Any thread. */
#pragma once

#include <limits.h>

#include "config/config.h"
#include "config/key.h"
#include "lib/util/json.h"

/* The part of a rig that an installer adjusts while it runs: how it is turned, the stitch distance
 * and the cameras' poses.
 *
 * Its JSON has the config's keys and units, but cameras go by name, and a distance of 0 is
 * infinite:
 *
 *     { "panorama": { "rotate": { "yaw": 0, "pitch": 1.5, "roll": 0 }, "distance": 0 },
 *       "cameras": { "front": { "pose": { "yaw": 0, ..., "z": 0 } } } } */
struct st_alignment {
    struct st_pose rotate;
    double distance;
    int camera_count;
    char names[ST_MAX_CAMERAS][ST_MAX_NAME_BYTES + 1];
    struct st_pose poses[ST_MAX_CAMERAS];
};

struct st_alignment st_alignment_of(const struct st_rig *rig);

/* Of two with the same cameras. Differences too small to survive JSON do not count. */
bool st_alignment_equal(const struct st_alignment *a, const struct st_alignment *b);

/* A new reference. */
json_t *st_alignment_json(const struct st_alignment *alignment);

/* Every value must be there. The errors of this and the next two are ST_ERROR_INVALID, and leave
 * the alignment half made. */
bool st_alignment_parse(json_t *json, struct st_alignment *alignment, GError **error);

/* Sets the values that @patch has. A null stands for what @defaults, which has the same cameras,
 * has in that place. */
bool st_alignment_patch(struct st_alignment *alignment, json_t *patch,
                        const struct st_alignment *defaults, GError **error);

/* A new config: @config's file as it was written, but aligned so. Refuses what the reader would. */
struct st_config *st_alignment_apply(const struct st_alignment *alignment, struct st_config *config,
                                     GError **error);

/* Makes the changes that led from @before to @after in @onto too, but for those whose basis has
 * changed there. Appends a line to @left_out for each of these. */
void st_alignment_carry(const struct st_alignment *before, const struct st_alignment *after,
                        struct st_alignment *onto, GString *left_out);

/* What has been adjusted, and how much of that is saved. */
struct st_adjustments {
    struct st_alignment configured; /* the config's */
    struct st_alignment saved;      /* that, with the saved file: what a restart would give */
    struct st_alignment current;    /* on air */
    char path[PATH_MAX];            /* of the saved adjustments; empty if there is none */
    char notices[8192];             /* a line for each thing that was left out, and why */
};

/* Those for a @config that has just been read: the saved ones, and the unsaved ones of @before,
 * which may be NULL. Whatever does not suit @config becomes a notice, so this cannot fail.
 * It also gives @config its drawn privacy masks. */
void st_adjustments_load(struct st_adjustments *adjustments, struct st_config *config,
                         const struct st_adjustments *before);

/* Tells the log that the rig differs from its config, and the notices. */
void st_adjustments_log(const struct st_adjustments *adjustments);

/* For all but the daemon: the rig that it would put on air, for the caller to unref. Logs as
 * st_adjustments_log() does. The result borrows @config's sources, so replace those first. */
struct st_config *st_adjustments_apply_saved(struct st_config *config);

/* Writes NAME.adjustments.json, where docs/adjusting.md says. A file there that cannot be read is
 * kept as PATH.unread, or if that is taken as PATH.unread-2, and so on. */
bool st_adjustments_save(struct st_adjustments *adjustments, const struct st_config *config,
                         GError **error);

/* The body of /api/v1/adjustments; a new reference. */
json_t *st_adjustments_json(const struct st_adjustments *adjustments);

/* If the file at @path is found only through this process's environment or working directory, links
 * to it from the user's state directory, so that their other commands find it too. */
void st_adjustments_file_advertise(const char *config_path, const char *path);
