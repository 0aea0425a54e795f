#include "calib/algebra.h"

#include <string.h>

#define MAX_ORDER 9
#define JACOBI_SWEEPS 16

struct st_axes st_axes_compose(struct st_axes outer, struct st_axes inner)
{
    return (struct st_axes){ st_axes_leave(&outer, inner.right), st_axes_leave(&outer, inner.down),
                             st_axes_leave(&outer, inner.ahead) };
}

struct st_axes st_axes_relative(struct st_axes base, struct st_axes axes)
{
    return (struct st_axes){ st_axes_enter(&base, axes.right), st_axes_enter(&base, axes.down),
                             st_axes_enter(&base, axes.ahead) };
}

static struct st_ray rotate(struct st_ray vector, struct st_ray v)
{
    const struct st_ray axis = st_unit(vector);
    const double angle = st_length(vector);

    return st_plus(st_plus(st_scaled(v, cos(angle)), sin(angle), st_cross(axis, v)),
                   st_ray_dot(axis, v) * (1 - cos(angle)), axis);
}

struct st_axes st_rodrigues(struct st_ray vector)
{
    const struct st_axes axes = ST_IDENTITY;

    if (st_length(vector) == 0)
        return axes;
    return (struct st_axes){ rotate(vector, axes.right), rotate(vector, axes.down),
                             rotate(vector, axes.ahead) };
}

struct st_axes st_axes_facing(struct st_ray ahead, struct st_ray right)
{
    struct st_axes axes = { .ahead = st_unit(ahead), .down = st_unit(st_cross(ahead, right)) };

    axes.right = st_cross(axes.down, axes.ahead);
    return axes;
}

struct st_axes st_axes_along(struct st_ray ahead)
{
    return st_axes_facing(ahead, fabs(ahead.x) < 0.7 ? ST_IDENTITY.right : ST_IDENTITY.down);
}

double st_axes_angle(struct st_axes a, struct st_axes b)
{
    double trace =
        st_ray_dot(a.right, b.right) + st_ray_dot(a.down, b.down) + st_ray_dot(a.ahead, b.ahead);

    return acos(CLAMP((trace - 1) / 2, -1, 1));
}

static void givens(double *a, double *b, int stride, int n, double angle)
{
    double c = cos(angle), s = sin(angle);

    for (int i = 0; i < n * stride; i += stride) {
        double first = a[i];

        a[i] = c * first - s * b[i];
        b[i] = s * first + c * b[i];
    }
}

/* Jacobi's method: rotations that each clear one element off the diagonal. */
void st_min_eigenvector(double *matrix, int n, double values[], double vector[])
{
    double vectors[MAX_ORDER][MAX_ORDER] = { { 0 } };
    int smallest = 0;

    for (int i = 0; i < n; i++)
        vectors[i][i] = 1;
    for (int sweep = 0; sweep < JACOBI_SWEEPS; sweep++)
        for (int p = 0; p < n; p++)
            for (int q = p + 1; q < n; q++) {
                if (matrix[p * n + q] == 0)
                    continue;

                double angle =
                    atan(2 * matrix[p * n + q] / (matrix[q * n + q] - matrix[p * n + p])) / 2;
                givens(matrix + p, matrix + q, n, n, angle);
                givens(matrix + p * n, matrix + q * n, 1, n, angle);
                givens(vectors[p], vectors[q], 1, n, angle);
            }
    for (int i = 0; i < n; i++) {
        values[i] = matrix[i * n + i];
        smallest = values[i] < values[smallest] ? i : smallest;
    }
    memcpy(vector, vectors[smallest], n * sizeof(*vector));
    st_sort_doubles(values, n);
}

double st_percentile(double values[], int count, int percent)
{
    if (count == 0)
        return 0;
    st_sort_doubles(values, count);
    return values[count * percent / 100];
}

struct st_transform st_transform_inverse(struct st_transform transform)
{
    struct st_axes back = st_axes_inverse(transform.axes);

    return (struct st_transform){ back, st_axes_leave(&back, st_scaled(transform.position, -1)) };
}

struct st_transform st_transform_compose(struct st_transform outer, struct st_transform inner)
{
    struct st_ray offset = st_axes_leave(&outer.axes, inner.position);

    return (struct st_transform){ st_axes_compose(outer.axes, inner.axes),
                                  st_plus(outer.position, 1, offset) };
}

struct st_pose st_rounded_pose(struct st_transform transform, int of_angles, int of_position)
{
    const struct st_pose pose = st_pose_of_axes(&transform.axes);
    const struct st_ray at = transform.position;

