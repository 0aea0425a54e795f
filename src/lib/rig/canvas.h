/* An output's projection in the form that the kernels of a view read. Any thread. */
#pragma once

#include "kernels/view.h"
#include "lib/rig/panorama.h"

/* @panorama is no ground view. Equal panoramas give equal bytes. */
struct st_canvas st_canvas_of(const struct st_panorama *panorama);

static inline struct st_xyz st_xyz_near(struct st_ray ray)
{
    return (struct st_xyz){ (float)ray.x, (float)ray.y, (float)ray.z };
}

static inline void st_axes_to_xyz(const struct st_axes *axes, struct st_xyz out[3])
{
    out[0] = st_xyz_near(axes->right);
    out[1] = st_xyz_near(axes->down);
    out[2] = st_xyz_near(axes->ahead);
}

/* Of the frames that hold its output, which is padded to even numbers. */
static inline struct st_size st_canvas_frame_size(const struct st_canvas *canvas)
{
    return (struct st_size){ (canvas->width + 1) & ~1, (canvas->height + 1) & ~1 };
}
