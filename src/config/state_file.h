/* Where the files are that hold what was saved for a config: NAME and a suffix, in the places that
 * docs/adjusting.md lists. The daemon and every command look in the same ones. Any thread. */
#pragma once

#include "lib/util/json.h"

/* The path, for the caller to free; NULL if there is no file. Appends a line to @notices, which
 * names @what it holds, for a place that is closed to this user or a file that is not used. */
char *st_state_file_find(const char *config_path, const char *suffix, const char *what,
                         GString *notices);

/* Fails if a place that comes before any file that is found may have one: it is closed to this
 * user, or has a link that leads nowhere. */
bool st_state_file_check_places(const char *config_path, const char *suffix, GError **error);

/* Reads a JSON object with a "version" from 1 to @latest. Errors name @path. */
json_t *st_state_file_read(const char *path, int latest, GError **error);

/* Where to write it, so that it will be found. The caller frees the path. Adds "config" to @json if
 * the file will have to say whose it is, and otherwise removes that. */
char *st_state_file_place(const char *config_path, const char *suffix, json_t *json);

/* If @path is the unit's file and everyone may read the config, lets them read that too, which the
 * unit's umask would not. */
void st_state_file_share(const char *config_path, const char *suffix, const char *path);

/* If the file at @path is found only through this process's environment or working directory, links
 * to it from the user's state directory, so that their other commands find it too. */
void st_state_file_advertise(const char *config_path, const char *suffix, const char *path);

enum {
    ST_MAX_STATE_FILE_BYTES = 16 << 20
};
