#include "lib/backend/paint.h"

#include "kernels/privacy.h"
#include "lib/backend/backend.h"
#include "lib/privacy/stencil.h"
#include "lib/util/image.h"

struct st_loaded_stencil {
    int references; /* atomic */
    struct st_device *device;
    struct st_buffer buffer; /* the blocks, and then the spans */
    struct st_paint paint;   /* with no picture */
};

struct st_loaded_stencil *st_device_load_stencil(struct st_device *device,
                                                 const struct st_stencil *stencil, GError **error)
{
    const struct st_paint own = st_stencil_tables(stencil);
    const size_t block_bytes = own.block_count * sizeof(*own.blocks);
    const size_t span_bytes = own.span_count * sizeof(*own.spans);

    if (!st_device_check(device, error))
        return NULL;

    struct st_loaded_stencil *loaded = g_new(struct st_loaded_stencil, 1);
    *loaded = (struct st_loaded_stencil){
        1, device, { "stencil", MAX(block_bytes + span_bytes, 1) }, own
    };
    bool is_ok = device->ops->take_buffer(device, &loaded->buffer, 0, error);
    if (is_ok && own.block_count > 0) {
        uint8_t *data = loaded->buffer.data;

        loaded->paint.blocks = (const void *)data;
        loaded->paint.spans = (const void *)(data + block_bytes);
        is_ok = device->ops->send(device, data, own.blocks, block_bytes, error) &&
                device->ops->send(device, data + block_bytes, own.spans, span_bytes, error);
    }
    if (is_ok)
        return loaded;
    st_loaded_stencil_unref(loaded);
    return NULL;
}

void st_loaded_stencil_unref(struct st_loaded_stencil *loaded)
{
    if (!loaded || __atomic_sub_fetch(&loaded->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    loaded->device->ops->drop_buffer(loaded->device, &loaded->buffer);
    g_free(loaded);
}

/* A mirrored frame's later uploads would wipe the paint off, and its host side would have none. */
bool st_frame_is_painted_on_copy(const struct st_frame *frame)
{
    ST_SCOPED_LOCK(&frame->device->lock);
    return !frame->is_expendable || frame->is_mirrored;
}

static bool may_paint_in_place(struct st_frame *frame)
{
    if (st_frame_is_painted_on_copy(frame))
        return false;

    ST_SCOPED_LOCK(&frame->device->lock);
    return !frame->is_claimed && !frame->stencil;
}

static bool run(struct st_frame *to, struct st_frame *from, const struct st_paint *paint,
                GError **error)
{
    if (to->device->ops->paint)
        return (to == from || st_demand_whole(st_frame_backing(from), error)) &&
               to->device->ops->paint(to, st_frame_backing(from), paint, error);

    if (to != from)
        st_image_copy(&to->kernel_image, &from->kernel_image);
    ST_SCOPED_LOCK(&to->job_lock); /* against st_frame_read() */
    st_paint_on_host(paint);
    return true;
}

struct st_frame *st_frame_paint(struct st_frame *frame, struct st_loaded_stencil *stencil,
                                int black, struct st_pool *copies, bool is_shared, GError **error)
{
    struct st_device *device = stencil->device;
    struct st_paint paint = stencil->paint;
    GError *failure = NULL;

    if (frame->device != device ||
        !st_frame_change_state(frame, ST_FRAME_SUBMITTED, ST_FRAME_SUBMITTED, NULL))
        return st_invalid_null(error, "its frame has not been submitted, or is of another device");
    if (frame->stencil == stencil)
        return st_frame_ref(frame);

    g_autoptr(StFrame) painted =
        !is_shared && may_paint_in_place(frame) ? st_frame_ref(frame) : st_pool_acquire(copies, 0);
    if (!st_device_check(device, error))
        return NULL;
    if (!painted)
        return st_fail_null(error, "there is no memory for a copy of its frame");

    __atomic_add_fetch(&stencil->references, 1, __ATOMIC_RELAXED);
    painted->stencil = stencil;
    if (painted != frame) {
        painted->serial = frame->serial;
        painted->with_backend = true;
        painted->original = device->ops->paint ? st_frame_ref(frame) : NULL;
        st_frame_set_alpha_mask(painted, frame->alpha_mask);
    }
    paint.image = painted->kernel_image;
    paint.black = (uint32_t)black;
    if (!run(painted, frame, &paint, &failure)) {
        st_device_fail(device, failure);
        st_device_check(device, error);
        return NULL;
    }
    st_frame_change_state(painted, ST_FRAME_HOST, ST_FRAME_SUBMITTED, NULL);
    return g_steal_pointer(&painted);
}

bool st_frame_is_painting_of(const struct st_frame *painted, const struct st_frame *frame)
{
    if (painted->device != frame->device)
        return false;

    ST_SCOPED_LOCK(&frame->device->lock);
    return frame->state == ST_FRAME_SUBMITTED && painted->serial == frame->serial;
}

void st_frame_release_original(struct st_frame *painted)
{
    struct st_device *device = painted->device;
    struct st_frame *original = st_frame_take_original(painted);
    GError *failure = NULL;

    if (original && st_device_is_ok(device) && !device->ops->reclaim(painted, &failure))
        st_device_fail(device, failure);
    st_frame_unref(original);
}
