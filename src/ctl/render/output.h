/* Stitches sets into the file that `stitchctl render` writes. It appears whole, or not at all.
 * One thread. */
#pragma once

#include "config/config.h"
#include "ctl/commands.h"
#include "ctl/render/view.h"
#include "lib/context.h"
#include "media/encode/movie.h"
#include "osd/osd.h"

static inline bool st_render_type_is_picture(enum st_file_kind type)
{
    return type == ST_FILE_PNG || type == ST_FILE_JPEG;
}

struct st_render_params {
    const char *path;
    enum st_file_kind type;
    struct st_render_view view;
    struct st_rate fps;
    struct st_movie_options movie; /* only for an .mp4 */
    struct st_osd_time start;      /* of the footage, for overlays */
};

typedef struct st_render_output StRenderOutput;

/* @config, and what @params point to, must outlive it. */
struct st_render_output *st_render_output_new(const struct st_render_params *params,
                                              const struct st_config *config,
                                              struct st_device *device, GError **error);

/* Starts to stitch @set, and writes the panorama before it; a picture takes only one. @number is
 * the frame's in the footage. @audio_ns is the set's place in the movie's audio, or ST_NO_TIME if
 * that just goes on. */
bool st_render_output_add(struct st_render_output *output, const struct st_frame_set *set,
                          int64_t number, int64_t audio_ns, GError **error);

/* If the stitch in progress fails, its error replaces @error, of which it is the likely cause. */
void st_render_output_explain(struct st_render_output *output, GError **error);

bool st_render_output_finish(struct st_render_output *output, GError **error);

/* Takes NULL. Leaves nothing behind of an unfinished file. */
void st_render_output_free(struct st_render_output *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StRenderOutput, st_render_output_free)
