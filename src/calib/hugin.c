#include "calib/hugin.h"

#define MAX_TONE \
    0.7 /* of white; gains are fitted below it, where the tone curve leaves them plain */
#define MAX_STOPS 16
#define MIN_VIGNETTING 0.01 /* that a vignetting polynomial is taken to leave */

enum {
    STEPS = 16,
    TONES = 24,
    GRID = 24,
    TERMS = 1 + ST_VIGNETTING_TERMS,
};

int st_hugin_output_code(enum st_projection projection)
{
    switch (projection) {
    case ST_PROJECTION_RECTILINEAR:
        return 0;
    case ST_PROJECTION_CYLINDRICAL:
        return 1;
    case ST_PROJECTION_EQUIRECTANGULAR:
        return 2;
    case ST_PROJECTION_STEREOGRAPHIC:
        return 4;
    default:
        return -1;
    }
}

/* Response curves */

/* Levels from 0 to 1, at the light of (i / STEPS)^2. */
struct curve {
    double levels[STEPS + 1];
};

/* Hugin's curve is a mean plus five components, after Grossberg and Nayar's EMoR. These were read
 * off nona's rendering of a linear ramp, with one of Ra to Re set at a time. */
static const double mean_response[STEPS + 1] = { 0,      0.0250, 0.0679, 0.1231, 0.1890, 0.2648,
                                                 0.3488, 0.4350, 0.5197, 0.5993, 0.6719, 0.7382,
                                                 0.7990, 0.8555, 0.9072, 0.9556, 1 };
static const double components[ST_HUGIN_RESPONSE_TERMS][STEPS + 1] = {
    { 0, -0.0031, -0.0074, -0.0132, -0.0205, -0.0287, -0.0364, -0.0419, -0.0446, -0.0447, -0.0426,
      -0.0387, -0.0335, -0.0271, -0.0194, -0.0104, 0 },
    { 0, -0.0155, -0.0345, -0.0521, -0.0645, -0.0670, -0.0577, -0.0403, -0.0187, 0.0010, 0.0162,
      0.0258, 0.0297, 0.0287, 0.0229, 0.0130, 0 },
    { 0, -0.0303, -0.0590, -0.0764, -0.0702, -0.0382, 0.0044, 0.0334, 0.0421, 0.0341, 0.0168,
      -0.0028, -0.0190, -0.0298, -0.0310, -0.0231, 0 },
    { 0, -0.0597, -0.0900, -0.0842, -0.0294, 0.0282, 0.0526, 0.0361, -0.0051, -0.0282, -0.0328,
      -0.0223, -0.0028, 0.0206, 0.0293, 0.0254, 0 },
    { 0, -0.0922, -0.1022, -0.0442, 0.0396, 0.0636, 0.0053, -0.0348, -0.0309, -0.0061, 0.0129,
      0.0235, 0.0230, 0.0051, -0.0228, -0.0408, 0 },
};

/* Made to rise everywhere, so that it can be undone. */
static struct curve curve_of(const struct st_hugin_response *response)
{
    struct curve curve = { { 0 } };

    for (int i = 1; i <= STEPS; i++) {
        double level = mean_response[i];

        for (int term = 0; term < ST_HUGIN_RESPONSE_TERMS; term++)
            level += response->terms[term] * components[term][i];
        if (response->linear)
            level = (double)(i * i) / (STEPS * STEPS);
        curve.levels[i] = fmax(fmin(level, 1), curve.levels[i - 1] + 1e-6);
    }
    return curve;
}

static double to_coded(const struct curve *curve, double linear)
{
    double place = STEPS * sqrt(fmin(linear, 1));
    int i = MIN((int)place, STEPS - 1);

    return curve->levels[i] + (place - i) * (curve->levels[i + 1] - curve->levels[i]);
}

static double to_linear(const struct curve *curve, double level)
{
    int i = 0;

    while (i < STEPS - 1 && curve->levels[i + 1] < level)
        i++;

    double place = i + (level - curve->levels[i]) / (curve->levels[i + 1] - curve->levels[i]);
    return place * place / (STEPS * STEPS);
}

/* @curves are the picture's own and the output's. The gain that gets the mean right, of the tones
 * that are bright neither before nor after. */
static double gain_for(const struct curve curves[2], double factor)
{
    factor = fmax(exp2(-MAX_STOPS), fmin(factor, exp2(MAX_STOPS)));

    double top = fmin(MAX_TONE, to_coded(&curves[0], to_linear(&curves[1], MAX_TONE) / factor));
    double after = 0, before = 0;

    for (int i = 1; i <= TONES; i++) {
        double level = top * i / TONES;

        after += to_coded(&curves[1], factor * to_linear(&curves[0], level));
        before += level;
    }
    return after / before;
}

static double factor_for(const struct curve curves[2], double gain)
{
    double low = -MAX_STOPS, high = MAX_STOPS;

    if (gain == 1)
        return 1;
    while (high - low > 1e-7) {
        double middle = (low + high) / 2;

        *(gain_for(curves, exp2(middle)) < gain ? &low : &high) = middle;
    }
    return exp2(low);
}

