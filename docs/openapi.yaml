openapi: 3.1.0
info:
  title: stitchd
  version: "1"
  description: |
    The HTTP interface of a running stitchd, on its Unix socket and at `control.listen`.
    Later releases may add routes and fields. An error is one line of plain text.
    operations.md explains the status's fields, who may ask, and the limits on requests.
servers:
  - url: http://127.0.0.1:8080
security:
  - token: []
  - {}

paths:
  /:
    get:
      operationId: getConsole
      summary: The console
      responses:
        "200": { description: Its page, content: { text/html: {} } }
        "401": { description: "The same page, which asks for the token", content: { text/html: {} } }
        4XX: { $ref: "#/components/responses/Refused" }

  /console/{file}:
    get:
      operationId: getConsoleFile
      summary: A script, style or icon of the console. Their names may change with any release.
      security: []
      parameters:
        - { name: file, in: path, required: true, schema: { type: string }, example: main.js }
      responses:
        "200": { description: The file, content: { text/javascript: {}, text/css: {}, image/svg+xml: {} } }
        "404": { description: There is no such file, content: { text/plain: {} } }
        4XX: { $ref: "#/components/responses/Refused" }

  /healthz:
    get:
      operationId: getHealth
      summary: Whether the panorama is on air
      responses:
        "200": { description: "`ok` or `degraded`", content: { text/plain: {} } }
        "503": { description: "`starting` or `stalled`", content: { text/plain: {} } }
        4XX: { $ref: "#/components/responses/Refused" }

  /metrics:
    get:
      operationId: getMetrics
      summary: The status for Prometheus
      responses:
        "200": { description: "Prometheus's text format, version 0.0.4", content: { text/plain: {} } }
        "503": { $ref: "#/components/responses/Unavailable" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/status:
    get:
      operationId: getStatus
      summary: The state of the panorama, cameras, streams and sinks
      responses:
        "200":
          description: The status
          content:
            application/json: { schema: { $ref: "#/components/schemas/Status" } }
        "503": { $ref: "#/components/responses/Unavailable" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/rig:
    get:
      operationId: getRig
      summary: The rig's name, and what a viewer needs to put the panorama on a sphere
      responses:
        "200":
          description: The rig
          content:
            application/json: { schema: { $ref: "#/components/schemas/Rig" } }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/snapshot.jpg:
    get:
      operationId: getSnapshot
      summary: The latest panorama, or a view as it looks now, at full size
      parameters:
        - $ref: "#/components/parameters/View"
        - name: camera
          in: query
          description: A camera's name, or its number from 0. Only with `view=camera`, which needs it.
          schema: { type: string }
          example: cam0
      responses:
        "200": { $ref: "#/components/responses/Picture" }
        "422": { $ref: "#/components/responses/Invalid" }
        "503": { $ref: "#/components/responses/Unavailable" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/preview.jpg:
    get:
      operationId: getPreview
      summary: The latest panorama, a view, or a camera's own picture, made small and quickly
      parameters:
        - name: size
          in: query
          description: The most pixels on the longer side. A picture is never enlarged.
          schema: { type: integer, minimum: 16, maximum: 4096, default: 1024 }
          example: 320
        - $ref: "#/components/parameters/View"
        - name: camera
          in: query
          description: A camera's name, or its number from 0, for its picture as it arrives, or with `view=camera` as it is projected.
          schema: { type: string }
          example: cam0
      responses:
        "200": { $ref: "#/components/responses/Picture" }
        "422": { $ref: "#/components/responses/Invalid" }
        "503": { $ref: "#/components/responses/Unavailable" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/reload:
    post:
      operationId: reload
      summary: Read the config and the saved adjustments again, and wait for the outcome
      responses:
        "200": { description: "`reloaded`", content: { text/plain: {} } }
        "422": { $ref: "#/components/responses/Invalid" }
        "500": { $ref: "#/components/responses/Failed" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/capture:
    post:
      operationId: capture
      summary: The next stitch, as a file for `stitchctl replay`
      parameters:
        - name: view
          in: query
          description: One of the config's views, to capture in place of the panorama
          schema: { type: string, default: panorama }
          example: panorama
      responses:
        "200": { description: The capture, content: { application/octet-stream: {} } }
        "422": { $ref: "#/components/responses/Invalid" }
        "503": { $ref: "#/components/responses/Unavailable" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/adjustments:
    get:
      operationId: getAdjustments
      summary: The rig's rotation, stitch distance and poses, on air, as saved and as configured
      responses:
        "200": { $ref: "#/components/responses/Adjustments" }
        4XX: { $ref: "#/components/responses/Refused" }
    patch:
      operationId: adjust
      summary: Change some of them, and wait until that is on air
      description: |
        The body is any part of an alignment. Values are absolute. A null, at any depth, stands for
        what the config has there. Either all of it is done or none.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Alignment" }
            example:
              panorama: { rotate: { pitch: -1.5 }, distance: 4 }
              cameras: { cam0: { pose: { yaw: -134.6, roll: null } } }
      responses:
        "200": { $ref: "#/components/responses/Adjustments" }
        "400": { description: The body is not JSON, content: { text/plain: {} } }
        "422": { $ref: "#/components/responses/Invalid" }
        "500": { $ref: "#/components/responses/Failed" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/adjustments/save:
    post:
      operationId: saveAdjustments
      summary: Save the adjustments that are on air
      responses:
        "200": { $ref: "#/components/responses/Adjustments" }
        "500": { $ref: "#/components/responses/Failed" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/adjustments/revert:
    post:
      operationId: revertAdjustments
      summary: Go back to what was saved
      responses:
        "200": { $ref: "#/components/responses/Adjustments" }
        "500": { $ref: "#/components/responses/Failed" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/views:
    get:
      operationId: getViews
      summary: Where each view looks, with its limits, presets and tours
      responses:
        "200":
          description: The views, in the config's order
          content:
            application/json:
              schema:
                type: object
                properties:
                  views: { type: array, items: { $ref: "#/components/schemas/View" } }
        4XX: { $ref: "#/components/responses/Refused" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /api/v1/views/{view}:
    get:
      operationId: getView
      summary: One of them
      parameters:
        - $ref: "#/components/parameters/ViewName"
      responses:
        "200": { $ref: "#/components/responses/View" }
        "404": { $ref: "#/components/responses/Unknown" }
        4XX: { $ref: "#/components/responses/Refused" }
    patch:
      operationId: steerView
      summary: Start a move, and answer at once
      parameters:
        - $ref: "#/components/parameters/ViewName"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Move" }
            example: { yaw: 57, pitch: -12, hfov: 50, speed: 30 }
      responses:
        "200": { $ref: "#/components/responses/View" }
        "400": { $ref: "#/components/responses/NotJson" }
        "404": { $ref: "#/components/responses/Unknown" }
        "422": { $ref: "#/components/responses/Invalid" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/views/{view}/presets/{preset}:
    put:
      operationId: savePreset
      summary: Save a preset. Angles that are left out are those at which the view looks now.
      parameters:
        - $ref: "#/components/parameters/ViewName"
        - $ref: "#/components/parameters/PresetName"
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Angles" }
            example: { yaw: 10 }
      responses:
        "200": { $ref: "#/components/responses/View" }
        "400": { $ref: "#/components/responses/NotJson" }
        "404": { $ref: "#/components/responses/Unknown" }
        "409": { $ref: "#/components/responses/Configured" }
        "422": { $ref: "#/components/responses/Invalid" }
        "500": { $ref: "#/components/responses/Failed" }
        4XX: { $ref: "#/components/responses/Refused" }
    delete:
      operationId: removePreset
      summary: Remove a saved preset
      parameters:
        - $ref: "#/components/parameters/ViewName"
        - $ref: "#/components/parameters/PresetName"
      responses:
        "200": { $ref: "#/components/responses/View" }
        "404": { $ref: "#/components/responses/Unknown" }
        "409": { $ref: "#/components/responses/Configured" }
        "500": { $ref: "#/components/responses/Failed" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/views/{view}/home:
    put:
      operationId: saveHome
      summary: Save where the view looks now as its home
      parameters:
        - $ref: "#/components/parameters/ViewName"
      responses:
        "200": { $ref: "#/components/responses/View" }
        "404": { $ref: "#/components/responses/Unknown" }
        "500": { $ref: "#/components/responses/Failed" }
        4XX: { $ref: "#/components/responses/Refused" }
    delete:
      operationId: removeHome
      summary: Make the config's angles its home again
      parameters:
        - $ref: "#/components/parameters/ViewName"
      responses:
        "200": { $ref: "#/components/responses/View" }
        "404": { $ref: "#/components/responses/Unknown" }
        "500": { $ref: "#/components/responses/Failed" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/privacy:
    get:
      operationId: getMasks
      summary: The privacy masks
      responses:
        "200": { $ref: "#/components/responses/Masks" }
        4XX: { $ref: "#/components/responses/Refused" }

  /api/v1/privacy/{mask}:
    put:
      operationId: putMask
      summary: Draw a privacy mask, or replace a drawn one. It is stored and on air when this answers.
      parameters:
        - { name: mask, in: path, required: true, schema: { type: string }, example: door }
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: The other members of a mask may be sent back, and are ignored.
              required: [polygon]
              properties:
                polygon: { $ref: "#/components/schemas/Polygon" }
                style: { enum: [solid, pixelate], default: solid }
                margin: { type: number, minimum: 0, maximum: 45, default: 0 }
                nearest: { type: number, minimum: 0.1, maximum: 10000, default: 2 }
            example: { polygon: [[10, -5], [25, -5], [25, 20], [10, 20]], style: solid }
      responses:
        "200": { $ref: "#/components/responses/Masks" }
        "409": { description: "It is the config's, or the stored file cannot be read", content: { text/plain: {} } }
        "422": { description: A value is bad or ambiguous, content: { text/plain: {} } }
        "500": { $ref: "#/components/responses/Failed" }
        4XX: { $ref: "#/components/responses/Refused" }
    delete:
      operationId: deleteMask
      summary: Remove a drawn privacy mask
      parameters:
        - { name: mask, in: path, required: true, schema: { type: string }, example: door }
      responses:
        "200": { $ref: "#/components/responses/Masks" }
        "404": { description: There is no such mask, content: { text/plain: {} } }
        "409": { description: "It is the config's, or the stored file cannot be read", content: { text/plain: {} } }
        "500": { $ref: "#/components/responses/Failed" }
        4XX: { $ref: "#/components/responses/Refused" }

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: |
        `control.token`. Needed over TCP if the config has one; never on the Unix socket.
        `control.view_token` opens only the routes of GET.

  parameters:
    ViewName: { name: view, in: path, required: true, schema: { type: string }, example: gate }
    PresetName:
      { name: preset, in: path, required: true, schema: { type: string, minLength: 1, maxLength: 128 }, example: door }
    View:
      name: view
      in: query
      description: >
        One of the config's views; or `panorama`; or a debug view, which picture.md describes:
        `seams`, `tint`, `difference` or `camera`.
      schema: { type: string, default: panorama }
      example: camera

  responses:
    Picture:
      description: The picture
      headers:
        X-Capture-Time:
          description: Only of a panorama. When its cameras' frames were captured, in UTC.
          schema: { type: string, format: date-time }
      content: { image/jpeg: {} }
    Adjustments:
      description: The adjustments as they now are
      content:
        application/json: { schema: { $ref: "#/components/schemas/Adjustments" } }
    View:
      description: The view as it now is
      content:
        application/json: { schema: { $ref: "#/components/schemas/View" } }
    NotJson: { description: The body is not JSON, content: { text/plain: {} } }
    Unknown: { description: Nothing has that name, content: { text/plain: {} } }
    Configured: { description: "It is in the config, and can only be changed there", content: { text/plain: {} } }
    Invalid: { description: A value is wrong; nothing has changed, content: { text/plain: {} } }
    Failed: { description: This machine could not do it; nothing has changed, content: { text/plain: {} } }
    Unavailable: { description: There is nothing to show now, content: { text/plain: {} } }
    Masks:
      description: The privacy masks as they now are
      content:
        application/json:
          schema:
            type: object
            properties:
              masks: { type: array, items: { $ref: "#/components/schemas/Mask" } }
              error: { type: [string, "null"], description: Why the drawn ones cannot be read }
    Refused:
      description: |
        401 without the token; 403 for a page of another site, or a change with the view-only token;
        413 for a body over 64 KiB;
        429, with Retry-After, for too many requests.
      content: { text/plain: {} }

  schemas:
    Count: { type: integer, minimum: 0 }
    Problem: { type: [string, "null"], description: Why it is not working }
    Age: { type: [number, "null"], description: Milliseconds since the last frame; null before the first }
    OutputState: { enum: [starting, running, failed] }
    Degrees: { type: [number, "null"], minimum: -360, maximum: 360 }
    Metres: { type: [number, "null"], minimum: -1000000, maximum: 1000000 }

    Alignment:
      type: object
      description: The keys mean what they do in the config. Only a request may hold a null.
      properties:
        panorama:
          type: [object, "null"]
          properties:
            rotate:
              type: [object, "null"]
              properties:
                yaw: { $ref: "#/components/schemas/Degrees" }
                pitch: { $ref: "#/components/schemas/Degrees" }
                roll: { $ref: "#/components/schemas/Degrees" }
            distance:
              type: [number, "null"]
              minimum: 0
              maximum: 1000000
              description: Metres, at least 0.001; or 0 for infinity.
        cameras:
          type: [object, "null"]
          description: By name.
          additionalProperties:
            type: [object, "null"]
            properties:
              pose:
                type: [object, "null"]
                properties:
                  yaw: { $ref: "#/components/schemas/Degrees" }
                  pitch: { $ref: "#/components/schemas/Degrees" }
                  roll: { $ref: "#/components/schemas/Degrees" }
                  x: { $ref: "#/components/schemas/Metres" }
                  "y": { $ref: "#/components/schemas/Metres" }
                  z: { $ref: "#/components/schemas/Metres" }

    Adjustments:
      type: object
      properties:
        unsaved: { type: boolean, description: Whether `current` differs from `saved` }
        notices:
          type: array
          items: { type: string }
          description: What the latest start or reload left out, and why. Saving clears them.
        current: { $ref: "#/components/schemas/Alignment" }
        saved: { $ref: "#/components/schemas/Alignment" }
        configured: { $ref: "#/components/schemas/Alignment" }
        config: { type: string, description: The absolute path of the file that a reload reads; not for the view-only token }

    Angles:
      type: object
      description: Degrees, as in a camera's pose. A cubemap's hfov is 0.
      properties:
        yaw: { type: number }
        pitch: { type: number }
        roll: { type: number }
        hfov: { type: number }

    Move:
      type: object
      description: |
        One move, as views.md describes: any of the four angles, to go there, or else one of
        `relative`, `centre`, `velocity`, `stop`, `home`, `preset` and `tour`.
      additionalProperties: false
      properties:
        yaw: { type: number, minimum: -360, maximum: 360 }
        pitch: { type: number, description: Within the view's limits }
        roll: { type: number, minimum: -360, maximum: 360 }
        hfov: { type: number, description: Within the view's limits }
        relative: { $ref: "#/components/schemas/Angles" }
        centre:
          type: object
          properties:
            x: { type: number, minimum: -1, maximum: 1, default: 0, description: To the right }
            "y": { type: number, minimum: -1, maximum: 1, default: 0, description: Up }
            zoom: { type: number, minimum: 0.001, maximum: 1000, default: 1 }
        home: { const: true }
        preset: { type: string }
        speed:
          { type: number, minimum: 0, maximum: 3600, default: 0, description: Degrees a second for those above; 0 is at once }
        velocity: { $ref: "#/components/schemas/Angles", description: Degrees a second }
        timeout: { type: number, exclusiveMinimum: 0, maximum: 3600, default: 10, description: Seconds of the velocity }
        stop: { const: true }
        tour: { type: [string, "null"], description: "Null stops, and lets no tour resume" }

    View:
      type: object
      properties:
        name: { type: string }
        yaw: { type: number, minimum: -180, maximum: 180 }
        pitch: { type: number, minimum: -90, maximum: 90 }
        roll: { type: number, minimum: -180, maximum: 180 }
        hfov: { type: number, description: 0 for a cubemap }
        projection:
          enum: [equirectangular, cylindrical, rectilinear, stereographic, cubemap, equiangular-cubemap]
        width: { $ref: "#/components/schemas/Count" }
        height: { $ref: "#/components/schemas/Count" }
        min_pitch: { type: number }
        max_pitch: { type: number }
        min_hfov: { type: number }
        max_hfov: { type: number }
        moving: { type: boolean, description: False while a tour dwells }
        tour: { type: [string, "null"], description: The one that is running }
        home: { $ref: "#/components/schemas/Angles" }
        presets:
          type: array
          items:
            type: object
            properties:
              name: { type: string }
              token: { type: string, description: Its name in ONVIF }
              yaw: { type: number }
              pitch: { type: number }
              roll: { type: number }
              hfov: { type: number }
              source: { enum: [config, saved] }
        tours:
          type: array
          items:
            type: object
            description: The keys mean what they do in the config.
            properties:
              name: { type: string }
              stops:
                type: array
                items:
                  type: object
                  properties:
                    preset: { type: string }
                    speed: { type: number }
                    dwell_s: { type: number }
              autostart: { type: boolean }
              resume_s: { type: number }

    Polygon:
      description: Corners as yaw and pitch, in degrees of the panorama on air. privacy.md says how they are joined.
      type: array
      minItems: 3
      maxItems: 128
      items: { type: array, minItems: 2, maxItems: 2, items: { type: number } }

    Mask:
      type: object
      properties:
        name: { type: string }
        polygon: { $ref: "#/components/schemas/Polygon" }
        style: { enum: [solid, pixelate] }
        margin: { type: number, description: Degrees that are hidden round it }
        nearest: { type: number, description: Metres to the nearest thing that it hides }
        source: { enum: [config, drawn] }
        cameras: { type: array, items: { type: string }, description: Those that see it }
        notice: { type: [string, "null"], description: Why it should be drawn again }

    Rig:
      type: object
      properties:
        name: { type: string, description: That of the config file }
        canvas:
          type: object
          description: The panorama is the part `crop` of it.
          properties:
            projection:
              enum: [equirectangular, cylindrical, rectilinear, stereographic, cubemap,
                     equiangular-cubemap, ground]
            width: { $ref: "#/components/schemas/Count" }
            height: { $ref: "#/components/schemas/Count" }
            pixels_per_radian: { type: number, description: At its centre }
            crop:
              type: object
              properties:
                left: { $ref: "#/components/schemas/Count" }
                right: { $ref: "#/components/schemas/Count" }
                top: { $ref: "#/components/schemas/Count" }
                bottom: { $ref: "#/components/schemas/Count" }
        access: { enum: [full, view], description: "`view` with `control.view_token`" }
        files:
          type: array
          description: What it reads, as file URIs; empty for the view-only token. A name with `%d` or `*` stands for many files.
          items: { type: string }

    Latency:
      type: object
      description: By stage.
      additionalProperties:
        type: object
        properties:
          last_ms: { type: number }
          median_ms: { type: number }
          p99_ms: { type: number }
          total_ms: { type: number }
          count: { $ref: "#/components/schemas/Count" }

    GpuPath:
      type: object
      properties:
        in_use: { type: boolean }
        reason: { type: [string, "null"], description: Why it is not }

    Memory:
      description: What a camera's frames come in, or a stream's are given in. Null before the first.
      enum: [host, cuda, nvmm, null]

    Copies:
      description: >
        How often the latest frame was copied or converted between the kernel and the camera's
        driver, the decoder or the encoder.
      type: integer
      minimum: 0

    Transfers:
      description: Those of `copies` that go between the host's memory and the GPU's.
      type: integer
      minimum: 0

    Status:
      type: object
      properties:
        version: { type: string }
        health: { enum: [starting, ok, degraded, stalled] }
        uptime_ms: { type: number }
        backend: { enum: [cuda, cpu] }
        memory: { enum: [managed, device, host] }
        device: { type: string }
        gpu_paths:
          type: object
          description: Where frames may stay in the GPU's memory. See operations.md.
          properties:
            import: { $ref: "#/components/schemas/GpuPath" }
            capture: { $ref: "#/components/schemas/GpuPath" }
            export: { $ref: "#/components/schemas/GpuPath" }
        checked: { type: boolean }
        fallback: { enum: [checked, cpu, null] }
        gpu_faults: { $ref: "#/components/schemas/Count" }
        gpu_allocations: { $ref: "#/components/schemas/Count" }
        frame_bytes: { $ref: "#/components/schemas/Count" }
        violations: { $ref: "#/components/schemas/Count" }
        reloads: { $ref: "#/components/schemas/Count" }
        failed_reloads: { $ref: "#/components/schemas/Count" }
        reload_error: { $ref: "#/components/schemas/Problem" }
        privacy:
          type: object
          properties:
            masks: { $ref: "#/components/schemas/Count" }
            error: { $ref: "#/components/schemas/Problem" }
        panorama: { $ref: "#/components/schemas/Panorama" }
        cameras: { type: array, items: { $ref: "#/components/schemas/Camera" } }
        views: { type: array, items: { $ref: "#/components/schemas/ViewStatus" } }
        streams: { type: array, items: { $ref: "#/components/schemas/Stream" } }

    Panorama:
      type: object
      description: Its rate, times and counts are of the rig's frame sets, and go on while it is idle.
      properties:
        width: { $ref: "#/components/schemas/Count" }
        height: { $ref: "#/components/schemas/Count" }
        format: { type: string }
        target_fps: { type: number }
        fps: { type: number }
        age_ms: { $ref: "#/components/schemas/Age" }
        capture_time:
          description: When the latest panorama's frames were captured, in UTC. Null before the first.
          type: [string, "null"]
          format: date-time
        longest_gap_ms: { type: number }
        seam_moves: { type: integer }
        frames: { $ref: "#/components/schemas/Count" }
        missed: { $ref: "#/components/schemas/Count" }
        incomplete: { $ref: "#/components/schemas/Count" }
        idle: { type: boolean, description: "There are streams, and all of them show views" }
        stitched: { type: integer, description: The frame sets that were stitched into the panorama }
        latency: { $ref: "#/components/schemas/Latency" }

    ViewStatus:
      type: object
      properties:
        name: { type: string }
        width: { $ref: "#/components/schemas/Count" }
        height: { $ref: "#/components/schemas/Count" }
        yaw: { type: number }
        pitch: { type: number }
        roll: { type: number }
        hfov: { type: number }
        idle: { type: boolean, description: "No stream needs it, so it is stitched only for snapshots" }
        frames: { type: integer, description: The frame sets that were stitched into it }

    Camera:
      type: object
      properties:
        name: { type: string }
        state: { enum: [starting, live, lost] }
        error: { $ref: "#/components/schemas/Problem" }
        width: { $ref: "#/components/schemas/Count" }
        height: { $ref: "#/components/schemas/Count" }
        format: { type: [string, "null"] }
        memory: { $ref: "#/components/schemas/Memory" }
        copies: { $ref: "#/components/schemas/Copies" }
        transfers: { $ref: "#/components/schemas/Transfers" }
        zero_copy: { type: boolean, description: Whether it has had a frame and `copies` is 0 }
        fps: { type: number }
        age_ms: { $ref: "#/components/schemas/Age" }
        skew_ms: { type: number }
        clock:
          description: What its capture times rest on, and so what `skew_ms` can see. See cameras.md.
          enum: [local, arrival, sender-relative, sender]
        transport:
          description: How an RTSP camera's last frame came. Null for any other source.
          enum: [udp, tcp, null]
        sender_delay_ms:
          description: >
            A frame's arrival by the host's clock, less its capture by the camera's RTCP sender
            reports. That is its delay plus its clock's error. Null without reports.
          type: [number, "null"]
        frames: { $ref: "#/components/schemas/Count" }
        drops: { $ref: "#/components/schemas/Count" }
        repeats: { $ref: "#/components/schemas/Count" }
        restarts: { $ref: "#/components/schemas/Count" }
        refused: { $ref: "#/components/schemas/Count" }
        gain: { type: array, items: { type: number }, minItems: 3, maxItems: 3 }
        latency: { $ref: "#/components/schemas/Latency" }

    Stream:
      type: object
      properties:
        name: { type: string }
        state: { $ref: "#/components/schemas/OutputState" }
        error: { $ref: "#/components/schemas/Problem" }
        view: { type: [string, "null"], description: What it shows. Null for the panorama. }
        idle: { type: boolean, description: It waits for a viewer. Its state is then `running`. }
        target_fps: { type: number }
        encoder: { type: string }
        width: { $ref: "#/components/schemas/Count" }
        height: { $ref: "#/components/schemas/Count" }
        memory: { $ref: "#/components/schemas/Memory" }
        copies: { $ref: "#/components/schemas/Copies" }
        transfers: { $ref: "#/components/schemas/Transfers" }
        zero_copy: { type: boolean, description: Whether it has had a frame and `copies` is 0 }
        frames: { $ref: "#/components/schemas/Count" }
        drops: { $ref: "#/components/schemas/Count" }
        restarts: { $ref: "#/components/schemas/Count" }
        latency: { $ref: "#/components/schemas/Latency" }
        audio: { $ref: "#/components/schemas/Audio" }
        sinks: { type: array, items: { $ref: "#/components/schemas/Sink" } }

    Audio:
      type: [object, "null"]
      description: Null if the stream has no audio.
      properties:
        source: { type: string }
        state: { $ref: "#/components/schemas/OutputState" }
        error: { $ref: "#/components/schemas/Problem" }
        encoder: { type: string }
        silence_ms: { type: number }
        restarts: { $ref: "#/components/schemas/Count" }

    Sink:
      type: object
      properties:
        location: { type: string }
        state: { $ref: "#/components/schemas/OutputState" }
        error: { $ref: "#/components/schemas/Problem" }
        viewers: { $ref: "#/components/schemas/Count" }
        frames: { $ref: "#/components/schemas/Count" }
        bytes: { $ref: "#/components/schemas/Count" }
        drops: { $ref: "#/components/schemas/Count" }
        restarts: { $ref: "#/components/schemas/Count" }
        latency: { $ref: "#/components/schemas/Latency" }
