/* A sampler: a list of sample points where the backend can read them. Each is for one thread at a
 * time, which need not be the one that stitches. */
#pragma once

#include "lib/backend/device.h"

typedef struct st_sampler StSampler;

/* Copies the points, and refuses any that fail the proof of bounds. @sizes are those of the frames
 * that they lie in. It allocates, so keep it off the frame thread. References @device. */
struct st_sampler *st_sampler_new(struct st_device *device, const struct st_sample_point points[],
                                  uint32_t count, const struct st_size sizes[ST_MAX_CAMERAS],
                                  GError **error);
void st_sampler_free(struct st_sampler *sampler); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StSampler, st_sampler_free)

/* Takes new positions from @points, which are otherwise those that it has. They are proved too. */
bool st_sampler_move(struct st_sampler *sampler, const struct st_sample_point points[],
                     GError **error);

/* One sampling pass. Fills in a sample for each point: the camera's own levels, with no gain or
 * shading. The table is validated as for a stitch. Sets the bits of the cameras that were @read;
 * the others are absent or were refused, and read zero. False if the device has failed, or checked
 * mode has found a violation. */
bool st_sampler_run(struct st_sampler *sampler, const struct st_camera_table *table,
                    struct st_sample samples[], uint32_t *read, GError **error);
