#include <glib/gstdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/plan/sums.h"
#include "lib/util/clock.h"
#include "lib/util/file.h"
#include "lib/util/image.h"
#include "lib/util/log.h"
#include "lib/util/stats.h"
#include "lib/util/thread.h"
#include "media/supervisor.h"
#include "tests/support/folder.h"
#include "tests/support/threads.h"

/* Fails if a test has left anything but its one file. */
static int remove_folder(void **state)
{
    g_autofree char *folder = *state;
    g_autofree char *path = g_build_filename(folder, "file", NULL);

    g_remove(path);
    return g_rmdir(folder);
}

#define BYTES(literal) literal, sizeof(literal) - 1

static void text_reads_alike_however_it_was_saved(void **state)
{
    static const struct {
        const char *bytes;
        size_t size;
    } forms[] = {
        { BYTES("a\n\xc3\xa9\n") },
        { BYTES("\xef\xbb\xbf"
                "a\r\n\xc3\xa9\r\n") },
        { BYTES("a\r\xc3\xa9\r") },
        { BYTES("\xff\xfe"
                "a\0\r\0\n\0\xe9\0\n\0") },
        { BYTES("\xfe\xff\0a\0\n\0\xe9\0\n") },
    };
    g_autofree char *path = g_build_filename(*state, "file", NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        assert_true(st_file_write(path, forms[i].bytes, forms[i].size, NULL));
        g_autofree char *text = st_file_read_text(path, forms[i].size, NULL);
        assert_string_equal(text, forms[0].bytes);
        assert_null(st_file_read_text(path, forms[i].size - 1, NULL));
    }
    assert_null(st_file_read_text("/dev/zero", 1 << 20, NULL));
    assert_null(st_file_read_text(*state, 1 << 20, NULL));
}

static void a_draft_replaces_its_file_only_when_committed(void **state)
{
    g_autofree char *path = g_build_filename(*state, "file", NULL);
    struct stat status;

    assert_true(st_file_write(path, BYTES("old"), NULL));
    assert_int_equal(chmod(path, 0600), 0);
    for (int commits = 0; commits < 2; commits++) {
        struct st_draft *draft = st_draft_new(path, NULL);

        fputs("new", draft->stream);
        assert_true(!commits || st_draft_commit(draft, NULL));
        st_draft_free(draft);

        g_autofree char *text = st_file_read_text(path, 9, NULL);
        assert_string_equal(text, commits ? "new" : "old");
    }
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_null(st_draft_new(*state, NULL));
}

static GString *lines;

static void keep_line(enum st_log_level level G_GNUC_UNUSED,
                      const struct st_log_subject *subject G_GNUC_UNUSED, const char *line)
{
    g_string_append_printf(lines, "%s|", line);
}

TEST(the_log_keeps_to_one_line_and_holds_back_repeats)
{
    struct st_log_limit limit = { 0 };

    lines = g_string_new(NULL);
    st_log_set_writer(keep_line);
    st_log(ST_LOG_INFO, ST_CAMERA("a\nb"), "lost");
    st_log(ST_LOG_DEBUG, NULL, "detail");
    for (int i = 0; i < 10; i++)
        assert_int_equal(st_log_limited(&limit, ST_LOG_ERROR, NULL, "%d", i), i < 3);
    limit.window_start_ns -= 10 * ST_SECOND;
    st_log_limited(&limit, ST_LOG_ERROR, NULL, "later");
    st_log_set_writer(NULL);

    assert_string_equal(lines->str,
                        "camera \"a b\": lost|0|1|2|later (7 more like this were not logged)|");
    g_string_free(lines, TRUE);
}

TEST(a_failure_that_was_held_back_is_logged_at_a_later_try)
{
    struct st_supervisor supervisor = { .ops = &(const struct st_task_ops){ 0 },
                                        .subject = *ST_SINK("a"),
                                        .lock = PTHREAD_MUTEX_INITIALIZER };

    lines = g_string_new(NULL);
    st_log_set_writer(keep_line);
    for (int i = 0; i < 4; i++) {
        st_supervisor_report_running(&supervisor);
        st_supervisor_report_failure(&supervisor, "down");
    }
    assert_true(g_str_has_suffix(lines->str, "running again|"));
    supervisor.failure_log.window_start_ns -= 10 * ST_SECOND;
    st_supervisor_report_failure(&supervisor, "down");
    st_supervisor_report_failure(&supervisor, "down");
    st_log_set_writer(NULL);

    assert_true(g_str_has_suffix(
        lines->str,
        "running again|sink \"a\": down; retrying (1 more like this were not logged)|"));
    g_string_free(lines, TRUE);
}

