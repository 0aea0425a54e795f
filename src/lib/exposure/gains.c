#include "lib/exposure/gains.h"

#include <string.h>

#include "lib/exposure/fitting.h"

/* Time constants in seconds. A change that is small beside the spread of its own measurement is
 * more likely the scene's than the camera's, and is followed slowly. After a significant change the
 * time constant grows back by so many seconds a second, so that the last of it is not left to
 * creep. */
#define QUICK 0.2
#define SLOW 4.0
#define SLOWING 0.7
#define FORGET 60.0
#define HOLD 5.0 /* seconds before that begins */
#define NOISE_IN_SPREADS 0.6
#define NOISE_IN_FLARE 0.7
#define MIN_NOISE 0.002

/* That of a ratio which is about as sure as any; see st_discount_flare(). */
#define GOOD_VARIANCE (0.05 * 0.05)

/* A pair that is no longer measured still places a camera which has no other. */
#define STALE_WEIGHT 1e-4

/* Ties each camera to its configured gain. It is far weaker than any pair, so all it does is to
 * give each group of paired cameras the mean of their configured gains. */
#define PRIOR_WEIGHT 1e-9

/* Following the ratios */

void st_pair_ratio_follow(struct st_pair_ratio *pair, const struct st_ratio *ratio, double variance,
                          double seconds)
{
    const double weight = ratio->confidence * fmin(GOOD_VARIANCE / variance, 1);
    double change = 0, flare = 0;

    pair->held = 0;
    if (!pair->known) {
        pair->known = true;
        pair->weight = weight;
        pair->time_constant = QUICK;
        memcpy(pair->log, ratio->log, sizeof(pair->log));
        return;
    }
    for (int c = 0; c < 3; c++) {
        change = fmax(change, fabs(ratio->log[c] - pair->log[c]));
        flare = fmax(flare, fabs(ratio->log[c] - pair->seam_log[c]));
    }

    /* The more flare has been discounted, the less sure is the rest. */
    const double noise = NOISE_IN_SPREADS * ratio->spread + NOISE_IN_FLARE * flare + MIN_NOISE;
    const double significance = 1 - 1 / (1 + pow(change / noise, 4));
    pair->time_constant = fmin(pair->time_constant + SLOWING * seconds,
                               1 / (significance / QUICK + (1 - significance) / SLOW));

    const double share = st_share_after(seconds * ratio->confidence, pair->time_constant);
    for (int c = 0; c < 3; c++)
        pair->log[c] += share * (ratio->log[c] - pair->log[c]);
    pair->weight += st_share_after(seconds, 2 * QUICK) * (weight - pair->weight);
}

void st_pair_ratio_hold(struct st_pair_ratio *pair, const double *const gains[2], double seconds)
{
    pair->held += seconds;
    for (int c = 0; c < 3 && pair->held > HOLD; c++)
        pair->log[c] +=
            st_share_after(seconds, FORGET) * (log(gains[1][c] / gains[0][c]) - pair->log[c]);
    pair->weight -= st_share_after(seconds, QUICK) * pair->weight;
}

void st_pair_ratios_renumber(struct st_pair_ratios *pairs, const struct st_rig *from,
                             const struct st_rig *to)
{
    g_autofree struct st_pair_ratios *old = g_new(struct st_pair_ratios, 1);
    int before[ST_MAX_CAMERAS];

    *old = *pairs;
    memset(pairs, 0, sizeof(*pairs));
    for (int b = 0; b < to->camera_count; b++) {
        before[b] = st_rig_find_camera(from, to->cameras[b].name);
        for (int a = 0; a < b && before[b] >= 0; a++) {
            struct st_pair_ratio *pair = &pairs->of[a][b];

            if (before[a] < 0)
                continue;
            *pair = old->of[MIN(before[a], before[b])][MAX(before[a], before[b])];
            for (int c = 0; c < 3 && before[a] > before[b]; c++) {
                pair->log[c] = -pair->log[c];
                pair->seam_log[c] = -pair->seam_log[c];
            }
        }
    }
}

/* Solving */

uint32_t st_matched_cameras(const struct st_context_params *params)
{
    uint32_t members = 0;

    /* Nothing can be matched to a colour that has been switched off. */
    for (int i = 0; i < params->rig->camera_count; i++) {
        const double *gain = params->cameras[i].gain;

        members |= (uint32_t)(gain[0] * gain[1] * gain[2] > 0) << i;
    }
    return params->exposure.enabled ? members & ~params->exposure.fixed : 0;
}

