/* libstitch: stitches the frames of a rig's cameras into panoramas. docs/library.md is the guide.
 * Until version 1.0 a release may change this interface; it then changes the soname too. */
#pragma once

#include "base.h"
#include "config.h"
#include "context.h"
#include "frame.h"
#include "geometry.h"
#include "ptz.h"
#include "rgb.h"
#include "sprites.h"
#include "sync.h"
