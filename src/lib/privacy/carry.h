/* Following a mask from one geometry of a rig to another, so that it stays on the same pixels of
 * the same cameras. Any thread. */
#pragma once

#include "lib/privacy/masks.h"

/* Sets @polygon to @mask's as the cameras of @rig show it, in the space that @turn makes of the
 * rig's. It is exact where the cameras have moved together, and else follows those that see each
 * corner. It may be one that st_polygon_close() refuses. False if nothing has moved, and it is the
 * same.
 */
bool st_privacy_carry(const struct st_privacy_masks *masks, const struct st_privacy_mask *mask,
                      const struct st_rig *rig, const struct st_pose *turn,
                      struct st_polygon *polygon);

/* Sets @carried to a mask for a config of @rig that hides all the pixels that @mask does: a polygon
 * as above, and a margin for the other cameras. Fails with ST_ERROR_INVALID if there is none. */
bool st_privacy_carry_to_config(const struct st_privacy_masks *masks,
                                const struct st_privacy_mask *mask, const struct st_rig *rig,
                                struct st_privacy_mask *carried, GError **error);
