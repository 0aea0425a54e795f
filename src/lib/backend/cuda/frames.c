/* The kinds of frame that a GPU has.
 *
 * Mirrored: a pinned buffer and its twin in device memory, for a discrete GPU.
 * Managed: one allocation, attached either to the host or to the kernels' stream. A Jetson faults
 * if the CPU touches managed memory that is not attached to the host while any kernel runs.
 * Imported: another's device memory, used in place, or through a buffer if it is misaligned.
 * On the GPU: device memory of our own, which is treated as an imported frame is. */
#include <string.h>

#include "kernels/stitch_cuda.h"
#include "lib/backend/cuda/backend.h"
#include "lib/util/image.h"

enum {
    MAX_TEXTURE_PITCH = 1 << 19, /* bytes; every GPU allows at least this */
    MAX_BACKLOG = 256,
    TAIL_STEP = 64 << 10, /* bytes */
    MAX_TAIL = 8 << 20,
};

static struct st_cuda *cuda_of(const struct st_frame *frame)
{
    return (struct st_cuda *)frame->device;
}

static bool is_managed(const struct st_frame *frame)
{
    return frame->pool && frame->memory.kind == ST_HOST_MEMORY && cuda_of(frame)->is_managed;
}

static bool create_textures(struct st_frame *frame, GError **error)
{
    /* A packed picture is seen twice: as texels of two bytes for luma, and of four for chroma. */
    static const struct texture_shape {
        int plane, texel_bytes;
    } shapes[ST_FORMAT_COUNT][ST_MAX_PLANES] = {
        [ST_FORMAT_UYVY] = { { 0, 2 }, { 0, 4 } },
        [ST_FORMAT_YUY2] = { { 0, 2 }, { 0, 4 } },
        [ST_FORMAT_NV12] = { { 0, 1 }, { 1, 2 } },
        [ST_FORMAT_I420] = { { 0, 1 }, { 1, 1 }, { 2, 1 } },
    };
    static const struct cudaTextureDesc sampling = {
        .addressMode = { cudaAddressModeClamp, cudaAddressModeClamp },
        .filterMode = cudaFilterModeLinear,
        .readMode = cudaReadModeNormalizedFloat,
    };
    const struct st_layout *layout = &frame->kernel_image.layout;

    for (int i = 0; i < ST_MAX_PLANES && shapes[layout->format][i].texel_bytes; i++) {
        struct texture_shape shape = shapes[layout->format][i];
        int second = shape.texel_bytes >= 2 ? 8 : 0, rest = shape.texel_bytes == 4 ? 8 : 0;
        struct cudaResourceDesc resource = {
            .resType = cudaResourceTypePitch2D,
            .res.pitch2D = {
                .devPtr = frame->kernel_image.planes[shape.plane],
                .desc = { 8, second, rest, rest, cudaChannelFormatKindUnsigned },
                .width = i == 0 ? layout->width : (layout->width + 1) / 2,
                .height = st_layout_rows(layout, shape.plane),
                .pitchInBytes = layout->pitch[shape.plane],
            },
        };
        cudaTextureObject_t texture;

        if (frame->memory.kind == ST_CUDA_ARRAYS)
            resource = (struct cudaResourceDesc){ cudaResourceTypeArray,
                                                  .res.array.array = resource.res.pitch2D.devPtr };
        if (!ST_CUDA(error, cudaCreateTextureObject, &texture, &resource, &sampling, NULL))
            return false;
        frame->textures[i] = texture;
    }
    return true;
}

/* @box is in luma pixels, with even edges except at the picture's own. */
static bool copy_box(const struct st_image *to, const struct st_image *from, struct st_rect box,
                     enum cudaMemcpyKind kind, cudaStream_t stream, GError **error)
{
    const enum st_format format = to->layout.format;
    const struct st_layout before = { format, box.left, box.top };
    const struct st_layout inside = { format, box.right - box.left, box.bottom - box.top };

    for (int plane = 0; plane < st_format_planes(format); plane++) {
        const size_t to_pitch = to->layout.pitch[plane], from_pitch = from->layout.pitch[plane];
        const size_t top = st_layout_rows(&before, plane),
                     left = st_layout_row_bytes(&before, plane);

        if (!ST_CUDA(error, cudaMemcpy2DAsync, to->planes[plane] + top * to_pitch + left, to_pitch,
                     from->planes[plane] + top * from_pitch + left, from_pitch,
                     st_layout_row_bytes(&inside, plane), st_layout_rows(&inside, plane), kind,
                     stream))
            return false;
    }
    return true;
}

