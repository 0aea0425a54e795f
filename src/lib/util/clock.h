/* The one clock: CLOCK_MONOTONIC in nanoseconds, which V4L2 and GStreamer's system clock also use.
 * Timing logic takes the time as an argument instead of reading it, so that tests can supply it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "stitch/types.h"

#define ST_MS INT64_C(1000000)
#define ST_SECOND INT64_C(1000000000)
#define ST_NEVER INT64_MAX

static inline int64_t st_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * ST_SECOND + now.tv_nsec;
}

/* What to add to a time of that clock to count from 1970 in UTC. It follows the system's clock when
 * that is set. The two are read again if the thread lost the processor between them. */
static inline int64_t st_to_utc_ns(void)
{
    for (int tries = 4;; tries--) {
        const int64_t before_ns = st_now_ns();
        struct timespec utc;

        clock_gettime(CLOCK_REALTIME, &utc);
        if (st_now_ns() - before_ns < ST_MS / 20 || tries == 0)
            return utc.tv_sec * ST_SECOND + utc.tv_nsec - before_ns;
    }
}

/* Term by term, so 60/2 is not 30/1. */
static inline bool st_rate_equal(struct st_rate a, struct st_rate b)
{
    return a.num == b.num && a.den == b.den;
}

static inline double st_rate_hertz(struct st_rate rate)
{
    return (double)rate.num / rate.den;
}

/* When frame @index begins, counted from frame 0. Free of overflow for centuries. */
static inline int64_t st_rate_time_ns(struct st_rate rate, int64_t index)
{
    int64_t scaled = index * rate.den;

    return scaled / rate.num * ST_SECOND + scaled % rate.num * ST_SECOND / rate.num;
}

/* Exponential back-off, for a camera or sink that has failed */

#define ST_BACKOFF_FIRST_NS (100 * ST_MS)
#define ST_BACKOFF_LIMIT_NS (5 * ST_SECOND)

/* The wait after a try that failed having worked for @worked_ns, given the wait before that try
 * (0 at first). It doubles up to the limit; a try that outlasted the limit starts afresh. */
static inline int64_t st_backoff_next(int64_t previous_ns, int64_t worked_ns)
{
    if (previous_ns == 0 || worked_ns >= ST_BACKOFF_LIMIT_NS)
        return ST_BACKOFF_FIRST_NS;
    return previous_ns < ST_BACKOFF_LIMIT_NS / 2 ? 2 * previous_ns : ST_BACKOFF_LIMIT_NS;
}