    return (struct st_pose){ st_rounded(pose.yaw, of_angles),  st_rounded(pose.pitch, of_angles),
                             st_rounded(pose.roll, of_angles), st_rounded(at.x, of_position),
                             st_rounded(at.y, of_position),    st_rounded(at.z, of_position) };
}

void st_matrix_multiply(const double a[9], const double b[9], double product[9])
{
    for (int row = 0; row < 9; row += 3)
        for (int i = 0; i < 3; i++)
            product[row + i] = a[row] * b[i] + a[row + 1] * b[3 + i] + a[row + 2] * b[6 + i];
}

static double *row_of(struct st_least_squares *problem, int row)
{
    return problem->sums + row * (problem->count + 1);
}

struct st_least_squares *st_least_squares_new(int count)
{
    struct st_least_squares *problem =
        g_malloc0(sizeof(*problem) + sizeof(double) * count * (count + 1));

    problem->count = count;
    return problem;
}

void st_least_squares_add(struct st_least_squares *problem, const double terms[], double target,
                          double weight)
{
    for (int row = 0; row < problem->count; row++) {
        double *sums = row_of(problem, row), factor = weight * terms[row];

        if (factor == 0)
            continue;
        for (int column = 0; column < problem->count; column++)
            sums[column] += factor * terms[column];
        sums[problem->count] += factor * target;
    }
}

/* From every row but its own. Normal equations need no pivoting. */
static void eliminate(struct st_least_squares *problem, int unknown)
{
    const double *pivot = row_of(problem, unknown);

    for (int row = 0; row < problem->count && pivot[unknown] > 0; row++) {
        double *sums = row_of(problem, row), factor = sums[unknown] / pivot[unknown];

        for (int column = 0; column <= problem->count && row != unknown; column++)
            sums[column] -= factor * pivot[column];
    }
}

void st_least_squares_merge(struct st_least_squares *problem, struct st_least_squares *part,
                            const int indices[], int shared)
{
    for (int i = shared; i < part->count; i++)
        eliminate(part, i);
    for (int row = 0; row < shared; row++) {
        const double *own = row_of(part, row);
        double *sums = row_of(problem, indices[row]);

        for (int column = 0; column < shared; column++)
            sums[indices[column]] += own[column];
        sums[problem->count] += own[part->count];
    }
}

void st_least_squares_solve_rest(struct st_least_squares *part, double unknowns[], int shared)
{
    for (int i = shared; i < part->count; i++)
        eliminate(part, i);
    for (int i = shared; i < part->count; i++) {
        const double *own = row_of(part, i);
        double left = own[part->count];

        for (int column = 0; column < shared; column++)
            left -= own[column] * unknowns[column];
        unknowns[i] = own[i] > 0 ? left / own[i] : 0;
    }
}

void st_least_squares_pin(struct st_least_squares *problem, int unknown)
{
    memset(row_of(problem, unknown), 0, sizeof(double) * (problem->count + 1));
    for (int row = 0; row < problem->count; row++)
        row_of(problem, row)[unknown] = 0;
}

void st_least_squares_solve(const struct st_least_squares *problem, double unknowns[])
{
    const int count = problem->count;
    g_autofree struct st_least_squares *copy = st_least_squares_new(count);

    memcpy(copy->sums, problem->sums, sizeof(double) * count * (count + 1));
    for (int i = 0; i < count; i++)
        eliminate(copy, i);
    for (int i = 0; i < count; i++)
        unknowns[i] = row_of(copy, i)[i] > 0 ? row_of(copy, i)[count] / row_of(copy, i)[i] : 0;
}

struct st_point st_box_cell(struct st_box box, int side, int index)
{
    int column = index % side, row = index / side;

    return (struct st_point){ box.left + (column + 0.5) / side * (box.right - box.left),
                              box.top + (row + 0.5) / side * (box.bottom - box.top) };
}

struct st_lens st_calibrated_lens(const struct st_camera *camera)
{
    struct st_lens lens;

    st_lens_prepare(&lens, &camera->lens, camera->width, camera->height);
    return lens;
}

struct st_camera_model st_calibrated_model(const struct st_camera *camera)
{
    struct st_camera_model model;

    st_camera_model_prepare(&model, camera, (struct st_size){ camera->width, camera->height });
    return model;
}

void st_camera_set_focal(struct st_camera *camera, double focal, int bisections)
{
    double low = 0, high = st_lens_hfov_limit(&camera->lens);

    for (int i = 0; i < bisections; i++) {
        camera->lens.hfov = (low + high) / 2;
        *(st_calibrated_lens(camera).focal.x > focal ? &low : &high) = camera->lens.hfov;
    }
}