static bool copy_on_gpu(const struct st_image *to, const struct st_image *from, cudaStream_t stream,
                        GError **error)
{
    return copy_box(to, from, (struct st_rect){ 0, to->layout.width, 0, to->layout.height },
                    cudaMemcpyDeviceToDevice, stream, error);
}

static bool attach(const struct st_frame *frame, unsigned side, cudaStream_t stream, GError **error)
{
    return ST_CUDA(error, cudaStreamAttachMemAsync, stream,
                   st_cuda_allocation_of(cuda_of(frame), frame->kernel_image.planes[0]), 0, side);
}

/* Only synchronising a stream hands managed memory back: an event does not, if work follows it. */
static bool return_to_host(const struct st_frame *frame, cudaStream_t stream, GError **error)
{
    return attach(frame, cudaMemAttachHost, stream, error) &&
           st_cuda_await_stream(cuda_of(frame), stream, false, error);
}

/* A frame's life */

static bool allocate_side(struct st_cuda *cuda, enum st_cuda_memory kind, struct st_image *side,
                          GError **error)
{
    const size_t bytes = st_layout_bytes(&side->layout);

    if (!st_cuda_allocate(cuda, kind, bytes, &side->planes[0], error))
        return false;
    *side = st_image_in_block(side->planes[0], side->layout);

    /* A panorama's padding is downloaded with it, and must not show what the GPU held before. */
    if (kind == ST_CUDA_DEVICE)
        return ST_CUDA(error, cudaMemsetAsync, side->planes[0], 0, bytes, cuda->background) &&
               st_cuda_await_stream(cuda, cuda->background, false, error);
    memset(side->planes[0], 0, bytes);
    return true;
}

bool st_cuda_frame_allocate(struct st_frame *frame, GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(frame->device);

    frame->kernel_image.layout = frame->memory.image.layout;
    frame->is_mirrored = !cuda->is_managed && frame->memory.kind == ST_HOST_MEMORY;
    if (frame->is_mirrored)
        return allocate_side(cuda, ST_CUDA_PINNED, &frame->memory.image, error) &&
               allocate_side(cuda, ST_CUDA_DEVICE, &frame->kernel_image, error) &&
               st_cuda_create_event(&frame->event, error) &&
               st_cuda_create_event(&frame->early_event, error) && create_textures(frame, error);

    if (!allocate_side(cuda, is_managed(frame) ? ST_CUDA_MANAGED : ST_CUDA_DEVICE,
                       &frame->kernel_image, error))
        return false;
    frame->memory.image = frame->kernel_image;
    frame->memory.stream = cuda->uploads;
    return st_cuda_create_event(&frame->event, error) && create_textures(frame, error);
}

/* Managed memory is not taken: on a Jetson, whether the GPU may touch it is up to its owner. */
static bool check_address(const struct st_cuda *cuda, const void *address, int plane,
                          GError **error)
{
    struct cudaPointerAttributes found = { 0 };
    const cudaError_t status = cudaPointerGetAttributes(&found, address);

    /* Before CUDA 11 an ordinary pointer is an error, which its owner must not find later. */
    if (status == cudaErrorInvalidValue)
        cudaGetLastError();
    else if (!st_cuda_succeeded(status, "cudaPointerGetAttributes", error))
        return false;
#if CUDART_VERSION >= 10000
    const bool is_device_memory = found.type == cudaMemoryTypeDevice;
#else
    const bool is_device_memory = found.memoryType == cudaMemoryTypeDevice && !found.isManaged;
#endif
    return (is_device_memory && found.device == cuda->base.gpu_number) ||
           st_invalid(error, "plane %d has a byte at %p, which is not device memory of GPU %d",
                      plane, address, cuda->base.gpu_number);
}

