/* A rig's config file, as docs/configuration.md describes it. Immutable once read and
 * reference-counted, so any thread may use it. What it returns lives as long as it does. */
#pragma once

#include "frame.h"

G_BEGIN_DECLS

typedef struct st_config StConfig;
struct st_context_params;

/* Reads and checks the file, and adds its saved adjustments and drawn masks. Opens no source.
 * Errors are ST_ERROR_INVALID, and give file, line, key, the value found and what is allowed. */
ST_API struct st_config *st_config_load(const char *path, GError **error);

/* Reads @text as it stands: UTF-8 without a BOM, of up to 1 MiB. @path is for messages, and
 * relative paths start at its folder. */
ST_API struct st_config *st_config_parse(const char *text, const char *path, GError **error);

ST_API struct st_config *st_config_ref(struct st_config *config);
ST_API void st_config_unref(struct st_config *config); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StConfig, st_config_unref)

/* For st_device_open(): `backend`, `memory` and the like. */
ST_API const struct st_device_params *st_config_device_params(const struct st_config *config);

/* For st_context_new() and st_geometry_new(): the cameras, the panorama and how to blend them. */
ST_API const struct st_context_params *st_config_context_params(const struct st_config *config);

/* The panorama's `fps`. */
ST_API struct st_rate st_config_rate(const struct st_config *config);

ST_API int st_config_camera_count(const struct st_config *config);

struct st_camera_info {
    const char *name;        /* NULL if there is no such camera */
    struct st_size size;     /* that the calibration holds for */
    struct st_colour colour; /* the default, as its `matrix` and `range` change it */
    int64_t offset_ns;       /* `offset_ms`: added to its timestamps before frames are matched */
};

/* @camera counts from 0. */
ST_API struct st_camera_info st_config_camera(const struct st_config *config, int camera);

ST_API int st_config_view_count(const struct st_config *config);

struct st_view_info {
    const char *name;    /* NULL if there is no such view */
    struct st_view view; /* with the angles at which it starts */
};

/* @view counts from 0. */
ST_API struct st_view_info st_config_view(const struct st_config *config, int view);

G_END_DECLS
