/* The element's properties that choose a view and steer it. */
#pragma once

#include <gst/gst.h>

#include "config/config.h"

/* Installs them with the ids from @first on. */
void st_steering_install(GObjectClass *class, guint first);

struct st_steering *st_steering_new(void);
void st_steering_free(struct st_steering *steering);

/* Any thread. @property counts from 0. */
void st_steering_set(struct st_steering *steering, guint property, const GValue *value);
void st_steering_get(struct st_steering *steering, guint property, GValue *value);

/* The rest is for the aggregator's thread, or while that is stopped. */

/* Takes up all that has been set. @config must last until the stop. */
bool st_steering_start(struct st_steering *steering, const struct st_config *config,
                       GError **error);
void st_steering_stop(struct st_steering *steering);

/* Takes up a new `view`. After an error, the old one stays. */
bool st_steering_choose(struct st_steering *steering, GError **error);

/* The name of the view that was taken up; NULL for the panorama. */
const char *st_steering_view(const struct st_steering *steering);

/* Makes the moves that have been set, and gives the view's @angles for the frame of @pts_ns. A move
 * that is refused is an error, but the angles are good. */
bool st_steering_advance(struct st_steering *steering, int64_t pts_ns,
                         struct st_view_angles *angles, GError **error);
