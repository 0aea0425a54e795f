/* libonvif_client USER PASSWORD PROFILE_NUMBER COMMAND...
 * Finds a rig with libonvif, prints its name and a profile's URI and size, and then does each of
 * right, in, stop, save and return. onvif-util, the library's own tool, cannot steer. */
#include <onvif.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct OnvifSession session;
static struct OnvifData camera;

static int perform(const char *command)
{
    char preset[] = "7";

    if (strcmp(command, "right") == 0)
        return continuousMove(0.5F, 0, 0, &camera);
    if (strcmp(command, "in") == 0)
        return continuousMove(0, 0, 0.5F, &camera);
    if (strcmp(command, "stop") == 0)
        return moveStop(PAN_TILT_STOP, &camera) || moveStop(ZOOM_STOP, &camera);
    return strcmp(command, "save") == 0 ? setPreset(preset, &camera) : gotoPreset(preset, &camera);
}

int main(int argc, char **argv)
{
    initializeSession(&session);
    while (broadcast(&session) == 0)
        continue;
    prepareOnvifData(0, &session, &camera);
    snprintf(camera.username, sizeof(camera.username), "%s", argv[1]);
    snprintf(camera.password, sizeof(camera.password), "%s", argv[2]);

    int failed = fillRTSPn(&camera, (int)strtol(argv[3], NULL, 10)) ||
                 getDeviceInformation(&camera) || getProfile(&camera) ||
                 getVideoEncoderConfigurationOptions(&camera) ||
                 getVideoEncoderConfiguration(&camera) || setVideoEncoderConfiguration(&camera) ||
                 getNetworkInterfaces(&camera);
    printf("%s\n%s\n%dx%d\n", camera.camera_name, camera.stream_uri, camera.width, camera.height);
    for (int i = 4; i < argc && !failed; i++)
        failed = perform(argv[i]);
    fputs(camera.last_error, stderr);
    closeSession(&session);
    return failed != 0;
}
