/* The plain data that libstitch, its kernels and its callers share. It needs only libc. */
#pragma once

#include <stdint.h>
#ifndef __cplusplus
#include <stdbool.h>
#endif

enum {
    ST_MAX_CAMERAS = 32,
    ST_MAX_SIDE = 16384, /* pixels, of a camera's picture and of an output */
    ST_MAX_PLANES = 3,
    ST_MAX_VIEWS = 16,
};

/* Times are in nanoseconds. This stands for a timestamp that is missing. */
#define ST_NO_TIME INT64_MIN

/* Frames a second, as an exact ratio such as 30000/1001. */
struct st_rate {
    int num, den;
};

/* In pixels. */
struct st_size {
    int width, height;
};

/* In pixels, whose centres are whole numbers: a picture covers -0.5 to width - 0.5. */
struct st_point {
    double x, y;
};

/* A direction, of unit length. Space has x to the right, y down and z ahead. */
struct st_ray {
    double x, y, z;
};

enum st_projection {
    ST_PROJECTION_EQUIRECTANGULAR,
    ST_PROJECTION_CYLINDRICAL,
    ST_PROJECTION_RECTILINEAR,
    ST_PROJECTION_GROUND, /* a map of level ground, with ahead at the top */
    ST_PROJECTION_STEREOGRAPHIC,
    ST_PROJECTION_CUBEMAP,
    ST_PROJECTION_EQUIANGULAR_CUBEMAP,
    ST_PROJECTION_COUNT,
};

/* A way to look at what the rig's panorama shows, from the same place. */
struct st_view {
    enum st_projection projection; /* any but the ground's */
    int width, height;             /* pixels */
    double hfov;                   /* degrees across the width; not read for a cubemap */
    double yaw, pitch, roll;       /* degrees from the panorama's centre, as in a camera's pose */
};

/* The part of a view that can be steered, in degrees. */
struct st_view_angles {
    double yaw, pitch, roll, hfov;
};

/* All have 8 bits a sample. */
enum st_format {
    ST_FORMAT_UYVY,
    ST_FORMAT_YUY2, /* input only */
    ST_FORMAT_NV12,
    ST_FORMAT_I420,
    ST_FORMAT_COUNT,
};

/* The shape of a picture in memory. Planes that the format lacks are zero. */
struct st_layout {
    enum st_format format;
    int32_t width, height;         /* pixels */
    uint32_t pitch[ST_MAX_PLANES]; /* bytes from one row to the next */
};

/* Borrows its planes, which need not lie together. */
struct st_image {
    uint8_t *planes[ST_MAX_PLANES];
    struct st_layout layout;
};

enum st_matrix {
    ST_MATRIX_BT709,
    ST_MATRIX_BT601,
    ST_MATRIX_BT2020, /* this and the rest only for sources */
    ST_MATRIX_SMPTE240M,
    ST_MATRIX_FCC,
};

/* Where a chroma sample lies among the luma samples that share it. */
enum st_siting {
    ST_SITING_LEFT,        /* on the left column, between the rows: UYVY, MPEG-2, H.264 */
    ST_SITING_CENTRE,      /* between the columns and between the rows: JPEG */
    ST_SITING_TOP_LEFT,    /* on the left column and the top row */
    ST_SITING_BOTTOM,      /* between the columns, on the bottom row: 4:2:2 less every other row */
    ST_SITING_BOTTOM_LEFT, /* on the left column and the bottom row */
    ST_SITING_COUNT,
};

/* What a picture's Y, U and V mean. Zeroed is BT.709, limited range, sited left. */
struct st_colour {
    enum st_matrix matrix;
    bool full_range;
    enum st_siting siting; /* an output's is always ST_SITING_LEFT */
};
