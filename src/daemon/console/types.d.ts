// What the console reads of the API's answers. docs/openapi.yaml has the whole of them.

type Latency = Record<string, { median_ms: number; p99_ms: number; count: number }>;

interface Part {
  state: string;
  error: string | null;
  drops: number;
  restarts: number;
  latency: Latency;
}

interface Copies {
  memory: string | null;
  copies: number;
}

interface Camera extends Part, Copies {
  name: string;
  width: number;
  height: number;
  format: string | null;
  fps: number;
  skew_ms: number;
  refused: number;
}

interface Sink extends Part {
  location: string;
  viewers: number;
  bytes: number;
}

interface Stream extends Part, Copies {
  name: string;
  view: string | null;
  idle: boolean;
  encoder: string;
  width: number;
  height: number;
  audio: { error: string | null } | null;
  sinks: Sink[];
}

interface Status {
  version: string;
  health: string;
  uptime_ms: number;
  backend: string;
  device: string;
  gpu_paths: Record<string, { in_use: boolean; reason: string | null }>;
  violations: number;
  fallback: string | null;
  reload_error: string | null;
  panorama: { width: number; height: number; fps: number; target_fps: number; latency: Latency };
  cameras: Camera[];
  streams: Stream[];
}

interface Canvas {
  projection: string;
  width: number;
  height: number;
  pixels_per_radian: number;
  crop: { left: number; right: number; top: number; bottom: number };
}

interface Rig {
  name: string;
  access: "full" | "view";
  canvas: Canvas;
}

type Point = [x: number, y: number];
type Direction = [yaw: number, pitch: number];
type Ray = [x: number, y: number, z: number];
type Axes = [right: Ray, down: Ray, ahead: Ray];

interface Pose {
  yaw: number;
  pitch: number;
  roll: number;
}

interface Preset extends Pose {
  name: string;
  hfov: number;
  source: string;
}

interface View extends Pose {
  name: string;
  projection: string;
  width: number;
  height: number;
  hfov: number;
  min_pitch: number;
  max_pitch: number;
  min_hfov: number;
  max_hfov: number;
  moving: boolean;
  tour: string | null;
  presets: Preset[];
  tours: { name: string }[];
}

interface Mask {
  name: string;
  polygon: Direction[];
  style: string;
  source: "config" | "drawn";
  cameras: string[];
  notice: string | null;
  margin: number;
  nearest: number;
}

interface Privacy {
  masks: Mask[];
  error: string | null;
}

interface Alignment {
  panorama: { rotate: Pose; distance: number };
  cameras: Record<string, { pose: Record<string, number> }>;
}

interface Adjustments {
  unsaved: boolean;
  notices: string[];
  current: Alignment;
  saved: Alignment;
  configured: Alignment;
}
