/* The frames that a benchmark stitches: a clip, in so many sets that none is still in a cache when
 * its turn comes again. One thread. */
#pragma once

#include "config/config.h"
#include "lib/util/thread.h"
#include "sim/clip.h"

enum {
    ST_MIN_SETS = 3,
    ST_MAX_SETS = 64,
    ST_ROTATED_BYTES = 384 << 20,    /* half may never be read, and a server's cache has 100 MB */
    ST_MAX_PANORAMA_BYTES = 1 << 30, /* each set has a panorama, and a TX2 has 8 GB in all */
};

struct st_set {
    struct st_pool *pools[ST_MAX_CAMERAS]; /* of one frame each, which so keeps its pixels */
    struct st_frame *frames[ST_MAX_CAMERAS], *panorama;
    int shows; /* which frame of the clip */
};

/* Cameras that name one source share its frames, which show what the first of them sees. */
typedef struct st_sets {
    int count;
    int sources, source_of[ST_MAX_CAMERAS], first_camera[ST_MAX_CAMERAS];
    struct st_layout layouts[ST_MAX_CAMERAS]; /* of each source */
    int64_t frame_bytes, panorama_bytes;      /* of one set */
    struct st_clip *clip;
    struct st_workers *workers; /* one for each core */
    struct st_set of[ST_MAX_SETS];
} StSets;

/* The CPU time of all threads so far. */
static inline double st_process_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1000 + (double)now.tv_nsec / ST_MS;
}

/* How many sets to take in turn, given the bytes of one. */
static inline int st_bench_count_sets(int64_t input_bytes, int64_t panorama_bytes)
{
    int64_t sets = MIN(ST_ROTATED_BYTES / input_bytes + 1, ST_MAX_PANORAMA_BYTES / panorama_bytes);

    return (int)CLAMP(sets, ST_MIN_SETS, ST_MAX_SETS);
}

/* Every camera's frame is drawn and submitted. Borrows @config. */
struct st_sets *st_sets_new(struct st_device *device, const struct st_config *config,
                            enum st_format input, enum st_format output, GError **error);
void st_sets_free(struct st_sets *sets); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StSets, st_sets_free)

/* Takes a set's frames back to the host, as if cameras had just filled them. */
bool st_sets_reacquire(struct st_sets *sets, int set, GError **error);
void st_sets_submit(struct st_sets *sets, int set);

/* Gives a set that is the host's the pictures of half a loop later. */
void st_sets_redraw(struct st_sets *sets, int set);

/* Draws a set again, each source into ordinary memory that the caller frees: the CPU may not read
 * a frame that a Jetson's GPU has. */
void st_sets_copy(const struct st_sets *sets, int set, struct st_image images[ST_MAX_CAMERAS]);
