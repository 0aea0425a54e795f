/* The readers of a config's parts, and the words and ranges that they share with whatever writes a
 * config. Each reader leaves any error in its key's reader, and what it has read so far in a state
 * that st_config_unref() can free. */
#pragma once

#include "config/config.h"
#include "config/key.h"

#define ST_ANGLE_KEYS ST_NAMES("yaw", "pitch", "roll")
#define ST_POSE_KEYS ST_NAMES("yaw", "pitch", "roll", "x", "y", "z")

/* Of the stitch distance, and of a camera's plane. */
extern const struct st_range st_distance_range;

/* The words for enumerated values that more than one file reads or writes. */
extern const struct st_choice st_projection_names[], st_lens_model_names[],
    st_hugin_projection_names[], st_crop_shape_names[], st_matrix_names[], st_range_names[],
    st_blend_mode_names[], st_seam_names[];

/* A Hugin lens's optional numbers, and the one of each name. */
#define ST_HUGIN_KEYS ST_NAMES("a", "b", "c", "d", "e", "g", "t")
double *st_hugin_term(struct st_lens_params *lens, int index);

/* In the order of ST_POSE_KEYS, as is the range that each may have. */
double *st_pose_field(struct st_pose *pose, int index);
struct st_range st_pose_range(int index);

void st_read_panorama(struct st_key key, struct st_config *config);
void st_read_cameras(struct st_key key, struct st_config *config); /* after the panorama */
void st_read_views(struct st_key key, struct st_config *config);   /* likewise */
void st_read_privacy(struct st_key key, struct st_config *config); /* after the cameras */
void st_read_streams(struct st_key key, struct st_config *config); /* after cameras and views */
void st_read_onvif(struct st_key key, struct st_config *config);   /* after streams and control */
void st_stream_config_clear(struct st_stream_config *stream);

/* The limits, presets and tours in a view's group. NULL after an earlier error. */
struct st_ptz *st_read_ptz(struct st_key key, const struct st_view *view);

/* The name of one of @config's views, for the caller to free; NULL for the panorama. */
char *st_read_view_choice(struct st_key key, const struct st_config *config);

/* @zone is the default for their times, and may be NULL. */
void st_read_overlays(struct st_key key, struct st_size canvas, bool is_of_view, const char *zone,
                      struct st_overlays *overlays);

/* A `timezone`, or else @fallback, which may be NULL. The caller frees it. */
char *st_read_time_zone(struct st_key key, const char *fallback);

/* Of any but a cubemap and the ground. */
struct st_range st_hfov_range(enum st_projection projection);

/* Why @camera cannot stand where it does, or NULL if it can. */
const char *st_position_fault(const struct st_panorama *panorama, const struct st_camera *camera);

/* Reads `source` or `pipeline`, and `capture`, from a camera's group. */
void st_read_source(struct st_key camera, struct st_source_config *source);

/* A group's `source`, which is required, or else its `pipeline`, which sets @is_pipeline. */
struct st_key st_source_key(struct st_key group, bool *is_pipeline);

/* Tells what @text names. Only a sim: can be wrong. */
bool st_source_locate(struct st_source_config *source, const char *text, const char *folder,
                      GError **error);
void st_source_config_clear(struct st_source_config *source);

/* Reads the parts of a pose that a group with the @keys has. Each defaults to 0. */
struct st_pose st_read_pose(struct st_key key, const char *const keys[]);

/* Reads an address and a port at which no stream of @config is served. False if @key is absent or
 * wrong. The caller frees @host either way. */
bool st_read_listen(struct st_key key, const struct st_config *config, char **host, int *port);

struct st_rate st_read_rate(struct st_key key, struct st_rate fallback);

/* Reads left, right, top and bottom from @group. They default to the edges of a picture of @size,
 * and may lie up to @overhang pixels outside it. */
struct st_rect st_read_rect(struct st_key group, struct st_size size, int overhang);