/* A texture clamps at its array's edge, so that must be the picture's. */
static bool check_array(const struct st_image *image, int plane, GError **error)
{
    const struct st_layout *layout = &image->layout;
    const int channels = plane > 0 && layout->format == ST_FORMAT_NV12 ? 2 : 1;
    const size_t width = st_layout_row_bytes(layout, plane) / channels;
    const size_t height = st_layout_rows(layout, plane);
    struct cudaChannelFormatDesc texel;
    struct cudaExtent extent;
    unsigned flags;

    if (cudaArrayGetInfo(&texel, &extent, &flags, (cudaArray_t)image->planes[plane])) {
        cudaGetLastError();
        return st_invalid(error, "plane %d is not a CUDA array", plane);
    }
    return (texel.f == cudaChannelFormatKindUnsigned && texel.x == 8 &&
            texel.y + texel.z + texel.w == 8 * (channels - 1) && extent.width == width &&
            extent.height == height && extent.depth == 0) ||
           st_invalid(error,
                      "plane %d is an array of %zux%zu texels of %d bits; expected %zux%zu of %d",
                      plane, extent.width, extent.height, texel.x + texel.y + texel.z + texel.w,
                      width, height, 8 * channels);
}

static bool suits_texture(const struct st_memory *memory, int plane)
{
    const size_t pitch = memory->image.layout.pitch[plane];

    return (uintptr_t)memory->image.planes[plane] % ST_PLANE_ALIGNMENT == 0 &&
           pitch % ST_PITCH_ALIGNMENT == 0 && pitch <= MAX_TEXTURE_PITCH &&
           memory->bytes[plane] >= pitch * st_layout_rows(&memory->image.layout, plane);
}

bool st_cuda_frame_import(struct st_frame *frame, GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(frame->device);
    const struct st_memory *memory = &frame->memory;
    const struct st_layout *layout = &memory->image.layout;
    bool is_aligned = true;

    for (int plane = 0; plane < st_format_planes(layout->format); plane++) {
        const uint8_t *start = memory->image.planes[plane];

        if (memory->kind == ST_CUDA_ARRAYS
                ? !check_array(&memory->image, plane, error)
                : !check_address(cuda, start, plane, error) ||
                      !check_address(cuda, start + memory->bytes[plane] - 1, plane, error))
            return false;
        is_aligned &= memory->kind == ST_CUDA_ARRAYS || suits_texture(memory, plane);
    }

    frame->kernel_image = memory->image;
    if (!is_aligned) {
        const struct st_layout own =
            st_device_layout(layout->format, layout->width, layout->height);
        struct st_cuda_buffer *buffer =
            st_cuda_buffer_take(cuda, ST_CUDA_DEVICE, 0, st_layout_bytes(&own), error);

        if (!(frame->buffer = buffer))
            return false;
        frame->kernel_image = st_image_in_block(buffer->data, own);
    }
    return st_cuda_create_event(&frame->event, error) && create_textures(frame, error);
}

void st_cuda_frame_release(struct st_frame *frame)
{
    struct st_cuda *cuda = st_cuda_enter(frame->device);

    /* One that was dropped unstitched may still be being copied. */
    if (frame->event && (frame->is_mirrored || frame->buffer))
        st_cuda_await_event(cuda, frame->event, false, NULL);
    if (frame->event)
        ST_CUDA_CLEAN_UP(cuda, cudaEventDestroy, frame->event);
    if (frame->early_event)
        ST_CUDA_CLEAN_UP(cuda, cudaEventDestroy, frame->early_event);
    for (int i = 0; i < ST_MAX_PLANES && frame->textures[i]; i++)
        ST_CUDA_CLEAN_UP(cuda, cudaDestroyTextureObject, frame->textures[i]);

    st_cuda_buffer_unref(cuda, frame->buffer);
    if (frame->pool)
        st_cuda_release(cuda, is_managed(frame) ? ST_CUDA_MANAGED : ST_CUDA_DEVICE,
                        frame->kernel_image.planes[0]);
    if (frame->is_mirrored)
        st_cuda_release(cuda, ST_CUDA_PINNED, frame->memory.image.planes[0]);
}

/* To the GPU and back */

/* Once about a thousand commands wait in a stream, CUDA blocks whoever adds another, with no time
 * limit. So wait first, with one, for the uploads that are long overdue. */
