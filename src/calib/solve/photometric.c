/* The photometric fit: gains and vignetting, from the overlaps of a rig that is lined up.
 *
 * Two cameras must show the same level once each is multiplied by its gain and its vignetting gain.
 * In logarithms that is linear: in the gains, and in a s + b s^2 + c s^3, where s is the squared
 * radius. As a, b and c are never negative, a lens only darkens towards its rim.
 *
 * Flare adds light instead, so it lifts shadows far more than highlights, and it changes from place
 * to place. Each patch of an overlap has its own plane of it, which is solved and thrown away. */
#include "calib/solve/colour_samples.h"

/* Parallax and flare move neighbouring samples alike, so more of them are not more evidence. */
#define INDEPENDENT_SAMPLES 60.0
#define VIGNETTING_SIGMA 0.2 /* the spread of its logarithm, over lenses and their pictures */
#define CAST_SIGMA 0.06      /* the spread of the logarithm of one colour's gain about the mean */
#define MIN_SCATTER 1.0      /* levels */

#define GAMMA 2.2 /* light is about a level to this power */

/* A patch of one level cannot tell flare from exposure, and is taken to have none: a level of flare
 * weighs so much in the fit, and so much when fits are compared, against a level of error. */
#define FLARE_IN_FIT 0.17
#define FLARE_IN_CHOICE 0.3
#define MAX_FLARE_COST 1.5 /* times the error: flare that explains nearly everything is real */

#define MIN_COLOUR_WEIGHT 0.1 /* under strong flare, which is only roughly white */
#define DAMPING 1e-4 /* for a patch whose samples lie in a line, and so leave a slope open */

/* An estimate has to lower the typical difference to this share, and by this many levels. */
#define MAX_SHARE_LEFT 0.9
#define MIN_IMPROVEMENT 0.2

enum {
    ROUNDS = 10,
    RADII = 16,
    TERMS = ST_VIGNETTING_TERMS,
    PER_CAMERA = 3 + TERMS,
    MAX_UNKNOWNS = ST_MAX_CAMERAS * PER_CAMERA,
    PLANE = 3,              /* a mean and two slopes */
    FLARE = 2 * PER_CAMERA, /* a patch's unknowns: its two cameras', and a change in its flare */
    PATCH_UNKNOWNS = FLARE + PLANE,
};

/* Of the chequerboard, as bits. */
enum part {
    EVEN_SQUARES = 1,
    ODD_SQUARES = 2,
    ALL_SQUARES = 3,
};

/* A pair of samples, as the fit needs it. */
struct observation {
    double log_ratios[3];    /* of the first over the second, with the config's gains */
    double levels[3];        /* the mean of the two */
    double lights[3];        /* their geometric mean; white is 1 */
    double log_shadings[2];  /* of the config's vignetting gains */
    double powers[2][TERMS]; /* of s */
    double place[PLANE];     /* 1, and where it is from the middle of its chequer */
    double weight;
};

/* What two cameras see in one chequer. */
struct patch {
    int cameras[2];
    const struct observation *first, *end;
    enum part part;
};

struct problem {
    const struct st_calibration *calibration;
    struct st_camera_model models[ST_MAX_CAMERAS];
    const struct patch *patches;
    int observation_count, patch_count, unknown_count;
    int makes[ST_MAX_CAMERAS]; /* the first camera with a lens like each; -1 if its lens is known */
    double rims[ST_MAX_CAMERAS]; /* the squared radius at which s is 1, in half diagonals */
};

/* What it does not set stays as the config has it. */
struct estimate {
    bool has_flare, sets_gains, sets_vignetting;
    double unknowns[MAX_UNKNOWNS];
};

static int gain_index(int camera, int colour)
{
    return camera * PER_CAMERA + colour;
}

static int vignetting_index(int make, int term)
{
    return make * PER_CAMERA + 3 + term;
}