/* Vignetting */

/* Points spread over the part of a picture that is in use. */
struct sample {
    double powers[TERMS]; /* of r^2, from the centre of the vignetting */
    double shading;       /* the camera's own gain there */
    double value;         /* to fit a polynomial to */
};

static int spread_samples(const struct st_camera_model *model, struct sample samples[GRID * GRID])
{
    const double half_diagonal = hypot(model->size.width, model->size.height) / 2;
    int count = 0;

    for (int cell = 0; cell < GRID * GRID; cell++) {
        struct st_point at = st_box_cell(model->bounds, GRID, cell);
        double r = st_distance(at, model->brightest) / half_diagonal;

        samples[count].shading = st_camera_model_shading(model, at);
        for (int i = 0; i < TERMS; i++)
            samples[count].powers[i] = pow(r, 2 * i);
        count += st_distance(at, model->circle_centre) <= model->circle_radius;
    }
    return MAX(count, 1); /* a round crop may lie all but outside the picture */
}

static double polynomial(const double terms[TERMS], const struct sample *sample)
{
    double sum = 0;

    for (int i = 0; i < TERMS; i++)
        sum += terms[i] * sample->powers[i];
    return sum;
}

/* The polynomial, 1 at the centre, that some multiple of the values is relatively closest to. */
static void fit_polynomial(const struct sample samples[], int count, double terms[TERMS])
{
    g_autofree struct st_least_squares *problem = st_least_squares_new(TERMS);

    for (const struct sample *s = samples; s < samples + count; s++)
        st_least_squares_add(problem, s->powers, s->value, 1 / (s->value * s->value));
    st_least_squares_solve(problem, terms);

    const double centre = terms[0];
    for (int i = 1; i < TERMS; i++)
        terms[i] = centre > 0 && fabs(terms[i]) < 1000 * centre ? terms[i] / centre : 0;
    terms[0] = 1;
}

static double wanted_gain(const struct st_hugin_photometry *photometry,
                          const struct curve curves[2], int colour, const struct sample *sample)
{
    return gain_for(curves, photometry->factors[colour] /
                                fmax(polynomial(photometry->vignetting, sample), MIN_VIGNETTING));
}

void st_hugin_photometry_apply(const struct st_hugin_photometry *photometry,
                               struct st_camera *camera, double gain[3])
{
    const struct curve curves[2] = { curve_of(&photometry->own), curve_of(&photometry->output) };
    struct st_vignetting *vignetting = &camera->lens.vignetting;
    struct sample samples[GRID * GRID] = { { .powers = { 1 } } };
    double terms[TERMS] = { 1 };
    int count = 1;

    if (photometry->vignetting[1] != 0 || photometry->vignetting[2] != 0 ||
        photometry->vignetting[3] != 0) {
        vignetting->has_centre = true;
        vignetting->centre = (struct st_point){ camera->width / 2.0 + photometry->shift.x,
                                                camera->height / 2.0 + photometry->shift.y };
        const struct st_camera_model model = st_calibrated_model(camera);
        count = spread_samples(&model, samples);
        for (int i = 0; i < count; i++)
            samples[i].value = 1 / wanted_gain(photometry, curves, 1, &samples[i]);
        fit_polynomial(samples, count, terms);
        for (int i = 0; i < ST_VIGNETTING_TERMS; i++)
            vignetting->k[i] = st_rounded(terms[i + 1], 5);
    }
    for (int colour = 0; colour < 3; colour++) {
        double mean = 0;

        for (int i = 0; i < count; i++)
            mean += wanted_gain(photometry, curves, colour, &samples[i]) *
                    polynomial(terms, &samples[i]) / count;
        gain[colour] = fmax(0, fmin(st_rounded(mean, 3), ST_MAX_GAIN));
    }
}

struct st_hugin_photometry st_hugin_photometry_of(const struct st_camera *camera,
                                                  const double gain[3])
{
    struct st_hugin_photometry photometry = { .vignetting = { 1 } };
    const struct curve curves[2] = { curve_of(&photometry.own), curve_of(&photometry.output) };
    const struct st_camera_model model = st_calibrated_model(camera);
    struct sample samples[GRID * GRID] = { { .powers = { 1 }, .shading = 1 } };
    int count = 1;

    if (st_vignetting_is_set(&camera->lens.vignetting)) {
        count = spread_samples(&model, samples);
        for (int i = 0; i < count; i++)
            samples[i].value = 1 / factor_for(curves, gain[1] * samples[i].shading);
        fit_polynomial(samples, count, photometry.vignetting);
        photometry.shift = (struct st_point){ model.brightest.x - camera->width / 2.0,
                                              model.brightest.y - camera->height / 2.0 };
    }
    for (int colour = 0; colour < 3; colour++)
        for (int i = 0; i < count; i++)
            photometry.factors[colour] +=
                factor_for(curves, gain[colour] * samples[i].shading) *
                fmax(polynomial(photometry.vignetting, &samples[i]), MIN_VIGNETTING) / count;
    return photometry;
}
