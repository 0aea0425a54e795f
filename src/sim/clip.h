/* A short loop of video for a rig's cameras, made to exercise a stitch rather than to be its truth:
 * a swaying rig outdoors, with near things that pass across the seams. The cameras stand apart,
 * differ in exposure and flare, and have noise. It takes a few nanoseconds a pixel. Any thread. */
#pragma once

#include "lib/rig/rig.h"
#include "lib/util/colour.h"

typedef struct st_clip StClip;

/* The motion repeats after @frames. Borrows @rig. */
struct st_clip *st_clip_new(const struct st_rig *rig, int frames);
void st_clip_free(struct st_clip *clip); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StClip, st_clip_free)

/* Fills @image, of any format, in limited range, with what @camera sees in @frame, which is not
 * negative. The same arguments give the same pixels. */
void st_clip_draw(const struct st_clip *clip, int camera, int frame, const struct st_image *image);
