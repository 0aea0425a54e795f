#include "media/sink/rtsp_auth.h"

#include <string.h>

#include "media/credentials.h"
#include "media/sink/shared_login.h"

/* Data of a factory, and of a client. */
#define OWN_LOGIN "st-own-login"
#define SHARED_LOGIN "st-shared-login"
#define NONCE "st-nonce"

typedef GstRTSPAuth StRtspAuth;
typedef GstRTSPAuthClass StRtspAuthClass;

GType st_rtsp_auth_get_type(void);
G_DEFINE_TYPE(StRtspAuth, st_rtsp_auth, GST_TYPE_RTSP_AUTH)

static void ask_for_login(GstRTSPContext *request, const char *nonce)
{
    const GstRTSPStatusCode status = GST_RTSP_STS_UNAUTHORIZED;

    gst_rtsp_message_init_response(request->response, status, gst_rtsp_status_as_text(status),
                                   request->request);
    gst_rtsp_message_take_header(
        request->response, GST_RTSP_HDR_WWW_AUTHENTICATE,
        g_strdup_printf("Digest realm=\"" ST_REALM "\", nonce=\"%s\"", nonce));
    gst_rtsp_client_send_message(request->client, request->session, request->response);
}

static gboolean check_login(GstRTSPAuth *auth, GstRTSPContext *request, const char *check)
{
    GObject *client = G_OBJECT(request->client);
    const bool is_for_media = strcmp(check, GST_RTSP_AUTH_CHECK_MEDIA_FACTORY_CONSTRUCT) == 0;
    const bool is_for_path = strcmp(check, GST_RTSP_AUTH_CHECK_MEDIA_FACTORY_ACCESS) == 0;
    char **own = is_for_media || is_for_path
                     ? g_object_get_data(G_OBJECT(request->factory), OWN_LOGIN)
                     : NULL;
    char *authorization = NULL;
    unsigned number = 0;

    if (is_for_media)
        g_object_set_data(client, SHARED_LOGIN, NULL);
    if (!own || !st_shared_login_number())
        return GST_RTSP_AUTH_CLASS(st_rtsp_auth_parent_class)->check(auth, request, check);

    /* The server would hide the path from another path's login, which may be the shared one. */
    if (is_for_path)
        return TRUE;
    if (!g_object_get_data(client, NONCE))
        g_object_set_data_full(client, NONCE, st_random_text(), g_free);
    gst_rtsp_message_get_header(request->request, GST_RTSP_HDR_AUTHORIZATION, &authorization, 0);

    const struct st_viewer_request viewer = { authorization,
                                              gst_rtsp_method_as_text(request->method),
                                              g_object_get_data(client, NONCE), own[0], own[1] };
    if (!st_shared_login_admit(&viewer, &number)) {
        ask_for_login(request, viewer.nonce);
        return FALSE;
    }
    g_object_set_data(client, SHARED_LOGIN, GUINT_TO_POINTER(number));
    return TRUE;
}

static void st_rtsp_auth_class_init(StRtspAuthClass *class)
{
    class->check = check_login;
}

static void st_rtsp_auth_init(StRtspAuth *auth G_GNUC_UNUSED)
{
}

GstRTSPAuth *st_rtsp_auth_new(void)
{
    return g_object_new(st_rtsp_auth_get_type(), NULL);
}

void st_rtsp_auth_require(GstRTSPMediaFactory *factory, const char *user, const char *password)
{
    const char *login[] = { user, password, NULL };

    g_object_set_data_full(G_OBJECT(factory), OWN_LOGIN, g_strdupv((char **)login),
                           (GDestroyNotify)g_strfreev);
}

unsigned st_rtsp_auth_shared_login(GstRTSPClient *client)
{
    return GPOINTER_TO_UINT(g_object_get_data(G_OBJECT(client), SHARED_LOGIN));
}
