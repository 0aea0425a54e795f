/* What a rig is known by over ONVIF, in discovery and in the device service alike. Any thread. */
#pragma once

#include "config/config.h"

#define ST_ONVIF_PATH "/onvif/"
#define ST_ONVIF_DEVICE_PATH ST_ONVIF_PATH "device_service"
#define ST_NS_DEVICE "http://www.onvif.org/ver10/device/wsdl"

struct st_uuid {
    char text[37];
};

/* The same for as long as the machine and the config's path are. */
struct st_uuid st_onvif_uuid(const struct st_config *config);
struct st_uuid st_uuid_random(void);

/* URIs without blanks. The caller frees them. */
char **st_onvif_scopes(const struct st_config *config);
