/* ONVIF without a network: its config, XML, logins and probes, and damaged messages. */
#include "tests/support/onvif_rig.h"
#include "tests/support/test.h"

static struct onvif_rig rig;
static char *folder;

static int set_up(void **state G_GNUC_UNUSED)
{
    folder = g_dir_make_tmp("test-onvif-XXXXXX", NULL);
    onvif_rig_init(&rig, folder);
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    g_autoptr(GDir) files = g_dir_open(folder, 0, NULL);

    for (const char *name; (name = g_dir_read_name(files));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);

        g_remove(path);
    }
    g_remove(folder);
    g_free(folder);
    onvif_rig_clear(&rig);
    return 0;
}

static GString *sample(const char *name)
{
    g_autofree char *path = source_path("tests/data/onvif", name), *text = NULL;

    require(g_file_get_contents(path, &text, NULL, NULL), "cannot read %s", path);
    return g_string_new(text);
}

TEST(an_unsafe_or_unusable_config_is_refused)
{
    static const char *const cases[][2] = {
        { "", "onvif.listen is missing" },
        { "listen = \"0.0.0.0:8000\";", "beyond loopback needs onvif.user and onvif.password" },
        { "listen = \":8000\"; user = \"a\";", "onvif.password is missing" },
        { "listen = \":8000\"; password = \"hunter22\";", "onvif.user is missing" },
        { "listen = \":8000\"; user = \"a:b\"; password = \"hunter22\";", "colons" },
        { "listen = \":8000\"; user = \"a\"; password = \"hunter22\\n\";", "not shown here" },
        { "listen = \":8554\";", "stream \"gate\" is served on that port" },
        { "listen = \":8080\";", "control.listen has that port" },
        { "listen = \"[::1]:8000\"; discovery = true;", "discovery is over IPv4" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat(
            ONVIF_RIG "control = { listen = \":8080\"; }; onvif = {", cases[i][0], "};", NULL);
        g_autoptr(GError) error = NULL;

        assert_null(st_config_parse(text, "rig.conf", &error));
        assert_contains(error->message, cases[i][1]);
        assert_null(strstr(error->message, "hunter22"));
    }
}

TEST(a_rig_keeps_its_uuid_while_its_config_keeps_its_path)
{
    g_autoptr(StConfig) edited = st_config_parse(ONVIF_RIG, rig.config->path, NULL);
    g_autoptr(StConfig) other = st_config_parse(ONVIF_RIG, "/other/rig.conf", NULL);

    assert_string_equal(st_onvif_uuid(edited).text, rig.target.uuid.text);
    assert_string_not_equal(st_onvif_uuid(other).text, rig.target.uuid.text);
}

/* @refusal is NULL if it is to be read. @middle may hold the count so far. */
static void check_xml(const char *start, const char *middle, int count, const char *end,
                      const char *refusal)
{
    g_autoptr(GString) text = g_string_new(start);
    g_autoptr(GError) error = NULL;

    for (int i = 0; i < count; i++) {
        g_autofree char *number = g_strdup_printf("%d", i);

        replace_all(g_string_append(text, middle), "#", number);
    }
    for (int i = 0; i < (strcmp(middle, "<a>") == 0 ? count : 1); i++)
        g_string_append(text, end);

    g_autoptr(StXml) root = st_xml_parse(text->str, text->len, &error);
    assert_int_equal(!root, refusal != NULL);
    if (refusal)
        assert_contains(error->message, refusal);
}

TEST(xml_is_read_up_to_each_limit_and_no_further)
{
    for (int past = 0; past < 2; past++) {
        check_xml("", "<a>", ST_XML_MAX_DEPTH + past, "</a>", past ? "too deeply" : NULL);
        check_xml("<a>", "<b/>", ST_XML_MAX_ELEMENTS - 1 + past, "</a>", past ? "elements" : NULL);
        check_xml("<a", " b#=''", ST_XML_MAX_ATTRIBUTES + past, "/>", past ? "attributes" : NULL);
        check_xml("<a xmlns='", "n", ST_XML_MAX_NAMESPACE_BYTES + past, "'/>",
                  past ? "namespace" : NULL);
        check_xml("<a>  ", "12345678", ST_XML_MAX_BYTES / 8 - 2,
                  past ? "        </a>" : "       </a>", past ? "larger" : NULL);
    }
    check_xml("<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>", "", 0, "", "DOCTYPE");
    check_xml("<!DOCTYPE a SYSTEM 'a.dtd'><a/>", "", 0, "", "DOCTYPE");
    check_xml("<a>&b;</a>", "", 0, "", "undefined entity");
    check_xml("\xef\xbb\xbf<a>&amp;\r\n</a>", "", 0, "", NULL);
}

/* The example in ONVIF's Application Programmer's Guide. */
TEST(a_published_token_is_accepted_once)
{
    static const char text[] =
        "<UsernameToken><Username>user</Username><Password>tuOSpGlFlIXsozq4HFNeeGeFLEI=</Password>"
        "<Nonce>LKqI6G/AikKCQrN0zqZFlg==</Nonce><Created>2010-09-16T07:50:45Z</Created>"
        "</UsernameToken>";
    const struct st_onvif_config config = { .user = (char *)"user",
                                            .password = (char *)"userpassword" };
    const int64_t then_us = INT64_C(1284623445) * G_USEC_PER_SEC;
    g_autoptr(StXml) token = st_xml_parse(text, strlen(text), NULL);
    g_autoptr(StLogins) logins = st_logins_new(4);

    assert_int_equal(st_logins_check_token(logins, &config, token, then_us + 301000000),
                     ST_LOGIN_EXPIRED);
    assert_int_equal(st_logins_check_token(logins, &config, token, then_us), ST_LOGIN_ACCEPTED);
    assert_int_equal(st_logins_check_token(logins, &config, token, then_us), ST_LOGIN_REPLAYED);
}

static char *md5(const char *text)
{
    return g_compute_checksum_for_string(G_CHECKSUM_MD5, text, -1);
}

static enum st_login_result answer(struct st_logins *logins, const char *challenge, int count,
                                   int now_s)
{
    const char *start = strstr(challenge, "nonce=\"") + strlen("nonce=\"");
    g_autofree char *nonce = g_strndup(start, strcspn(start, "\""));
    g_autofree char *login = md5("nvr:stitchd:secret"), *request = md5("GET:/a");
    g_autofree char *all = g_strdup_printf("%s:%s:%08x:c:auth:%s", login, nonce, count, request);
    g_autofree char *response = md5(all);
    g_autofree char *header =
        g_strdup_printf("Digest username=\"nvr\", nonce=\"%s\", uri=\"/a\", qop=auth, nc=%08x, "
                        "cnonce=\"c\", response=\"%s\"",
                        nonce, count, response);

    return st_logins_check_http(logins, &rig.config->onvif, header, "GET", "/a", now_s * ST_SECOND);
}

TEST(a_login_that_there_was_no_room_to_remember_cannot_be_replayed)
{
    g_autoptr(StLogins) logins = st_logins_new(2), others = st_logins_new(2);
    g_autofree char *first = st_logins_challenge(logins, false, ST_SECOND);
    g_autofree char *second = st_logins_challenge(logins, false, ST_SECOND);

    assert_int_equal(answer(others, first, 1, 1), ST_LOGIN_EXPIRED);
    assert_int_equal(answer(logins, first, 1, 1), ST_LOGIN_ACCEPTED);
    assert_int_equal(answer(logins, second, 2, 1), ST_LOGIN_ACCEPTED);
    assert_int_equal(answer(logins, first, 1, 1), ST_LOGIN_REPLAYED);
    assert_int_equal(answer(logins, second, 1, 1), ST_LOGIN_ACCEPTED);
    assert_int_equal(answer(logins, first, 1, 1), ST_LOGIN_EXPIRED);
    assert_int_equal(answer(logins, second, 2, 1), ST_LOGIN_REPLAYED);
    assert_int_equal(answer(logins, second, 3, 302), ST_LOGIN_EXPIRED);
}

TEST(a_probe_is_answered_only_if_its_types_and_scopes_are_the_rigs)
{
    static const struct {
        const char *old, *new;
        bool matches;
    } cases[] = {
        { "t:Device", "t:Device\nundeclared:NetworkVideoTransmitter", true },
        { "t:Device", "", true },
        { "t:Device", "t:Device t:Printer", false },
        { "ver10/device/wsdl", "of/windows", false },
        { "/name/%72ig", "", true },
        { "/name/%72ig", "/Profile/", true },
        { "/name/%72ig", "/name/ri", false },
        { "/name/%72ig", "/name/rig/more", false },
        { "www.onvif.org/name/%72ig", "", false },
        { "rfc3986", "strcmp0", false },
        { "rfc3986", "ldap", false },
        { "MessageID", "Other", false },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) original = sample("probe.xml");
        g_auto(GStrv) parts = g_strsplit(original->str, cases[i].old, -1);
        g_autofree char *probe = g_strjoinv(cases[i].new, parts);
        g_autoptr(GBytes) match = st_discovery_answer(&rig.target, "::", probe, strlen(probe) + 1);

        require(!match == !cases[i].matches, "case %zu is misjudged", i);
    }
}

