#include "media/sink/shared_login.h"

#include <string.h>

#include "lib/util/thread.h"
#include "media/credentials.h"

/* Twenty guesses a second, as one address has at the HTTP ports. */
#define WRONG_GUESS_US 50000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *shared_user, *shared_password;
static unsigned latest, current; /* the second is atomic */

/* Every answer waits for it, or a quick one would tell a right guess from a wrong one. */
static pthread_mutex_t guess_lock = PTHREAD_MUTEX_INITIALIZER;

void st_shared_login_set(const char *user, const char *password)
{
    ST_SCOPED_LOCK(&lock);
    if (g_strcmp0(user, shared_user) == 0 && g_strcmp0(password, shared_password) == 0)
        return;
    g_free(shared_user);
    g_free(shared_password);
    shared_user = g_strdup(user);
    shared_password = g_strdup(password);
    __atomic_store_n(&current, user ? ++latest : 0, __ATOMIC_RELAXED);
}

unsigned st_shared_login_number(void)
{
    return __atomic_load_n(&current, __ATOMIC_RELAXED);
}

static bool has_login(const struct st_viewer_request *request, GHashTable *digest, const char *user,
                      const char *password)
{
    return digest ? st_digest_matches(digest, request->method, user, password)
                  : st_basic_matches(request->authorization, user, password);
}

static bool has_shared_login(const struct st_viewer_request *request, GHashTable *digest,
                             unsigned *number)
{
    ST_SCOPED_LOCK(&lock);
    *number = st_shared_login_number();
    return shared_user && has_login(request, digest, shared_user, shared_password);
}

bool st_shared_login_admit(const struct st_viewer_request *request, unsigned *number)
{
    g_autoptr(GHashTable) digest = st_digest_parse(request->authorization);

    *number = 0;
    if (!request->authorization ||
        (digest && strcmp(g_hash_table_lookup(digest, "nonce"), request->nonce) != 0))
        return false;

    ST_SCOPED_LOCK(&guess_lock);
    if (has_login(request, digest, request->user, request->password) ||
        has_shared_login(request, digest, number))
        return true;
    g_usleep(WRONG_GUESS_US);
    return false;
}