/* In half diagonals; @point is in calibration pixels. */
static double squared_radius(const struct st_camera_model *model, struct st_point point)
{
    return pow(st_distance(point, model->brightest) /
                   (hypot(model->camera->width, model->camera->height) / 2),
               2);
}

static double squared_rim(const struct st_camera_model *model)
{
    const struct st_box *box = &model->bounds;
    const struct st_point middle = model->brightest;
    double across = fmax(middle.x - box->left, box->right - middle.x);
    double down = fmax(middle.y - box->top, box->bottom - middle.y);
    double reach =
        fmin(hypot(across, down), model->circle_radius + st_distance(model->circle_centre, middle));

    return squared_radius(model, (struct st_point){ middle.x + reach, middle.y });
}

/* One patch under one estimate */

struct patch_fit {
    const struct patch *patch;
    bool has_flare, sets_gains, sets_vignetting[2];
    int indices[FLARE]; /* of its unknowns, among the estimate's */
    double unknowns[PATCH_UNKNOWNS];
    double flare[PLANE]; /* the light that its first camera has more of than its second */
    double flare_size;   /* the root mean square of the levels that this makes */
    struct st_least_squares *sums;
};

static void start_patch(struct patch_fit *fit, const struct problem *problem,
                        const struct estimate *estimate, const struct patch *patch)
{
    *fit = (struct patch_fit){ patch, estimate->has_flare, estimate->sets_gains };
    for (int side = 0; side < 2; side++) {
        const int camera = patch->cameras[side], make = problem->makes[camera];

        fit->sets_vignetting[side] = estimate->sets_vignetting && make >= 0;
        for (int colour = 0; colour < 3; colour++)
            fit->indices[gain_index(side, colour)] = gain_index(camera, colour);
        for (int term = 0; term < TERMS; term++)
            fit->indices[vignetting_index(side, term)] = vignetting_index(MAX(make, 0), term);
    }
}

/* The logarithm of one side over the other, less @flare, is @known plus the unknowns times @terms.
 */
struct equation {
    double known, flare, terms[PATCH_UNKNOWNS];
};

/* For R, G and B. Returns the difference that is left, in levels: their root mean square. */
static double equate(const struct patch_fit *fit, const struct observation *seen,
                     struct equation equations[3])
{
    double flare = 0, squares = 0;

    for (int i = 0; i < PLANE; i++)
        flare += fit->flare[i] * seen->place[i];
    for (int colour = 0; colour < 3; colour++) {
        struct equation *own = &equations[colour];
        const double half = flare / (2 * seen->lights[colour]), root = sqrt(1 + half * half);

        *own = (struct equation){ seen->log_ratios[colour], 2 / GAMMA * asinh(half) };
        own->known -= own->flare;
        for (int i = 0; i < PLANE && fit->has_flare; i++)
            own->terms[FLARE + i] = -seen->place[i] / (GAMMA * seen->lights[colour] * root);
        for (int side = 0; side < 2; side++) {
            const int sign = side == 0 ? 1 : -1;

            own->terms[gain_index(side, colour)] = fit->sets_gains ? sign : 0;
            if (fit->sets_vignetting[side])
                for (int term = 0; term < TERMS; term++)
                    own->terms[vignetting_index(side, term)] = sign * seen->powers[side][term];
            else
                own->known += sign * seen->log_shadings[side];
        }

        double error = own->known;
        for (int i = 0; i < FLARE; i++)
            error += own->terms[i] * fit->unknowns[i];
        squares += pow(error * seen->levels[colour], 2);
    }
    return sqrt(squares / 3);
}

/* Writes the difference that is left in each observation, and sets the size of the flare. Returns
 * how many there are. */
static int list_differences(struct patch_fit *fit, double differences[])
{
    const int count = (int)(fit->patch->end - fit->patch->first);
    struct equation equations[3];
    double squares = 0;

    for (int i = 0; i < count; i++) {
        const struct observation *seen = &fit->patch->first[i];

        differences[i] = equate(fit, seen, equations);
        for (int colour = 0; colour < 3; colour++)
            squares += pow(equations[colour].flare * seen->levels[colour], 2);
    }
    fit->flare_size = sqrt(squares / (3 * count));
    return count;
}

