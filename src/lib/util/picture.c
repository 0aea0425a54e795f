#include "lib/util/picture.h"

#include <math.h>
#include <png.h> /* brings setjmp.h, which libpng 1.2 will not have included before it */
#include <stdlib.h>

#include <jpeglib.h>

#include "kernels/channel.h"

enum {
    SIGNATURE_BYTES = 8,
    MESSAGE_BYTES = 128,
    FAST_COMPRESSION = 3,
    JPEG_QUALITY = 92,
    THUMBNAIL_QUALITY = 80,
    MAX_TAPS = 4, /* a side; so the work follows the thumbnail's size, not the frame's */
};

/* PNG, through the calls that libpng 1.2 and 1.6 share */

/* libpng's own handlers would write to standard error. */
static void leave_libpng(png_structp png, png_const_charp message)
{
    g_strlcpy(png_get_error_ptr(png), message, MESSAGE_BYTES);
    longjmp(png_jmpbuf(png), 1);
}

static void ignore_warning(png_structp png G_GNUC_UNUSED, png_const_charp message G_GNUC_UNUSED)
{
}

struct png_reading {
    bool in_colour; /* as RGBA, and not as grey and alpha */
    int max_side;
    struct st_size size;
    void *pixels; /* the caller frees them, even after a failure */
};

/* libpng may jump back into this, so it owns nothing. */
static bool read_png(png_structp png, png_infop info, FILE *stream, struct png_reading *picture,
                     GError **error)
{
    if (setjmp(png_jmpbuf(png)))
        return st_invalid(error, "the PNG file is damaged: %s",
                          feof(stream) ? "it ends too soon" : (char *)png_get_error_ptr(png));
    png_init_io(png, stream);
    png_set_sig_bytes(png, SIGNATURE_BYTES);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* ours are explained, below */
    png_read_info(png, info);

    int width = (int)png_get_image_width(png, info), height = (int)png_get_image_height(png, info);
    if (MAX(width, height) > picture->max_side)
        return st_invalid(error, "it is %dx%d; the limit is %d pixels a side", width, height,
                          picture->max_side);

    png_set_expand(png);
    png_set_strip_16(png);
    if (picture->in_colour)
        png_set_gray_to_rgb(png);
    else if (png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR)
        png_set_rgb_to_gray_fixed(png, 1, -1, -1); /* silently, with the usual weights */
    png_set_add_alpha(png, 0xff, PNG_FILLER_AFTER);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    const size_t row_bytes = (size_t)width * (picture->in_colour ? 4 : 2);
    const char *kind = picture->in_colour ? "RGBA" : "grey";
    if (png_get_rowbytes(png, info) != row_bytes)
        return st_invalid(error, "this libpng cannot turn it into %s; save it as 8-bit %s", kind,
                          kind);

    picture->size = (struct st_size){ width, height };
    picture->pixels = g_try_malloc0(row_bytes * height);
    if (!picture->pixels)
        return st_fail(error, "no memory for a picture of %dx%d", width, height);
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < height; y++)
            png_read_row(png, (png_bytep)picture->pixels + y * row_bytes, NULL);
    png_read_end(png, NULL);
    return true;
}

static bool read_png_stream(FILE *stream, struct png_reading *picture, GError **error)
{
    char message[MESSAGE_BYTES];
    png_byte signature[SIGNATURE_BYTES];

    if (fread(signature, sizeof(signature), 1, stream) != 1 ||
        png_sig_cmp(signature, 0, sizeof(signature)) != 0)
        return st_invalid(error, "it is not a PNG file; export it as one");

    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, message, leave_libpng, ignore_warning);
    png_infop info = png_create_info_struct(png);
    bool decoded = info ? read_png(png, info, stream, picture, error)
                        : st_fail(error, "libpng does not start");
    png_destroy_read_struct(&png, &info, NULL);
    return decoded;
}

bool st_png_read_grey_stream(FILE *stream, struct st_grey_picture *picture, GError **error)
{
    struct png_reading reading = { .max_side = ST_MAX_SIDE };
    const bool decoded = read_png_stream(stream, &reading, error);

    *picture = (struct st_grey_picture){ reading.size.width, reading.size.height, reading.pixels };
    return decoded;
}

