/* Starting a GPU, with an explanation when that fails. */
#include <errno.h>
#include <unistd.h>

#include "kernels/stitch_cuda.h"
#include "lib/backend/cuda/backend.h"
#include "lib/backend/cuda/facts.h"

struct st_cuda_versions st_cuda_versions(void)
{
    int driver = 0;

    return (struct st_cuda_versions){ ST_CUDA(NULL, cudaDriverGetVersion, &driver) ? driver : 0,
                                      CUDART_VERSION };
}

char *st_cuda_describe(int number)
{
    struct cudaDeviceProp gpu;

    if (!ST_CUDA(NULL, cudaGetDeviceProperties, &gpu, number))
        return NULL;
    return g_strdup_printf("%s, sm_%d%d, %d SMs, %zu MiB, %s, %s concurrent managed access",
                           gpu.name, gpu.major, gpu.minor, gpu.multiProcessorCount,
                           gpu.totalGlobalMem >> 20, gpu.integrated ? "integrated" : "discrete",
                           gpu.concurrentManagedAccess ? "with" : "without");
}

bool st_cuda_is_installed(GError **error)
{
    return st_cuda_versions().driver > 0 || st_fail(error, "no NVIDIA driver is installed");
}

bool st_cuda_check_permission(const char *const nodes[], GError **error)
{
    for (; *nodes; nodes++)
        if (access(*nodes, R_OK | W_OK) != 0 && (errno == EACCES || errno == EPERM))
            return st_fail(error,
                           "this user has no permission to open %s; add the user to the group "
                           "that owns it, usually video",
                           *nodes);
    return true;
}

static bool find_device(int number, int driver, GError **error)
{
    static const char *const nodes[] = {
        "/dev/nvidiactl",   "/dev/nvidia0",         "/dev/nvidia-uvm",       "/dev/nvmap",
        "/dev/nvhost-ctrl", "/dev/nvhost-ctrl-gpu", "/dev/nvgpu/igpu0/ctrl", NULL,
    };
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);

    /* CUDA has no error of its own for this, and which it gives instead depends on the platform. */
    if (status != cudaSuccess && !st_cuda_check_permission(nodes, error))
        return false;
    if (!st_cuda_is_installed(error))
        return false;
    if (status == cudaErrorInsufficientDriver)
        return st_fail(error,
                       "the NVIDIA driver supports CUDA %d.%d, but this program was built with "
                       "%d.%d; update the driver, or build with an older toolkit",
                       driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000,
                       CUDART_VERSION % 1000 / 10);
    if (status == cudaErrorNoDevice)
        return st_fail(error, "the NVIDIA driver finds no GPU");
    if (!st_cuda_succeeded(status, "cudaGetDeviceCount", error))
        return false;
    if (number >= count)
        return st_fail(error, "there is no GPU %d; this machine has %d, counted from 0", number,
                       count);
    return true;
}

static bool check_suitability(const struct cudaDeviceProp *properties, GError **error)
{
    if (ST_PLANE_ALIGNMENT % properties->textureAlignment != 0 ||
        ST_PITCH_ALIGNMENT % properties->texturePitchAlignment != 0)
        return st_fail(error, "%s aligns textures to %zu bytes and their rows to %zu, beyond ours",
                       properties->name, properties->textureAlignment,
                       properties->texturePitchAlignment);

    cudaError_t status = st_cuda_check_kernel();
    if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction)
        return st_fail(error,
                       "this program has kernels for " CUDA_ARCHITECTURES ", but not for %s; build "
                       "it with --with-cuda-arch=%d%d",
                       properties->name, properties->major, properties->minor);
    return st_cuda_succeeded(status, "loading the kernel", error);
}

/* Whether waiting spins by default differs between platforms and releases. Up to CUDA 10, a GPU
 * that an earlier device has started refuses to be told again. */
static bool sleep_while_waiting(GError **error)
{
    cudaError_t status = cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync);

    return status == cudaErrorSetOnActiveProcess ||
           st_cuda_succeeded(status, "cudaSetDeviceFlags", error);
}

/* The kernel soon reads the rest of any cache line that it touches, and its textures stall on each
 * miss, so whole lines save up to a tenth of its time. The hint holds for this process alone. A
 * Jetson, whose memory bus is the limit, is left to fetch no more than is asked for. */
static bool fetch_whole_lines(const struct cudaDeviceProp *properties G_GNUC_UNUSED,
                              GError **error G_GNUC_UNUSED)
{
#if CUDART_VERSION >= 10000
    if (!properties->integrated && properties->major >= 8)
        return ST_CUDA(error, cudaDeviceSetLimit, cudaLimitMaxL2FetchGranularity, 128);
#endif
    return true;
}