/* Its brightness counts by its mean level, but its colour only by its weakest channel, which flare
 * changes most: a blue sky says little of white balance. */
static void add_observation(struct st_least_squares *sums, const struct observation *seen,
                            struct equation equations[3], double weight, double colour_weight)
{
    struct equation mean = { 0 };
    double mean_level = 0, weakest = INFINITY;

    for (int colour = 0; colour < 3; colour++) {
        mean.known += equations[colour].known / 3;
        mean_level += seen->levels[colour] / 3;
        weakest = fmin(weakest, seen->levels[colour]);
        for (int i = 0; i < PATCH_UNKNOWNS; i++)
            mean.terms[i] += equations[colour].terms[i] / 3;
    }
    st_least_squares_add(sums, mean.terms, -mean.known, 3 * weight * mean_level * mean_level);
    for (struct equation *own = equations; own < equations + 3; own++) {
        for (int i = 0; i < PATCH_UNKNOWNS; i++)
            own->terms[i] -= mean.terms[i];
        st_least_squares_add(sums, own->terms, mean.known - own->known,
                             colour_weight * weakest * weakest);
    }
}

static double cauchy_weight(double levels, double scatter)
{
    return 1 / (1 + pow(levels / scatter, 2));
}

/* Makes its sums, and returns their weight. The loss is Cauchy's, since near things differ between
 * cameras, and since flare is mostly either absent or strong. */
static double sum_patch(struct patch_fit *fit, double scatter)
{
    const double clearness = cauchy_weight(fit->flare_size, scatter);
    const double prior = FLARE_IN_FIT * FLARE_IN_FIT * clearness;
    double total = 0, information = 0, flare_alone[PATCH_UNKNOWNS] = { 0 };
    struct equation equations[3];

    fit->sums = st_least_squares_new(PATCH_UNKNOWNS);
    for (const struct observation *seen = fit->patch->first; seen < fit->patch->end; seen++) {
        const double weight = seen->weight * cauchy_weight(equate(fit, seen, equations), scatter);

        for (int colour = 0; colour < 3; colour++) {
            memcpy(&flare_alone[FLARE], &equations[colour].terms[FLARE], sizeof(fit->flare));
            information += weight * pow(seen->levels[colour] * flare_alone[FLARE], 2);
            st_least_squares_add(fit->sums, flare_alone, equations[colour].flare,
                                 prior * weight * pow(seen->levels[colour], 2));
        }
        add_observation(fit->sums, seen, equations, weight,
                        weight * fmax(clearness, MIN_COLOUR_WEIGHT));
        total += 3 * weight;
    }
    for (int i = FLARE; i < PATCH_UNKNOWNS; i++) {
        double change[PATCH_UNKNOWNS] = { 0 };

        change[i] = 1;
        st_least_squares_add(fit->sums, change, 0, DAMPING * information);
    }
    return total;
}

/* Takes over @estimate, finds the flare that goes with it, and frees its sums. */
static void update_patch(struct patch_fit *fit, const struct estimate *estimate)
{
    for (int i = 0; i < FLARE; i++)
        fit->unknowns[i] = estimate->unknowns[fit->indices[i]];
    st_least_squares_solve_rest(fit->sums, fit->unknowns, FLARE);
    for (int i = 0; i < PLANE; i++)
        fit->flare[i] += fit->unknowns[FLARE + i];
    g_clear_pointer(&fit->sums, g_free);
}

/* The whole rig */

/* Of all that explain the overlaps equally well, take the gains nearest to the config's, and the
 * vignetting gain that changes the picture least. @prior_weight is the weight of an error of 1 in a
 * logarithm. */
