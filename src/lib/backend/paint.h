/* Painting a stencil of privacy masks over a camera's frame, before anything reads it. */
#pragma once

#include "lib/backend/device.h"

struct st_stencil;

/* A stencil where the backend can read it. It must be gone before its device is. Any thread. */
typedef struct st_loaded_stencil StLoadedStencil;

/* Copies @stencil. It allocates, so keep it off the frame thread. */
struct st_loaded_stencil *st_device_load_stencil(struct st_device *device,
                                                 const struct st_stencil *stencil, GError **error);
void st_loaded_stencil_unref(struct st_loaded_stencil *loaded); /* takes NULL; never waits */

/* A pool for st_frame_paint() to copy frames like those of @layout into. It has @frames, and adds
 * one whenever all are out. */
struct st_pool *st_pool_new_for_copies(struct st_device *device, const struct st_layout *layout,
                                       int frames, GError **error);

/* Whether painting each new frame of @frame's source will take a copy. */
bool st_frame_is_painted_on_copy(const struct st_frame *frame);

/* Frame thread. A reference to a submitted frame that shows @frame under @stencil, with a luma of
 * @black where that is solid. It is @frame itself if that is expendable and nothing has read it,
 * and else a copy from @copies. Both are for its format and size. Nothing waits for the GPU.
 *
 * A frame that @is_shared with a camera of another stencil is always copied. */
struct st_frame *st_frame_paint(struct st_frame *frame, struct st_loaded_stencil *stencil,
                                int black, struct st_pool *copies, bool is_shared, GError **error);

/* Whether @painted, which that returned, is what it would make of @frame. */
bool st_frame_is_painting_of(const struct st_frame *painted, const struct st_frame *frame);

/* A GPU's copy holds its original until a stitch or a sampling pass has read the copy. This waits
 * for the copy instead, and lets the original go. Any thread. */
void st_frame_release_original(struct st_frame *painted);
