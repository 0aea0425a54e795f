/* Asking a running stitchd through its control socket. Main thread. */
#pragma once

#include "lib/util/json.h"

/* Parses a command line that has --socket besides @options, and takes its first operand as RIG.
 * Leaves the operands in @argv. */
bool st_remote_parse(const char *summary, const GOptionEntry options[], int argc, char **argv,
                     GError **error);

/* For a command whose first operand may be something else. NULL is the only one that is running. */
void st_remote_set_rig(char *rig);

/* Replaces *@result with a response in JSON. @body may be NULL. A refusal becomes the error. */
bool st_remote_request(const char *method, const char *path, const json_t *body, json_t **result,
                       GError **error);

void st_remote_print_json(const json_t *json);

/* A missing key reads as empty or zero, so that any release of stitchd can be shown. */
static inline const char *text_of(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));

    return value ? value : "";
}

static inline double number_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}