void st_premultiply(uint32_t words[], const uint8_t *rgba, size_t count)
{
    for (size_t i = 0; i < count; i++, rgba += 4) {
        const uint32_t alpha = rgba[3];
        uint32_t word = alpha;

        for (int c = 0; c < 3; c++)
            word = word << 8 | (rgba[c] * alpha + 127) / 255;
        words[i] = word;
    }
}

GBytes *st_png_read_argb_stream(FILE *stream, int max_side, struct st_size *size, GError **error)
{
    struct png_reading reading = { .in_colour = true, .max_side = max_side };

    if (!read_png_stream(stream, &reading, error)) {
        g_free(reading.pixels);
        return NULL;
    }

    const size_t count = (size_t)reading.size.width * reading.size.height;
    *size = reading.size;
    st_premultiply(reading.pixels, reading.pixels, count);
    return g_bytes_new_take(reading.pixels, count * sizeof(uint32_t));
}

void st_grey_picture_clear(struct st_grey_picture *picture)
{
    g_free(picture->pixels);
    *picture = (struct st_grey_picture){ 0 };
}

static bool try_to_write_png(png_structp png, png_infop info, FILE *stream,
                             const struct st_rgb_picture *rgb)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_init_io(png, stream);
    png_set_IHDR(png, info, rgb->width, rgb->height, 8, PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_set_sRGB(png, info, PNG_sRGB_INTENT_PERCEPTUAL);
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_NONE);
    png_set_compression_level(png, FAST_COMPRESSION);
    png_write_info(png, info);
    for (int y = 0; y < rgb->height; y++)
        png_write_row(png, rgb->pixels + (size_t)3 * rgb->width * y);
    png_write_end(png, NULL);
    return true;
}

static bool write_png(const struct st_rgb_picture *rgb, FILE *stream, GError **error)
{
    char message[MESSAGE_BYTES] = "libpng does not start";
    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, message, leave_libpng, ignore_warning);
    png_infop info = png_create_info_struct(png);
    bool encoded = info && try_to_write_png(png, info, stream, rgb);

    png_destroy_write_struct(&png, &info);
    return encoded || st_fail(error, "cannot encode PNG: %s", message);
}

/* JPEG */

/* libjpeg's own handler would exit the process. */
static void leave_libjpeg(j_common_ptr jpeg)
{
    longjmp(*(jmp_buf *)jpeg->client_data, 1);
}

static bool write_jpeg(const struct st_rgb_picture *rgb, int quality, FILE *stream, GError **error)
{
    jmp_buf on_error;
    struct jpeg_error_mgr handler;
    struct jpeg_compress_struct jpeg = { .err = jpeg_std_error(&handler), .client_data = on_error };

    handler.error_exit = leave_libjpeg;
    if (setjmp(on_error)) {
        char message[JMSG_LENGTH_MAX];

        handler.format_message((j_common_ptr)&jpeg, message);
        jpeg_destroy_compress(&jpeg);
        return st_fail(error, "cannot encode JPEG: %s", message);
    }

    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, stream);
    jpeg.image_width = rgb->width;
    jpeg.image_height = rgb->height;
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, quality, TRUE);
    jpeg_start_compress(&jpeg, TRUE);
    while (jpeg.next_scanline < jpeg.image_height) {
        JSAMPROW row = rgb->pixels + (size_t)3 * rgb->width * jpeg.next_scanline;

        jpeg_write_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    return true;
}

/* Whole files, in memory */

static GBytes *lack_memory(int width, int height, GError **error)
{
    return st_fail_null(error, "no memory for a picture of %dx%d", width, height);
}

