/* Logins to served RTSP. The server's own know only Basic, in which whoever listens can read the
 * password. So while there is a shared login, which can also steer, a path that asks for one asks
 * by Digest. */
#pragma once

#include <gst/rtsp-server/rtsp-server.h>

/* Without a shared login, it is the server's own. */
GstRTSPAuth *st_rtsp_auth_new(void);

/* Before @factory is mounted. */
void st_rtsp_auth_require(GstRTSPMediaFactory *factory, const char *user, const char *password);

/* The number of the shared login if that let in @client's latest request for a media, else 0. The
 * client's thread. */
unsigned st_rtsp_auth_shared_login(GstRTSPClient *client);