TEST(latency_forgets_all_but_its_window)
{
    struct st_latency latency = { 0 };

    for (int i = 0; i < 100; i++)
        st_latency_add(&latency, 1000000);
    for (int i = ST_LATENCY_WINDOW; i > 0; i--)
        st_latency_add(&latency, i);

    struct st_latency_summary summary = st_latency_summarise(&latency);
    assert_int_equal(summary.last_ns, 1);
    assert_int_equal(summary.median_ns, 257);
    assert_int_equal(summary.p99_ns, 507);
    assert_int_equal(summary.count, 100 + ST_LATENCY_WINDOW);
}

TEST(back_off_doubles_to_its_limit_and_starts_afresh_after_a_good_run)
{
    int64_t wait_ns = st_backoff_next(0, 0);

    assert_int_equal(st_backoff_next(wait_ns, 0), 2 * ST_BACKOFF_FIRST_NS);
    for (int i = 0; i < 100; i++)
        wait_ns = st_backoff_next(wait_ns, ST_SECOND);
    assert_int_equal(wait_ns, ST_BACKOFF_LIMIT_NS);
    assert_int_equal(st_backoff_next(wait_ns, 60 * ST_SECOND), ST_BACKOFF_FIRST_NS);
}

TEST(frame_times_do_not_drift_in_a_century)
{
    const int64_t spans = INT64_C(100) * 365 * 86400 / 1001;

    assert_int_equal(st_rate_time_ns((struct st_rate){ 30000, 1001 }, spans * 30000),
                     spans * 1001 * ST_SECOND);
}

static void visit(void *visits, int item)
{
    ((int *)visits)[item]++;
}

TEST(a_streamed_picture_is_a_copy_at_any_alignment)
{
    enum {
        BYTES = 4096
    };
    uint8_t in[BYTES], copied[BYTES], streamed[BYTES];

    for (int i = 0; i < BYTES; i++)
        in[i] = (uint8_t)(i % 251 + 1);
    for (int width = 2; width < 200; width += 6)
        for (enum st_format format = 0; format < ST_FORMAT_COUNT; format++) {
            const struct st_layout padded = st_layout_aligned(format, width, 4, 24);
            const struct st_image from =
                st_image_in_block(in + 1, st_layout_aligned(format, width, 4, 1));
            const struct st_image one = st_image_in_block(copied + width, padded);
            const struct st_image other = st_image_in_block(streamed + width, padded);

            memset(copied, 0, BYTES);
            memset(streamed, 0, BYTES);
            st_image_copy(&one, &from);
            st_image_stream(&other, &from);
            assert_memory_equal(copied, streamed, BYTES);
        }
}

TEST(workers_do_each_item_once)
{
    g_autoptr(StWorkers) workers = st_workers_new(4);
    int visits[200] = { 0 };

    for (int items = 0; items <= 200; items++)
        st_workers_run(workers, items, visit, visits);
    for (int item = 0; item < 200; item++)
        assert_int_equal(visits[item], 200 - item);
}

struct background_job {
    int visits[50];
    long thread;
    int niceness;
};

static void share_out(void *data)
{
    struct background_job *job = data;

    job->thread = syscall(SYS_gettid);
    job->niceness = getpriority(PRIO_PROCESS, (id_t)job->thread);
    st_workers_run(st_background_workers(), G_N_ELEMENTS(job->visits), visit, job->visits);
}

static void run_one_in_background(void *jobs, int item)
{
    st_run_in_background(share_out, (struct background_job *)jobs + item);
}

