/* NAME.stored.json: the presets and the privacy masks that were saved while a rig ran. It is found
 * as the saved adjustments are. docs/views.md has the format. Any thread; all of it does I/O. */
#pragma once

#include "lib/ptz/ptz.h"
#include "lib/util/json.h"

/* The whole file, as a new reference: an empty object if there is none. NULL if one is there but
 * cannot be read, being damaged, closed to this user or of a later version; it may hold masks. The
 * error is ST_ERROR_INVALID, and names the file. Unless it is NULL, @path gets the file's path or
 * NULL, for the caller to free. */
json_t *st_stored_read(const char *config_path, char **path, GError **error);

/* Replaces the file's @member with @value, which it borrows, atomically. The rest is kept. A file
 * that cannot be read is left as it is, and is an error. Errors are ST_ERROR_RUNTIME. */
bool st_stored_write(const char *config_path, const char *member, json_t *value, GError **error);

/* For the daemon: lets the user's other commands find the file that it uses. */
void st_stored_advertise(const char *config_path);

/* Gives @ptz the presets and the home that @stored, the whole file, has for @view, in place of any
 * earlier ones. A preset that the config has too is left out. */
void st_stored_load_view(const json_t *stored, const char *view, struct st_ptz *ptz);

/* What @stored has for @view, to be changed in place; it is added if there is none. An object with
 * "presets", a list, and perhaps "home". */
json_t *st_stored_view(json_t *stored, const char *view);

/* New references: {yaw, pitch, roll, hfov}, and that with the preset's name and token. */
json_t *st_angles_json(struct st_view_angles angles);
json_t *st_preset_json(const struct st_preset *preset);

bool st_preset_check_token(const char *token, GError **error);