static void damage(GString *message, GRand *random)
{
    static const char *const words[] = { "\"", "<",   "&", "%",        "-",    "9",   "e308",
                                         "\\", "NaN", " ", "&#xfffd;", "&lt;", "\xff" };
    const int at = g_rand_int_range(random, 0, (int)message->len);

    if (g_rand_boolean(random))
        g_string_erase(message, at, MIN(g_rand_int_range(random, 1, 4), (int)message->len - at));
    else
        g_string_insert(message, at, words[g_rand_int_range(random, 0, G_N_ELEMENTS(words))]);
}

TEST(every_operation_answers_in_xml_however_its_message_is_damaged)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const struct st_operation *operation;
    const char *namespace;
    int number = 0;

    for (; (operation = onvif_operation(number, &namespace)); number++)
        for (int round = 0; round < 12; round++) {
            g_autoptr(GString) message = sample(round == 1   ? "probe.xml"
                                                : round == 2 ? "authorization.txt"
                                                             : "call.xml");

            onvif_name_operation(message, number);
            for (int i = 0; round > 0 && i <= round % 2; i++)
                damage(message, random);

            const int status = onvif_rig_feed(&rig, message);
            require(status != 0, "a bad answer to %s", message->str);

            /* The sample's preset is not there before SetPreset. */
            if (round == 0 && !operation->fault && strcmp(operation->name, "GotoPreset") != 0)
                require(status == 200, "%s has failed", operation->name);
        }
    assert_true(number > 80 && number <= 256); /* the fuzzer chooses by a byte */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unsafe_or_unusable_config_is_refused),
        cmocka_unit_test(a_rig_keeps_its_uuid_while_its_config_keeps_its_path),
        cmocka_unit_test(xml_is_read_up_to_each_limit_and_no_further),
        cmocka_unit_test(a_published_token_is_accepted_once),
        cmocka_unit_test(a_login_that_there_was_no_room_to_remember_cannot_be_replayed),
        cmocka_unit_test(a_probe_is_answered_only_if_its_types_and_scopes_are_the_rigs),
        cmocka_unit_test(every_operation_answers_in_xml_however_its_message_is_damaged),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
