// The panorama from inside, drawn with WebGL whenever the picture or the gaze changes.

import { Gaze } from "./gaze.js";
import { DEGREE, canvasOf } from "./projection.js";
import { FRAGMENT_SHADER, PROJECTIONS, VERTEX_SHADER } from "./shaders.js";

/**
 * Sets up one triangle that covers the screen, and one texture.
 * @param {WebGLRenderingContext} gl
 */
function prepare(gl) {
  const program = gl.createProgram();
  const vertices = gl.createShader(gl.VERTEX_SHADER);
  const fragments = gl.createShader(gl.FRAGMENT_SHADER);
  if (!program || !vertices || !fragments) return null;

  gl.shaderSource(vertices, VERTEX_SHADER);
  gl.shaderSource(fragments, FRAGMENT_SHADER);
  for (const shader of [vertices, fragments]) {
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.bindAttribLocation(program, 0, "corner");
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) return null;
  gl.useProgram(program);

  gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
  gl.bufferData(gl.ARRAY_BUFFER, new Float32Array([-1, -1, 3, -1, -1, 3]), gl.STATIC_DRAW);
  gl.enableVertexAttribArray(0);
  gl.vertexAttribPointer(0, 2, gl.FLOAT, false, 0, 0);

  // All that WebGL 1 allows a texture whose sides are not powers of two.
  gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_S, gl.CLAMP_TO_EDGE);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
  return program;
}

export class Sphere {
  /**
   * Null if the browser cannot draw one.
   * @param {HTMLCanvasElement} element
   * @param {import("./overlay.js").Overlay} overlay is kept in line with the gaze
   */
  static on(element, overlay) {
    const gl = element.getContext("webgl", { antialias: false, depth: false, preserveDrawingBuffer: true });
    const program = gl && prepare(gl);
    return gl && program && new Sphere(element, overlay, gl, program);
  }

  /**
   * @param {HTMLCanvasElement} element
   * @param {import("./overlay.js").Overlay} overlay
   * @param {WebGLRenderingContext} gl
   * @param {WebGLProgram} program
   */
  constructor(element, overlay, gl, program) {
    this.element = element;
    this.overlay = overlay;
    this.gl = gl;
    this.program = program;
    this.guides = false;
    this.due = false;
    this.gaze = new Gaze(element, () => this.drawSoon(), (at) => overlay.tap(at));

    // A phone takes the context from a page in the background; this asks to get it back.
    element.addEventListener("webglcontextlost", (event) => event.preventDefault());
    element.addEventListener("webglcontextrestored", () => {
      this.program = prepare(gl) || this.program;
    });
  }

  /** @param {string} name */
  uniform(name) {
    return this.gl.getUniformLocation(this.program, name);
  }

  /** @param {HTMLCanvasElement} picture of any size @param {Canvas} canvas @param {boolean} guides */
  show(picture, canvas, guides) {
    const { gl } = this;
    const { left, right, top, bottom } = canvas.crop;

    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, picture);
    gl.uniform1i(this.uniform("projection"), PROJECTIONS.indexOf(canvas.projection));
    gl.uniform2f(this.uniform("size"), canvas.width, canvas.height);
    gl.uniform1f(this.uniform("scale"), canvas.pixels_per_radian);
    gl.uniform4f(this.uniform("crop"), left, top, right - left, bottom - top);
    this.guides = guides;
    this.drawSoon();
  }

  drawSoon() {
    const { clientWidth: width, clientHeight: height } = this.element;
    const [yaw, pitch, hfov] = [this.gaze.yaw, this.gaze.pitch, this.gaze.field].map((angle) => angle / DEGREE);

    this.overlay.lieOn(canvasOf({ projection: "rectilinear", width, height, hfov }), { yaw, pitch, roll: 0 });
    if (!this.due) requestAnimationFrame(() => this.draw());
    this.due = true;
  }

  draw() {
    const { gl, element, gaze } = this;
    const width = Math.round(element.clientWidth * window.devicePixelRatio);
    const height = Math.round(element.clientHeight * window.devicePixelRatio);
    const spread = Math.tan(gaze.field / 2);

    this.due = false;
    if (width === 0 || height === 0) return;
    if (element.width !== width || element.height !== height) Object.assign(element, { width, height });
    gl.viewport(0, 0, width, height);
    gl.uniform2f(this.uniform("spread"), spread, (spread * height) / width);
    gl.uniform2f(this.uniform("gaze"), gaze.yaw, gaze.pitch);
    gl.uniform1f(this.uniform("guideWidth"), this.guides ? (2 * spread) / element.clientWidth : 0);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }
}
