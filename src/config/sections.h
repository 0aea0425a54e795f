/* The readers of a config's parts, and the words and ranges that they share with whatever writes a
 * config. Each reader leaves any error in its key's reader, and what it has read so far in a state
 * that st_config_unref() can free. */
#pragma once

#include "config/config.h"
#include "config/key.h"

/* Of the stitch distance, and of a camera's plane. */
extern const struct st_range st_distance_range;
extern const struct st_range st_angle_range, st_position_range; /* of the parts of a pose */

/* The words for enumerated values that more than one file reads or writes. */
extern const struct st_choice st_projection_names[], st_lens_model_names[],
    st_hugin_projection_names[], st_crop_shape_names[], st_matrix_names[], st_range_names[],
    st_blend_mode_names[], st_seam_names[];

void st_read_panorama(struct st_key key, struct st_config *config);
void st_read_cameras(struct st_key key, struct st_config *config);  /* after the panorama */
void st_read_matching(struct st_key key, struct st_config *config); /* after the cameras */
void st_read_streams(struct st_key key, struct st_config *config);  /* likewise */
void st_read_control(struct st_key key, struct st_config *config);  /* after the streams */

/* Why @camera cannot stand where it does, or NULL if it can. */
const char *st_position_fault(const struct st_panorama *panorama, const struct st_camera *camera);

void st_read_lens(struct st_key key, struct st_lens_params *lens);
void st_read_masks(struct st_key key, struct st_camera *camera); /* after its size and fit */

/* Reads `source` or `pipeline`, and `capture`, from a camera's group. */
void st_read_source(struct st_key camera, struct st_source_config *source);
/* Tells what @text names. Only a sim: can be wrong. */
bool st_source_locate(struct st_source_config *source, const char *text, const char *folder,
                      GError **error);
void st_source_config_clear(struct st_source_config *source);

void st_read_audio(struct st_key key, const struct st_config *config,
                   struct st_audio_config *audio); /* after the cameras */

/* Reads one item of `serve` or of `send`. */
void st_read_sink(struct st_key key, bool served, struct st_sink_config *sink);
void st_sink_config_clear(struct st_sink_config *sink);

/* Refuses what srtsink would ignore or reject in @query, which follows the URI's "?". */
void st_check_srt_options(struct st_key key, const char *query);

/* Whether the two would listen at, send to or write the same place. */
bool st_sinks_collide(const struct st_sink_config *a, const struct st_sink_config *b);

/* Read yaw, pitch and roll, or x, y and z, from @group. Each defaults to 0. */
struct st_pose st_read_angles(struct st_key group);
struct st_vector st_read_position(struct st_key group);

struct st_rate st_read_rate(struct st_key key, struct st_rate fallback);

/* Reads left, right, top and bottom from @group. They default to the edges of a picture of @size,
 * and may lie up to @overhang pixels outside it. */
struct st_rect st_read_rect(struct st_key group, struct st_size size, int overhang);