static void add_priors(const struct problem *problem, struct st_least_squares *sums,
                       double prior_weight)
{
    for (int camera = 0; camera < problem->calibration->count; camera++) {
        double terms[MAX_UNKNOWNS] = { 0 };

        for (int colour = 0; colour < 3; colour++) {
            terms[gain_index(camera, colour)] = 1;
            st_least_squares_add(sums, terms, 0, 1);
            terms[gain_index(camera, colour)] = 0;
        }
        for (int colour = 0; colour < 3; colour++) {
            for (int other = 0; other < 3; other++)
                terms[gain_index(camera, other)] = (other == colour) - 1 / 3.0;
            st_least_squares_add(sums, terms, 0, prior_weight / (CAST_SIGMA * CAST_SIGMA));
        }
        memset(terms, 0, sizeof(terms));
        for (int radius = 1; radius <= RADII; radius++) {
            for (int term = 0; term < TERMS; term++)
                terms[vignetting_index(camera, term)] = pow((double)radius / RADII, term + 1);
            st_least_squares_add(sums, terms, 0,
                                 prior_weight / (VIGNETTING_SIGMA * VIGNETTING_SIGMA * RADII));
        }
    }
}

static void solve_without_brightening(const struct problem *problem, struct st_least_squares *sums,
                                      double unknowns[])
{
    for (int pinned = 0; pinned <= problem->calibration->count * TERMS; pinned++) {
        int worst = vignetting_index(0, 0);

        st_least_squares_solve(sums, unknowns);
        for (int i = 0; i < problem->calibration->count * TERMS; i++)
            if (unknowns[vignetting_index(i / TERMS, i % TERMS)] < unknowns[worst])
                worst = vignetting_index(i / TERMS, i % TERMS);
        if (unknowns[worst] >= 0)
            return;
        st_least_squares_pin(sums, worst);
    }
}

/* By Gauss-Newton. Only @part decides the estimate, but every patch gets the flare that suits it.
 * Returns the patches, for the caller to free. */
static struct patch_fit *solve(const struct problem *problem, struct estimate *estimate,
                               enum part part)
{
    g_autofree double *differences = g_new(double, problem->observation_count);
    struct patch_fit *fits = g_new(struct patch_fit, problem->patch_count);
    struct patch_fit *const end = fits + problem->patch_count;

    for (int i = 0; i < problem->patch_count; i++)
        start_patch(&fits[i], problem, estimate, &problem->patches[i]);
    for (int round = 0; round < ROUNDS; round++) {
        g_autofree struct st_least_squares *sums = st_least_squares_new(problem->unknown_count);
        int count = 0;

        for (struct patch_fit *fit = fits; fit < end; fit++)
            count += list_differences(fit, differences + count);

        double scatter = fmax(st_median(differences, count), MIN_SCATTER), total = 0;
        for (struct patch_fit *fit = fits; fit < end; fit++) {
            double weight = sum_patch(fit, scatter);

            if (fit->patch->part & part) {
                st_least_squares_merge(sums, fit->sums, fit->indices, FLARE);
                total += weight;
            }
        }
        add_priors(problem, sums, total / INDEPENDENT_SAMPLES * scatter * scatter);
        solve_without_brightening(problem, sums, estimate->unknowns);
        for (struct patch_fit *fit = fits; fit < end; fit++)
            update_patch(fit, estimate);
    }
    return fits;
}

/* Cross-validation: the median difference, each half of the overlaps being judged by a fit to the
 * other, with a charge for the flare that it took. */
static double cross_validate(const struct problem *problem, struct estimate estimate)
{
    g_autofree double *differences = g_new(double, problem->observation_count);
    g_autofree double *flares = g_new(double, problem->observation_count);
    int count = 0;

    for (enum part part = EVEN_SQUARES; part <= ODD_SQUARES; part++) {
        g_autofree struct patch_fit *fits = solve(problem, &estimate, ALL_SQUARES & ~part);

        for (struct patch_fit *fit = fits; fit < fits + problem->patch_count; fit++) {
            if (fit->patch->part != part)
                continue;
            for (int left = list_differences(fit, differences + count); left > 0; left--)
                flares[count++] = fit->flare_size;
        }
    }

    const double scatter = st_median(differences, count);
    return hypot(scatter,
                 fmin(FLARE_IN_CHOICE * st_median(flares, count), MAX_FLARE_COST * scatter));
}

