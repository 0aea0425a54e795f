// Finds each pixel's ray in the panorama: the reverse of src/lib/rig/panorama.c.
// As there, x is to the right, y down and z ahead.

/** The shader knows a projection by its place here. */
export const PROJECTIONS = [
  "equirectangular",
  "cylindrical",
  "rectilinear",
  "stereographic",
  "cubemap",
  "equiangular-cubemap",
];

export const VERTEX_SHADER = `
attribute vec2 corner;
varying vec2 screen;

void main() {
  screen = vec2(corner.x, -corner.y);
  gl_Position = vec4(corner, 0.0, 1.0);
}`;

export const FRAGMENT_SHADER = `
precision highp float;
varying vec2 screen;       // -1 to 1
uniform vec2 spread;       // the tangents of half the fields of view
uniform vec2 gaze;         // radians to the right and up
uniform float guideWidth;  // radians; 0 for no guides
uniform sampler2D picture;
uniform int projection;
uniform vec2 size;         // of the canvas
uniform float scale;       // pixels a radian
uniform vec4 crop;         // left, top, width and height

const float PI = 3.14159265;
const vec2 NOWHERE = vec2(1e6);

// From the middle of the canvas, in pixels, as for all the rest.
vec2 onCube(vec3 r, bool even) {
  vec3 a = abs(r);
  vec2 uv, cell;

  if (a.x >= a.y && a.x >= a.z) {
    uv = vec2(-r.z / r.x, r.y / a.x);
    cell = vec2(r.x > 0.0 ? (even ? 1.0 : -1.0) : (even ? -1.0 : 0.0), -1.0);
  } else if (a.y >= a.z) {
    uv = even ? vec2(-r.z / r.y, -r.x / a.y) : vec2(r.x / a.y, -r.z / r.y);
    cell = r.y > 0.0 ? vec2(-1.0, 1.0) : vec2(1.0, even ? 1.0 : -1.0);
  } else if (r.z > 0.0) {
    uv = r.xy / a.z;
    cell = vec2(0.0, even ? -1.0 : 1.0);
  } else {
    uv = (even ? -r.yx : vec2(-r.x, r.y)) / a.z;
    cell = vec2(even ? 0.0 : 1.0, 1.0);
  }

  float margins = even ? 4.0 : 0.0;
  vec2 face = vec2((size.x - margins) / 3.0, size.y / 2.0 - margins);
  vec2 inner = face / 2.0 - 0.5;
  vec2 within = even ? atan(uv) * 2.0 / PI * face : clamp(uv * face / 2.0, -inner, inner);
  return cell * vec2(face.x, size.y / 4.0) + within;
}

vec2 onCanvas(vec3 r) {
  if (projection == 0) return scale * vec2(atan(r.x, r.z), atan(r.y, length(r.xz)));
  if (projection == 1) return scale * vec2(atan(r.x, r.z), r.y / max(length(r.xz), 1e-6));
  if (projection == 2) return r.z > 1e-6 ? scale * r.xy / r.z : NOWHERE;
  if (projection == 3) return r.z > -0.99999 ? scale * 2.0 * r.xy / (1.0 + r.z) : NOWHERE;
  return onCube(r, projection == 5);
}

vec3 withGuides(vec3 colour, vec3 r) {
  vec2 angles = vec2(atan(r.x, r.z), atan(r.y, length(r.xz)));
  vec2 toLine = abs(mod(angles + PI / 24.0, PI / 12.0) - PI / 24.0) * vec2(length(r.xz), 1.0);

  if (abs(angles.y) < guideWidth) return vec3(1.0, 0.82, 0.12);
  return min(toLine.x, toLine.y) < guideWidth / 2.0 ? mix(colour, vec3(1.0), 0.45) : colour;
}

void main() {
  vec3 r = normalize(vec3(screen * spread, 1.0));
  r.yz = vec2(r.y * cos(gaze.y) - r.z * sin(gaze.y), r.y * sin(gaze.y) + r.z * cos(gaze.y));
  r.xz = vec2(r.x * cos(gaze.x) + r.z * sin(gaze.x), r.z * cos(gaze.x) - r.x * sin(gaze.x));

  vec2 at = (onCanvas(r) + size / 2.0 - crop.xy) / crop.zw;
  bool seen = all(lessThanEqual(abs(at - 0.5), vec2(0.5001)));
  gl_FragColor = vec4(withGuides(texture2D(picture, at).rgb * float(seen), r), 1.0);
}`;
