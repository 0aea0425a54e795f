/* What a program that embeds the library may expect of it: its forks, signals and locale are left
 * alone, and bad arguments are errors. */
#include <locale.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "config/config.h"
#include "lib/util/log.h"
#include "lib/util/text.h"
#include "lib/util/thread.h"
#include "tests/support/test.h"

#define RIG                                                       \
    "panorama = { width = 200; height = 100; hfov = 90.5; };\n"   \
    "cameras = ( { source = \"sim:\"; width = 64; height = 48;\n" \
    "              lens = { model = \"fisheye\"; hfov = 180; }; } );\n"

enum {
    HANG_S = 60
};

static void count_item(void *count, int item G_GNUC_UNUSED)
{
    g_atomic_int_inc((int *)count);
}

static void count_call(void *count)
{
    count_item(count, 0);
}

static void discard_line(enum st_log_level level G_GNUC_UNUSED,
                         const struct st_log_subject *subject G_GNUC_UNUSED,
                         const char *line G_GNUC_UNUSED)
{
}

/* Keeps a thread inside the log, with its lock held. */
static struct {
    struct st_lock lock;
    bool entered, released;
} writer;

static void hold_line(enum st_log_level level G_GNUC_UNUSED,
                      const struct st_log_subject *subject G_GNUC_UNUSED,
                      const char *line G_GNUC_UNUSED)
{
    ST_SCOPED_LOCK(&writer.lock);

    writer.entered = true;
    st_lock_broadcast(&writer.lock);
    while (!writer.released)
        st_lock_wait(&writer.lock, ST_NEVER);
}

static void log_a_line(void *data G_GNUC_UNUSED)
{
    st_log(ST_LOG_WARNING, NULL, "a line");
}

static void *log_in_background(void *data)
{
    st_run_in_background(log_a_line, data);
    return NULL;
}

static void meet(void *barrier, int item G_GNUC_UNUSED)
{
    pthread_barrier_wait(barrier);
}

/* A thread allocates as it starts, and AddressSanitizer's allocator, unlike libc's, would leave the
 * child of a fork() with that thread's lock held. */
static void await_threads(struct st_workers *workers)
{
    pthread_barrier_t barrier;

    pthread_barrier_init(&barrier, NULL, st_workers_count(workers));
    st_workers_run(workers, st_workers_count(workers), meet, &barrier);
    pthread_barrier_destroy(&barrier);
}

static bool child_works(struct st_workers *inherited)
{
    int count = 0;

    alarm(HANG_S);
    st_log_set_writer(discard_line);
    log_a_line(NULL);
    st_workers_run(inherited, 100, count_item, &count);
    st_workers_free(inherited);
    st_workers_run(st_background_workers(), 100, count_item, &count);
    st_run_in_background(count_call, &count);
    return count == 201;
}

TEST(a_child_does_not_wait_for_its_parents_threads)
{
#ifdef __SANITIZE_THREAD__
    skip_because("ThreadSanitizer cannot start threads after a fork");
#endif
    g_autoptr(StWorkers) workers = st_workers_new(3);
    int status;

    await_threads(workers);
    await_threads(st_background_workers());
    st_lock_init(&writer.lock);
    st_log_set_writer(hold_line);
    pthread_t thread = st_thread_start("logger", log_in_background, NULL);
    {
        ST_SCOPED_LOCK(&writer.lock);

        while (!writer.entered)
            st_lock_wait(&writer.lock, ST_NEVER);

        pid_t child = fork();
        if (child == 0)
            _exit(child_works(workers) ? 0 : 1);
        assert_int_equal(waitpid(child, &status, 0), child);
        writer.released = true;
        st_lock_broadcast(&writer.lock);
    }
    pthread_join(thread, NULL);
    st_log_set_writer(NULL);
    st_lock_clear(&writer.lock);
    assert_int_equal(status, 0);
}

static void get_mask(void *mask)
{
    pthread_sigmask(SIG_BLOCK, NULL, mask);
}

TEST(signals_go_to_the_callers_threads)
{
    sigset_t mask;

    st_run_in_background(get_mask, &mask);
    assert_true(sigismember(&mask, SIGINT) && sigismember(&mask, SIGTERM));
    assert_false(sigismember(&mask, SIGSEGV));
    get_mask(&mask);
    assert_false(sigismember(&mask, SIGTERM));
}

TEST(a_thread_keeps_its_own_locale)
{
    locale_t german = newlocale(LC_NUMERIC_MASK, "de_DE.UTF-8", (locale_t)0);

    if (!german)
        skip_because("the locale de_DE.UTF-8 is not installed");
    uselocale(german);

    g_autoptr(StConfig) config = st_config_parse(RIG, "rig.conf", NULL);
    const bool kept = uselocale(LC_GLOBAL_LOCALE) == german;
    freelocale(german);
    assert_true(kept);
    assert_true(config && config->rig.panorama.hfov == 90.5);
}

static void assert_invalid(struct st_config *config, GError **error, const char *part)
{
    assert_null(config);
    require(g_error_matches(*error, ST_ERROR, ST_ERROR_INVALID), "no error for %s", part);
    assert_contains((*error)->message, part);
    g_clear_error(error);
}

TEST(a_missing_or_huge_config_is_an_error)
{
    g_autofree char *huge = g_strnfill(4 << 20, 'a');
    GError *error = NULL;

    assert_invalid(st_config_load(NULL, &error), &error, "path is NULL");
    assert_invalid(st_config_parse(RIG, NULL, &error), &error, "path is NULL");
    assert_invalid(st_config_parse(NULL, "rig.conf", &error), &error, "text is NULL");
    assert_invalid(st_config_parse("", "", &error), &error, "panorama is missing");
    assert_invalid(st_config_parse(huge, "rig.conf", &error), &error, "limit of 1 MiB");
    assert_invalid(st_config_load("/dev/zero", &error), &error, "limit of 1 MiB");
    assert_invalid(st_config_load(huge, &error), &error, "too long");
    assert_null(st_config_load(NULL, NULL));
}

TEST(the_secrets_of_a_refused_config_are_hidden_too)
{
    assert_null(st_config_parse("gpu = -1; control = { token = \"wombat-1\"; };\n"
                                "streams = ( { send = [ \"RTMP://127.0.0.1/live/numbat-2\" ]; } );",
                                "rig.conf", NULL));

    g_autofree char *hidden = st_secrets_hide("wombat-1 numbat-2");
    assert_string_equal(hidden, "*** ***");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_does_not_wait_for_its_parents_threads),
        cmocka_unit_test(signals_go_to_the_callers_threads),
        cmocka_unit_test(a_thread_keeps_its_own_locale),
        cmocka_unit_test(a_missing_or_huge_config_is_an_error),
        cmocka_unit_test(the_secrets_of_a_refused_config_are_hidden_too),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