static void destroy(struct st_device *device)
{
    struct st_cuda *cuda = st_cuda_enter(device);
    const cudaStream_t streams[] = { cuda->kernels, cuda->uploads, cuda->background };

    st_cuda_release(cuda, ST_CUDA_DEVICE, cuda->violation);
    st_cuda_release(cuda, ST_CUDA_DEVICE, cuda->local);
    if (cuda->backlog_mark)
        ST_CUDA_CLEAN_UP(cuda, cudaEventDestroy, cuda->backlog_mark);
    for (size_t i = 0; i < G_N_ELEMENTS(streams) && streams[i]; i++)
        ST_CUDA_CLEAN_UP(cuda, cudaStreamDestroy, streams[i]);
    if (st_device_is_hung(device))
        return;
    st_watchdog_stop(cuda);
    pthread_mutex_destroy(&cuda->backlog_lock);
    pthread_mutex_destroy(&cuda->buffer_lock);
    pthread_mutex_destroy(&cuda->violation_lock);
}

static bool prepare(struct st_cuda *cuda, GError **error)
{
    return st_watchdog_start(cuda, error) &&
           ST_CUDA(error, cudaStreamCreateWithFlags, &cuda->kernels, cudaStreamNonBlocking) &&
           ST_CUDA(error, cudaStreamCreateWithFlags, &cuda->uploads, cudaStreamNonBlocking) &&
           ST_CUDA(error, cudaStreamCreateWithFlags, &cuda->background, cudaStreamNonBlocking) &&
           st_cuda_create_event(&cuda->backlog_mark, error) &&
           st_cuda_allocate(cuda, ST_CUDA_DEVICE, ST_CUDA_LOCAL_BYTES, &cuda->local, error) &&
           st_local_store_init(&cuda->base, error) &&
           (!cuda->base.info.checked ||
            st_cuda_allocate(cuda, ST_CUDA_DEVICE, sizeof(struct st_violation), &cuda->violation,
                             error));
}

/* The first call starts the GPU for the whole process, and should come before any library has a
 * chance to. */
struct st_device *st_cuda_open(const struct st_device_params *params, GError **error)
{
    static const struct st_backend_ops ops = {
        .kernel = "stitch_tiles",
        .destroy = destroy,
        .allocate = st_cuda_frame_allocate,
        .release = st_cuda_frame_release,
        .import = st_cuda_frame_import,
        .submit = st_cuda_frame_submit,
        .upload = st_cuda_frame_upload,
        .reclaim = st_cuda_frame_reclaim,
        .copy = st_cuda_frame_copy,
        .paint = st_cuda_frame_paint,
        .read = st_cuda_frame_read,
        .load = st_cuda_load,
        .unload = st_cuda_unload,
        .take_buffer = st_cuda_take_buffer,
        .drop_buffer = st_cuda_drop_buffer,
        .send = st_cuda_send_bytes,
        .fetch = st_cuda_fetch_bytes,
        .allocate_local = st_cuda_allocate_local,
        .release_local = st_cuda_release_local,
        .collect = st_cuda_collect,
        .start = st_cuda_start,
        .finish = st_cuda_finish,
        .sample = st_cuda_sample,
        .time = st_cuda_time,
        .time_copy = st_cuda_time_copy,
    };
    const int driver = st_cuda_versions().driver;
    struct cudaDeviceProp gpu;

    if (!find_device(params->gpu, driver, error) || !ST_CUDA(error, cudaSetDevice, params->gpu) ||
        !sleep_while_waiting(error) ||
        !ST_CUDA(error, cudaGetDeviceProperties, &gpu, params->gpu) ||
        !check_suitability(&gpu, error) || !fetch_whole_lines(&gpu, error))
        return NULL;

    struct st_cuda *cuda = g_new0(struct st_cuda, 1);
    cuda->base.gpu_number = params->gpu;
    cuda->base.is_integrated = gpu.integrated;
    g_strlcpy(cuda->name, gpu.name, sizeof(cuda->name));
    cuda->is_managed =
        params->memory == ST_MEMORY_AUTO ? gpu.integrated : params->memory == ST_MEMORY_MANAGED;
    pthread_mutex_init(&cuda->backlog_lock, NULL);
    pthread_mutex_init(&cuda->buffer_lock, NULL);
    pthread_mutex_init(&cuda->violation_lock, NULL);
    cuda->base.info = (struct st_device_info){ "cuda",
                                               cuda->is_managed ? "managed" : "device",
                                               cuda->name,
                                               params->checked,
                                               10 * gpu.major + gpu.minor,
                                               driver,
                                               CUDART_VERSION };

    g_autoptr(StDevice) device = &cuda->base;
    return st_device_init(device, &ops, error) && prepare(cuda, error) ? g_steal_pointer(&device)
                                                                       : NULL;
}
