/* cmocka, with what it needs included first, and the checks that most tests use. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <glib.h>

#define TEST(name) static void name(void **state G_GNUC_UNUSED)

/* The driver shows the reason beside the skipped case. */
#define skip_because(reason)                    \
    do {                                        \
        print_message("skipped: %s\n", reason); \
        skip();                                 \
    } while (0)

/* cmocka leaves by longjmp; the abort tells the analyzer that it does not come back. */
#define require(condition, ...)    \
    do {                           \
        if (!(condition)) {        \
            fail_msg(__VA_ARGS__); \
            __builtin_abort();     \
        }                          \
    } while (0)

#define assert_no_error(error) require(!(error), "%s", (error)->message)

#define assert_contains(text, part) \
    require(strstr(text, part), "\"%s\" does not contain \"%s\"", text, part)

#define assert_near(value, expected, tolerance)                                                \
    do {                                                                                       \
        const double found_ = (double)(value), wanted_ = (double)(expected);                   \
        require(ABS(found_ - wanted_) <= (tolerance), "%s is %g, not within %g of %g", #value, \
                found_, (double)(tolerance), wanted_);                                         \
    } while (0)

/* A file of the source tree, for the caller to free. By hand, run a test from build/. */
static inline char *source_path(const char *folder, const char *name)
{
    const char *source = g_getenv("STITCHD_SOURCE");

    return g_build_filename(source ? source : "..", folder, name, NULL);
}

static inline void skip_as_slow(void **state G_GNUC_UNUSED)
{
    skip_because("is in scripts/test-full");
}

static inline struct CMUnitTest slow(struct CMUnitTest test)
{
    if (!g_getenv("STITCHD_TEST_SLOW"))
        test.test_func = skip_as_slow;
    return test;
}

#ifdef ON_STANDIN
#define SLOW_ON_STANDIN(test) slow(test)
#else
#define SLOW_ON_STANDIN(test) test
#endif