static bool limit_backlog(struct st_cuda *cuda, int commands, GError **error)
{
    bool has_room = true;

    ST_SCOPED_LOCK(&cuda->backlog_lock);
    cuda->backlog += commands;
    if (cuda->backlog >= MAX_BACKLOG) {
        has_room = st_cuda_await_event(cuda, cuda->backlog_mark, false, error) &&
                   ST_CUDA(error, cudaEventRecord, cuda->backlog_mark, cuda->uploads);
        cuda->backlog = has_room ? commands : MAX_BACKLOG;
    }
    return has_room;
}

bool st_cuda_frame_upload(struct st_frame *frame, const struct st_footprint *part, GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(frame->device);
    int strips = 0;

    for (int i = 0; i < ST_MAX_STRIPS; i++)
        strips += part->strips[i].right > 0;
    if (!limit_backlog(cuda, strips * st_format_planes(frame->kernel_image.layout.format) + 1,
                       error))
        return false;

    for (int i = 0; i < ST_MAX_STRIPS; i++)
        if (part->strips[i].right > 0 &&
            !copy_box(&frame->kernel_image, &frame->memory.image, part->strips[i],
                      cudaMemcpyHostToDevice, cuda->uploads, error))
            return false;
    return ST_CUDA(error, cudaEventRecord, frame->event, cuda->uploads);
}

bool st_cuda_frame_submit(struct st_frame *frame, GError **error)
{
    if (frame->is_mirrored)
        return st_cuda_frame_upload(frame, &frame->resident, error);

    struct st_cuda *cuda = st_cuda_enter(frame->device);
    if (is_managed(frame))
        return attach(frame, cudaMemAttachSingle, cuda->kernels, error) &&
               ST_CUDA(error, cudaEventRecord, frame->event, cuda->kernels);

    /* In the owner's stream, so that ours do not wait for it before they need the frame. */
    return (!frame->buffer ||
            copy_on_gpu(&frame->kernel_image, &frame->memory.image, frame->memory.stream, error)) &&
           ST_CUDA(error, cudaEventRecord, frame->event, frame->memory.stream);
}

/* A frame that was dropped unstitched may still be on its way to the GPU. No kernel can be using
 * it, so a managed one comes back through a stream that has no stitch to wait for. */
bool st_cuda_frame_reclaim(struct st_frame *frame, GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(frame->device);

    return st_cuda_await_event(cuda, frame->event, false, error) &&
           (!is_managed(frame) || return_to_host(frame, cuda->uploads, error));
}

bool st_cuda_frame_read(const struct st_frame *frame, void *to, const void *from, size_t bytes,
                        GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(frame->device);

    return st_cuda_fetch(cuda, to, from, bytes, cuda->kernels, error);
}

static bool copy_arrays(const struct st_image *to, const struct st_image *from,
                        enum cudaMemcpyKind kind, cudaStream_t stream, GError **error)
{
    for (int plane = 0; plane < st_format_planes(to->layout.format); plane++)
        if (!ST_CUDA(error, cudaMemcpy2DFromArrayAsync, to->planes[plane], to->layout.pitch[plane],
                     (cudaArray_const_t)from->planes[plane], 0, 0,
                     st_layout_row_bytes(&to->layout, plane), st_layout_rows(&to->layout, plane),
                     kind, stream))
            return false;
    return true;
}

/* Not in the kernels' stream, where it would delay a stitch, unless @from is attached to that. */
bool st_cuda_frame_copy(struct st_frame *to, const struct st_frame *from, GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(from->device);
    const struct st_image *image = &to->memory.image;
    const struct st_rect whole = { 0, image->layout.width, 0, image->layout.height };
    const enum cudaMemcpyKind kind =
        to->is_mirrored ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice;
    cudaStream_t stream = is_managed(from) ? cuda->kernels : cuda->uploads;

    if (!ST_CUDA(error, cudaStreamWaitEvent, stream, from->event, 0) ||
        (is_managed(to) && !attach(to, cudaMemAttachSingle, stream, error)) ||
        !(from->memory.kind == ST_CUDA_ARRAYS
              ? copy_arrays(image, &from->kernel_image, kind, stream, error)
              : copy_box(image, &from->kernel_image, whole, kind, stream, error)))
        return false;
    if (is_managed(to))
        return return_to_host(to, stream, error);
    return ST_CUDA(error, cudaEventRecord, to->event, stream) &&
           st_cuda_await_imminent(cuda, to->event, false, error);
}

