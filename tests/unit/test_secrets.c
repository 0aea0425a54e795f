/* base/secrets.h. What is remembered stays for the process, so no two cases share a secret. */
#include "base/secrets.h"
#include "tests/support/test.h"

static void assert_hidden_as(const char *text, const char *expected)
{
    g_autofree char *hidden = st_secrets_hide(text);

    assert_string_equal(hidden, expected);
}

TEST(hides_secrets_by_their_place)
{
    static const char *const cases[][2] = {
        { "rtsp://ann:pw@host:554/a", "rtsp://ann:***@host:554/a" },
        { "rtsp://ann:p@s:s@host/a", "rtsp://ann:***@host/a" },
        { "rtsp://ann:p/w/@host/a", "rtsp://ann:***@host/a" },
        { "rtsp://ann:pw@host/a@b", "rtsp://ann:***@host/a@b" },
        { "RTSPS://:pw@[::1]/a and rtsp://b:c@d", "RTSPS://:***@[::1]/a and rtsp://b:***@d" },
        { "rtmp://host/live/abc failed", "rtmp://host/live/*** failed" },
        { "rtmps://host:443/a/b/abc?t=1", "rtmps://host:443/a/b/***?t=***" },
        { "rtmp://host/live?abc", "rtmp://host/live?***" },
        { "rtmp://host/live?backup=1/abc", "rtmp://host/live?backup=***" },
        { "http://host/a?abc&b=1&cd e", "http://host/a?***&b=***&*** e" },
        { "srt://host:9?mode=caller&passphrase=abc", "srt://host:9?mode=***&passphrase=***" },
        { "rtspsrc user-pw=abc ! fakesink", "rtspsrc user-pw=*** ! fakesink" },
        { "srtsink passphrase = \"a b\" x=1", "srtsink passphrase = \"***\" x=1" },
        { "srtsink passphrase=\"a\\\"b\" x=1", "srtsink passphrase=\"***\" x=1" },
        { "sink password='a b'", "sink password='***'" },
        { "\xff rtsp://ann:\xfe@host", "\xff rtsp://ann:***@host" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_hidden_as(cases[i][0], cases[i][1]);
}

TEST(leaves_other_text_alone)
{
    static const char *const texts[] = {
        "",
        "rtsp://host:8554/main",
        "rtsp://ann@host/a",
        "x264enc key-int-max=30",
        "a&b=c at 12:30",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_hidden_as(texts[i], texts[i]);
}

TEST(hides_a_remembered_secret_anywhere)
{
    assert_hidden_as("(walrus)walrus", "(walrus)walrus");
    st_secrets_add("walrus");
    assert_hidden_as("(walrus)walrus", "(***)***");
}

TEST(hides_the_whole_of_a_secret_that_holds_another)
{
    st_secrets_add("otter");
    st_secrets_add("sea-otter-7");
    assert_hidden_as("sea-otter-7, otter", "***, ***");
}

TEST(does_not_remember_what_would_blot_out_words)
{
    st_secrets_add(NULL);
    st_secrets_add("");
    st_secrets_add("the");
    st_secrets_add_from(NULL);
    st_secrets_add_from("srt://host:9?mode=listener");
    assert_hidden_as("the listener", "the listener");
}

TEST(remembers_secrets_as_written_and_as_decoded)
{
    st_secrets_add_from(
        "rtsp://ann:bad%2Fger@host rtmp://host/live/heron srt://h?passphrase=stoat");
    assert_hidden_as("ann bad%2Fger bad/ger live heron stoat", "ann *** *** live *** ***");
}

TEST(a_secret_in_a_whole_uri_may_hold_spaces_and_quotes)
{
    static const char *const cases[][2] = {
        { "rtsp://ann:red \"fox@host/a", "rtsp://ann:***@host/a" },
        { "srt://host:9?passphrase=grey wolf&latency=9", "srt://host:9?passphrase=***&latency=9" },
        { "rtmp://host/live/brown bear", "rtmp://host/live/***" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        st_secrets_add_from_uri(cases[i][0]);
        assert_hidden_as(cases[i][0], cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hides_secrets_by_their_place),
        cmocka_unit_test(leaves_other_text_alone),
        cmocka_unit_test(hides_a_remembered_secret_anywhere),
        cmocka_unit_test(hides_the_whole_of_a_secret_that_holds_another),
        cmocka_unit_test(does_not_remember_what_would_blot_out_words),
        cmocka_unit_test(remembers_secrets_as_written_and_as_decoded),
        cmocka_unit_test(a_secret_in_a_whole_uri_may_hold_spaces_and_quotes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
