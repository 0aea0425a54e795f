/* A stencil: all that the privacy masks hide of one camera's frames of one size, as the tables of
 * kernels/privacy.h. Immutable. Any thread; slow for the frame thread. */
#pragma once

#include "kernels/privacy.h"
#include "lib/privacy/masks.h"

typedef struct st_stencil StStencil;

/* It has the masks of all the cameras that share @camera's frames. */
struct st_stencil *st_stencil_new(const struct st_privacy_masks *masks, int camera,
                                  struct st_size size);
void st_stencil_free(struct st_stencil *stencil);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StStencil, st_stencil_free)

/* With no picture. They are borrowed. */
struct st_paint st_stencil_tables(const struct st_stencil *stencil);

/* The cameras, as bits, whose stencils are not empty. */
uint32_t st_privacy_masked_cameras(const struct st_privacy_masks *masks);

/* A copy of @image, a picture from the camera of that @name, under @masks: a block for
 * st_image_in_block() with the @layout that this sets. Fails if the masks are not known. */
GBytes *st_privacy_paint_copy(const struct st_privacy_masks *masks, const char *name,
                              const struct st_image *image, int black, struct st_layout *layout,
                              GError **error);
