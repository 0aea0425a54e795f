# What stitchd needs of Debian or Ubuntu, and installing it. Sourced by common.sh.
# shellcheck shell=bash disable=SC2034,SC2154

build_packages=(
    autoconf automake g++ gcc libtool make pkg-config
    libconfig-dev libglib2.0-dev libjansson-dev libjpeg-dev libmicrohttpd-dev libpng-dev
    libexpat1-dev liblcms2-dev libpango1.0-dev fonts-dejavu-core libyaml-dev
    libgdk-pixbuf-2.0-dev libgdk-pixbuf2.0-dev # the second is its name up to Ubuntu 20.04
    libsystemd-dev libgstreamer1.0-dev libgstreamer-plugins-base1.0-dev libgstrtspserver-1.0-dev
    gstreamer1.0-alsa gstreamer1.0-libav gstreamer1.0-plugins-bad gstreamer1.0-plugins-base
    gstreamer1.0-plugins-good gstreamer1.0-plugins-ugly gstreamer1.0-rtsp gstreamer1.0-tools
    libcminpack-dev libvlfeat-dev
    # configure looks once, and may do so for the demo before the tests are asked for
    libavcodec-dev libcmocka-dev libffmpeg-nvenc-dev
)
test_packages=(
    curl ffmpeg hugin-tools iproute2 python3-numpy python3-opencv python3-pil python3-pytest
    bash-completion groff-base chromium chromium-driver python3-jsonschema python3-yaml
    python3-pip python3-setuptools python3-wheel
    fonts-noto-core fonts-wqy-microhei tzdata # for overlays
    libonvif-dev nodejs onvif-tools
    locales-all # for a locale with a decimal comma
)
# clang-tidy passes over system headers since version 21, which halves its time.
lint_packages=(clang-format clang-tidy-22 eslint libc6-dev-arm64-cross mypy node-typescript shellcheck)
tx2_packages=(g++-aarch64-linux-gnu libgirepository1.0-dev python3 qemu-user-static)

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        sudo "$@"
    fi
}

is_installed() {
    dpkg-query -W -f '${Status}\n' "$1" 2>/dev/null | grep ' ok installed$' >/dev/null
}

update_package_lists() {
    [ -n "${lists_are_fresh:-}" ] || as_root apt-get -qq update || true
    lists_are_fresh=yes
}

# Installs those that are missing. One that this release does not have is named and left out:
# configure stops if it cannot do without, and a test that cannot says that it is skipped.
install_packages() {
    local package missing=() available=()
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu; assuming the like of: $*"
        return
    fi
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0

    update_package_lists
    for package in "${missing[@]}"; do
        if apt-get -qq --simulate --no-install-recommends install "$package" >/dev/null 2>&1; then
            available+=("$package")
        else
            say "The package $package is not to be had here"
        fi
    done
    [ ${#available[@]} -gt 0 ] || return 0
    say "Installing ${available[*]}"
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq --no-install-recommends install "${available[@]}" >/dev/null
}

# provide_from_conda PROGRAM [PACKAGE] puts on PATH a program that Debian lacks. It needs micromamba.
provide_from_conda() {
    local program=$1 prefix=$cache_dir/$1
    command -v "$program" >/dev/null && return
    if [ ! -e "$prefix/complete" ]; then
        command -v micromamba >/dev/null || return 1
        say "Installing $program from conda-forge"
        rm -rf "$prefix"
        micromamba create -y -q -p "$prefix" -c conda-forge "${2:-$program}" >/dev/null || return 1
        touch "$prefix/complete"
    fi
    link_program "$prefix/bin/$program"
}

# Unpacked rather than installed, since Debian 12's package would start a Prometheus server.
provide_promtool() {
    local prefix=$cache_dir/promtool
    command -v promtool >/dev/null && return
    if [ ! -e "$prefix/complete" ]; then
        command -v apt-get >/dev/null || return 1
        update_package_lists
        rm -rf "$prefix" && mkdir -p "$prefix"
        (cd "$prefix" && { apt-get -qq download promtool || apt-get -qq download prometheus; } &&
            dpkg -x ./*.deb .) 2>/dev/null || return 1
        touch "$prefix/complete"
    fi
    link_program "$prefix/usr/bin/promtool"
}

# The versions and digests in the lock file, which is copied last, as the mark of a whole install.
provide_npm_onvif() {
    local prefix=$cache_dir/npm-onvif pins=$source_dir/tests/data/onvif
    cmp -s "$pins/package-lock.json" "$prefix/installed" && return
    # Node.js's own packages bring an npm, with which Debian's conflicts.
    command -v npm >/dev/null || install_packages npm
    command -v npm >/dev/null || return 1
    say "Installing onvif from npm"
    rm -rf "$prefix" && mkdir -p "$prefix" && cp "$pins"/package*.json "$prefix"
    (cd "$prefix" && npm ci --silent --ignore-scripts --no-audit --no-fund) || return 1
    cp "$pins/package-lock.json" "$prefix/installed"
}

# Only the program itself goes on PATH, not the libraries' tools that came with it.
link_program() {
    mkdir -p "$cache_dir/bin"
    ln -sf "$1" "$cache_dir/bin/"
    [[ ":$PATH:" = *":$cache_dir/bin:"* ]] || export PATH=$cache_dir/bin:$PATH
}

# Everything that the tests use. Those that lack a peer are skipped, and say so.
provide_for_tests() {
    install_packages "${build_packages[@]}" "${test_packages[@]}"
    provide_promtool || say "promtool is not to be had here"
    provide_from_conda mediamtx || say "MediaMTX is not on PATH, and micromamba cannot fetch it"
    provide_npm_onvif || say "npm's onvif is not to be had here"
}
