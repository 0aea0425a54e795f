#include "images.h"

#include <sys/mman.h>
#include <unistd.h>

#include "lib/backend/camera_table.h"
#include "lib/util/image.h"
#include "test.h"

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t whole_pages(size_t bytes)
{
    return (bytes + page_size() - 1) / page_size() * page_size();
}

size_t plane_bytes(const struct st_layout *layout, int plane)
{
    return (size_t)layout->pitch[plane] * (st_layout_rows(layout, plane) - 1) +
           st_layout_row_bytes(layout, plane);
}

struct st_image guarded_image(struct st_layout layout, bool guard_before)
{
    struct st_image image = { .layout = layout };

    for (int plane = 0; plane < st_format_planes(layout.format); plane++) {
        size_t bytes = plane_bytes(&layout, plane), usable = whole_pages(bytes);
        uint8_t *start =
            mmap(NULL, usable + 2 * page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        require(start != MAP_FAILED, "no memory");
        assert_int_equal(mprotect(start + page_size(), usable, PROT_READ | PROT_WRITE), 0);
        image.planes[plane] = start + page_size() + (guard_before ? 0 : usable - bytes);
    }
    return image;
}

void guarded_image_free(struct st_image *image)
{
    for (int plane = 0; plane < ST_MAX_PLANES && image->planes[plane]; plane++) {
        uint8_t *data = g_steal_pointer(&image->planes[plane]);

        munmap(data - (uintptr_t)data % page_size() - page_size(),
               whole_pages(plane_bytes(&image->layout, plane)) + 2 * page_size());
    }
}

void fill_with_noise(const struct st_image *image, GRand *random)
{
    uint32_t state = g_rand_int(random);

    for (int plane = 0; plane < st_format_planes(image->layout.format); plane++)
        for (size_t i = 0, end = plane_bytes(&image->layout, plane); i < end; i++) {
            state = state * 1664525 + 1013904223;
            image->planes[plane][i] = state >> 24;
        }
}

void fill_with_level(const struct st_image *image, const uint8_t yuv[3])
{
    for (int c = 0; c < ST_CHANNELS; c++) {
        struct st_channel channel = st_image_channel(image, c);

        for (int y = 0; y < channel.height; y++)
            for (int x = 0; x < channel.width; x++)
                *st_channel_at(&channel, x, y) = yuv[c];
    }
}

int largest_difference(const struct st_image *a, const struct st_image *b)
{
    int largest = 0;

    for (int c = 0; c < ST_CHANNELS; c++) {
        struct st_channel left = st_image_channel(a, c), right = st_image_channel(b, c);

        for (int y = 0; y < left.height; y++)
            for (int x = 0; x < left.width; x++)
                largest =
                    MAX(largest, abs(*st_channel_at(&left, x, y) - *st_channel_at(&right, x, y)));
    }
    return largest;
}

void scene_init(struct scene *scene, const struct st_rig *rig, enum st_format in,
                enum st_format out)
{
    struct st_size size = st_panorama_frame_size(&rig->panorama);

    *scene = (struct scene){
        .panorama = guarded_image(st_layout_aligned(out, size.width, size.height, 1), false),
    };
    for (int i = 0; i < rig->camera_count; i++) {
        struct st_layout layout =
            st_layout_aligned(in, rig->cameras[i].width, rig->cameras[i].height, 1);

        scene->table.cameras[i] = (struct st_camera_entry){ .present = true,
                                                            .image = guarded_image(layout, false),
                                                            .gain = { 1, 1, 1 } };
    }
}

void scene_clear(struct scene *scene)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        guarded_image_free(&scene->table.cameras[i].image);
    guarded_image_free(&scene->panorama);
}

void scene_stitch(struct scene *scene, const struct st_tiles *tiles)
{
    st_expected_panorama(tiles, &scene->table, scene->colour, &scene->panorama);
}

static struct st_frame *new_frame(struct st_device *device, const struct st_layout *like,
                                  GRand *random, GError **error)
{
    struct st_layout layout = st_device_layout(like->format, like->width, like->height);

    if (random)
        layout = st_layout_aligned(like->format, like->width, like->height,
                                   ST_PITCH_ALIGNMENT * g_rand_int_range(random, 1, 9));

    g_autoptr(StPool) pool = st_pool_new(device, &layout, 1, error);
    return pool ? st_pool_acquire(pool, 0) : NULL;
}

bool stage(struct staged *staged, struct st_device *device, struct st_blend_map *map,
           const struct scene *scene, GRand *random, GError **error)
{
    *staged = (struct staged){ .map = st_device_load(device, map, error) };
    if (!staged->map ||
        !(staged->panorama = new_frame(device, &scene->panorama.layout, random, error)))
        return false;

    for (int i = 0; i < ST_MAX_CAMERAS; i++) {
        const struct st_camera_entry *entry = &scene->table.cameras[i];

        if (!entry->present)
            continue;
        if (!(staged->frames[i] = new_frame(device, &entry->image.layout, random, error)))
            return false;
        if (random)
            fill_with_noise(st_frame_image(staged->frames[i]), random);
        st_image_copy(st_frame_image(staged->frames[i]), &entry->image);
        st_frame_submit(staged->frames[i]);
        staged->table.cameras[i] =
            st_camera_entry_of(staged->frames[i], entry->colour, entry->gain);
    }
    staged->table.local = scene->table.local;
    staged->stitch =
        (struct st_stitch){ staged->map, &staged->table, staged->panorama, scene->colour };
    return true;
}

void staged_clear(struct staged *staged)
{
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        st_frame_unref(staged->frames[i]);
    st_frame_unref(staged->panorama);
    st_loaded_map_unref(staged->map);
}

struct st_device *device_or_skip(enum st_backend_choice backend, enum st_memory_choice memory)
{
    struct st_device_params options = {
        .backend = backend,
        .memory = memory == ST_MEMORY_MANAGED ? ST_MEMORY_AUTO : memory,
        .threads = 3,
    };
    GError *error = NULL;
    struct st_device *device = st_device_open(&options, &error);

    if (!device) {
        print_message("skipped: %s\n", error->message);
        g_error_free(error);
        skip();
    } else if (memory == ST_MEMORY_MANAGED &&
               strcmp(st_device_get_info(device).memory, "managed") != 0) {
        st_device_unref(device);
        skip_because("managed memory is only tested on an integrated GPU");
    }
    return device;
}