/* The normal equations for the corrections: the logarithms of the factors on the configured gains.
 * Each row ends with a right-hand side for each colour. */
typedef double equation[ST_MAX_CAMERAS + 3];

/* Asks that @camera's correction exceed @other's by @lead. That of a reference is zero. */
static void add_constraint(equation rows[], uint32_t references, int camera, int other,
                           double weight, const double lead[3])
{
    if (references >> camera & 1)
        return;
    rows[camera][camera] += weight;
    if (!(references >> other & 1))
        rows[camera][other] -= weight;
    for (int c = 0; c < 3; c++)
        rows[camera][ST_MAX_CAMERAS + c] += weight * lead[c];
}

/* Also writes to @groups, as bits, the cameras that each is tied to by way of any pairs. */
static void solve_corrections(const struct st_pair_ratios *pairs,
                              const struct st_context_params *params, double corrections[][3],
                              uint32_t groups[])
{
    const struct st_camera_params *cameras = params->cameras;
    const uint32_t members = st_matched_cameras(params), references = params->exposure.references;
    equation rows[ST_MAX_CAMERAS] = { { 0 } };

    for (int b = 0; b < ST_MAX_CAMERAS; b++) {
        rows[b][b] += PRIOR_WEIGHT;
        groups[b] = 1u << b;
        for (int a = 0; a < b; a++) {
            const struct st_pair_ratio *pair = &pairs->of[a][b];
            const uint32_t joined = groups[a] | groups[b];
            double lead[3], lag[3];

            if (!pair->known || !(members >> a & members >> b & 1))
                continue;
            for (int c = 0; c < 3; c++) {
                lead[c] = pair->log[c] + log(cameras[a].gain[c] / cameras[b].gain[c]);
                lag[c] = -lead[c];
            }
            add_constraint(rows, references, b, a, pair->weight + STALE_WEIGHT, lead);
            add_constraint(rows, references, a, b, pair->weight + STALE_WEIGHT, lag);
            for (int i = 0; i <= b; i++)
                if (joined >> i & 1)
                    groups[i] = joined;
        }
    }
    st_eliminate(ST_MAX_CAMERAS, ST_MAX_CAMERAS + 3, rows);
    for (int i = 0; i < ST_MAX_CAMERAS; i++)
        memcpy(corrections[i], &rows[i][ST_MAX_CAMERAS], sizeof(corrections[i]));
}

/* The factor on all the matched cameras' @gains with which none is dimmed. */
static double lift_to_brightest(const struct st_context_params *params, double gains[][3])
{
    const uint32_t members = st_matched_cameras(params);
    double least = INFINITY, whole = 1;

    for (int i = 0, count = __builtin_popcount(members); i < params->rig->camera_count; i++)
        for (int c = 0; c < 3 && members >> i & 1; c++) {
            whole *= pow(params->cameras[i].gain[c], 1.0 / (3 * count));
            least = fmin(least, gains[i][c]);
        }

    /* Gains that dim every camera are the user's wish, and are not undone. */
    return fmax(fmin(whole, 1) / least, 1);
}

void st_solve_gains(const struct st_pair_ratios *pairs, struct st_auto_anchor anchors[],
                    const struct st_survey *survey, double gains[ST_MAX_CAMERAS][3])
{
    const struct st_context_params *params = &survey->input->params;
    const struct st_exposure_params *exposure = &params->exposure;
    const enum st_anchor anchor = exposure->references ? ST_ANCHOR_AVERAGE : exposure->anchor;
    const uint32_t members = st_matched_cameras(params);
    const int count = params->rig->camera_count;
    double corrections[ST_MAX_CAMERAS][3];
    uint32_t groups[ST_MAX_CAMERAS];

    solve_corrections(pairs, params, corrections, groups);
    for (int i = 0; i < count; i++) {
        if (anchor == ST_ANCHOR_AUTO && __builtin_ctz(groups[i]) == i)
            st_auto_anchor_apply(&anchors[i], survey, groups[i], corrections);
        else
            anchors[i].known = false;
        for (int c = 0; c < 3; c++)
            gains[i][c] = params->cameras[i].gain[c] *
                          CLAMP(exp(corrections[i][c]), 1 / ST_MAX_GAIN, ST_MAX_GAIN);
    }

    const double lift = anchor == ST_ANCHOR_BRIGHTEST ? lift_to_brightest(params, gains) : 1;
    for (int i = 0; i < count; i++)
        for (int c = 0; c < 3 && members >> i & 1; c++)
            gains[i][c] = fmin(gains[i][c] * lift, ST_MAX_GAIN);
}
