/* libFuzzer's way into ONVIF's services, logins and discovery. See scripts/fuzz. */
#include <stdlib.h>

#include "tests/support/onvif_rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The last byte chooses the operation. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct onvif_rig rig;

    if (!rig.config) {
        g_autofree char *folder = g_get_current_dir();

        onvif_rig_init(&rig, folder);
    }
    if (size == 0)
        return 0;

    g_autoptr(GString) message = g_string_new_len((const char *)data, (gssize)size - 1);
    onvif_name_operation(message, data[size - 1]);
    if (!onvif_rig_feed(&rig, message))
        abort();
    return 0;
}
