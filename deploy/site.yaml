# yaml-language-server: $schema=site.schema.json
version: 1
name: north-mall
timezone: Europe/London

cameras:
  lobby:
    url: rtsp://viewer:${CAMERA_PASSWORD}@10.0.0.21/stream1
    model: lobby.onnx
    zones:
      queue: [[0, 0.4], [0.5, 0.4], [0.5, 1], [0, 1]]
    exclude:
      - [[0.8, 0], [1, 0], [1, 0.3], [0.8, 0.3]]  # a shop window's mannequins
  hall:
    url: rtsp://viewer:${CAMERA_PASSWORD}@10.0.0.22/stream1
    model: hall.onnx
    rate: 0.5

areas:
  ground floor: [lobby, hall]

alerts:
  long queue: {watch: lobby/queue, above: 12, clear_below: 8, hold_s: 30}

mqtt:
  host: 10.0.0.5
  username: headcount
  password: ${MQTT_PASSWORD}
