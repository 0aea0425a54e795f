AC_PREREQ([2.69])
AC_INIT([stitchd], [0.1.0])
AC_CONFIG_SRCDIR([kernels/tiles.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.15 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AC_PROG_CC
AC_PROG_CXX
LT_INIT([disable-static])

# The oldest versions are those of a Jetson TX2 on L4T R28.2.
PKG_CHECK_MODULES([CORE], [glib-2.0 >= 2.48 libconfig >= 1.5 jansson libpng])
PKG_CHECK_MODULES([BUFFER], [gstreamer-1.0 >= 1.8 gstreamer-allocators-1.0 gstreamer-video-1.0])
PKG_CHECK_MODULES([PROGRAM], [
    gio-2.0 gio-unix-2.0 gstreamer-app-1.0 gstreamer-rtsp-1.0
    gdk-pixbuf-2.0 >= 2.32 lcms2 libsystemd libmicrohttpd expat yaml-0.1])
PKG_CHECK_MODULES([PANGO], [pangocairo >= 1.38 cairo >= 1.14])
PANGO_CFLAGS=`echo " $PANGO_CFLAGS" | sed 's/ -I/ -isystem /g'`
DEPS_CFLAGS="$CORE_CFLAGS $BUFFER_CFLAGS $PROGRAM_CFLAGS"
AC_SUBST([DEPS_CFLAGS])
# libjpeg-turbo has had a pkg-config file only since 1.5.
AC_CHECK_HEADER([jpeglib.h], [], [AC_MSG_ERROR([jpeglib.h is missing; install libjpeg-dev])])
AC_CHECK_LIB([jpeg], [jpeg_start_compress], [CORE_LIBS="$CORE_LIBS -ljpeg"],
    [AC_MSG_ERROR([libjpeg does not link; see config.log])])
AC_SEARCH_LIBS([dlopen], [dl])
ST_RTSP_SERVER
ST_ELEMENT
ST_CALIBRATOR
DEPS_CFLAGS=`echo " $DEPS_CFLAGS" | sed 's/ -I/ -isystem /g'`
AC_DEFINE([GLIB_VERSION_MIN_REQUIRED], [GLIB_VERSION_2_48], [The oldest GLib that we build on.])
AC_DEFINE([GLIB_VERSION_MAX_ALLOWED], [GLIB_VERSION_2_48], [Warn of calls that it lacks.])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test $have_cmocka = yes])
dnl The stand-ins for a Jetson's codecs really decode and encode.
PKG_CHECK_MODULES([AVCODEC], [libavcodec >= 57.37 libavutil], [have_avcodec=yes], [have_avcodec=no])
AM_CONDITIONAL([HAVE_AVCODEC], [test $have_avcodec = yes])
dnl So does the one for NVENC. Later headers lack the presets of GStreamer 1.22.
PKG_CHECK_MODULES([NVENC], [ffnvcodec >= 10 ffnvcodec < 12.1 libavcodec >= 57.37 libavutil],
    [have_nvenc_header=yes], [have_nvenc_header=no])
AM_CONDITIONAL([HAVE_NVENC_HEADER], [test $have_nvenc_header = yes])

ST_SIMD
ST_CUDA

AC_ARG_WITH([systemdsystemunitdir],
    [AS_HELP_STRING([--with-systemdsystemunitdir=DIR],
        [where to install the unit @<:@default: PREFIX/lib/systemd/system@:>@])],
    [], [with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdsystemunitdir], [$with_systemdsystemunitdir])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
st_save_CFLAGS=$CFLAGS
for flag in -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wundef -Wwrite-strings -Wstrict-prototypes \
    -Wmissing-prototypes -Wpointer-arith -Wno-override-init -Wno-missing-field-initializers; do
    CFLAGS="$st_save_CFLAGS -Werror $flag"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[int probe;]])], [WARN_CFLAGS="$WARN_CFLAGS $flag"])
done
CFLAGS=$st_save_CFLAGS
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror NVCC_WERROR="-Werror cross-execution-space-call"])
AC_SUBST([WARN_CFLAGS])
AC_SUBST([WERROR])
AC_SUBST([NVCC_WERROR])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([CPU kernels: $cpu_kernels])
AC_MSG_NOTICE([CUDA backend: $have_cuda${cuda_archs:+ ($cuda_archs)}])
AC_MSG_NOTICE([RTSP server: $have_rtsp_server])
AC_MSG_NOTICE([GStreamer element: $have_element])
AC_MSG_NOTICE([Calibrator: $have_calibrator])
AS_IF([test $have_cmocka = no], [AC_MSG_WARN([cmocka is missing: 'make check' skips the C tests])])
