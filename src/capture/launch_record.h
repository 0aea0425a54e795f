/* One stitch, held by references: quick to take on the frame thread, and made into a capture on
 * another. */
#pragma once

#include "config/config.h"
#include "lib/backend/device.h"

struct st_launch_record;

/* @stitch has been waited for, or has failed, and its frames are still held. It is the last of its
 * output. Pixels are held only if @config allows, and the panorama only if it is @finished. @device
 * must outlive the record. */
struct st_launch_record *st_launch_record_take(struct st_device *device, struct st_config *config,
                                               const struct st_stitch *stitch,
                                               uint64_t frame_number, bool finished);
void st_launch_record_free(struct st_launch_record *record); /* takes NULL */

/* The capture's file. Slow. @reason may be NULL for what the stitch itself found. */
GBytes *st_launch_record_capture(const struct st_launch_record *record, const char *reason,
                                 GError **error);

/* Stores @capture in the state directory, and removes all but the newest @keep. Returns its path,
 * for the caller to free. One thread at a time. */
char *st_archive_add(const char *state_directory, GBytes *capture, int keep, GError **error);
