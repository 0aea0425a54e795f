/* Privacy masks as users give them: in the config, and drawn while the rig runs. Any thread. */
#pragma once

#include "config/config.h"
#include "lib/privacy/masks.h"
#include "lib/util/json.h"

const char *st_privacy_style_name(enum st_privacy_style style);

/* Adds the drawn masks of the stored file to a @config that nobody else holds yet. If they cannot
 * be read, its masks have a failure, so that nothing is shown. */
void st_config_load_drawn_masks(struct st_config *config);

/* False, with ST_ERROR_INVALID, if @config's masks have a failure. */
bool st_config_check_masks(const struct st_config *config, GError **error);

/* The mask of that @name that was drawn, or else the config's; NULL if there is neither. */
const struct st_privacy_mask *st_config_find_mask(const struct st_config *config, const char *name);

/* A variant of @config in which the drawn mask @name is as @body says, in the angles of @config's
 * panorama; or is gone, if @body is NULL. Errors are ST_ERROR_INVALID. */
struct st_config *st_config_draw_mask(struct st_config *config, const char *name, json_t *body,
                                      GError **error);

/* Writes @config's drawn masks to the stored file, atomically. */
bool st_config_store_drawn_masks(const struct st_config *config, GError **error);

/* The body of /api/v1/privacy; a new reference. Slow. */
json_t *st_config_masks_json(const struct st_config *config);

/* What the user should know of @mask, for the caller to free; or NULL. */
char *st_privacy_notice(const struct st_privacy_masks *masks, const struct st_privacy_mask *mask);

/* @text, which is @config's as revised for @rig, with masks that hide the same pixels as before.
 * Unless @path, where it is to be saved, is @config's own, the drawn masks are added. Logs what it
 * changes. The caller frees it. */
char *st_config_revise_masks(const char *text, const struct st_config *config,
                             const struct st_rig *rig, const char *path, GError **error);

/* Before a new config replaces any file at @path. The error is ST_ERROR_INVALID. */
bool st_config_file_check_no_masks(const char *path, GError **error);