GBytes *st_rgb_picture_encode(enum st_picture_type type, const struct st_rgb_picture *rgb,
                              int quality, GError **error)
{
    char *data = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&data, &size);

    if (!stream)
        return lack_memory(rgb->width, rgb->height, error);
    bool written = type == ST_PICTURE_PNG ? write_png(rgb, stream, error)
                                          : write_jpeg(rgb, quality, stream, error);
    fclose(stream);

    g_autoptr(GBytes) file = g_bytes_new_with_free_func(data, size, free, data);
    return written ? g_steal_pointer(&file) : NULL;
}

GBytes *st_picture_encode(enum st_picture_type type, const struct st_image *image,
                          struct st_colour colour, int width, int height, GError **error)
{
    const struct st_affine to_rgb = st_colour_to_rgb(colour);
    g_autofree uint8_t *pixels = g_try_malloc((size_t)3 * width * height);
    g_autofree double(*row)[3] = g_malloc_n(width, sizeof(*row));
    uint8_t *out = pixels;

    if (!pixels)
        return lack_memory(width, height, error);
    for (int y = 0; y < height; y++) {
        st_row_to_rgb(&to_rgb, image, ST_CHROMA_BILINEAR, 0, y, width, row);
        for (int x = 0; x < width; x++)
            for (int c = 0; c < 3; c++)
                *out++ = st_level_to_byte(row[x][c]);
    }
    return st_rgb_picture_encode(type, &(struct st_rgb_picture){ pixels, width, height },
                                 JPEG_QUALITY, error);
}

/* Thumbnails */

/* @count positions, spread evenly over @length pixels. */
static int *spread(int count, int length)
{
    int *positions = g_new0(int, count);

    for (int i = 0; i < count; i++)
        positions[i] = (int)((2 * i + 1) * (int64_t)length / (2 * (int64_t)count));
    return positions;
}

/* Each pixel is the mean of @taps by @taps samples of the part that it covers. */
static void downscale(const struct st_rgb_picture *rgb, const struct st_image *image,
                      struct st_colour colour, struct st_size size, int taps)
{
    const struct st_affine to_rgb = st_colour_to_rgb(colour);
    const struct st_channel luma = st_image_channel(image, ST_Y);
    const struct st_channel u = st_image_channel(image, ST_U), v = st_image_channel(image, ST_V);
    const bool half_height = st_format_is_420(image->layout.format);
    const double weight = 1.0 / (taps * taps);
    g_autofree int *columns = spread(rgb->width * taps, size.width);
    g_autofree int *rows = spread(rgb->height * taps, size.height);
    uint8_t *out = rgb->pixels;

    for (int y = 0; y < rgb->height; y++)
        for (int x = 0; x < rgb->width; x++, out += 3) {
            int sum[3] = { 0 };

            for (int j = y * taps; j < (y + 1) * taps; j++)
                for (int i = x * taps; i < (x + 1) * taps; i++) {
                    sum[0] += *st_channel_at(&luma, columns[i], rows[j]);
                    sum[1] += *st_channel_at(&u, columns[i] >> 1, rows[j] >> half_height);
                    sum[2] += *st_channel_at(&v, columns[i] >> 1, rows[j] >> half_height);
                }
            st_affine_apply(&to_rgb,
                            (double[]){ sum[0] * weight, sum[1] * weight, sum[2] * weight }, out);
        }
}

GBytes *st_thumbnail_encode(const struct st_image *image, struct st_colour colour, int width,
                            int height, int longest, GError **error)
{
    if (longest == 0)
        return st_picture_encode(ST_PICTURE_JPEG, image, colour, width, height, error);

    double ratio = fmax(1, (double)MAX(width, height) / longest);
    struct st_rgb_picture rgb = { NULL, MAX(1, (int)lround(width / ratio)),
                                  MAX(1, (int)lround(height / ratio)) };
    g_autofree uint8_t *pixels = rgb.pixels = g_try_malloc((size_t)3 * rgb.width * rgb.height);

    if (!pixels)
        return lack_memory(rgb.width, rgb.height, error);
    downscale(&rgb, image, colour, (struct st_size){ width, height },
              MIN((int)ceil(ratio), MAX_TAPS));
    return st_rgb_picture_encode(ST_PICTURE_JPEG, &rgb, THUMBNAIL_QUALITY, error);
}