/* Returns what is left of the coded values at the rim. */
static double set_vignetting(const struct problem *problem, const struct estimate *estimate,
                             int make, double k[TERMS])
{
    g_autofree struct st_least_squares *sums = st_least_squares_new(TERMS);
    double left = 1;

    for (int radius = 1; radius <= RADII; radius++) {
        double powers[TERMS], shading = 0;

        for (int term = 0; term < TERMS; term++) {
            powers[term] = pow((double)radius / RADII, term + 1);
            shading += powers[term] * estimate->unknowns[vignetting_index(make, term)];
        }
        left = exp(-shading);
        st_least_squares_add(sums, powers, left - 1, 1);
    }
    st_least_squares_solve(sums, k);
    for (int term = 0; term < TERMS; term++)
        k[term] = st_rounded(k[term] / pow(problem->rims[make], term + 1), 4);
    return left;
}

static void store(const struct problem *problem, const struct estimate *estimate, int index)
{
    const struct st_calibration *calibration = problem->calibration;
    struct st_camera *camera = &calibration->rig->cameras[index];
    double *gain = calibration->job->last->cameras[index].gain;
    const int make = problem->makes[index];

    for (int colour = 0; colour < 3 && estimate->sets_gains; colour++) {
        double found = gain[colour] * exp(estimate->unknowns[gain_index(index, colour)]);

        gain[colour] = fmin(st_rounded(found, 3), ST_MAX_GAIN);
    }
    printf("  %s: gain %.2f, %.2f, %.2f", camera->name, gain[0], gain[1], gain[2]);
    if (estimate->sets_vignetting && make >= 0)
        printf("; levels fall to %.0f%% at its rim",
               100 * set_vignetting(problem, estimate, make, camera->lens.vignetting.k));
    putchar('\n');
}

static void find_makes(struct problem *problem, const struct st_sample_pair pairs[])
{
    const struct st_calibration_job *job = problem->calibration->job;
    const struct st_camera *cameras = problem->calibration->rig->cameras;
    uint32_t seen = 0;

    for (int i = 0; i < 2 * problem->observation_count; i++)
        seen |= 1u << pairs[i / 2].sides[i % 2].camera;
    for (int i = 0; i < problem->calibration->count; i++) {
        int make = 0;

        while (make < i &&
               !(problem->makes[make] == make && st_lenses_are_alike(&cameras[make], &cameras[i])))
            make++;
        problem->makes[i] = (seen & ~job->known_lenses) >> i & 1 ? make : -1;
        problem->rims[make] = fmax(problem->rims[make], squared_rim(&problem->models[i]));
    }
}

static struct observation observe(const struct problem *problem, const struct st_sample_pair *pair)
{
    struct observation seen = { .lights = { 1, 1, 1 },
                                .place = { 1, fmod(pair->place.x, 1) - 0.5,
                                           fmod(pair->place.y, 1) - 0.5 },
                                .weight = pair->weight };

    for (int i = 0; i < 2; i++) {
        const struct st_colour_sample *side = &pair->sides[i];
        const struct st_camera_model *model = &problem->models[side->camera];
        const double *gain = problem->calibration->job->last->cameras[side->camera].gain;
        const struct st_point at = st_camera_model_to_calibration(model, side->point);
        const int make = problem->makes[side->camera];

        for (int colour = 0; colour < 3; colour++) {
            const double level = side->rgb[colour];

            seen.log_ratios[colour] += (i == 0 ? 1 : -1) * log(level * fmax(gain[colour], 0.01));
            seen.levels[colour] += level / 2;
            seen.lights[colour] *= pow(level / 255, GAMMA / 2);
        }
        seen.log_shadings[i] = log(st_camera_model_shading(model, side->point));
        for (int term = 0; term < TERMS && make >= 0; term++)
            seen.powers[i][term] = pow(squared_radius(model, at) / problem->rims[make], term + 1);
    }
    return seen;
}