/* In the kernels' stream, to which managed frames are attached. */
bool st_cuda_frame_paint(struct st_frame *to, struct st_frame *from, const struct st_paint *paint,
                         GError **error)
{
    struct st_cuda *cuda = st_cuda_enter(to->device);
    const struct st_image *copy = &to->kernel_image, *original = &from->kernel_image;

    if (st_cuda_before_launch(from, false, error) &&
        (to == from ||
         (from->memory.kind == ST_CUDA_ARRAYS
              ? copy_arrays(copy, original, cudaMemcpyDeviceToDevice, cuda->kernels, error)
              : copy_on_gpu(copy, original, cuda->kernels, error))) &&
        ST_CUDA(error, st_cuda_paint, paint, cuda->kernels) &&
        ST_CUDA(error, cudaEventRecord, to->event, cuda->kernels))
        return true;
    st_cuda_await_stream(cuda, cuda->kernels, true, NULL); /* before the frames are let go */
    return false;
}

/* Round a launch */

bool st_cuda_before_launch(struct st_frame *frame, bool is_target, GError **error)
{
    if (is_managed(frame))
        return !is_target || attach(frame, cudaMemAttachSingle, cuda_of(frame)->kernels, error);
    if (is_target && frame->is_mirrored)
        return true;
    return (!is_target || ST_CUDA(error, cudaEventRecord, frame->event, frame->memory.stream)) &&
           ST_CUDA(error, cudaStreamWaitEvent, cuda_of(frame)->kernels, frame->event, 0);
}

/* Waking a proxy, and then the thread that waits, takes as long as downloading a megabyte or so. So
 * they are woken by an early event, and the tail of the download hides the delay. */
static bool download(struct st_frame *target, GError **error)
{
    struct st_cuda *cuda = cuda_of(target);
    uint8_t *to = target->memory.image.planes[0], *from = target->kernel_image.planes[0];
    const size_t bytes = st_layout_bytes(&target->kernel_image.layout);
    const size_t tail = TAIL_STEP + __atomic_load_n(&cuda->tail_bytes, __ATOMIC_RELAXED);
    const size_t head = (bytes - MIN(tail, bytes)) / TAIL_STEP * TAIL_STEP;

    return (head == 0 || ST_CUDA(error, cudaMemcpyAsync, to, from, head, cudaMemcpyDeviceToHost,
                                 cuda->kernels)) &&
           ST_CUDA(error, cudaEventRecord, target->early_event, cuda->kernels) &&
           ST_CUDA(error, cudaMemcpyAsync, to + head, from + head, bytes - head,
                   cudaMemcpyDeviceToHost, cuda->kernels);
}

/* The tail grows for as long as it is over by the time that the thread is awake. */
static bool await_download(struct st_frame *target, GError **error)
{
    struct st_cuda *cuda = cuda_of(target);

    if (st_cuda_is_pending(cuda, target->early_event)) {
        if (!st_cuda_await_event(cuda, target->early_event, true, error))
            return false;

        const size_t tail = __atomic_load_n(&cuda->tail_bytes, __ATOMIC_RELAXED);
        __atomic_store_n(&cuda->tail_bytes,
                         st_cuda_is_pending(cuda, target->event) ? tail - tail / 8
                                                                 : MIN(tail + TAIL_STEP, MAX_TAIL),
                         __ATOMIC_RELAXED);
    }
    return st_cuda_await_imminent(cuda, target->event, true, error);
}

bool st_cuda_after_launch(struct st_frame *target, GError **error)
{
    cudaStream_t stream = cuda_of(target)->kernels;

    if (is_managed(target))
        return attach(target, cudaMemAttachHost, stream, error);
    return (!target->is_mirrored || download(target, error)) &&
           (!target->buffer ||
            copy_on_gpu(&target->memory.image, &target->kernel_image, stream, error)) &&
           ST_CUDA(error, cudaEventRecord, target->event, stream);
}

/* A Jetson hands managed memory back when its stream is synchronised, which also waits for any
 * stitches that were queued later. */
bool st_cuda_await_target(struct st_frame *target, GError **error)
{
    struct st_cuda *cuda = cuda_of(target);

    if (is_managed(target))
        return st_cuda_await_stream(cuda, cuda->kernels, true, error);
    return target->is_mirrored ? await_download(target, error)
                               : st_cuda_await_imminent(cuda, target->event, true, error);
}
