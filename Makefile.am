ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include $(top_builddir)/config.h -I$(top_srcdir) -I$(top_srcdir)/src \
	-I$(top_srcdir)/src/include
# Floats round as on a GPU only if no product is fused with a sum.
AM_CFLAGS = -ffp-contract=off -std=gnu11 -pthread -fvisibility=hidden $(WARN_CFLAGS) $(WERROR) $(DEPS_CFLAGS) \
	$(CUDA_CFLAGS) $(CMOCKA_CFLAGS)
AM_CXXFLAGS = -std=c++11 -Wall -Wextra $(WERROR) $(CUDA_CFLAGS)

EXTRA_DIST = README.md CONTRIBUTING.md docs/demo.jpg .clang-format .clang-tidy ruff.toml scripts

# Automake copies a folder from the build as well as from the source.
dist-hook:
	cd '$(distdir)/scripts/tx2' && rm -rf .deps .libs .dirstamp *.o write-stitch

include sources.am

# The core is libstitch's code. The programs, the element and the tests link it as an archive.

noinst_LTLIBRARIES = libcore.la
core_libs = libcore.la
libcore_la_LIBADD = $(CORE_LIBS) -lm
libcore_la_SOURCES = $(core_sources)

lib_LTLIBRARIES = libstitch.la
libstitch_la_SOURCES =
libstitch_la_LIBADD = $(core_libs)
# Its worker threads outlive every call, so it must never be unloaded.
libstitch_la_LDFLAGS = -version-info 0:0:0 -no-undefined -export-symbols-regex '^st_' \
	-pthread -Wl,-z,nodelete
stitchincludedir = $(includedir)/stitch
stitchinclude_HEADERS = $(public_headers)
pkgconfigdir = $(libdir)/pkgconfig
nodist_pkgconfig_DATA = stitch.pc

# GStreamer's buffers to frames and back, for the programs and the element alike.
noinst_LTLIBRARIES += libbuffer.la
libbuffer_la_LIBADD = $(BUFFER_LIBS)
libbuffer_la_SOURCES = $(buffer_sources)

# Overlays, likewise. They are apart, so that libstitch does not need Pango.
noinst_LTLIBRARIES += libosd.la
libosd_la_CFLAGS = $(AM_CFLAGS) $(PANGO_CFLAGS)
libosd_la_LIBADD = $(PANGO_LIBS)
libosd_la_SOURCES = src/osd/artwork.c src/osd/artwork.h src/osd/logo.c src/osd/osd.c src/osd/osd.h \
	src/osd/text.c

# The rest of what the programs and the tests share.
noinst_LTLIBRARIES += libstitchd.la
product_libs = libstitchd.la libbuffer.la $(core_libs)
libstitchd_la_LIBADD = libosd.la $(PROGRAM_LIBS)
libstitchd_la_SOURCES = $(program_sources)

if HAVE_RTSP_SERVER
libstitchd_la_SOURCES += $(rtsp_server_sources) src/media/sink/rtsp_auth.c src/media/sink/rtsp_auth.h
else
libstitchd_la_SOURCES += src/media/sink/rtsp_absent.c
endif

# Each instruction set is a library of its own, so that its flags reach no other code.
vector_sources = kernels/cpu/points_vector.c \
	kernels/cpu/flow_refine_vector.c kernels/cpu/flow_survey_vector.c \
	kernels/cpu/flow_sweep_vector.c kernels/cpu/shrink_vector.c kernels/cpu/strips_vector.c kernels/cpu/warp_vector.c
if HAVE_AVX2
noinst_LTLIBRARIES += libavx2.la
libcore_la_LIBADD += libavx2.la
libavx2_la_SOURCES = kernels/cpu/avx2.c $(vector_sources)
libavx2_la_CFLAGS = $(AM_CFLAGS) $(AVX2_CFLAGS)
endif
if HAVE_NEON
noinst_LTLIBRARIES += libneon.la
libcore_la_LIBADD += libneon.la
libneon_la_SOURCES = kernels/cpu/neon.c $(vector_sources)
libneon_la_CFLAGS = $(AM_CFLAGS) $(NEON_CFLAGS)
endif