TEST(background_jobs_of_many_callers_share_a_few_low_priority_threads)
{
    enum {
        JOBS = 2000
    };
    g_autoptr(StWorkers) callers = st_workers_new(12);
    g_autofree struct background_job *jobs = g_new0(struct background_job, JOBS);
    g_autoptr(GHashTable) threads = g_hash_table_new(NULL, NULL);

    st_workers_run(callers, JOBS, run_one_in_background, jobs);
    for (int i = 0; i < JOBS; i++) {
        g_hash_table_add(threads, GINT_TO_POINTER(jobs[i].thread));
        assert_int_equal(jobs[i].niceness, MIN(getpriority(PRIO_PROCESS, 0) + 10, 19));
        for (size_t item = 0; item < G_N_ELEMENTS(jobs[i].visits); item++)
            assert_int_equal(jobs[i].visits[item], 1);
    }
    assert_in_range(g_hash_table_size(threads), 1, MAX(g_get_num_processors(), 4));
}

TEST(work_is_done_though_no_thread_can_be_started)
{
    struct background_job job = { 0 };

    st_background_workers();
    allow_threads(false);

    g_autoptr(StWorkers) workers = st_workers_new(4);
    st_workers_run(workers, G_N_ELEMENTS(job.visits), visit, job.visits);
    st_run_in_background(share_out, &job);
    allow_threads(true);

    assert_int_equal(st_workers_count(workers), 1);
    for (size_t item = 0; item < G_N_ELEMENTS(job.visits); item++)
        assert_int_equal(job.visits[item], 2);
}

TEST(percentiles_are_those_of_the_recent_window)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct st_latency latency = { 0 };

    for (int added = 1; added <= 3 * ST_LATENCY_WINDOW; added++) {
        const int count = MIN(added, ST_LATENCY_WINDOW), ranks[] = { count / 2, count * 99 / 100 };

        st_latency_add(&latency,
                       g_rand_int_range(random, 0, added < ST_LATENCY_WINDOW ? 20 : 9999));

        const struct st_latency_summary summary = st_latency_summarise(&latency);
        const int64_t found[] = { summary.median_ns, summary.p99_ns };
        for (int k = 0; k < 2; k++) {
            int below = 0, equal = 0;

            for (int i = 0; i < count; i++) {
                below += latency.recent_ns[i] < found[k];
                equal += latency.recent_ns[i] == found[k];
            }
            require(below <= ranks[k] && ranks[k] < below + equal, "wrong after %d", added);
        }
    }
}

static void an_arrays_reserve_costs_nothing_on_pages_that_were_written(void **state G_GNUC_UNUSED)
{
    enum {
        WRITTEN = 1 << 20,
        KEPT = 5000
    };
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    g_autoptr(GArray) array = g_array_set_size(g_array_new(FALSE, FALSE, sizeof(int)), WRITTEN);

    for (int i = 0; i < WRITTEN; i++)
        g_array_index(array, int, i) = i;
    st_array_reserve(g_array_set_size(array, KEPT));
    assert_int_equal(array->len, KEPT);
    for (int i = 0; i < KEPT; i++)
        assert_int_equal(g_array_index(array, int, i), i);

    char *reserve = array->data + KEPT * sizeof(int);
    unsigned char is_resident;
    assert_int_equal(mincore(reserve + -(uintptr_t)reserve % page, page, &is_resident), 0);
    assert_false(is_resident & 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_are_those_of_the_recent_window),
        cmocka_unit_test_setup_teardown(text_reads_alike_however_it_was_saved, folder_make,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(a_draft_replaces_its_file_only_when_committed, folder_make,
                                        remove_folder),
        cmocka_unit_test(the_log_keeps_to_one_line_and_holds_back_repeats),
        cmocka_unit_test(a_failure_that_was_held_back_is_logged_at_a_later_try),
        cmocka_unit_test(latency_forgets_all_but_its_window),
        cmocka_unit_test(back_off_doubles_to_its_limit_and_starts_afresh_after_a_good_run),
        cmocka_unit_test(frame_times_do_not_drift_in_a_century),
        cmocka_unit_test(a_streamed_picture_is_a_copy_at_any_alignment),
        cmocka_unit_test(an_arrays_reserve_costs_nothing_on_pages_that_were_written),
        cmocka_unit_test(workers_do_each_item_once),
        cmocka_unit_test(background_jobs_of_many_callers_share_a_few_low_priority_threads),
        cmocka_unit_test(work_is_done_though_no_thread_can_be_started),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
