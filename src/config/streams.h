/* What a config's streams show. Any thread. */
#pragma once

#include "config/config.h"

/* Stands for the panorama where views are numbered. */
#define ST_NO_VIEW (-1)

static inline int st_stream_view(const struct st_config *config,
                                 const struct st_stream_config *stream)
{
    return st_params_find_view(&config->context, stream->view);
}

/* The canvas of that @view as it is configured, or the panorama's. */
struct st_panorama st_config_canvas(const struct st_config *config, int view);

/* The number of the stream called @name, or -1. */
int st_config_find_stream(const struct st_config *config, const char *name);
