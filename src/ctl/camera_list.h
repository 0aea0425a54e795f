/* The machine's V4L2 nodes, by paths that last. Only asks, so a camera in use is not disturbed. */
#pragma once

#include "ctl/camera_node.h"

struct st_listed_camera {
    char *node;  /* such as /dev/video0 */
    char *path;  /* one that outlives a reboot, or else the node's again */
    char *fault; /* why it cannot be a source; NULL if it can */
    struct st_camera_node about;
};

/* Of struct st_listed_camera, in the order of their paths, which are those within the folder
 * @root; "" is the machine's own. The caller unrefs it. */
GPtrArray *st_camera_list_new(const char *root);