# Written by make, not configure, so that flags given to make count too.
c_string = '"$(subst ','\'',$(subst ",\",$(subst \,\\,$(strip $(1)))))"'
$(libcore_la_OBJECTS): | build_flags.h
build_flags.h: Makefile
	$(AM_V_GEN)printf '#define BUILD_%s %s\n' CC $(call c_string,$(CC)) \
		CFLAGS $(call c_string,$(CFLAGS)) NVCCFLAGS $(call c_string,$(NVCCFLAGS)) \
		SYSCONFDIR $(call c_string,$(sysconfdir)) >$@
MOSTLYCLEANFILES = build_flags.h

console_files = $(addprefix src/daemon/console/,index.html console.css views.css icon.svg adjust.js api.js \
	cameras.js copies.js corners.js dial.js dom.js gaze.js gestures.js live.js main.js masks.js overlay.js \
	panels.js plots.js polygon.js presets.js projection.js prompts.js shaders.js sphere.js steering.js \
	storage.js streams.js viewer.js views.js)
src/daemon/http/api.lo: console_files.h
console_files.h: scripts/embed $(console_files)
	$(AM_V_GEN)$(SHELL) $^ >$@.part && mv $@.part $@
MOSTLYCLEANFILES += console_files.h
EXTRA_DIST += $(console_files) src/daemon/console/.eslintrc.json src/daemon/console/tsconfig.json \
	src/daemon/console/types.d.ts

# The CUDA kernels and runtime are a library of their own, so that tests can put a stand-in there.
if HAVE_CUDA
libcore_la_SOURCES += $(cuda_sources)
noinst_LTLIBRARIES += libkernels.la
core_libs += libkernels.la
libkernels_la_LIBADD = $(CUDA_LIBS)
libkernels_la_SOURCES = kernels/stitch_cuda.cu
endif

# Old nvcc cannot write dependencies while it compiles, so they are stated here.
kernels/stitch_cuda.lo: $(wildcard $(top_srcdir)/kernels/*.h) src/include/stitch/types.h
# nvcc fuses a * b + c only when it optimises. Kernels write fmaf(), so that -G rounds as -O3 does.
kernels/stitch_cuda.lo: nvcc_rounding = --fmad=false
.cu.lo:
	$(AM_V_GEN)$(LIBTOOL) $(AM_V_lt) --tag=CC --mode=compile $(NVCC) -prefer-non-pic -std=c++11 \
		--compiler-options=-fPIC,-Wall,-fvisibility=hidden -I$(top_srcdir) \
		$(NVCC_WERROR) $(CUDA_GENCODE) $(nvcc_rounding) $(NVCCFLAGS) -c -o $@ $<

# The calibrator is apart, so that the daemon does not need its libraries.
noinst_LTLIBRARIES += libcalibrator.la
libcalibrator_la_LIBADD = $(CALIBRATOR_LIBS)
if HAVE_CALIBRATOR
libcalibrator_la_SOURCES = $(solver_sources)
else
libcalibrator_la_SOURCES = src/calib/solve/absent.c
endif

# Programs

bin_PROGRAMS = stitchd stitchctl
stitchd_LDADD = $(product_libs)
stitchd_SOURCES = $(daemon_sources)
stitchctl_LDADD = libcalibrator.la $(product_libs)
stitchctl_SOURCES = $(ctl_sources)

noinst_PROGRAMS = bench/prepare bench/record_clip bench/simulate
bench_prepare_SOURCES = bench/prepare.c bench/choice.h
bench_prepare_LDADD = $(product_libs)
bench_record_clip_SOURCES = bench/record_clip.c
bench_record_clip_LDADD = $(product_libs)
bench_simulate_SOURCES = bench/simulate.c
bench_simulate_LDADD = $(product_libs)
EXTRA_DIST += bench/ffmpeg_peer.py bench/job.py bench/opencv_peer.py bench/overhead.py \
	bench/peers.py bench/rigs.py bench/scaling.py bench/settings.py bench/views.py \
	$(wildcard $(top_srcdir)/bench/*/*.py) \
	bench/zero_copy/copy_counter.c \
	bench/gpu/main.cu bench/gpu/naive.cu bench/gpu/npp.cu bench/gpu/rig.h
CLEANFILES = bench/gpu-peers

EXTRA_PROGRAMS = scripts/tx2/write-stitch
scripts_tx2_write_stitch_SOURCES = scripts/tx2/write_stitch.c scripts/tx2/stitch_file.h
scripts_tx2_write_stitch_LDADD = $(product_libs)
CLEANFILES += $(EXTRA_PROGRAMS)

# The GStreamer element. It is a library of its own too, so that tests can link it.

if HAVE_ELEMENT
noinst_LTLIBRARIES += libelement.la
libelement_la_LIBADD = libosd.la $(GST_BASE_LIBS)
libelement_la_SOURCES = $(element_sources)

gstplugin_LTLIBRARIES = libgststitch.la
libgststitch_la_SOURCES = src/gst/plugin.c
libgststitch_la_LIBADD = libelement.la libbuffer.la $(core_libs)
libgststitch_la_LDFLAGS = -module -avoid-version -shared -Wl,--gc-sections \
	-export-symbols-regex '^gst_plugin_stitch_get_desc$$'
endif

# The manual and the samples

dist_doc_DATA = CHANGELOG.md LICENSE docs/openapi.yaml $(wildcard $(top_srcdir)/docs/*.md)
examplesdir = $(docdir)/examples
dist_examples_DATA = examples/Makefile examples/appsrc.c examples/rig.conf examples/stitch.c \
	examples/steer.py examples/stitch.py
samplesdir = $(docdir)/conf
dist_samples_DATA = \
	conf/demo.conf conf/jetson-orin.conf conf/jetson-r28.conf conf/jetson-r32.conf \
	conf/tx2-4cam-uyvy.conf conf/views.conf

fill_in = $(SED) -e 's|[@]bindir@|$(bindir)|g' -e 's|[@]sysconfdir@|$(sysconfdir)|g' \
	-e 's|[@]docdir@|$(docdir)|g' -e 's|[@]VERSION@|$(VERSION)|g' -e 's|[@]prefix@|$(prefix)|g' \
	-e 's|[@]libdir@|$(libdir)|g' -e 's|[@]includedir@|$(includedir)|g'

stitch.pc systemd/stitchd@.service man/stitchctl.1 man/stitchd.8: %: %.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(fill_in) $< >$@
CLEANFILES += stitch.pc
EXTRA_DIST += stitch.pc.in

nodist_man_MANS = man/stitchctl.1 man/stitchd.conf.5 man/stitchd.8
CLEANFILES += $(nodist_man_MANS)
EXTRA_DIST += man/from-markdown.awk man/stitchctl.1.in man/stitchd.8.in

man/stitchd.conf.5: man/from-markdown.awk docs/configuration.md Makefile
	$(AM_V_GEN)$(MKDIR_P) man && $(AWK) -f $< $(srcdir)/docs/configuration.md >$@.tmp && \
		$(fill_in) $@.tmp >$@ && rm $@.tmp

# bash-completion looks for a file of the program's name.
completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = completion/stitchctl

# The samples are installed below the pages that link to them, not beside their folder.
install-data-hook:
	ln -sf stitchctl '$(DESTDIR)$(completiondir)/stitchd'
	$(SED) -i -E -e 's,]\(\.\./(conf|examples)/,](\1/,g' -e 's|]\(docs/|](|g' \
		'$(DESTDIR)$(docdir)'/*.md

# The Python package, which pip or Debian's packaging installs

EXTRA_DIST += pyproject.toml setup.cfg setup.py python/stitchd/py.typed \
	$(wildcard $(top_srcdir)/python/stitchd/*.py)

# The Debian packages, and the checks of each way to install

EXTRA_DIST += debian/changelog debian/compat debian/control debian/copyright debian/rules \
	debian/source/format $(wildcard $(top_srcdir)/debian/*.install) debian/stitchd.postinst \
	debian/stitchd.postrm debian/stitchd.prerm tests/install/clone tests/install/common.sh \
	tests/install/deb tests/install/enter tests/install/main_job.py tests/install/readme \
	tests/install/python36 tests/install/tarball

# The service

nodist_systemdsystemunit_DATA = systemd/stitchd@.service
sysusersdir = $(prefix)/lib/sysusers.d
dist_sysusers_DATA = systemd/sysusers.d/stitchd.conf
tmpfilesdir = $(prefix)/lib/tmpfiles.d
dist_tmpfiles_DATA = systemd/tmpfiles.d/stitchd.conf
CLEANFILES += systemd/stitchd@.service

# Each sandbox is installed if systemd is new enough. For another machine's, set SYSTEMD_VERSION.
SYSTEMD_VERSION = $(shell $(PKG_CONFIG) --modversion libsystemd | $(SED) 's/[^0-9].*//')
sandboxdir = $(systemdsystemunitdir)/stitchd@.service.d
sandbox_versions = 235 247

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(sysconfdir)/stitchd' '$(DESTDIR)$(sandboxdir)'
	for version in $(sandbox_versions); do \
		rm -f '$(DESTDIR)$(sandboxdir)'/sandbox-$$version.conf; \
		test $(SYSTEMD_VERSION) -lt $$version || $(INSTALL_DATA) \
			$(srcdir)/systemd/sandbox-$$version.conf '$(DESTDIR)$(sandboxdir)' || exit; \
	done

uninstall-local:
	rm -f '$(DESTDIR)$(completiondir)/stitchd'
	rm -f $(sandbox_versions:%='$(DESTDIR)$(sandboxdir)'/sandbox-%.conf)

EXTRA_DIST += systemd/stitchd@.service.in systemd/sandbox-235.conf systemd/sandbox-247.conf

include tests/tests.am

print-lint-flags:
	@echo -include $(abs_top_builddir)/config.h -I$(abs_top_srcdir) -I$(abs_top_srcdir)/src \
		-I$(abs_top_srcdir)/src/include -I$(abs_top_builddir) $(DEPS_CFLAGS) $(CUDA_CFLAGS) $(CMOCKA_CFLAGS) \
		$(PANGO_CFLAGS)
.PHONY: print-lint-flags