/* @observations and @patches have room for all @pairs, and become the problem's. */
static void set_up(struct problem *problem, const struct st_sample_pair pairs[],
                   struct observation observations[], struct patch patches[])
{
    find_makes(problem, pairs);
    for (int i = 0; i < problem->observation_count; i++) {
        const struct st_sample_pair *pair = &pairs[i];

        observations[i] = observe(problem, pair);
        if (i == 0 || st_sample_pair_compare(pair - 1, pair) != 0)
            patches[problem->patch_count++] = (struct patch){
                { pair->sides[0].camera, pair->sides[1].camera },
                &observations[i],
                .part = ((int)pair->place.x + (int)pair->place.y) % 2 ? ODD_SQUARES : EVEN_SQUARES,
            };
        patches[problem->patch_count - 1].end = &observations[i + 1];
    }
    problem->patches = patches;
}

/* The simplest model that no other clearly beats, and the differences without it and with it. */
struct choice {
    struct estimate estimate;
    double before, after;
};

static bool is_clearly_less(double difference, double other)
{
    return difference < MAX_SHARE_LEFT * other && difference < other - MIN_IMPROVEMENT;
}

static struct choice choose_model(const struct problem *problem, bool has_flare)
{
    const struct estimate candidates[] = {
        { has_flare, .sets_vignetting = true },
        { has_flare, .sets_gains = true },
        { has_flare, .sets_gains = true, .sets_vignetting = true },
    };
    struct choice best = { { has_flare } };

    best.before = best.after = cross_validate(problem, best.estimate);
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
        if (candidates[i].sets_gains && problem->calibration->job->known_gains)
            continue;

        double left = cross_validate(problem, candidates[i]);
        if (is_clearly_less(left, best.after)) {
            best.estimate = candidates[i];
            best.after = left;
        }
    }
    return best;
}

/* The toe of a camera's tone curve looks like a little flare, so flare too has to earn its place.
 */
static void solve_and_store(const struct problem *problem)
{
    const struct choice clear = choose_model(problem, false), hazy = choose_model(problem, true);
    const struct choice *choice = is_clearly_less(hazy.after, clear.after) ? &hazy : &clear;
    struct estimate best = choice->estimate;
    const char *aside = best.has_flare ? ", flare aside" : "";

    if (!best.sets_gains && !best.sets_vignetting) {
        st_report("Gains and vignetting stay as they are; the overlaps differ by %.1f levels%s",
                  choice->before, aside);
        return;
    }
    st_report("%s the difference in the overlaps from %.1f levels to %.1f%s:",
              !best.sets_vignetting ? "Gains lower"
              : best.sets_gains     ? "Gains and vignetting lower"
                                    : "Vignetting lowers",
              choice->before, choice->after, aside);
    g_free(solve(problem, &best, ALL_SQUARES));
    for (int i = 0; i < problem->calibration->count; i++)
        store(problem, &best, i);
}

bool st_solve_photometry(const struct st_calibration *calibration, GError **error)
{
    struct problem problem = { calibration, .unknown_count = calibration->count * PER_CAMERA };
    g_autoptr(GArray) pairs = ST_ARRAY_OF(struct st_sample_pair);

    if (calibration->count < 2)
        return true;
    if (!st_read_sample_pairs(calibration, problem.models, pairs, error))
        return false;
    if (pairs->len == 0) {
        st_report("Gains and vignetting stay as they are; the overlaps are too "
                  "small, dark or bright to tell");
        return true;
    }

    g_autofree struct observation *observations = g_new(struct observation, pairs->len);
    g_autofree struct patch *patches = g_new(struct patch, pairs->len);
    problem.observation_count = (int)pairs->len;
    set_up(&problem, (void *)pairs->data, observations, patches);
    solve_and_store(&problem);
    return true;
}
